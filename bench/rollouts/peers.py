"""The same work with no sandbox, in runc and in nitrobox. Root starts each in its own process."""

import contextlib
import ctypes
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from bench.harness import Case, Stopwatch
from bench.rollouts import task, users
from bench.rollouts.users import MADE, ROOT, USER
from bench.suites.peers import runc_bundle

# So that no core waits while a worker does.
WORKERS = 2 * len(os.sched_getaffinity(0))
EPISODES_EACH = 8


def rate(episode: Callable[[int], object]) -> float:
    """Episodes a second, side by side. Each is given the number of its worker."""

    def work(worker: int) -> None:
        for _ in range(EPISODES_EACH):
            episode(worker)

    with Stopwatch() as watch, ThreadPoolExecutor(WORKERS) as threads:
        list(threads.map(work, range(WORKERS)))
    return WORKERS * EPISODES_EACH / watch.seconds


def hundred_steps(step: Callable[[str], str]) -> float:
    """Each writes a text to a file, copies that with a command, and reads the copy."""
    with Stopwatch() as watch:
        for number in range(100):
            if step(text := f"{number}{'x' * 1000}") != text:
                raise RuntimeError("the copy differs")
    return watch.seconds


@contextlib.contextmanager
def process_that(enter: Callable[[], None]) -> Iterator[ProcessPoolExecutor]:
    """A fork of this process that has called `enter`."""
    with ProcessPoolExecutor(1, get_context("fork")) as process:
        process.submit(enter).result()
        yield process


def _bash(script: str, cwd: str) -> str:
    argv = ["/bin/bash", "-c", script]
    done = subprocess.run(argv, cwd=cwd, env=task.ENV, capture_output=True, text=True, check=True)
    return done.stdout


def enter_root(user: int) -> None:
    """Makes the prepared root this process's, with a copy of the project for each worker."""
    users.unshare(users.MOUNTS)
    folder = users.new_folder("outside")
    for worker in range(WORKERS):
        users.shell('cp -a "$1" "$2"', f"{ROOT}{task.PROJECT}", folder / str(worker))
    users.shell('mount -n --bind "$2" "$1/tmp"; mount -n --rbind /dev "$1/dev"', ROOT, folder)
    users.shell('mount -n --rbind /proc "$1/proc"', ROOT)
    os.chroot(ROOT)
    os.chdir("/tmp")
    users.become(user)


def bare_rate() -> float:
    text = task.edited_text(Path("/"))

    def episode(worker: int) -> None:
        project = f"/tmp/{worker}"
        Path(project, task.EDITED).write_text(text)
        task.overhead(0, _bash(task.TEST, project), _bash("git diff", project))

    return rate(episode)


def bare_job(script: str) -> float:
    with Stopwatch() as watch:
        _bash(script, "/tmp/0")
    return watch.seconds


def bare_steps() -> float:
    def step(text: str) -> str:
        Path("in").write_text(text)
        subprocess.run(["/bin/cp", "in", "out"], env=task.ENV, capture_output=True, check=True)
        return Path("out").read_text()

    return hundred_steps(step)


def _enter_runc() -> None:
    """Always as the ordinary user, since root's runc would make cgroups."""
    os.chdir(users.new_folder("runc"))
    users.become(USER)
    users.unshare(users.USERS | users.MOUNTS)
    for name, text in {
        "setgroups": "deny",
        "uid_map": f"0 {USER} 1",
        "gid_map": f"0 {USER} 1",
    }.items():
        Path("/proc/self", name).write_text(text)
    os.mkdir("rootfs")
    Path("argv").write_text(json.dumps(runc_bundle(Path.cwd(), [])))
    spec = json.loads(Path("config.json").read_text())
    spec["root"]["readonly"] = False
    spec["process"] |= {
        "args": ["/bin/bash", "-c", f"{task.TEST} && git diff"],
        "cwd": task.PROJECT,
        "env": [f"{name}={value}" for name, value in task.ENV.items()],
    }
    Path("config.json").write_text(json.dumps(spec))


def _runc_episode() -> float:
    libc = ctypes.CDLL(None, use_errno=True)
    options = f"lowerdir={ROOT},upperdir=own/upper,workdir=own/work,userxattr,volatile".encode()
    program, *arguments = json.loads(Path("argv").read_text())
    argv = [program, "--root", Path.cwd() / "state", *arguments]
    text = task.edited_text(ROOT)
    with Stopwatch() as watch:
        os.makedirs("own/upper")
        os.mkdir("own/work")
        if libc.mount(b"overlay", b"rootfs", b"overlay", 0, options) != 0:
            raise OSError(ctypes.get_errno(), "mount")
        Path(f"rootfs{task.PROJECT}", task.EDITED).write_text(text)
        printed = subprocess.check_output(argv, env=task.ENV, stdin=subprocess.DEVNULL, text=True)
        if libc.umount(b"rootfs") != 0:
            raise OSError(ctypes.get_errno(), "umount")
        shutil.rmtree("own")
    return task.overhead(watch.seconds, printed, printed)


@contextlib.contextmanager
def runc() -> Iterator[Case]:
    with process_that(_enter_runc) as process:
        yield lambda: process.submit(_runc_episode).result()


@contextlib.contextmanager
def nitrobox(user: int) -> Iterator[dict[str, Case]]:
    """With a new sandbox for each episode, and with one that it resets. Empty if not installed."""
    python = MADE / "nitrobox/bin/python"
    if not (MADE / "nitrobox/.requirements").exists():
        yield {}
        return
    folder = users.new_folder("nitrobox")
    for name in ("nitro.py", "task.py"):
        shutil.copyfile(Path(__file__).with_name(name), folder / name)
        (folder / name).chmod(0o644)
    hide_cgroups = 'mount -n -t tmpfs tmpfs /sys/fs/cgroup && exec "$@"'
    argv: list[str | Path] = ["unshare", "--mount", "sh", "-c", hide_cgroups, "sh"]
    argv += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    argv += [python, "nitro.py", ROOT]
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(folder)}
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, cwd=folder, env=env, stdin=pipe, stdout=pipe, text=True) as child:

        def ask(kind: str) -> float:
            assert child.stdin is not None and child.stdout is not None
            print(kind, file=child.stdin, flush=True)
            return float(child.stdout.readline())

        yield {"nitrobox": lambda: ask("new"), "nitrobox_reset": lambda: ask("reset")}
