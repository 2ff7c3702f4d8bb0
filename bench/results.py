"""Sums up the series that suites print, and judges them by budgets.toml."""

import json
import math
import statistics
import sys
from collections.abc import Iterable, Mapping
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
    """The ratio, or our own figure in a row with no peer."""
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


def judge(name: str, suite: Suite, budget: dict[str, Any]) -> Row:
    """A budget that could not be measured is missed."""
    ours = _look_up(suite["series"], budget["series"])
    theirs = _look_up(suite["series"], budget.get("against", ""))
    value = ours["p50"] if ours else None
    if "against" in budget:
        value = ours["p50"] / theirs["p50"] if ours and theirs else None
    row = Row(suite=name, budget=budget, ours=ours, theirs=theirs, value=value, verdict="shown")
    if "max" in budget or "min" in budget:
        low, high = budget.get("min", -math.inf), budget.get("max", math.inf)
        row["verdict"] = "met" if value is not None and low <= value <= high else "missed"
    return row
