"""Small disks for tests that run on host R, which has a mount namespace of its own."""

import contextlib
import errno
import os
import shutil
import subprocess

import pytest
from hosts import NO_POOL

import statesandbox as ss

MB = 1 << 20


@contextlib.contextmanager
def mounted(path, *arguments):
    path.mkdir(exist_ok=True)
    subprocess.run(["mount", *map(str, arguments), path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def tmpfs(path, megabytes=64):
    return mounted(path, "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "tmpfs")


def ext4(path, megabytes=32):
    """Unlike tmpfs, it needs a free block for each new directory."""
    program = shutil.which("mkfs.ext4", path="/usr/sbin:/sbin")
    if not program or not os.path.exists("/dev/loop-control"):
        pytest.skip("needs mkfs.ext4 (e2fsprogs) and loop devices")
    image = path.with_suffix(".img")
    subprocess.run([program, "-q", "-b4096", image, f"{megabytes}m"], check=True)
    return mounted(path, "-o", "loop", image)


@contextlib.contextmanager
def runtime_on_tmpfs(host, megabytes=64):
    config = {**NO_POOL, "disk_floor": "16M"}
    with tmpfs(host.state_dir, megabytes), ss.Runtime(host.state_dir, config) as rt:
        yield rt


def resize(host, megabytes):
    subprocess.run(["mount", "-o", f"remount,size={megabytes}m", host.state_dir], check=True)


def free(host):
    return shutil.disk_usage(host.state_dir).free


def leave_free(host, size):
    """Takes or gives back space, as another program on the disk would."""
    with open(host.state_dir / "filler", "ab") as filler:
        for _ in range(10):  # the audit log is written meanwhile
            wanted = os.fstat(filler.fileno()).st_size + free(host) - size
            with contextlib.suppress(OSError):
                os.posix_fallocate(filler.fileno(), 0, wanted)
                filler.truncate(wanted)
            if free(host) == size:
                return
    pytest.fail(f"{free(host)} bytes are free, and not {size}")


@contextlib.contextmanager
def no_space(match="disk_floor"):
    with pytest.raises(OSError, match=match) as refusal:
        yield
    assert refusal.value.errno == errno.ENOSPC
