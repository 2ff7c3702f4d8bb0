"""Gives a suite namespaces and an ordinary user of its own, so that it changes nothing outside."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

USER = 61235
# Where any user can read what prepare.sh has made.
MADE = Path("/run/rollouts")
ROOT = MADE / "root"
MOUNTS, USERS, NETWORK = 0x20000, 0x10000000, 0x40000000
PR_SET_DUMPABLE = 4


def shell(script: str, *arguments: str | Path) -> None:
    subprocess.run(["sh", "-ec", script, "sh", *arguments], check=True)


def unshare(kinds: int) -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(kinds) != 0:
        raise OSError(ctypes.get_errno(), "unshare")


def isolate(made: Path) -> None:
    """As root, with one thread. Leaves only a loopback, and none of the host's sockets in /run.

    TMPDIR becomes a new file system in one file. Deleting a run's 300,000 files one by one can take
    minutes, and slows the next run.
    """
    unshare(MOUNTS | NETWORK)
    shell(
        """
        mount --make-rprivate /
        PATH=$PATH:/usr/sbin:/sbin
        ip link set lo up
        truncate -s 16G "$TMPDIR/disk"
        mkfs.ext4 -q -E lazy_itable_init,lazy_journal_init,nodiscard "$TMPDIR/disk"
        mount -n -o loop,noinit_itable "$TMPDIR/disk" "$TMPDIR"
        mount -n -t tmpfs -o mode=755 tmpfs /run
        mount -n --mkdir --bind -o ro "$1" "$2"
        { cat /etc/passwd; echo "bench:x:$3:$3::/nonexistent:/bin/sh"; } >/run/passwd
        echo bench:3000000:65536 | tee /run/subuid >/run/subgid
        chmod 644 /run/passwd /run/sub?id
        for name in passwd subuid subgid; do mount -n --bind /run/$name /etc/$name; done
        """,
        *(made, MADE, str(USER)),
    )
    os.chown(tempfile.gettempdir(), USER, USER)
    os.chmod(tempfile.gettempdir(), 0o755)
    os.environ["HOME"] = tempfile.gettempdir()
    os.environ.pop("XDG_RUNTIME_DIR", None)


def new_folder(name: str) -> Path:
    """As root. Either user can write there."""
    folder = Path(tempfile.gettempdir(), name)
    folder.mkdir()
    os.chown(folder, USER, USER)
    return folder


def become(user: int) -> None:
    if user == 0:
        return
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)
    # Changing uid cleared the flag that lets a process map its own namespaces.
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
