"""Runs a program where it can reach nothing, and from where nothing of it can linger."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "statesandbox.cli"]


def child_environment(state_dir):
    """Without the proxies, token and Ray settings of whoever runs the tests."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and not name.startswith(("RAY_", "STATESANDBOX_TOK"))
    }
    return {**kept, "STATESANDBOX_HOME": str(state_dir)}


def offline_prefix():
    """A network with only a loopback, and a pid namespace, whose end takes every descendant."""
    ip = shutil.which("ip", path=os.defpath + ":/usr/sbin:/sbin")
    if not ip or not shutil.which("unshare"):
        pytest.skip("needs ip (iproute2) and unshare (util-linux)")
    argv, drop = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"], ""
    if os.geteuid() != 0:
        argv += ["--map-current-user", "--keep-caps"]
        drop = "setpriv --ambient-caps=-all --inh-caps=-all"
    # The shell stays, as pid 1, to reap orphans.
    argv += ["sh", "-c", f'{ip} link set lo up && {drop} "$@"; exit $?', "sh"]
    probe = subprocess.run([*argv, "true"], capture_output=True, text=True, check=False)
    if probe.returncode != 0:
        pytest.skip(f"cannot make a network namespace here: {probe.stderr.strip()}")
    return argv


def run_offline(argv, state_dir, cwd, timeout=170):
    """Fails the test, with the program's output, unless it exits with 0."""
    __tracebackhide__ = True
    # A short path, because Ray keeps sockets under it.
    with tempfile.TemporaryDirectory(prefix="sbx") as home:
        command = Path(home, "bin", "statesandbox")
        command.parent.mkdir()
        command.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
        command.chmod(0o755)
        # Without this file Ray asks the clouds' metadata services, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        path = [str(command.parent), os.path.dirname(sys.executable), os.environ["PATH"]]
        env = {
            **child_environment(state_dir),
            "HOME": home,
            "PATH": os.pathsep.join(path),
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # use the loopback, and seek no other address
        }
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            try:
                status = subprocess.run(
                    [*offline_prefix(), *map(str, argv)],
                    cwd=cwd,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=timeout,
                    check=False,
                ).returncode
            except subprocess.TimeoutExpired:
                status = f"no end after {timeout} s"
            output.seek(0)
            text = output.read()
    if status != 0:
        pytest.fail(f"exit status: {status}\n{text[-8000:]}", pytrace=False)
    return text
