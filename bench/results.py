"""Sums up the series that suites print, and judges them by budgets.toml."""

import json
import math
import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Series(TypedDict):
    unit: str
    count: int
    p50: float
    p99: float


class Suite(TypedDict):
    series: dict[str, Series]
    skipped: dict[str, str]
    error: str | None
    seconds: float


class Row(TypedDict):
    suite: str
    budget: dict[str, Any]
    ours: Series | None
    theirs: Series | None
    value: float | None
    """The ratio, or our own figure in a row with no peer: the median of `runs`."""
    runs: list[float | None]
    """The same in each run, or None where the run could not measure it."""
    verdict: Literal["met", "missed", "shown"]


class Results(TypedDict):
    machine: dict[str, str]
    suites: dict[str, Suite]
    rows: list[Row]


def read_budgets(path: Path) -> dict[str, list[dict[str, Any]]]:
    budgets = tomllib.loads(path.read_text())
    for suite, rows in budgets.items():
        for row in rows:
            # A misspelt bound would otherwise turn a budget into a row that is only shown.
            if unknown := row.keys() - {"title", "series", "peer", "against", "max", "min"}:
                raise ValueError(f"{path}: unknown key {min(unknown)!r} in [[{suite}]]")
    return budgets


def summarise(lines: Iterable[str], error: str | None, seconds: float) -> Suite:
    suite = Suite(series={}, skipped={}, error=error, seconds=seconds)
    for line in lines:
        record = json.loads(line)
        if "skipped" in record:
            suite["skipped"][record["name"]] = record["skipped"]
            continue
        samples = sorted(record["samples"])
        suite["series"][record["name"]] = Series(
            unit=record["unit"],
            count=len(samples),
            p50=statistics.median(samples),
            p99=samples[math.ceil(0.99 * len(samples)) - 1],
        )
    return suite


def _look_up(series: Mapping[str, Series], reference: str) -> Series | None:
    """The series, with the figure that `reference` asks for in the place of p50."""
    found = series.get(reference.removesuffix(".p99"))
    if found and reference.endswith(".p99"):
        return {**found, "p50": found["p99"]}
    return found


def _median_series(found: Sequence[Series]) -> Series:
    return Series(
        unit=found[0]["unit"],
        count=min(each["count"] for each in found),
        p50=statistics.median(each["p50"] for each in found),
        p99=statistics.median(each["p99"] for each in found),
    )


def combine(runs: Sequence[Suite]) -> Suite:
    """The runs of one suite as one, with each figure's median over the runs that have it."""
    names = dict.fromkeys(name for run in runs for name in run["series"])
    errors = [run["error"] for run in runs if run["error"]]
    error = errors[-1] if errors else None
    if error and len(runs) > 1:
        error += f", in {len(errors)} of {len(runs)} runs"
    return Suite(
        series={
            name: _median_series([run["series"][name] for run in runs if name in run["series"]])
            for name in names
        },
        skipped={name: why for run in runs for name, why in run["skipped"].items()},
        error=error,
        seconds=statistics.median(run["seconds"] for run in runs),
    )


def _value(run: Suite, budget: dict[str, Any]) -> float | None:
    ours = _look_up(run["series"], budget["series"])
    if "against" not in budget:
        return ours["p50"] if ours else None
    theirs = _look_up(run["series"], budget["against"])
    return ours["p50"] / theirs["p50"] if ours and theirs else None


def judge(name: str, runs: Sequence[Suite], budget: dict[str, Any]) -> Row:
    """Judges the median of the runs' own ratios, since a peer is comparable only within its run.

    A run that could not measure the row counts as its worst, so failures never help a budget.
    """
    values = [_value(run, budget) for run in runs]
    worst = -math.inf if "min" in budget else math.inf
    median = statistics.median(worst if value is None else value for value in values)
    series = combine(runs)["series"]
    row = Row(
        suite=name,
        budget=budget,
        ours=_look_up(series, budget["series"]),
        theirs=_look_up(series, budget.get("against", "")),
        value=median if math.isfinite(median) else None,
        runs=values,
        verdict="shown",
    )
    if "max" in budget or "min" in budget:
        low, high = budget.get("min", -math.inf), budget.get("max", math.inf)
        row["verdict"] = "met" if math.isfinite(median) and low <= median <= high else "missed"
    return row


def merge(old: Results, new: Results, names: Sequence[str]) -> Results:
    """The suites in `names`, in that order: each from `new` if it is there, and else from `old`."""
    merged = Results(machine=new["machine"], suites={}, rows=[])
    for name in names:
        source = new if name in new["suites"] else old
        if name in source["suites"]:
            merged["suites"][name] = source["suites"][name]
            merged["rows"] += [row for row in source["rows"] if row["suite"] == name]
    return merged
