"""`run`: what goes in, what comes out, and how a command ends."""

import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

import pytest

import statesandbox as ss

pytestmark = pytest.mark.isolation


def test_result_describes_the_command(sb):
    r = sb.run("echo out; echo error >&2; sleep 0.05; exit 3")
    assert (r.exit_code, r.signal, r.reason, r.ok) == (3, None, "exited", False)
    assert (r.stdout, r.stdout_bytes, r.stdout_size) == ("out\n", b"out\n", 4)
    assert (r.stderr, r.stderr_bytes, r.stderr_size) == ("error\n", b"error\n", 6)
    assert (r.truncated, r.restarted, r.denied) == (False, False, [])
    assert r.duration >= 0.05
    assert vars(pickle.loads(pickle.dumps(r))) == vars(r)


def test_usage_is_the_commands_own(sb):
    hungry = "import time\nx = b'x' * (64 << 20)\nwhile time.process_time() < 0.2: pass"
    big, small = sb.run(["python3", "-c", hungry]), sb.run(["true"])
    assert big.cpu_time >= 0.19 > small.cpu_time
    assert big.peak_memory >= 64 << 20 > small.peak_memory


def test_string_is_bash_and_list_is_argv(sb):
    assert sb.run("a=(x y); [[ ${a[1]} == y ]] && echo $HOME").stdout == "/home/agent\n"
    argv = ("printf", "%s|", "$HOME", "a b", "", "*", PurePosixPath("p/q"), b"\xff", "\udcfe")
    assert sb.run(argv).stdout_bytes == b"$HOME|a b||*|p/q|\xff|\xfe|"


def test_empty_script_succeeds(sb):
    assert sb.run("").ok


def test_cwd_starts_at_the_workspace_or_the_home(sb):
    sb.files.mkdir("a/b")
    for cwd, expected in {
        None: "/workspace",
        "a/b": "/workspace/a/b",
        "~": "/home/agent",
        "/tmp": "/tmp",
    }.items():
        assert sb.run("pwd", cwd=cwd).stdout == expected + "\n"


def test_argv_is_looked_up_on_the_commands_path_and_from_its_cwd(sb):
    sb.files.write("bin/greet", "#!/bin/sh\necho hello\n", mode=0o755)
    assert sb.run(["greet"], env={"PATH": "/workspace/bin"}).stdout == "hello\n"
    assert sb.run(["./greet"], cwd="bin").stdout == "hello\n"


def test_argv_that_cannot_start_raises_the_built_in_error(sb):
    sb.files.write("plain", "text")
    with pytest.raises(FileNotFoundError, match="no-such-program") as missing:
        sb.run(["no-such-program"])
    assert isinstance(missing.value, ss.SandboxError)
    with pytest.raises(PermissionError):
        sb.run(["./plain"])
    assert sb.run("no-such-program").exit_code == 127


def test_check_raises_with_the_result(sb):
    assert sb.run("true", check=True).ok
    with pytest.raises(ss.CommandFailed, match=r"exit code 4:\nbroken") as failed:
        sb.run("echo broken >&2; exit 4", check=True)
    assert pickle.loads(pickle.dumps(failed.value)).result.exit_code == 4
    with pytest.raises(ss.CommandFailed, match="timeout"):
        sb.run("sleep 60", timeout=0.05, check=True)


def test_merged_streams_keep_their_order(sb):
    r = sb.run("for i in 1 2 3; do echo o$i; echo e$i >&2; done", merge_stderr=True)
    assert (r.stdout.split(), r.stderr) == (["o1", "e1", "o2", "e2", "o3", "e3"], "")


def test_streams_can_be_reopened_by_name(sb):
    r = sb.run("cat /dev/stdin >/dev/stdout; echo two >/dev/stderr", input="one\n")
    assert (r.stdout, r.stderr) == ("one\n", "two\n")


