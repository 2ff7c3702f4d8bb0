"""What 1,000 idle shells cost, and how far a fast allocator gets beside them and large idlers."""

import resource
import time

import psutil

import statesandbox as ss
from bench.harness import report, skip
from bench.suites.idle import SETTLE_SECONDS, cpu_seconds

COUNT = 1000
WATCH_SECONDS = 10
LIMIT = 128 << 20
TRIALS = 20

LARGE_IDLER = """
import multiprocessing, time
kept = b"x" * (1200 << 20)
pool = multiprocessing.Pool(24)
print("ready", flush=True)
time.sleep(600)
"""
# After a pause in which it may be taken for idle, it reports each 4 MiB, up to 1 GiB.
ALLOCATOR = """
import os, sys, time
time.sleep(float(sys.argv[1]))
kept = []
for _ in range(256):
    kept.append(b"x" * (4 << 20))
    os.write(1, b".")
time.sleep(60)
"""


def reach(runtime: ss.Runtime, pause: float) -> float:
    with runtime.sandbox(memory=LIMIT) as sandbox:
        result = sandbox.run(["python3", "-c", ALLOCATOR, str(pause)])
    if result.reason != "out_of_memory":
        raise RuntimeError(f"the allocator ended as {result.reason}")
    return len(result.stdout) * (4 << 20)


def farthest(runtime: ss.Runtime) -> list[float]:
    return [max(reach(runtime, trial % 2 * 0.7) for trial in range(TRIALS))]


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ss.Runtime(config={"pools": {"default": {"max": 4, "limit": 2 * COUNT}}}) as runtime:
        watched = runtime.doctor()["layers"]["memory"]["state"] == "watched"
        if watched:
            report("reach_alone", farthest(runtime), "B")
        shells = [runtime.sandbox().shell() for _ in range(COUNT)]
        for shell in shells:
            shell.run("true", check=True)
        time.sleep(SETTLE_SECONDS)
        everything = [psutil.Process(), *psutil.Process().children(recursive=True)]
        # The host's own are read last and first, so that the others' reading is outside the time.
        inside = cpu_seconds(everything[1:])
        host = cpu_seconds(everything[:1])
        time.sleep(WATCH_SECONDS)
        spent = cpu_seconds(everything[:1]) - host + cpu_seconds(everything[1:]) - inside
        report("cpu", [100 * spent / WATCH_SECONDS], "%")

        if not watched:
            for name in ("reach", "reach_alone"):
                skip(name, "a cgroup holds memory here, so nothing is watched")
            return
        for _ in range(2):
            runtime.sandbox().spawn(["python3", "-c", LARGE_IDLER]).expect("ready")
        report("reach", farthest(runtime), "B")
        if len(runtime.sandboxes()) != COUNT + 2:
            raise RuntimeError("some sandboxes are not alive")


if __name__ == "__main__":
    main()
