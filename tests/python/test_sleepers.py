"""A sandbox whose processes all sleep is left alone, and is held to its limits once they wake."""

import contextlib
import os
from pathlib import Path

import pytest

pytestmark = pytest.mark.isolation

# Each waits for a line, takes 300 MB, and would then keep it for a minute.
WAKERS = {
    "itself": "python3 -c 'import time; input(); kept = b\"x\" * (300 << 20); time.sleep(60)'",
    "a child": "read; python3 -c 'import time; kept = b\"x\" * (300 << 20); time.sleep(60)'; exit",
}
SHARERS = """
import mmap, os, sys, time
kept = bytearray(b"x" * (48 << 20))
gate, opener = os.pipe()
for _ in range(4):
    if os.fork() == 0:
        os.read(gate, 1)
        if sys.argv[1] == "replaced by huge ones":
            del kept
            kept = mmap.mmap(-1, 48 << 20, mmap.MAP_PRIVATE)
            kept.madvise(mmap.MADV_HUGEPAGE)
        for at in range(0, len(kept), 4096):
            kept[at] = 0
        time.sleep(60)
        os._exit(0)
print("shared", flush=True)
input()
print("alive", flush=True)
input()
os.write(opener, b"goes")
time.sleep(60)
"""


def is_sampled():
    """Whether this process has some sandbox's /dev/shm open, as it does while it looks at one."""
    for entry in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if os.readlink(entry) == "/dev/shm":
                return True
    return False


@pytest.fixture
def falls_asleep(rt, eventually):
    if rt.doctor()["layers"]["memory"]["state"] == "hard":
        return lambda: None

    def wait():
        recent = []
        eventually(lambda: recent.append(is_sampled()) or recent[-10:] == [False] * 10)

    return wait


@pytest.mark.parametrize("waker", WAKERS)
def test_a_sleeper_that_wakes_is_held_to_its_memory(rt, falls_asleep, waker):
    process = rt.sandbox(memory="64M").spawn(WAKERS[waker], stdin=True)
    falls_asleep()
    process.write("\n")
    assert process.wait().reason == "out_of_memory"


def test_a_sleeper_that_wakes_is_held_to_its_disk(rt, falls_asleep):
    process = rt.sandbox(disk="4M").spawn(
        "read; head -c 40M /dev/zero >big; sleep 60; exit", stdin=True
    )
    falls_asleep()
    process.write("\n")
    assert process.wait().reason == "disk_full"


@pytest.mark.parametrize("fate", ["written", "replaced by huge ones"])
def test_shared_pages_count_once_while_they_are_shared(rt, falls_asleep, fate):
    process = rt.sandbox(memory="128M").spawn(["python3", "-c", SHARERS, fate], stdin=True)
    process.expect("shared")
    falls_asleep()
    process.write("\n")
    process.expect("alive")
    process.write("\n")
    assert process.wait().reason == "out_of_memory"
