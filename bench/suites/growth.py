"""Ten times the processes or commands in one sandbox, against the time for a tenth of them."""

import asyncio
import resource

import statesandbox as ss
from bench.harness import Stopwatch, interleave

FEW, MANY = 50, 500
ROUNDS = 3
POOL = {"pools": {"default": {"min": 0, "max": 0, "processes": 4 * MANY}}}


def kill_one_by_one(runtime: ss.Runtime, count: int) -> float:
    with runtime.sandbox() as sandbox:
        processes = [sandbox.spawn(["sleep", "300"]) for _ in range(count)]
        with Stopwatch() as watch:
            for process in processes:
                process.kill()
        assert all(process.wait().reason == "killed" for process in processes)
    return watch.seconds


async def run_at_once(runtime: ss.aio.Runtime, count: int) -> float:
    async with runtime.sandbox() as sandbox:
        with Stopwatch() as watch:
            await asyncio.gather(*(sandbox.run(["true"], check=True) for _ in range(count)))
    return watch.seconds


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ss.Runtime(config=POOL) as runtime:
        kills = {
            "kill_few": lambda: kill_one_by_one(runtime, FEW),
            "kill_many": lambda: kill_one_by_one(runtime, MANY),
        }
        interleave(kills, ROUNDS)
    awaited = ss.aio.Runtime(config=POOL)
    runs = {
        "run_few": lambda: asyncio.run(run_at_once(awaited, FEW)),
        "run_many": lambda: asyncio.run(run_at_once(awaited, MANY)),
    }
    interleave(runs, ROUNDS)
    asyncio.run(awaited.close())


if __name__ == "__main__":
    main()
