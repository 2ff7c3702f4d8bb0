"""The two places where a job runs: in a sandbox, and on the host as an ordinary user."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from jobs import Finished

# Root lends the runs a uid that has no account, and so owns nothing on the machine.
SPARE_ID = 61235
HOME = "/var/tmp/home"


@contextmanager
def runners(runtime, interrupted):
    """Gives each side's function of (script, tools, timeout), which returns a Finished."""
    yield {"outside": partial(run_outside, interrupted), "inside": partial(run_inside, runtime)}


def run_inside(runtime, script, tools, timeout, **options):
    """In a sandbox of its own, with the default limits and no network."""
    with runtime.sandbox(tools=list(tools), **options) as sandbox:
        argv = ["bash", "-c", script]
        result = sandbox.run(argv, timeout=timeout, merge_stderr=True, max_output="64M")
        # A run that was cut short by the runtime's closing must not be saved as a failure.
        if result.reason == "killed":
            raise InterruptedError
    return Finished(None if result.reason == "timeout" else result.exit_code, result.stdout)


def run_outside(interrupted, script, tools, timeout):
    """With the host's files and system calls, but none of its network, processes or sockets.

    It gives up once the event `interrupted` is set.
    """
    uid, gid = (SPARE_ID, SPARE_ID) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    unshare = ["setpriv", "--pdeathsig=KILL"]
    unshare += ["unshare", "--net", "--ipc", "--pid", "--mount-proc", "--kill-child"]
    if os.geteuid() == 0:
        drop = ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
    else:
        unshare += ["--map-current-user", "--keep-caps"]
        drop = ["setpriv", "--ambient-caps=-all", "--inh-caps=-all"]
    path = [*map(os.path.dirname, tools), f"{HOME}/.local/bin", "/usr/local/bin:/usr/bin:/bin"]
    # A shell starts a background job with SIGINT ignored, which every test would inherit.
    login = ["env", "-i", "--default-signal", f"PATH={':'.join(path)}", f"HOME={HOME}"]
    login += ["USER=parity", "LOGNAME=parity", "SHELL=/bin/bash", "LANG=C.UTF-8"]

    with tempfile.TemporaryDirectory(prefix="sbx-parity-", dir="/var/tmp") as scratch:
        _fill_scratch(Path(scratch), uid, gid)
        enter = ["bash", str(Path(__file__).with_name("enter_outside.sh"))]
        argv = [*unshare, *enter, *drop, *login, "bash", "-c", script]
        return run_on_host(argv, scratch, timeout, interrupted)


def run_on_host(argv, cwd, timeout, interrupted):
    """`argv` must make a pid namespace that ends when its own process is killed."""
    with subprocess.Popen(
        argv,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        umask=0o022,
        start_new_session=True,  # which keeps the caller's terminal out of reach
    ) as process:
        output, status = _wait(process, timeout, interrupted)
    if interrupted.is_set():
        raise InterruptedError
    return Finished(status, output.decode(errors="replace"))


def _wait(process, timeout, interrupted):
    deadline = time.monotonic() + timeout
    try:
        while time.monotonic() < deadline and not interrupted.is_set():
            with suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=0.5)[0], process.returncode
    finally:
        process.kill()  # which ends the pid namespace, and all in it
    return process.communicate()[0], None


def _fill_scratch(scratch, uid, gid):
    """Makes what enter_outside.sh mounts."""
    for shared in ("tmp", "var-tmp"):
        (scratch / shared).mkdir()
        (scratch / shared).chmod(0o1777)
    for own in ("var-tmp/home", "var-tmp/work"):
        (scratch / own).mkdir()
        os.chown(scratch / own, uid, gid)
    # Without an account, the tests that look the user up would fail outside, and not be compared.
    accounts = [
        ("passwd", uid, f"parity:x:{uid}:{gid}::{HOME}:/bin/bash"),
        ("group", gid, f"parity:x:{gid}:"),
    ]
    for name, number, entry in accounts:
        lines = Path("/etc", name).read_text().splitlines()
        others = [line for line in lines if line.split(":")[2:3] != [str(number)]]
        (scratch / name).write_text("\n".join([*others, entry, ""]))
        (scratch / name).chmod(0o644)
