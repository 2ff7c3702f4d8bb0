"""Keeps a crowd of sandboxes at work, each with a session, while their neighbours pass every limit.

No member of the crowd may be closed, or lose its session's state.
"""

import itertools
import random
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from checks import Reading, expect, measure_at_rest, note_progress, show

import statesandbox as ss

IMAGE = "soak:1"
THREADS = 4
ROUNDS = 3
WARM_UP_ROUNDS = 2
VISITS = 2  # to each member, in a round


class Member:
    """An eighth are interpreters, and another eighth have an image. Their limits are close."""

    def __init__(self, runtime: ss.Runtime, number: int) -> None:
        self.sandbox = runtime.sandbox(
            image=IMAGE if number % 8 == 1 else None, memory="128M", disk="16M", processes=64
        )
        self.is_shell = number % 8 != 2
        self.session = self.sandbox.shell() if self.is_shell else self.sandbox.interpreter("python")
        self.count = number
        self.run(f"count={number}")

    def run(self, code: str) -> str:
        result = self.session.run(code, timeout=None, check=True)
        expect(result.restarted, False)
        note_progress()
        return result.stdout

    def visit(self) -> None:
        self.count += 1
        if self.is_shell:
            step = "echo $((++count)) >file; cat file"
        else:
            step = "count += 1; print(count, file=open('file', 'w')); print(count)"
        expect(self.run(step), f"{self.count}\n")


def allocate(runtime: ss.Runtime) -> None:
    with runtime.sandbox(memory="32M") as sandbox:
        # One line without an end, which `tail` keeps. Where it is not stopped, it waits to be.
        hoard = "exec tail < <(head -c 200M /dev/zero; sleep 100)"
        result = sandbox.run(hoard, timeout=None)
        expect(result.reason, "out_of_memory")


def write(runtime: ss.Runtime) -> None:
    with runtime.sandbox(disk="4M") as sandbox:
        expect(sandbox.run("head -c 40M /dev/zero >big", timeout=None).reason, "disk_full")


def fork(runtime: ss.Runtime) -> None:
    with runtime.sandbox(processes=16) as sandbox:
        flood = "i=0; while [ $((i += 1)) -lt 64 ]; do sleep 100 & done"
        expect("fork" in sandbox.run(["sh", "-c", flood], timeout=None).stderr, True)


def checkpoint(runtime: ss.Runtime) -> None:
    with runtime.sandbox() as sandbox:
        made = sandbox.run("head -c 4M /dev/urandom >data; cksum data", timeout=None, check=True)
        saved = sandbox.checkpoint()
    with runtime.sandbox(checkpoint=saved) as copy:
        expect(copy.run("cksum data", timeout=None).stdout, made.stdout)
    runtime.checkpoints.delete(saved.id)


NEIGHBOURS = (allocate, write, fork, checkpoint)


def live(runtime: ss.Runtime, size: int, chance: random.Random) -> None:
    enough = threading.Event()

    def keep_on(neighbour: Callable[[ss.Runtime], None]) -> None:
        neighbour(runtime)
        while not enough.is_set():
            neighbour(runtime)

    with ThreadPoolExecutor(len(NEIGHBOURS)) as others, ThreadPoolExecutor(THREADS) as own:
        crowd = list(own.map(Member, itertools.repeat(runtime), range(size)))
        neighbours = [others.submit(keep_on, neighbour) for neighbour in NEIGHBOURS]
        try:
            for _ in range(VISITS):
                list(own.map(Member.visit, chance.sample(crowd, size)))
        finally:
            enough.set()
        for neighbour in neighbours:
            neighbour.result()
        expect(len(runtime.sandboxes()), size)
        list(own.map(Member.visit, crowd))
        list(own.map(lambda member: member.sandbox.close(), crowd))


def soak(runtime: ss.Runtime, state: str, size: int, seed: int) -> list[Reading]:
    readings = []
    for number in range(ROUNDS):
        live(runtime, size, random.Random(f"{seed}/{number}"))
        readings.append(measure_at_rest(runtime, state))
        show(size, readings)
    return readings
