"""A whole sandbox, from nothing to gone, against the other rootless runtimes that are installed."""

import contextlib
import ctypes
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import statesandbox as ss
from bench.harness import Case, interleave, skip, timed

TRUE = ["/bin/true"]
NOBODY = 65534
PR_SET_DUMPABLE = 4


def make_root(root: Path) -> Path:
    """A root that needs only the host's /usr mounted on it."""
    for name in ("usr", "proc", "dev", "sys", "tmp", "etc"):
        (root / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    return root


def command(argv: list[str | Path], home: Path) -> Case:
    env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    return timed(
        lambda: subprocess.run(
            argv, cwd=home, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
    )


def runc_bundle(home: Path, mounts: list[object]) -> list[str | Path]:
    """Makes `home` a bundle that runs TRUE in home/rootfs, and returns the command to run it."""
    program = shutil.which("runc", path="/usr/sbin:/usr/bin") or "runc"
    subprocess.run([program, "spec", "--rootless"], cwd=home, check=True)
    spec = json.loads((home / "config.json").read_text())
    spec["process"] |= {"args": TRUE, "terminal": False}
    spec["mounts"] += mounts
    spec["linux"]["namespaces"].append({"type": "network"})
    (home / "config.json").write_text(json.dumps(spec))
    return [program, "--rootless", "true", "run", "bench"]


def runc(home: Path) -> Case:
    make_root(home / "rootfs")
    usr = {"source": "/usr", "destination": "/usr", "options": ["rbind", "ro"]}
    return command(runc_bundle(home, [usr]), home)


def kern(home: Path) -> Case:
    """The program under kern-sandbox, whose Python layer needs an image from a registry."""
    root = make_root(home / "kern-root")
    box: list[str | Path] = [home / "kern", "box", "bench", "--rm", "--quiet", "--rootfs", root]
    return command([*box, "--volume", "/usr:/usr:ro", "--", *TRUE], home)


def sandlock(home: Path) -> Case:
    module = importlib.import_module("sandlock")

    def run() -> None:
        with module.Sandbox(fs_readable=["/usr", "/etc"], fs_writable=[str(home)]) as sandbox:
            if not (result := sandbox.run(TRUE)).success:
                raise RuntimeError(result.error)

    return timed(run)


def become_ordinary(home: Path) -> None:
    """As root, runc and kern would make cgroups across the host's hierarchies."""
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        # Changing uid cleared the flag that lets a process's children map their own namespaces.
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)


def main() -> None:
    home = Path(tempfile.gettempdir())
    # Fetched while the virtualenv can still be read.
    with contextlib.suppress(ImportError):
        importlib.import_module("sandlock")
    with contextlib.suppress(FileNotFoundError):
        shutil.copy(Path(sys.executable).with_name("kern"), home)
    become_ordinary(home)
    os.chdir(home)

    cases = {}
    for name, prepare in {"runc": runc, "sandlock": sandlock, "kern_sandbox": kern}.items():
        try:
            case = prepare(home)
            case()
            cases[name] = case
        except subprocess.CalledProcessError as error:
            skip(name, " ".join((error.stderr or b"it failed").decode().split())[:200])
        except Exception as error:
            skip(name, str(error))

    with ss.Runtime(config={"pools": {"default": {"min": 0, "max": 0}}}) as runtime:

        def cold() -> None:
            with runtime.sandbox() as sandbox:
                sandbox.run(TRUE, check=True)

        interleave({"cold": timed(cold), **cases}, 100, pause=0.01)


if __name__ == "__main__":
    main()
