"""Commands and terminals, through the official Python client."""

import concurrent.futures
import hashlib
from pathlib import Path

import e2b
import pytest
import snippets
from e2b import PtySize, Sandbox
from servers import eventually


@pytest.fixture
def sandbox(server):
    return Sandbox.create()


def test_the_default_sandbox_has_the_user_and_home_that_clients_assume(sandbox):
    run = sandbox.commands.run
    assert run("echo $(whoami) $HOME $PWD").stdout == "user /home/user /home/user\n"
    assert run("echo $(id -u) $PWD", user="root").stdout == "0 /root\n"
    assert run("python -c 'print(6 * 7)'").stdout == "42\n"


def test_only_that_user_has_sudo(sandbox):
    run = sandbox.commands.run
    assert run("A=1 sudo B=2 sh -c 'echo $(id -u) $HOME $A $B'").stdout == "0 /root 2\n"
    assert run("A=1 sudo -E -u daemon sh -c 'echo $(id -un) $A'").stdout == "daemon 1\n"
    with pytest.raises(e2b.CommandExitException, match="Permission denied"):
        run("sudo true", user="nobody", cwd="/")


def test_root_cannot_change_the_hosts_programs(sandbox):
    with pytest.raises(e2b.CommandExitException, match="Read-only file system"):
        sandbox.commands.run("touch /usr/bin/statesandbox-test", user="root")


def test_a_command_has_its_variables_directory_and_status(server):
    sandbox = Sandbox.create(envs={"A": "sandbox", "B": "sandbox"})
    result = sandbox.commands.run("echo $A $B $PWD; echo é >&2", envs={"B": "call"}, cwd="/tmp")
    assert (result.stdout, result.stderr) == ("sandbox call /tmp\n", "é\n")
    with pytest.raises(e2b.CommandExitException) as failure:
        sandbox.commands.run("exit 3")
    assert failure.value.exit_code == 3
    with pytest.raises(e2b.CommandExitException) as failure:
        sandbox.commands.run("kill -9 $$")
    assert (failure.value.exit_code, failure.value.error) == (-1, "signal: killed")


@pytest.mark.parametrize(
    ("options", "words"),
    [({"cwd": "/absent"}, "/absent"), ({"user": "nemo"}, "nemo"), ({"envs": {"A=": ""}}, "env")],
)
def test_a_command_that_cannot_start_is_an_invalid_argument(sandbox, options, words):
    with pytest.raises(e2b.InvalidArgumentException, match=words):
        sandbox.commands.run("true", **options)


def test_a_timeout_ends_the_command(sandbox):
    with pytest.raises(e2b.TimeoutException):
        sandbox.commands.run("sleep 60", timeout=0.3)
    eventually(lambda: not sandbox.commands.list())


def test_a_pid_is_the_one_inside_and_the_command_outlives_its_connection(sandbox):
    started = sandbox.commands.run("echo $$ >pid; exec cat", background=True, stdin=True)
    started.disconnect()
    eventually(lambda: sandbox.files.exists("pid") and sandbox.files.read("pid"))
    assert sandbox.files.read("pid") == f"{started.pid}\n"
    assert [each.pid for each in sandbox.commands.list()] == [started.pid]

    followers = [sandbox.commands.connect(started.pid) for _ in range(2)]
    sandbox.commands.send_stdin(started.pid, "one ")
    sandbox.commands.stream_input(started.pid, [b"\xff\xfe", b" two"])
    sandbox.commands.close_stdin(started.pid)
    assert [each.wait().stdout for each in followers] == ["one \ufffd\ufffd two"] * 2
    assert not sandbox.commands.kill(started.pid)
    with pytest.raises(e2b.NotFoundException):
        sandbox.commands.connect(started.pid)


def test_kill_ends_a_command(sandbox):
    started = sandbox.commands.run("sleep 60", background=True)
    assert started.kill()
    with pytest.raises(e2b.CommandExitException):
        started.wait()


def test_large_output_arrives_whole_at_a_client_that_comes_late(sandbox):
    started = sandbox.commands.run("seq 4000000 | tee copy", background=True)
    # It is held up, well short of its 30 MB, and other calls are not.
    sizes = [-1]

    def has_stalled():
        sandbox.commands.run("sleep 0.1; touch copy")
        sizes.append(sandbox.files.get_info("copy").size)
        return sizes[-1] == sizes[-2] > 0

    eventually(has_stalled)
    assert sizes[-1] < 25_000_000
    digest = hashlib.sha256(started.wait().stdout.encode()).hexdigest()
    assert sandbox.commands.run("seq 4000000 | sha256sum").stdout.split()[0] == digest


def test_a_client_that_does_not_read_stalls_no_other_and_is_told_what_it_lost(sandbox):
    script = "read; for i in $(seq 40); do head -c 1000000 /dev/zero; read; done"
    slow = sandbox.commands.run(script, background=True, stdin=True)
    fast = sandbox.commands.connect(slow.pid, retain_output=False)
    received = 0
    sandbox.commands.send_stdin(slow.pid, "\n")
    for text, _, _ in fast:
        received += len(text)
        if received % 1_000_000 == 0:
            sandbox.commands.send_stdin(slow.pid, "\n")
    assert received == 40_000_000
    with pytest.raises(e2b.RateLimitException, match="behind"):
        slow.wait()


def test_a_terminal_takes_keys_and_a_new_size(sandbox):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80), envs={"A": "set"})
    sandbox.pty.resize(terminal.pid, PtySize(rows=50, cols=132))
    second = sandbox.pty.connect(terminal.pid)
    sandbox.pty.send_stdin(terminal.pid, b"echo $A $(stty size); exit\n")
    for client in (terminal, second):
        seen = []
        client.wait(on_pty=seen.append)
        assert b"set 50 132\r\n" in b"".join(seen)


def test_a_command_hears_that_its_sandbox_was_killed(sandbox):
    started = sandbox.commands.run("sleep 60", background=True)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(started.wait)
        sandbox.kill()
        assert isinstance(waiting.exception(20), e2b.SandboxNotRunningException)
    with pytest.raises(e2b.SandboxNotRunningException):
        sandbox.commands.run("true")


def test_the_manuals_example_runs(server):
    page = Path(__file__).parents[2] / "docs/serve.md"
    [(_, code)] = snippets.runnable(page.read_text(), client=True)
    exec(compile(code, page, "exec"), {})
