"""The package as a guest in someone else's Python process."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path

import pytest

import statesandbox as ss

pytestmark = pytest.mark.isolation


def alive(pid):
    try:
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_import_loads_nothing_heavy_and_starts_nothing(host_python, state_dir):
    child = host_python("""
        import os, sys
        heavy = {"asyncio", "click", "rich", "typing_extensions", "dataclasses", "subprocess"}
        print(heavy & set(sys.modules), len(os.listdir("/proc/self/task")))
        print(ss.aio.Sandbox.__name__)
    """)
    assert child.communicate() == ("set() 1\nSandbox\n", "")
    assert os.listdir(state_dir) == []


def test_package_declares_its_types():
    assert resources.files(ss).joinpath("py.typed").is_file()
    stub = resources.files(ss).joinpath("_native.pyi").read_text()
    for name, member in vars(ss._native).items():
        if not name.startswith("_"):
            inner = vars(member) if isinstance(member, type) else ()
            assert all(word in stub for word in (name, *inner) if not word.startswith("_")), name


def test_doctor_needs_no_runtime(state_dir):
    layers = ss.doctor(state_dir)["layers"]
    assert layers["seccomp"]["state"] == "hard"
    assert {layer["state"] for layer in layers.values()} <= {"hard", "watched", "off"}


def test_sandbox_outlives_the_thread_that_made_it(make_runtime):
    made = []
    thread = threading.Thread(target=lambda: made.append(make_runtime().sandbox()))
    thread.start()
    thread.join()
    assert made[0].run("sleep .2; echo alive").stdout == "alive\n"


def test_waiting_call_lets_other_threads_run(sb, eventually):
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(sb.run, "touch up; until [ -e go ]; do sleep .01; done")
        eventually(lambda: sb.files.exists("up"))
        sb.files.write("go", "")
        assert waiting.result().ok


def test_ctrl_c_kills_the_command_and_spares_the_sandbox(host_python):
    child = host_python(
        """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sb = ss.Sandbox()
        try:
            sb.run("echo $$ >pid; echo started; exec sleep 300", on_stdout=print)
        except KeyboardInterrupt:
            print(sb.run("[ -e /proc/$(cat pid) ] && echo alive || echo dead").stdout)
        """,
        start_new_session=True,
    )
    assert child.stdout.readline() == "started\n"
    # As a terminal does it: to the whole process group.
    os.killpg(child.pid, signal.SIGINT)
    assert child.wait(30) == 0
    assert child.stdout.read().split() == ["dead"]


def test_signal_whose_handler_returns_disturbs_nothing(host_python):
    child = host_python("""
        import signal
        sb = ss.Sandbox()
        signal.signal(signal.SIGALRM, lambda *_: sb.files.write("go", ""))
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        print(sb.run("until [ -e go ]; do sleep .01; done; echo done", timeout=30).stdout)
    """)
    assert child.communicate() == ("done\n\n", "")


def test_host_keeps_its_signal_handlers_and_its_children(host_python):
    child = host_python("""
        import os, signal, subprocess
        def handling():
            lines = open("/proc/self/status").read().splitlines()
            # glibc takes the signals from 32 on for itself, at the first thread.
            masks = [line for line in lines if line.startswith(("SigBlk", "SigIgn", "SigCgt"))]
            return [int(line.split()[1], 16) & 0x7FFFFFFF for line in masks]
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        before = handling()
        mine = subprocess.Popen(["sh", "-c", "exit 7"])
        with ss.Runtime() as rt:
            rt.sandbox().run("true", input=bytes(10 << 20), check=True)
            print(handling() == before)
        print(mine.wait())
    """)
    assert child.communicate() == ("True\n7\n", "")


def test_host_that_ignores_sigchld_works(host_python):
    child = host_python("""
        import signal
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        print(ss.Sandbox().run("sh -c 'exit 3'; exit $?").exit_code)
    """)
    assert child.communicate() == ("3\n", "")


def test_forked_child_is_refused_old_handles_and_may_make_its_own(host_python):
    child = host_python("""
        import os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        sb = ss.Sandbox()
        sb.files.write("f", "parent")
        if os.fork() == 0:
            try:
                sb.run("true")
            except ss.Unsupported as error:
                print("fork" in str(error))
            print(ss.Sandbox().run("printf child").stdout)
            sys.exit()
        print(os.wait()[1], sb.run("cat f").stdout, ss.Sandbox().run("true").ok)
    """)
    assert child.communicate() == ("True\nchild\n0 parent True\n", "")


def test_exit_is_quiet_with_daemon_threads_in_mid_call(host_python):
    child = host_python("""
        import contextlib, threading
        started = threading.Semaphore(0)
        def work(sb, script):
            with contextlib.suppress(ss.SandboxClosed):
                while True:
                    sb.run(script, on_stdout=lambda text: started.release())
        for sb in (ss.Sandbox(), ss.Runtime().sandbox()):
            for script in ("echo; sleep 300", "echo", "while :; do echo; sleep .001; done"):
                threading.Thread(target=work, args=(sb, script), daemon=True).start()
                started.acquire()
    """)
    assert child.communicate(timeout=60) == ("", "")
    assert child.returncode == 0


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_sandboxes_die_with_their_host(host_python, descendants, eventually, state_dir, ending):
    def left():
        return [folder for folder, _, names in os.walk(state_dir) if "needle" in names]

    child = host_python(
        """
        import sys
        ss.Sandbox().run("touch needle; setsid sleep 300 &")
        print("started")
        sys.stdin.read()
        """,
        stdin=subprocess.PIPE,
    )
    assert child.stdout.readline() == "started\n"
    started = descendants(child.pid)
    assert 1 in started.values() and left()
    if ending == "kill":
        child.kill()
    child.communicate()
    eventually(lambda: not any(map(alive, started)))
    if ending == "exit":
        assert not left()
    with ss.Runtime(state_dir):
        eventually(lambda: not left())


def test_closed_runtimes_leave_no_descriptor_thread_or_process(host_python):
    child = host_python("""
        import glob, os
        def held():
            children = "".join(open(p).read() for p in glob.glob("/proc/self/task/*/children"))
            return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")), children
        # libuv keeps one pipe for the life of the process.
        ss.Runtime().close()
        before = held()
        for _ in range(5):
            with ss.Runtime() as rt:
                rt.sandbox().spawn("sleep 300")
        del rt
        assert held() == before, (before, held())
    """)
    assert child.communicate() == ("", "")


def test_two_processes_share_a_state_directory(sb, host_python):
    sb.files.write("f", "first")
    child = host_python("print(ss.Sandbox().run('ls').stdout == '')")
    assert child.communicate() == ("True\n", "")
    assert sb.files.read_text("f") == "first"


def test_agent_loop_example_fails_fixes_and_commits(host_python, need):
    need("make", "cc", "git")
    example = Path(__file__).parents[2] / "examples/agent_loop.py"
    child = host_python(f"import runpy; runpy.run_path({str(example)!r}, run_name='__main__')")
    out, err = child.communicate()
    assert (child.returncode, err) == (0, "")
    assert out.index("FAIL 1900") < out.index("ok   1900") < out.index("5 files changed")


def test_cpus_holds_in_a_host_that_has_no_more_than_that_itself(host_python, need):
    need("taskset")
    host = host_python(
        """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        spin = "taskset -c 0-1023 bash -c 'while ((SECONDS < 4)); do :; done'"
        with ss.Sandbox(cpus=1) as sb:
            result = sb.run(f"{spin} & {spin}; wait", check=True)
        print(result.cpu_time / result.duration)
        """
    )
    assert 0 < float(host.communicate(timeout=60)[0]) < 1.5
