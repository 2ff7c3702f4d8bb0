"""Runs the list in tests/scenarios, which Node runs too, against the blocking API and asyncio."""

import asyncio
import errno
import functools
import inspect
import json
import subprocess
import time
from pathlib import Path

import pytest

import statesandbox as ss

FOLDER = Path(__file__).parents[1] / "scenarios"
SCENARIOS = {
    f"{path.stem}: {name}": steps
    for path in sorted(FOLDER.glob("*.json"))
    for name, steps in json.loads(path.read_text(encoding="utf-8")).items()
}
STEP_KEYS = {
    "call",
    "args",
    "with",
    "get",
    "drain",
    "as",
    "is",
    "raises",
    "errno",
    "eventually",
}


def field(value, name):
    return value[name] if isinstance(value, dict) else getattr(value, name)


class Player:
    """Plays one scenario. `is_async` says whether the objects are asyncio's."""

    def __init__(self, temp, is_async):
        self.temp = temp
        self.is_async = is_async
        self.names = {}

    async def settle(self, value):
        return await value if self.is_async and inspect.isawaitable(value) else value

    def look_up(self, path):
        return functools.reduce(field, path.split("."), self.names)

    def collector(self, name):
        self.names[name] = ""
        return lambda text: self.names.update({name: self.names[name] + text})

    def make_root(self, name):
        subprocess.run([FOLDER / "root.sh", self.temp / name], check=True)
        return str(self.temp / name)

    def resolve(self, value):
        if isinstance(value, list):
            return [self.resolve(item) for item in value]
        if not isinstance(value, dict):
            return value
        special = {
            "$": self.look_up,
            "$hex": bytes.fromhex,
            "$temp": lambda name: str(self.temp / name),
            "$root": self.make_root,
            "$collect": self.collector,
        }
        for key in special.keys() & value.keys():
            return special[key](value[key])
        return {key: self.resolve(item) for key, item in value.items()}

    def matches(self, value, wanted):
        if isinstance(wanted, list):
            return len(value) == len(wanted) and all(map(self.matches, value, wanted))
        if not isinstance(wanted, dict):
            return value == wanted and isinstance(value, bool) == isinstance(wanted, bool)
        if "$not" in wanted:
            return not self.matches(value, wanted["$not"])
        if value is None:
            return False
        if "$min" in wanted:
            return value >= wanted["$min"]
        if "$contains" in wanted and isinstance(value, str):
            return wanted["$contains"] in value
        if "$contains" in wanted:
            return any(self.matches(item, wanted["$contains"]) for item in value)
        return all(self.matches(field(value, key), item) for key, item in wanted.items())

    async def act(self, step):
        if "get" in step:
            return self.look_up(step["get"])
        if "drain" in step:
            process = self.look_up(step["drain"])
            chunks = [chunk async for chunk in process] if self.is_async else list(process)
            return b"".join(chunk.data for chunk in chunks if chunk.stream == "stdout").decode()
        args, options = (
            self.resolve(step.get("args", [])),
            self.resolve(step.get("with", {})),
        )
        return await self.settle(self.look_up(step["call"])(*args, **options))

    async def outcome(self, step):
        if "raises" not in step:
            return await self.act(step)
        kind = TimeoutError if step["raises"] == "TimeoutError" else getattr(ss, step["raises"])
        with pytest.raises(kind) as caught:
            await self.act(step)
        if "errno" in step:
            assert errno.errorcode[caught.value.errno] == step["errno"]
        return caught.value

    async def step(self, step):
        assert step.keys() <= STEP_KEYS
        deadline = time.monotonic() + (30 if step.get("eventually") else 0)
        value = await self.outcome(step)
        while "is" in step and not self.matches(value, self.resolve(step["is"])):
            assert time.monotonic() < deadline, f"{step} gave {value!r}"
            await asyncio.sleep(0.01)
            value = await self.outcome(step)
        if "as" in step:
            self.names[step["as"]] = value

    async def play(self, state_dir, steps):
        runtime_type = ss.aio.Runtime if self.is_async else ss.Runtime
        rt = await self.settle(runtime_type(state_dir, FOLDER / "runtime.toml"))
        try:
            self.names.update(rt=rt, sb=await self.settle(rt.sandbox()))
            for step in steps:
                await self.step(step)
        finally:
            await self.settle(rt.close())


@pytest.mark.parametrize("api", ["blocking", "asyncio"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, api, state_dir, tmp_path):
    asyncio.run(Player(tmp_path, api == "asyncio").play(state_dir, SCENARIOS[name]))