def test_output_arrives_while_the_command_runs(sb):
    out, err = [], []

    def on_stdout(text):
        out.append(text)
        sb.files.write("go", "")

    script = "echo first; until [ -e go ]; do sleep 0.01; done; echo second >&2"
    r = sb.run(script, on_stdout=on_stdout, on_stderr=err.append, timeout=30)
    assert ("".join(out), "".join(err)) == (r.stdout, r.stderr) == ("first\n", "second\n")


def test_callback_gets_everything_even_past_max_output(sb):
    pieces = []
    r = sb.run("seq 200000", on_stdout=pieces.append, max_output=100)
    assert r.truncated
    assert "".join(pieces).split() == [str(n) for n in range(1, 200001)]


def test_exception_in_a_callback_kills_the_command(sb):
    def refuse(text):
        raise KeyError(text.strip())

    with pytest.raises(KeyError) as raised:
        sb.run("echo $$; exec sleep 300", on_stdout=refuse)
    assert not sb.run(f"[ -e /proc/{int(raised.value.args[0])} ]").ok


def test_character_split_between_writes_arrives_whole(sb):
    pieces = []
    r = sb.run(r"printf '\303'; sleep .2; printf '\251'", on_stdout=pieces.append)
    assert pieces == ["é"]
    assert r.stdout == "é"


def test_invalid_utf8_is_exact_as_bytes_and_replaced_as_text(sb):
    pieces = []
    r = sb.run(r"printf 'a\377\000b\303'", on_stdout=pieces.append)
    assert r.stdout_bytes == b"a\xff\x00b\xc3"
    assert r.stdout == "".join(pieces) == "a\ufffd\x00b\ufffd"


def test_long_output_keeps_its_head_and_tail(sb):
    whole = "".join(f"{n}\n" for n in range(1, 100001)).encode()
    r = sb.run("seq 100000", max_output="1K")
    assert (r.truncated, r.stdout_size) == (True, len(whole))
    assert r.stdout_bytes == whole[:512] + whole[-512:]
    assert r.stdout.startswith("1\n2\n") and r.stdout.endswith("99999\n100000\n")
    assert len(r.stdout) > 1024, "the text marks the cut"
    assert not sb.run("seq 100000", max_output=len(whole)).truncated
    assert sb.run("head -c 11M /dev/zero", max_output=None).stdout_bytes == bytes(11 << 20)


def test_flood_of_output_leaves_host_memory_flat(host_python):
    child = host_python("""
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
        sb = ss.Sandbox()
        sb.run("true")
        before = peak()
        r = sb.run("echo head; head -c 1G /dev/zero; echo tail", max_output="1M")
        print(peak() - before, r.stdout_size, r.stdout[:4], r.stdout[-5:])
    """)
    out, err = child.communicate()
    assert out.split()[1:] == [str((1 << 30) + 10), "head", "tail"], err
    assert int(out.split()[0]) < 64 << 20


def test_tail_of_the_output_is_never_lost(sb):
    for _ in range(500):
        assert len(sb.run(["head", "-c", "50000", "/dev/zero"]).stdout_bytes) == 50000


def test_large_input_is_echoed_whole_or_ignored(sb):
    data = os.urandom(10 << 20)
    assert sb.run("cat", input=data).stdout_bytes == data
    assert sb.run("true", input=data).exit_code == 0


@pytest.mark.parametrize("data", ["é\r\n", "é\r\n".encode(), memoryview("é\r\n".encode())])
def test_input_is_text_or_bytes(sb, data):
    assert sb.run("cat", input=data).stdout == "é\r\n"


def test_stdin_is_dev_null_unless_there_is_input(sb, need):
    assert sb.run("cat; readlink /proc/self/fd/0", timeout=30).stdout == "/dev/null\n"
    assert sb.run("cat; [ -c /dev/stdin ]", input="", timeout=30).exit_code == 1
    need("rg")
    sb.files.write("hay.txt", "a needle\n")
    assert sb.run("rg needle", timeout=30).stdout == "hay.txt:a needle\n"


