"""Calls that meet a restore, a close or a cancel, at each moment that a few rounds can reach."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys

import pytest

import statesandbox as ss

pytestmark = pytest.mark.isolation

DELAYS = (0, 0.001, 0.003, 0.01)


@pytest.fixture
def on_loop(state_dir):
    """`on_loop(body)` runs `await body(rt)` with an asyncio runtime."""

    async def main(body):
        async with ss.aio.Runtime(state_dir, {"pools": {"default": {"min": 1, "max": 2}}}) as rt:
            await body(rt)

    return lambda body: asyncio.run(main(body))


async def first_cell(sb):
    cell = await sb.run_code("6 * 7")
    return cell.value == "42" or cell.reason == "killed"


async def first_step(sb):
    result = await (await sb.shell()).run("echo hi")
    return result.stdout == "hi\n" or result.reason == "killed"


@pytest.mark.parametrize("use", [first_cell, first_step])
def test_session_that_starts_beside_restores_waits_its_turn(on_loop, use):
    async def body(rt):
        for delay in DELAYS:
            async with rt.sandbox() as sb:
                saved = await sb.checkpoint()
                using = asyncio.ensure_future(use(sb))
                for _ in range(5):
                    await asyncio.sleep(delay)
                    await sb.restore(saved)
                # Only a step that had begun may be ended by the restore.
                assert await using

    on_loop(body)


def test_cell_that_a_restore_finds_starting_runs_afterwards(on_loop):
    async def body(rt):
        sb = await rt.sandbox(env={"PYTHONPATH": "/workspace"})
        saved = await sb.checkpoint()
        await sb.files.write("sitecustomize.py", "import time; open('up', 'w'); time.sleep(300)")
        stuck = await sb.checkpoint()
        cell = asyncio.ensure_future(sb.run_code("6 * 7"))
        for checkpoint in (stuck, stuck, saved):
            await sb.run("until [ -e up ]; do sleep .01; done", timeout=30, check=True)
            await sb.restore(checkpoint)
        assert (await cell).value == "42"

    on_loop(body)


LONG_CALLS = {
    "fork": lambda sb, saved, folder: sb.fork(),
    "shared fork": lambda sb, saved, folder: sb.fork(copy_on_write=True),
    "checkpoint": lambda sb, saved, folder: sb.checkpoint(),
    "restore": lambda sb, saved, folder: sb.restore(saved),
    "diff": lambda sb, saved, folder: sb.diff(saved),
    "upload": lambda sb, saved, folder: sb.files.upload(folder / "up", "up"),
    "download": lambda sb, saved, folder: sb.files.download("d", folder / sb.id),
    "expose": lambda sb, saved, folder: sb.expose(80),
    "shell": lambda sb, saved, folder: sb.shell(),
    "cell": lambda sb, saved, folder: sb.run_code("1"),
    "spawn": lambda sb, saved, folder: sb.spawn("true"),
}


@pytest.mark.parametrize("closed", ["sandbox", "runtime"])
def test_call_that_meets_a_close_succeeds_or_says_closed(state_dir, tmp_path, closed):
    (tmp_path / "up").mkdir()
    for n in range(50):
        (tmp_path / "up" / str(n)).write_text("x")
    outcomes = []

    async def race(names, delay):
        rt = ss.aio.Runtime(state_dir, {"pools": {"default": {"min": 0}}})
        async with rt:
            boxes = await asyncio.gather(*(rt.sandbox() for _ in names))
            saved = await boxes[0].checkpoint()
            await asyncio.gather(*(sb.run("mkdir d; touch d/{1..50}") for sb in boxes))
            calls = [LONG_CALLS[name](sb, saved, tmp_path) for name, sb in zip(names, boxes)]
            ended = asyncio.gather(*calls, return_exceptions=True)
            await asyncio.sleep(delay)
            if closed == "runtime":
                rt._handle.close()
            await asyncio.gather(*(sb.close() for sb in boxes))
            outcomes.extend(zip(names, await ended))

    for delay in DELAYS:
        asyncio.run(race(list(LONG_CALLS), delay))
    errors = [(name, error) for name, error in outcomes if isinstance(error, BaseException)]
    assert errors
    assert [pair for pair in errors if not isinstance(pair[1], ss.SandboxClosed)] == []


def test_claim_that_is_being_equipped_as_the_runtime_closes_says_closed(state_dir, tmp_path):
    async def race():
        async with ss.aio.Runtime(state_dir, {"pools": {"default": {"min": 0}}}) as rt:
            sb = await rt.sandbox()
            await sb.run("touch {1..300}")
            saved, mounts = await sb.checkpoint(), [ss.Mount(tmp_path, "/m")]
            calls = [rt.sandbox(checkpoint=saved, mounts=mounts) for _ in range(3)]
            calls += [rt.sandbox(mounts=mounts) for _ in range(9)]
            claims = [asyncio.ensure_future(call) for call in calls]
            await asyncio.wait(claims, return_when=asyncio.FIRST_COMPLETED)
            rt._handle.close()
            return await asyncio.gather(*claims, return_exceptions=True)

    outcomes = [outcome for _ in range(15) for outcome in asyncio.run(race())]
    assert {type(each) for each in outcomes if isinstance(each, Exception)} == {ss.SandboxClosed}


def listeners():
    """The sockets of this process that accept connections."""
    count = 0
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                with socket.fromfd(int(name), socket.AF_INET, socket.SOCK_STREAM) as found:
                    count += found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
    return count


@pytest.mark.parametrize("twice", [False, True])
@pytest.mark.parametrize("kind", ["expose", "claim", "followed claim", "fork", "spawn", "shell"])
def test_cancel_that_comes_after_the_work_is_done_leaves_nothing(on_loop, eventually, kind, twice):
    async def body(rt):
        sb = await rt.sandbox()
        # The same objects, for use while the loop is held up.
        blocking = ss.Sandbox._of(sb._handle)

        def sandboxes():
            return len(ss.Client(rt._handle).sandboxes())

        def named(pattern):
            return lambda: blocking.run(f"grep -lx {pattern} /proc/*/comm").stdout.count("\n")

        start, count = {
            "expose": (lambda: sb.expose(80), listeners),
            "claim": (rt.sandbox, sandboxes),
            "followed claim": (lambda: rt.sandbox(on_progress=lambda progress: None), sandboxes),
            "fork": (sb.fork, sandboxes),
            "spawn": (lambda: sb.spawn(["sleep", "300"]), named("sleep")),
            "shell": (sb.shell, named("sh")),
        }[kind]
        before = count()
        task = asyncio.ensure_future(start())
        await asyncio.sleep(0)
        eventually(lambda: count() > before)
        task.cancel()
        if twice:
            await asyncio.sleep(0)
            task.cancel()
        with pytest.raises(asyncio.CancelledError) as raised:
            await task
        await asyncio.to_thread(eventually, lambda: count() == before)
        # Its traceback has been kept, and so whatever those frames hold.
        assert raised.tb

    on_loop(body)


def test_forward_closes_though_its_close_is_cancelled(on_loop, eventually):
    async def body(rt):
        sb = await rt.sandbox()
        before = listeners()
        for forward in [await sb.expose(80) for _ in range(20)]:
            closing = forward.close()
            closing.send(None)
            closing.close()
        eventually(lambda: listeners() == before)

    on_loop(body)


def test_expose_that_is_freed_with_its_answer_untaken_leaves_no_listener(sb, eventually):
    before = listeners()
    operation = sb._handle.call("expose", '{"port": 80}')
    eventually(lambda: listeners() > before)
    del operation
    eventually(lambda: listeners() == before)


@pytest.mark.parametrize("traffic", ["connections", "bytes"])
def test_traffic_to_an_exposed_port_is_use(rt, eventually, need, traffic):
    need("python3")
    echo = (
        "import socket; server = socket.create_server(('', 8000)); print('up', flush=True)\n"
        "while client := server.accept()[0]:\n"
        "    while data := client.recv(1): client.send(data)"
    )
    sb = rt.sandbox(idle_timeout=1)
    sb.spawn(["python3", "-c", echo]).expect("up", 60)
    address = ("127.0.0.1", sb.expose(8000).port)
    clients = [socket.create_connection(address, 30)]
    # It has its last call after the other's, and no traffic.
    unvisited = rt.sandbox(idle_timeout=1.2)

    def visit():
        if traffic == "connections":
            clients.pop().close()
            clients.append(socket.create_connection(address, 30))
        clients[0].send(b"x")
        assert clients[0].recv(1) == b"x"

    eventually(lambda: visit() or unvisited.close_reason == "idle")
    assert sb.state == "running"
    # A connection that is open, but silent, is not use.
    eventually(lambda: sb.close_reason == "idle")
    clients[0].close()


def test_a_command_that_kills_every_process_does_not_kill_the_next(rt, descendants):
    """The keepers that were ready die with it, and here they wait long for a processor to do so."""
    processor = {max(os.sched_getaffinity(0))}
    spin = "import time\nend = time.time() + 30\nwhile time.time() < end: pass"
    with subprocess.Popen([sys.executable, "-c", spin]) as rival:
        try:
            os.sched_setaffinity(rival.pid, processor)
            for _ in range(10):
                sb = rt.sandbox()
                killer = sb.spawn("read; kill -9 -1", stdin=True)
                before = descendants()
                for process in [sb.spawn("read", stdin=True) for _ in range(4)]:
                    process.close_stdin()
                    process.wait()
                for pid in descendants().keys() - before.keys():
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.sched_setaffinity(pid, processor)
                        os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
                killer.close_stdin()
                killer.wait()
                assert sb.run(["true"]).reason == "exited"
        finally:
            rival.kill()
