"""A root file system with glibc 2.28, Python, BusyBox and a wheel, and no other library."""

import platform
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

BUILD = Path(__file__).parents[2] / "build"
COMPILER = BUILD / "wheel/compiler"
GLIBC = COMPILER / f"{platform.machine()}-conda-linux-gnu/sysroot/lib64"
WHEELS = sorted(BUILD.glob("wheelhouse/*.whl"))
USER = 61234
AS_USER = """
import os, sys, tempfile
os.setgroups([])
os.setgid(int(sys.argv[1]))
os.setuid(int(sys.argv[1]))
os.environ["STATESANDBOX_HOME"] = tempfile.mkdtemp()
os.execvp("python", ["python", "-c", sys.argv[2]])
"""


def python_version(wheel: Path) -> str:
    return ".".join(re.findall(r"-cp(3)(\d+)-", wheel.name)[0])


class BareRoot:
    def __init__(self, path: Path, wheel: Path) -> None:
        self.path = path
        self._add_system()
        self._add_python(wheel)

    def _add_system(self) -> None:
        self.path.chmod(0o755)
        for name in ("dev", "etc", "mnt", "proc", "tmp", "usr/bin", "var/tmp"):
            (self.path / name).mkdir(parents=True)
        (self.path / "tmp").chmod(0o1777)
        shutil.copytree(GLIBC, self.path / "usr/lib64", symlinks=True)
        # glibc loads it to end a thread, so a distribution's glibc comes with it.
        shutil.copy(COMPILER / "lib/libgcc_s.so.1", self.path / "usr/lib64")
        for link, target in {"bin": "usr/bin", "lib": "usr/lib64", "lib64": "usr/lib64"}.items():
            (self.path / link).symlink_to(target)
        shutil.copy("/bin/busybox", self.path / "usr/bin")
        for name in ("cat", "env", "sh", "umount"):
            (self.path / "usr/bin" / name).symlink_to("busybox")

    def _add_python(self, wheel: Path) -> None:
        version = python_version(wheel)
        python = self.path / "opt/python"
        shutil.copytree(BUILD / f"wheel/python-{version}", python, symlinks=True)
        shutil.copy(wheel, self.path / "tmp")
        self.run("python", "-m", "pip", "install", "--no-index", f"/tmp/{wheel.name}")
        # conda's Python brings OpenSSL, SQLite and more, which could hide a gap in the wheel. Only
        # zlib stays, for Python's own binascii.
        for library in python.glob("lib/*.so*"):
            if not library.name.startswith("libz.so"):
                library.unlink()

    def run(self, *argv: str, **env: str) -> str:
        """Gives the output of a program that must succeed."""
        variables = {"PATH": "/opt/python/bin:/usr/bin", "HOME": "/tmp", **env}
        done = subprocess.run(
            [
                *("unshare", "--mount", "--pid", "--fork", "--kill-child"),
                *(Path(__file__).with_name("enter.sh"), self.path),
                *("/usr/bin/env", "-i", *map("=".join, variables.items()), *argv),
            ],
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def python(self, script: str, uid: int = USER, **env: str) -> str:
        """Runs a script that has `ss`, and as `rt` a runtime with a new state directory."""
        program = "import statesandbox as ss\nrt = ss.Runtime()\n" + textwrap.dedent(script)
        return self.run("python", "-c", AS_USER, str(uid), program, **env)
