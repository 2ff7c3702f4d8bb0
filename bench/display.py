"""Shows results: as tables, as a chart, and in docs/performance.md."""

import json
import re
from pathlib import Path

from bench.results import Results, Row

TIMES = "\N{MULTIPLICATION SIGN}"
_SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")],
    "B": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")],
    "B/s": [(1e9, "GB/s"), (1e6, "MB/s"), (1e3, "kB/s")],
}


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def quantity(value: float, unit: str) -> str:
    scales = _SCALES.get(unit, [(1, unit)])
    scale, name = next((each for each in scales if value >= each[0]), scales[-1])
    return f"{_number(value / scale)} {name}".rstrip()


def _markdown(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def _range(values: list[float | None], unit: str) -> str:
    measured = [value for value in values if value is not None]
    if not measured:
        return ""
    low, high = quantity(min(measured), unit), quantity(max(measured), unit)
    span = low if low == high else f"{low} to {high}"
    count = len(values) if measured == values else f"{len(measured)} of {len(values)}"
    return f"{span} ({count})"


def _cells(row: Row, with_range: bool) -> list[str]:
    budget, ours, theirs, value = row["budget"], row["ours"], row["theirs"], row["value"]
    is_ratio = "against" in budget
    unit = TIMES if is_ratio else ours["unit"] if ours else ""
    bounds = [
        f"{sign} {quantity(budget[key], unit)}"
        for key, sign in (("min", "≥"), ("max", "≤"))
        if key in budget
    ]
    return [
        budget["title"],
        quantity(ours["p50"], ours["unit"]) if ours else "not run",
        budget.get("peer", ""),
        quantity(theirs["p50"], theirs["unit"]) if theirs else "not run" if is_ratio else "",
        quantity(value, unit) if is_ratio and value is not None else "",
        *([_range(row["runs"], unit)] if with_range else []),
        ", ".join(bounds),
        "" if row["verdict"] == "shown" else row["verdict"],
    ]


def budget_table(results: Results) -> str:
    with_range = any(len(row.get("runs", [])) > 1 for row in results["rows"])
    spread = ["Range (runs)"] if with_range else []
    head = ["Surface", "Ours", "Against", "Theirs", "Ratio", *spread, "Budget", "Result"]
    return _markdown([head, *(_cells(row, with_range) for row in results["rows"])])


def series_table(results: Results) -> str:
    lines = [["Suite", "Series", "p50", "p99", "Samples"]]
    for name, suite in results["suites"].items():
        for label, series in suite["series"].items():
            p50, p99 = (quantity(each, series["unit"]) for each in (series["p50"], series["p99"]))
            # With fewer samples, the p99 is only the worst one.
            tail = p99 if series["count"] >= 100 else ""
            lines.append([name, label, p50, tail, str(series["count"])])
    return _markdown(lines)


def notes(results: Results) -> list[str]:
    found = []
    for name, suite in results["suites"].items():
        found += [f"Not run: {name}, {label}: {why}." for label, why in suite["skipped"].items()]
        if suite["error"]:
            found.append(f"The suite {name} {suite['error']}.")
    return found


def draw_chart(results: Results, path: Path) -> None:
    """A bar for each budgeted ratio, with rates inverted so that less is always faster."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    bars = []
    for row in results["rows"]:
        budget, value = row["budget"], row["value"]
        if value and "against" in budget and row["verdict"] != "shown":
            label = f"{budget['title']}\nagainst {budget['peer']}".replace("`", "")
            if "max" in budget:
                bars.append((label, value, budget["max"], row["verdict"]))
            else:
                bars.append((label, 1 / value, 1 / budget["min"], row["verdict"]))

    figure = Figure(figsize=(9, 1.2 + 0.42 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for verdict, colour in (("met", "#2b6cb0"), ("missed", "#dd6b20")):
        places = [place for place, bar in enumerate(bars) if bar[3] == verdict]
        if places:
            lengths = [bars[place][1] - 1 for place in places]
            axes.barh(places, lengths, 0.6, left=1, color=colour, label=f"budget {verdict}")
    for place, (_, value, bound, _) in enumerate(bars):
        axes.text(
            max(value, bound, 1) * 1.12, place, f"{_number(value)} {TIMES}", va="center", size=8
        )
    axes.plot([bar[2] for bar in bars], range(len(bars)), "k|", markersize=15, label="budget")
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(bars)), [bar[0] for bar in bars], size=8)
    axes.set_ylim(len(bars) - 0.5, -0.5)
    axes.set_xscale("log")
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("time taken, as a multiple of the peer's (left is faster)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def publish(results: Results, page: Path) -> None:
    """Rewrites the marked parts of the page, and the chart and JSON beside it."""
    parts = {
        "machine": _markdown([["Machine", ""], *map(list, results["machine"].items())]),
        "budgets": "\n\n".join([budget_table(results), *notes(results)]),
    }
    text = page.read_text()
    for name, part in parts.items():
        marked = re.search(f"<!-- {name} -->(.*?)<!-- end -->", text, re.DOTALL)
        if not marked:
            raise ValueError(f"{page} has no <!-- {name} --> part")
        text = f"{text[: marked.start(1)]}\n{part}\n{text[marked.end(1) :]}"
    draw_chart(results, page.with_suffix(".svg"))
    page.with_suffix(".json").write_text(json.dumps(results, indent=1) + "\n")
    page.write_text(text)
