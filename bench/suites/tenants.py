"""One tenant beside another's fan-out, and how the audit log and the catalogue grow in cost."""

import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping

import statesandbox as ss
from bench.harness import Stopwatch, report

STARTS = 16
# 81 MB, in 203 files. More would take minutes to delete from a disk that is mounted with `discard`.
FILL = "head -c 81000000 /dev/urandom | split -b 400000 -a 3"
SCOPES = ["run", "files", "checkpoints"]
EVENTS = 2_000
CHECKPOINTS = 30
ROUNDS = 3


async def small_checkpoint(sandbox: ss.aio.Sandbox) -> float:
    await sandbox.files.write("note", str(time.time_ns()))
    with Stopwatch() as watch:
        await sandbox.checkpoint()
    return watch.seconds


async def fan_out() -> None:
    """It reports means, since a median would hide one long wait."""
    async with ss.aio.Runtime() as runtime:
        for name in ("busy", "quiet"):
            await runtime.tenants.create(name, sandboxes=None)
        busy = runtime.client(await runtime.tokens.issue("busy", SCOPES))
        small = await runtime.client(await runtime.tokens.issue("quiet", SCOPES)).sandbox()
        large = await busy.sandbox()
        await large.run(FILL, check=True)
        saved = await large.checkpoint()
        await small.checkpoint()

        async def paced() -> float:
            await asyncio.sleep(0.05)
            return await small_checkpoint(small)

        os.sync()
        alone = [await paced() for _ in range(30)]
        starts = asyncio.gather(*(busy.sandbox(checkpoint=saved) for _ in range(STARTS)))
        beside = [await paced()]
        while not starts.done():
            beside.append(await paced())
        await starts
    report("checkpoint_alone", [statistics.fmean(alone)])
    report("checkpoint_beside", [statistics.fmean(beside)])


def audit_events(runtime: ss.Runtime, count: int) -> Mapping[str, float]:
    runtime.tenants.create("acme")
    client = runtime.client(runtime.tokens.issue("acme", ["run"]))
    with Stopwatch() as writing:
        for _ in range(count):
            # A refusal is the cheapest call that is logged.
            try:
                client.workspaces.list()
            except ss.Forbidden:
                continue
        runtime.audit.events(limit=1)
    with Stopwatch() as reading:
        read = after = 0
        while page := runtime.audit.events(after=after, limit=500):
            read, after = read + len(page), page[-1].seq
    if read < count:
        raise RuntimeError(f"the log has only {read} of {count} events")
    with Stopwatch() as polling:
        for _ in range(100):
            runtime.audit.events(since=time.time())
    return {
        "audit_write": writing.seconds,
        "audit_read": reading.seconds,
        "audit_since": polling.seconds / 100,
    }


def checkpoints(runtime: ss.Runtime, count: int) -> Mapping[str, float]:
    sandbox = runtime.sandbox()
    with Stopwatch() as making:
        for n in range(count):
            sandbox.files.write("note", str(n))
            sandbox.checkpoint()
    with Stopwatch() as listing:
        for _ in range(20):
            listed = runtime.checkpoints.list()
    with Stopwatch() as deleting:
        for checkpoint in listed:
            runtime.checkpoints.delete(checkpoint)
        runtime.checkpoints.gc()
    return {
        "checkpoints_make": making.seconds,
        "checkpoints_list": listing.seconds / 20,
        "checkpoints_delete": deleting.seconds,
    }


def tenfold(measure: Callable[[ss.Runtime, int], Mapping[str, float]], count: int) -> None:
    """Each sample has a new state directory."""
    samples: dict[str, list[float]] = {}
    for _ in range(ROUNDS):
        for suffix, size in (("", count), ("_10x", 10 * count)):
            with tempfile.TemporaryDirectory() as state, ss.Runtime(state) as runtime:
                runtime.wait_ready()
                for name, seconds in measure(runtime, size).items():
                    samples.setdefault(name + suffix, []).append(seconds)
    for name, series in samples.items():
        report(name, series)


def main() -> None:
    tenfold(audit_events, EVENTS)
    tenfold(checkpoints, CHECKPOINTS)
    asyncio.run(fan_out())


if __name__ == "__main__":
    main()
