"""What both kinds of soak check: answers, hangs, and what the runtime holds."""

import ctypes
import faulthandler
import gc
import subprocess
import sys
import time
from pathlib import Path

import psutil

import statesandbox as ss

Reading = dict[str, int]

HANG_SECONDS = 120
# How much each measure may grow after the warm-up. Workers start on demand, and caches fill slowly.
SLACK = {"descriptors": 8, "threads": 6, "processes": 0, "mounts": 0, "memory": 16e6, "disk": 1e6}


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"wanted {wanted!r:.200}, found {found!r:.200}")


def note_progress() -> None:
    """Prints every thread's stack and exits, unless this is called again in time."""
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)


def measure(state: str, pid: int | None = None) -> Reading:
    """What the host and the launcher hold. The host is this process, unless `pid` names it."""
    host = psutil.Process(pid)
    both = [host, *host.children()]
    # The audit log, SQLite's logs, a store's reserve and spares grow by design, each to a cap.
    capped = ("*.jsonl", "*-wal", "reserve", "spare-*")
    du = ["du", "-sB1", *(f"--exclude={pattern}" for pattern in capped), state]
    spares = len(list(Path(state).glob("scratch/*/spare-*")))
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    disk = subprocess.run(du, capture_output=True, check=False)
    return {
        "descriptors": sum(each.num_fds() for each in both) - spares,
        "threads": sum(each.num_threads() for each in both),
        "processes": len(host.children(recursive=True)),
        "mounts": sum(Path(f"/proc/{each.pid}/mounts").read_text().count("\n") for each in both),
        "memory": sum(each.memory_info().rss for each in both),
        "disk": int(disk.stdout.split()[0]),
    }


def measure_at_rest(runtime: ss.Runtime, state: str) -> Reading:
    """Waits for the refills and removals that run behind requests."""
    expect(runtime.sandboxes(), [])
    runtime.checkpoints.gc()
    runtime.wait_ready(timeout=HANG_SECONDS)
    readings = [measure(state)]
    while len(readings) < 3 or readings[-3:] != readings[-1:] * 3:
        time.sleep(0.2)
        readings.append(measure(state))
    return readings[-1]


def show(sandboxes: int, readings: list[Reading]) -> None:
    if len(readings) == 1:
        print(*(f"{name:>12}" for name in ("sandboxes", *readings[0])))
    print(*(f"{value:>12,}" for value in (sandboxes, *readings[-1].values())), flush=True)


def check_for_leaks(warming_up: list[Reading], last: Reading) -> None:
    for name in last:
        warm = max(reading[name] for reading in warming_up)
        if last[name] > warm + SLACK[name]:
            sys.exit(f"The soak leaked {name}: from {warm:,} to {last[name]:,}.")
