"""What a Python suite measures with.

A suite is a program that prints one JSON line for each series of samples. The driver gives it an
empty directory as TMPDIR, keeps its state directory there, and removes both afterwards.
"""

import json
import random
import statistics
import time
from collections.abc import Callable, Iterable, Mapping


class Stopwatch:
    """Times a `with` block, so that a case can keep its set-up and clean-up out of the sample."""

    seconds: float

    def __enter__(self) -> "Stopwatch":
        self._start = time.perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        self.seconds = time.perf_counter() - self._start


Case = Callable[[], float]
"""Does the work once, and returns its sample."""


def timed(work: Callable[[], object]) -> Case:
    """The case whose sample is the whole time of `work`."""

    def case() -> float:
        with Stopwatch() as watch:
            work()
        return watch.seconds

    return case


def in_a_row(case: Case) -> Case:
    """The mean of a burst, in which the work between two steps has no gap to hide in."""
    return lambda: statistics.fmean(case() for _ in range(50))


def report(name: str, samples: Iterable[float], unit: str = "s") -> None:
    """Publishes a series. The units "s", "B" and "B/s" are scaled for display."""
    print(json.dumps({"name": name, "unit": unit, "samples": list(samples)}), flush=True)


def skip(name: str, reason: str) -> None:
    """Says why a series cannot be measured here. A budget that needs it counts as missed."""
    print(json.dumps({"name": name, "skipped": reason}), flush=True)


def interleave(
    cases: Mapping[str, Case], rounds: int, *, warmup: int = 1, pause: float = 0, unit: str = "s"
) -> dict[str, list[float]]:
    """Runs every case once a round, and reports and returns each as a series.

    The order is shuffled, so that no case always pays for what another left behind. `pause` is
    slept before each sample, as an agent waits for its model between steps.
    """
    samples: dict[str, list[float]] = {name: [] for name in cases}
    order = list(cases)
    shuffler = random.Random(1)
    for _ in range(warmup + rounds):
        shuffler.shuffle(order)
        for name in order:
            if pause:
                time.sleep(pause)
            samples[name].append(cases[name]())
    for name, series in samples.items():
        del series[:warmup]
        report(name, series, unit)
    return samples
