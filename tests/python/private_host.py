"""Runs a file of tests in new network and mount namespaces, from which nothing can leave.

There they can own ports 53, 80 and 443, and the host's DNS.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def run_privately(need, name, tmp_path):
    """Fails, with their output, unless the tests in the file `name` pass."""
    __tracebackhide__ = True
    need("unshare", "mount")
    as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    tests = Path(__file__).with_name(name)
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}"]
    inner = subprocess.run(
        ["unshare", *as_user, "--net", "--mount", sys.executable, "-m", "pytest", *options, tests],
        env={**os.environ, "SBX_OUTER_MOUNTS": os.readlink("/proc/self/ns/mnt")},
        capture_output=True,
        text=True,
    )
    assert inner.returncode == 0, inner.stdout + inner.stderr


@pytest.fixture(scope="module")
def private_host(tmp_path_factory):
    """Each test in such a file uses it."""
    mounts = os.readlink("/proc/self/ns/mnt")
    assert os.environ.get("SBX_OUTER_MOUNTS", mounts) != mounts, "run it through run_privately"
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    files = {"resolv.conf": "nameserver 127.0.0.1\n", "nsswitch.conf": "hosts: files dns\n"}
    for name, text in files.items():
        path = tmp_path_factory.mktemp("etc") / name
        path.write_text(text)
        subprocess.run(["mount", "-n", "--bind", path, f"/etc/{name}"], check=True)
