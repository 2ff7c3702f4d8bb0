"""Many of E2B's Python clients work on one `statesandbox serve`, under several tenants.

It fails on any error, and if the server holds more at the end than it did once it had warmed up.
"""

import argparse
import asyncio
import json
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.serving import SERVE, go_offline, serving
from checks import HANG_SECONDS, Reading, check_for_leaks, expect, measure, show
from e2b.connection_config import ApiParams
from e2b_code_interpreter.code_interpreter_async import AsyncSandbox

import statesandbox as ss

TENANTS = 4
ROUNDS = 5
WARM_UP_ROUNDS = 2
# A pool of one size, so that every reading is of the same thing.
POOL = {"min": 4, "max": 4}
# A runtime keeps this many shared layers that no sandbox uses, each with a descriptor.
IDLE_LAYERS = 16

Timings = list[tuple[str, float]]
"""Each step's name and seconds."""


class Client:
    """Takes one sandbox after another through random steps, and checks every answer."""

    def __init__(self, options: ApiParams, seed: str) -> None:
        self.options = options
        self.random = random.Random(seed)
        self.timings: Timings = []

    async def work(self, deadline: float) -> None:
        steps = [self.run, self.write, self.read] * 3 + [self.cell, self.cell, self.pause]
        # However slow the machine, a round has each kind of step, so the warm-up is whole.
        life = [self.run, self.cell, self.pause, self.read]
        while not self.timings or time.monotonic() < deadline:
            for step in (self.create, self.write, *life, self.kill):
                start = time.monotonic()
                await asyncio.wait_for(step(), HANG_SECONDS)
                self.timings.append((step.__name__, time.monotonic() - start))
            life = self.random.sample(steps, self.random.randint(4, len(steps)))

    async def create(self) -> None:
        self.sandbox = await AsyncSandbox.create(timeout=3600, **self.options)
        self.cells = 0

    async def write(self) -> None:
        self.text = self.random.randbytes(self.random.randint(1, 30_000)).hex()
        await self.sandbox.files.write("data", self.text)

    async def read(self) -> None:
        expect(await self.sandbox.files.read("data"), self.text)

    async def run(self) -> None:
        result = await self.sandbox.commands.run("cat data", timeout=HANG_SECONDS)
        expect(result.stdout, self.text)

    async def cell(self) -> None:
        self.cells += 1
        cell = await self.sandbox.run_code("n = globals().get('n', 0) + 1; n")
        expect((cell.error, cell.text), (None, str(self.cells)))

    async def pause(self) -> None:
        """And connect: to the same processes, or to the saved files alone."""
        keeps_processes = self.random.random() < 0.5
        expect(await self.sandbox.pause(keep_memory=keeps_processes), True)
        await self.sandbox.connect(timeout=3600)
        if not keeps_processes:
            self.cells = 0

    async def kill(self) -> None:
        expect(await self.sandbox.kill(), True)


def work_as_tenant(options: ApiParams, seeds: list[str], deadline: float) -> Timings:
    clients = [Client(options, seed) for seed in seeds]

    async def work() -> None:
        async with asyncio.TaskGroup() as group:
            for client in clients:
                group.create_task(client.work(deadline))
        expect(await AsyncSandbox.list(**options).next_items(), [])

    asyncio.run(work())
    return [timing for client in clients for timing in client.timings]


def run_round(tenants: list[ApiParams], seeds: list[str], seconds: float) -> Timings:
    """Each tenant has a process, so that its connections are closed afterwards."""
    shares = [seeds[first::TENANTS] for first in range(TENANTS)]
    deadlines = [time.monotonic() + seconds] * TENANTS
    with ProcessPoolExecutor(TENANTS, multiprocessing.get_context("fork")) as processes:
        each = processes.map(work_as_tenant, tenants, shares, deadlines)
        return [timing for timings in each for timing in timings]


def measure_at_rest(state: str, server: int) -> Reading:
    """Waits for refills and removals. The disk is left out: the server frees it once a minute."""
    readings: list[Reading] = []
    deadline = time.monotonic() + HANG_SECONDS
    while len(readings) < 3 or readings[-3:] != readings[-1:] * 3:
        if time.monotonic() > deadline:
            sys.exit(f"The server did not come to rest: {readings[-3:]}")
        time.sleep(0.1)
        readings.append(measure(state, server))
        del readings[-1]["disk"]
        layers = len(list(Path(state).glob("scratch/*/layer-*")))
        readings[-1]["descriptors"] -= min(layers, IDLE_LAYERS)
    return readings[-1]


def issue_keys(state: str) -> list[str]:
    with ss.Runtime(state, {"pools": {"default": {"min": 0, "max": 0}}}) as runtime:
        names = [f"tenant-{number}" for number in range(TENANTS)]
        for name in names:
            runtime.tenants.create(name, sandboxes=None, commands=None)
        tokens = [
            runtime.tokens.issue(name, ["run", "files", "checkpoints"], None) for name in names
        ]
    return [token.replace("sbx_", "e2b_") for token in tokens]


def show_timings(timings: Timings) -> None:
    print(f"\n{'step':>12} {'count':>12} {'median ms':>12} {'longest ms':>12}")
    for step in sorted({name for name, _ in timings}):
        times = [1000 * seconds for name, seconds in timings if name == step]
        figures = len(times), statistics.median(times), max(times)
        print(f"{step:>12}", *(f"{figure:>12,.0f}" for figure in figures))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--serve", type=int, nargs="?", const=200, default=200, metavar="CLIENTS")
    parser.add_argument("--seconds", type=int, default=300, metavar="N")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.serve < 1 or arguments.seconds < 1:
        parser.error("--serve and --seconds must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    go_offline()
    start = time.monotonic()
    timings: Timings = []
    readings: list[Reading] = []
    # Not under /tmp, which may be a tmpfs: images need a disk.
    with tempfile.TemporaryDirectory(prefix="sbx-soak-", dir="/var/tmp") as folder:
        state, config, log = f"{folder}/state", Path(folder, "config.json"), Path(folder, "log")
        config.write_text(
            json.dumps({"pools": {"default": POOL | {"limit": arguments.serve + 100}}})
        )
        keys = issue_keys(state)
        argv = [*SERVE, "--state-dir", state, "--config", str(config)]
        try:
            with log.open("w") as errors, serving(argv, errors) as (server, options):
                options["request_timeout"] = HANG_SECONDS
                tenants = [options | ApiParams(api_key=key) for key in keys]
                for round in range(ROUNDS):
                    seeds = [f"{arguments.seed} {round} {n}" for n in range(arguments.serve)]
                    timings += run_round(tenants, seeds, arguments.seconds / ROUNDS)
                    readings.append(measure_at_rest(state, server))
                    show(sum(name == "create" for name, _ in timings), readings)
        finally:
            print(log.read_text(), end="", file=sys.stderr)
        if log.read_text():
            sys.exit("The server logged the errors above.")
    show_timings(timings)
    check_for_leaks(readings[:WARM_UP_ROUNDS], readings[-1])
    print(f"The soak passed, in {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    main()
