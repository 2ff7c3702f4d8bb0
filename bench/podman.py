"""Podman as a peer, kept apart from the machine. Only root can use it so.

It has its own store and a network with only a loopback. Empty folders hide the machine's cgroups,
and the places where it keeps locks and caches. So it can load, create, mount and commit, not run.
"""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
HOLD_NAMESPACES = """
    for folder in /sys/fs/cgroup /run /dev/shm /var/lib /etc/cni; do
        if [ -d $folder ]; then mount -n -t tmpfs tmpfs $folder; fi
    done
    echo
    exec cat
"""


class Podman:
    def __init__(self, home: Path, holder: int) -> None:
        self._home = home
        self._enter = ["nsenter", "--mount", "--net", f"--target={holder}"]

    def __call__(self, *arguments: str | Path) -> str:
        """Runs a command of podman's, and returns what it printed."""
        options = [f"--{name}={self._home / name}" for name in ("root", "runroot", "tmpdir")]
        options += ["--storage-driver=overlay", "--cgroup-manager=cgroupfs"]
        return self.run_beside("podman", *options, "--events-backend=none", *arguments)

    def run_beside(self, *argv: str | Path) -> str:
        """Runs a program that sees podman's mounts."""
        env = {"PATH": PATH, "HOME": str(self._home), "TMPDIR": str(self._home)}
        return subprocess.check_output([*self._enter, *argv], env=env, text=True).strip()


@contextlib.contextmanager
def private_podman(home: Path) -> Iterator[Podman]:
    """Keeps its files in the new folder `home`. Its mounts end with the block."""
    home.mkdir(mode=0o700)
    hold = ["unshare", "--mount", "--net", "sh", "-ec", HOLD_NAMESPACES]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout or not holder.stdout.readline():
            raise OSError("cannot make the mount and network namespaces for podman")
        yield Podman(home, holder.pid)
