"""Keeps each suite's last runs, for as long as the machine and the measured code stay the same."""

import hashlib
import json
import sys
from pathlib import Path

from bench.results import Suite

RUNS_KEPT = 5
RUNS_TO_PUBLISH = 3

# A digest, unlike a commit, sees uncommitted edits and outlasts a change to the docs or a budget.
_BUILT = ["bin/bench_*", "lib/libsandbox.so", "lib/*.node", "python/**/*.so", "python/**/*.py"]
_IN_CHECKOUT = ["bench/harness.py", "bench/podman.py", "bench/suites/*.*", "bindings/node/dist/*js"]
_IN_CHECKOUT += ["bench/rollouts/*.*"]


def digest_of_code(checkout: Path, build: Path) -> str:
    """Changes whenever the built library, a binding or a suite does."""
    digest = hashlib.sha256()
    for folder, patterns in ((build, _BUILT), (checkout, _IN_CHECKOUT)):
        for file in sorted(file for pattern in patterns for file in folder.glob(pattern)):
            digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


class History:
    """The runs in `path` that measured this code on this machine, by suite and oldest first."""

    def __init__(self, path: Path, machine: dict[str, str], code: str) -> None:
        self._path = path
        self._key = {"machine": machine, "code": code}
        self.runs: dict[str, list[Suite]] = {}
        if not path.exists():
            return
        saved = json.loads(path.read_text())
        if changed := [name for name, value in self._key.items() if saved.get(name) != value]:
            print(f"Ignoring the runs in {path}: the {changed[0]} has changed.", file=sys.stderr)
        else:
            self.runs = saved["runs"]

    def add(self, name: str, run: Suite, keep: int = RUNS_KEPT) -> None:
        self.runs[name] = [*self.runs.get(name, []), run][-keep:]
        # Replaced whole, so that Ctrl-C cannot cost the earlier runs.
        draft = self._path.with_suffix(".tmp")
        draft.write_text(json.dumps({**self._key, "runs": self.runs}, indent=1))
        draft.replace(self._path)