def test_script_of_a_mebibyte_runs(sb):
    body = ("x" * 63 + "\n") * (1 << 14)
    assert sb.run(f"cat <<'END'\n{body}END\ncat", input="rest").stdout == body + "rest"


def test_command_has_only_the_three_standard_descriptors(host_python):
    child = host_python("""
        import os
        for fd in os.pipe():
            os.set_inheritable(fd, True)
        sb = ss.Sandbox()
        print(*sb.run(["sh", "-c", "ls /proc/$$/fd; :"]).stdout.split())
        print(*sb.run("ls /proc/$$/fd; :").stdout.split())
    """)
    assert child.communicate() == ("0 1 2\n0 1 2\n", "")


def test_command_starts_with_default_signal_handling(sb):
    status = sb.run(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]).stdout
    assert [int(line.split()[1], 16) for line in status.splitlines()] == [0, 0]
    assert sb.run("yes | head -1").stderr == ""


@pytest.mark.parametrize("child", ["sleep 300", "sh -c 'while :; do echo x; sleep .01; done'"])
def test_child_that_holds_the_pipe_neither_delays_the_result_nor_dies(sb, child):
    r = sb.run(f"setsid {child} & echo $! >pid; echo started", timeout=60)
    assert r.reason == "exited" and "started\n" in r.stdout
    assert sb.run("sleep .2; grep -E '^State:.[RSD]' /proc/$(cat pid)/status").ok


def test_timeout_ends_a_child_that_left_the_process_group(sb):
    script = "trap '' TERM; setsid flock held sh -c 'echo locked; sleep 600' & wait"
    r = sb.run(script, timeout=1)
    assert (r.reason, r.stdout) == ("timeout", "locked\n")
    # Only the child's death frees the lock.
    assert sb.run("flock -w 30 held true").ok


def test_timeout_spares_the_children_of_other_commands(sb):
    pid = sb.run("setsid sleep 300 & echo $!").stdout.strip()
    assert sb.run("sleep 60", timeout=0.1).reason == "timeout"
    assert sb.run(f"kill -0 {pid}").ok


def test_timeout_keeps_the_output_so_far(sb):
    r = sb.run("echo one; echo two >&2; sleep 60", timeout=1)
    assert (r.reason, r.stdout, r.stderr, r.ok) == ("timeout", "one\n", "two\n", False)


def test_five_endings_look_different(rt):
    sb = rt.sandbox(memory="64M")
    hog = "import time; x = b'x' * (400 << 20); time.sleep(30)"
    results = [
        sb.run("exit 137"),
        sb.run("exit 124"),
        sb.run("kill -9 $$"),
        sb.run(["python3", "-c", hog]),
        sb.run("sleep 60", timeout=0.1),
    ]
    assert [r.reason for r in results] == [
        *("exited", "exited", "signaled", "out_of_memory", "timeout")
    ]
    assert [(r.exit_code, r.signal) for r in results[:3]] == [
        *((137, None), (124, None), (137, signal.SIGKILL))
    ]
    assert sb.run("echo alive").stdout == "alive\n"


def test_many_commands_run_at_once_in_one_sandbox(sb):
    # None can finish until all have started.
    script = 'touch $N.up; until set -- *.up; [ $# = 24 ]; do sleep .05; done; echo "$N"'
    with ThreadPoolExecutor(24) as threads:
        results = threads.map(lambda n: sb.run(script, env={"N": str(n)}, timeout=60), range(24))
    assert [r.stdout for r in results] == [f"{n}\n" for n in range(24)]


def test_closing_the_sandbox_ends_a_running_call(sb, eventually):
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(sb.run, "touch started; sleep 300")
        eventually(lambda: sb.files.exists("started"))
        sb.close()
        assert isinstance(running.exception(30), ss.SandboxClosed)


def test_a_scripts_bash_is_started_for_it_and_for_nothing_else(sb):
    script = "cat /proc/$$/cmdline; true"
    for _ in range(3):
        assert sb.run(script).stdout == f"/bin/bash\0-c\0--\0{script}\0bash\0"
