"""The rows of the rollout suites."""

import contextlib
import itertools
import os
import re
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import psutil

import statesandbox as ss
from bench.harness import Case, Stopwatch, interleave, report, skip, timed
from bench.rollouts import peers, task, users
from bench.rollouts.users import MADE, ROOT
from bench.suites import images
from bench.suites.peers import TRUE

IMAGE = "localhost/bench:1"
POOL = "prepared"
PAUSE = 0.01
CROWD = 100
IDLE = 1000
CONFIG = {"pools": {"default": {"min": 0, "max": 0, "limit": 2 * IDLE}}}


def install(runtime: ss.Runtime, archive: str) -> ss.Sandbox:
    """A sandbox of the bare image, with the archive's files as its own."""
    sandbox = runtime.sandbox(image=IMAGE, mounts=[ss.Mount(MADE / archive, "/mnt/files.tar")])
    sandbox.run("tar -xf /mnt/files.tar -C / --exclude=./mnt", check=True)
    return sandbox


def start(runtime: ss.Runtime, **options: Any) -> ss.Sandbox:
    sandbox = runtime.sandbox(**options)
    sandbox.run(TRUE, check=True)
    return sandbox


def disk_of(folder: Path) -> int:
    # It fails on overlayfs's work folders, which are empty, and closed even to their owner.
    done = subprocess.run(["du", "-sxB1", folder], capture_output=True, check=False)
    return int(done.stdout.split()[0])


def first_crowd(runtime: ss.Runtime, checkpoint: str, scratch: Path) -> None:
    """Before anything else has started from the checkpoint."""
    os.sync()
    with Stopwatch() as watch:
        subprocess.run(["cp", "-a", ROOT, scratch / "copy"], check=True)
    report("cp", [watch.seconds])
    report("cp_disk", [disk_of(scratch / "copy")], "B")

    before = disk_of(scratch / "state")
    os.sync()
    with Stopwatch() as watch, ThreadPoolExecutor(peers.WORKERS) as threads:
        crowd = list(threads.map(lambda _: start(runtime, checkpoint=checkpoint), range(CROWD)))
    report("crowd", [watch.seconds])
    report("crowd_disk", [disk_of(scratch / "state") - before], "B")
    for sandbox in crowd:
        sandbox.close()
    os.sync()


def starts(runtime: ss.Runtime, whole: str, tenth: str) -> None:
    def cold(**options: str) -> Case:
        return timed(lambda: start(runtime, **options).close())

    cases = {"start": cold(checkpoint=whole), "start_tenth": cold(checkpoint=tenth)}
    interleave({**cases, "start_bare": cold(image=IMAGE)}, 60, pause=PAUSE)

    def warm_claim() -> float:
        with Stopwatch() as watch:
            sandbox = start(runtime, pool=POOL)
        assert sandbox.warm
        sandbox.close()
        return watch.seconds

    bare = timed(lambda: subprocess.run(TRUE, capture_output=True, check=True))
    interleave({"warm_claim": warm_claim, "subprocess": bare}, 150, warmup=5, pause=PAUSE)


def episodes(runtime: ss.Runtime, checkpoint: str, others: dict[str, Case], bare: Executor) -> None:
    text = task.edited_text(ROOT)

    def episode(**options: Any) -> float:
        with Stopwatch() as watch, runtime.sandbox(**options) as sandbox:
            sandbox.files.write(task.EDITED, text)
            tested = sandbox.run(task.TEST, check=True).stdout
            patch = sandbox.patch(checkpoint)
        return task.overhead(watch.seconds, tested, patch)

    warm = partial(episode, pool=POOL)
    cold = partial(episode, checkpoint=checkpoint, workdir=task.PROJECT)
    taken = interleave({"episode": warm, "episode_cold": cold, **others}, 15, pause=PAUSE)
    if len(others) > 1:
        report("fastest_peer", min((taken[name] for name in others), key=statistics.median))
    else:
        skip("fastest_peer", "nitrobox is not installed")

    rates = {
        "rate": lambda: peers.rate(lambda _: warm()),
        "bare_rate": lambda: bare.submit(peers.bare_rate).result(),
    }
    interleave(rates, 3, warmup=0, unit="/s")


