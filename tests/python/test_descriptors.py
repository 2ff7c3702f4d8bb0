"""What sandboxes take of the host's descriptors, and what happens as those run out."""

import os

import pytest


@pytest.mark.parametrize("kind", ["shell", "python"])
def test_the_descriptors_of_an_idle_sandbox_and_session(make_runtime, eventually, kind):
    rt = make_runtime({"pools": {"default": {"min": 0, "max": 0}}})

    def count():
        return len(os.listdir("/proc/self/fd"))

    rt.sandbox().close()
    before = count()
    sandboxes = [rt.sandbox() for _ in range(10)]
    eventually(lambda: (count() - before) // 10 == 3)
    sessions = [sb.shell() if kind == "shell" else sb.interpreter(kind) for sb in sandboxes]
    assert all(session.run("id").ok for session in sessions)
    eventually(lambda: (count() - before) // 10 == 10)


@pytest.mark.parametrize(
    "newcomer", ["rt.sandbox().shell()", "first.shell()", "first.spawn(['sleep', '100'])"]
)
def test_running_out_of_descriptors_harms_only_the_new_request(host_python, newcomer):
    child = host_python(f"""
        import errno, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        rt = ss.Runtime()
        first, watched = rt.sandbox(), rt.sandbox(memory="64M")
        shell = first.shell()
        shell.run("kept=1")
        hog = watched.spawn("read; exec tail < <(head -c 300M /dev/zero; sleep 60)", stdin=True)
        held = []
        try:
            while len(held) < 256:
                held.append({newcomer})
        except OSError as error:
            print(errno.errorcode[error.errno], "no room" in str(error), "ulimit -n" in str(error))
        # Limits are still watched, which takes descriptors too.
        hog.write("\\n")
        print(len(held) > 10, hog.wait().reason, shell.run("echo $kept").stdout.strip())
        print(first.close_reason, watched.close_reason)
    """)
    assert child.communicate() == ("EMFILE True True\nTrue out_of_memory 1\nNone None\n", "")
