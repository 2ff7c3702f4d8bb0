"""Takes many sandboxes through their lives, from several threads and tenants, with kills."""

import contextlib
import itertools
import random
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from checks import Reading, expect, measure_at_rest, note_progress, show

import statesandbox as ss

COMMANDS_EACH = 10
THREADS = 6
TENANTS = 3
ROUNDS = 10
WARM_UP_ROUNDS = 3


def run_argv(sandbox: ss.Sandbox, word: str) -> None:
    expect(sandbox.run(["echo", word]).stdout, f"{word}\n")


def run_script(sandbox: ss.Sandbox, word: str) -> None:
    status = int(word[:2], 16)
    result = sandbox.run(f"echo {word}; echo e{word} >&2; exit {status}")
    expect((result.stdout, result.stderr, result.exit_code), (f"{word}\n", f"e{word}\n", status))


def pipe_through(sandbox: ss.Sandbox, word: str) -> None:
    text = word * int(word[:3], 16) * 4
    expect(sandbox.run(["cat"], input=text).stdout, text)


def copy_file(sandbox: ss.Sandbox, word: str) -> None:
    sandbox.files.write("in/file", word)
    sandbox.run(["cp", "in/file", "out"], check=True)
    expect(sandbox.files.read_text("out"), word)


def kill_command(sandbox: ss.Sandbox, word: str) -> None:
    process = sandbox.spawn(f"setsid sleep 300 & echo {word}; wait")
    process.expect(word, timeout=None)
    process.kill()
    expect(process.wait().reason, "killed")


def time_out(sandbox: ss.Sandbox, word: str) -> None:
    expect(sandbox.run(["sleep", "300"], timeout=(1 + int(word[0], 16)) / 1000).reason, "timeout")


def shell_step(sandbox: ss.Sandbox, word: str) -> None:
    shell = sandbox.shell()
    shell.run(f"kept={word}")
    expect(shell.run("echo $kept").stdout, f"{word}\n")
    shell.close()


STEPS: dict[Callable[[ss.Sandbox, str], None], int] = {
    run_argv: 40,
    run_script: 30,
    pipe_through: 10,
    copy_file: 10,
    kill_command: 4,
    time_out: 3,
    shell_step: 3,
}


def undo_and_fork(client: ss.Client, sandbox: ss.Sandbox, word: str) -> None:
    sandbox.files.write("saved", word)
    checkpoint = sandbox.checkpoint()
    sandbox.run("echo spoilt >saved; touch extra", check=True)
    sandbox.restore(checkpoint)
    expect(sandbox.run("cat saved; test ! -e extra", check=True).stdout, word)
    with sandbox.fork() as child:
        expect(child.files.read_text("saved"), word)
    client.checkpoints.delete(checkpoint.id)


def expect_closed(sandbox: ss.Sandbox, reason: str) -> None:
    try:
        sandbox.run(["sleep", "300"], timeout=None)
    except ss.SandboxClosed:
        expect(sandbox.close_reason, reason)
    else:
        # The command's own end may be reported just before the sandbox's.
        expect_closed(sandbox, reason)


def close_midway(sandbox: ss.Sandbox, delay: float) -> None:
    closer = threading.Timer(delay, sandbox.close)
    closer.start()
    expect_closed(sandbox, "requested")
    closer.join()


def status_of(process: psutil.Process, field: str) -> list[str]:
    return Path(f"/proc/{process.pid}/status").read_text().split(field)[1].split("\n")[0].split()


def kill_daemon(sandbox: ss.Sandbox, word: str) -> None:
    """Finds a marked command among our own descendants, and kills process 1 of its sandbox."""
    sandbox.spawn(["sh", "-c", "echo up; sleep 300; exit", word]).expect("up", timeout=None)
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if word in process.cmdline():
                next(up for up in process.parents() if status_of(up, "NSpid:")[-1] == "1").kill()
                expect_closed(sandbox, "crashed")
                return
    raise AssertionError("the marked command is not among this process's descendants")


def use_sandbox(client: ss.Client, seed: str) -> None:
    chance = random.Random(seed)

    def word() -> str:
        return chance.randbytes(8).hex()

    with client.sandbox() as sandbox:
        expect(sandbox.files.list("."), [])
        for step in chance.choices(list(STEPS), list(STEPS.values()), k=COMMANDS_EACH):
            step(sandbox, word())
        ending = chance.random()
        if ending < 0.05:
            undo_and_fork(client, sandbox, word())
        elif ending < 0.10:
            close_midway(sandbox, chance.uniform(0, 0.003))
        elif ending < 0.13:
            kill_daemon(sandbox, word())


def soak(runtime: ss.Runtime, state: str, sandboxes: int, seed: int) -> list[Reading]:
    clients = []
    for tenant in (f"tenant-{number}" for number in range(TENANTS)):
        runtime.tenants.create(tenant)
        token = runtime.tokens.issue(tenant, scopes=["run", "files", "checkpoints"])
        clients.append(runtime.client(token))

    def job(number: int) -> None:
        try:
            use_sandbox(clients[number % TENANTS], f"{seed}/{number}")
        except Exception as error:
            raise AssertionError(f"sandbox {number} of seed {seed} failed") from error

    readings = []
    with ThreadPoolExecutor(THREADS) as threads:
        for first, last in itertools.pairwise(n * sandboxes // ROUNDS for n in range(ROUNDS + 1)):
            for _ in threads.map(job, range(first, last)):
                note_progress()
            readings.append(measure_at_rest(runtime, state))
            show(last, readings)
    return readings