def after_one_edit(sandbox: ss.Sandbox, base: str) -> dict[str, Case]:
    numbers = itertools.count()

    def edit() -> None:
        sandbox.files.write(f"{task.PROJECT}/{task.EDITED}", f"# {next(numbers)}\n")

    def checkpoint() -> float:
        edit()
        return timed(sandbox.checkpoint)()

    def restore(to: str) -> float:
        edit()
        return timed(lambda: sandbox.restore(to))()

    def restore_new() -> float:
        edit()
        return restore(sandbox.checkpoint().id)

    def fork() -> float:
        edit()
        with Stopwatch() as watch:
            child = sandbox.fork()
        child.close()
        return watch.seconds

    return {
        "checkpoint": checkpoint,
        "restore": partial(restore, base),
        "restore_new": restore_new,
        "fork": fork,
    }


def own_forks(large: ss.Sandbox, small: ss.Sandbox) -> None:
    """Of the sandboxes that did the installs, whose files are their own."""
    cases = {"own_fork": large, "own_fork_tenth": small}
    interleave(
        {name: after_one_edit(one, "")["fork"] for name, one in cases.items()}, 15, pause=PAUSE
    )


def edits(runtime: ss.Runtime, whole: str, tenth: str) -> None:
    with runtime.sandbox(checkpoint=whole) as large, runtime.sandbox(checkpoint=tenth) as small:
        of_small = after_one_edit(small, tenth)
        for name, case in after_one_edit(large, whole).items():
            interleave({name: case, f"{name}_tenth": of_small[name]}, 15, pause=PAUSE)


def jobs(runtime: ss.Runtime, bare: Executor) -> None:
    with runtime.sandbox(pool=POOL) as sandbox:

        def inside(script: str) -> Case:
            return timed(lambda: sandbox.run(script, check=True))

        def outside(script: str) -> Case:
            return lambda: bare.submit(peers.bare_job, script).result()

        for name, script in task.JOBS.items():
            cases = {name: inside(script), f"bare_{name}": outside(script)}
            if name == "npm":
                limit = sandbox.run("declare -p NODE_OPTIONS", check=True).stdout
                cases["limited_npm"] = outside(limit + script)
            interleave(cases, 5)

        def step(text: str) -> str:
            sandbox.files.write("in", text)
            sandbox.run(["/bin/cp", "in", "out"], check=True)
            return sandbox.files.read_text("out")

        steps = {
            "steps": lambda: peers.hundred_steps(step),
            "bare_steps": lambda: bare.submit(peers.bare_steps).result(),
        }
        interleave(steps, 7)


def available() -> int:
    """MemAvailable, and the free pages that each processor keeps. Deletions leave many."""
    kept = re.findall(r"^ +count: +(\d+)", Path("/proc/zoneinfo").read_text(), re.MULTILINE)
    return psutil.virtual_memory().available + sum(map(int, kept)) * resource.getpagesize()


def idle(runtime: ss.Runtime, checkpoint: str) -> None:
    time.sleep(2)
    before = available()
    alive = [start(runtime, checkpoint=checkpoint) for _ in range(IDLE)]
    time.sleep(3)
    report("memory", [(before - available()) / len(alive)], "B")


@contextlib.contextmanager
def prepared(user: int) -> Iterator[tuple[ss.Runtime, dict[str, Case], Executor]]:
    """Starts the peers, becomes the user, and opens a runtime that has the bare image."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    users.isolate(Path("build/rollouts").resolve())
    users.shell(
        'touch "$2"; mount -n --bind "$1" "$2"', images.MADE / "debian.tar", "/run/bare.tar"
    )
    with (
        peers.process_that(partial(peers.enter_root, user)) as bare,
        peers.runc() as runc,
        peers.nitrobox(user) as nitrobox,
    ):
        users.become(user)
        os.chdir(tempfile.gettempdir())
        with ss.Runtime("state", config=CONFIG) as runtime:
            runtime.images.import_("/run/bare.tar", IMAGE)
            yield runtime, {"runc": runc, **nitrobox}, bare


def measure(user: int) -> None:
    if os.geteuid() != 0:
        skip("episode", "it needs root, which sets up the peers and the ordinary user")
        return
    with prepared(user) as (runtime, others, bare):
        large, small = install(runtime, "whole.tar"), install(runtime, "tenth.tar")
        saved = large.checkpoint()
        whole, tenth = saved.id, small.checkpoint().id
        report("files", [saved.files], "")
        report("size", [saved.size], "B")
        first_crowd(runtime, whole, Path.cwd())
        runtime.pools.add(POOL, checkpoint=whole, workdir=task.PROJECT, env=task.ENV)
        runtime.wait_ready()
        starts(runtime, whole, tenth)
        episodes(runtime, whole, others, bare)
        jobs(runtime, bare)
        edits(runtime, whole, tenth)
        own_forks(large, small)
        idle(runtime, whole)
