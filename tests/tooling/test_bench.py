"""How the benchmark keeps, judges and publishes runs. The samples are made up: nothing is timed."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from bench import __main__ as driver
from bench import display, results

ROOT = Path(__file__).parents[2]
BUDGET = 'title = "Row"\nseries = "ours"\nagainst = "peer"\npeer = "a peer"\nmax = 2\n'


def suite_of(**series):
    lines = [json.dumps({"name": n, "unit": "s", "samples": s}) for n, s in series.items()]
    return results.summarise(lines, None, 0)


@pytest.mark.parametrize(
    ("budget", "value", "verdict"),
    [
        ({"series": "ours", "against": "peer", "max": 0.5}, 0.5, "met"),
        ({"series": "ours", "against": "peer", "max": 0.49}, 0.5, "missed"),
        ({"series": "ours", "against": "peer", "min": 0.51}, 0.5, "missed"),
        ({"series": "ours", "against": "peer"}, 0.5, "shown"),
        ({"series": "ours.p99", "against": "ours", "max": 1.5}, 1.98, "missed"),
        ({"series": "ours", "max": 50}, 50, "met"),
        ({"series": "ours", "against": "absent", "max": 100}, None, "missed"),
    ],
)
def test_a_budget_is_judged_by_its_ratio(budget, value, verdict):
    row = results.judge("suite", [suite_of(ours=list(range(101)), peer=[100])], budget)
    assert (row["value"], row["verdict"]) == (value, verdict)


def test_a_misspelt_bound_is_refused(tmp_path):
    (tmp_path / "budgets.toml").write_text("[[suite]]\nmaximum = 1\n")
    with pytest.raises(ValueError, match="maximum"):
        results.read_budgets(tmp_path / "budgets.toml")


def test_the_performance_page_shows_its_own_json(tmp_path):
    page = ROOT / "docs/performance.md"
    copy = Path(shutil.copy(page, tmp_path))
    display.publish(json.loads(page.with_suffix(".json").read_text()), copy)
    assert copy.read_text() == page.read_text()


@pytest.mark.parametrize(
    ("bound", "pairs", "value", "verdict"),
    [
        ("max", [(3, 1), (4, 1), (1, 1)], 3, "missed"),
        ("max", [(1, 1), (2, 1), (90, 1)], 2, "met"),
        # The ratio of the medians would be 1.5.
        ("max", [(3, 1), (6, 2), (3, 3)], 3, "missed"),
        ("max", [(1, 1), (3, 1), None], 3, "missed"),
        ("min", [(1, 1), (3, 1), None], 1, "missed"),
        ("max", [(1, 1), None, None], None, "missed"),
        ("min", [(3, 1), (4, 1), None], 3, "met"),
    ],
)
def test_several_runs_are_judged_by_the_median_of_their_ratios(bound, pairs, value, verdict):
    runs = [suite_of(ours=[pair[0]], peer=[pair[1]]) if pair else suite_of() for pair in pairs]
    row = results.judge("suite", runs, {"series": "ours", "against": "peer", bound: 2})
    assert (row["value"], row["verdict"]) == (value, verdict)


def test_one_failed_run_is_reported_among_good_ones():
    runs = [results.summarise([], "failed with status 1", 0), suite_of(a=[1]), suite_of(a=[3])]
    suite = results.combine(runs)
    assert suite["error"] == "failed with status 1, in 1 of 3 runs"
    assert suite["series"]["a"]["p50"] == 2


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Runs the command on a checkout with two suites, whose runs give `ratios` in turn."""
    for folder in ("docs", "bench/suites", "build/release/lib"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(ROOT / "docs/performance.md", tmp_path / "docs")
    (tmp_path / "bench/budgets.toml").write_text(f"[[one]]\n{BUDGET}")
    for name in ("bench/suites/one.py", "bench/suites/two.py", "build/release/lib/libsandbox.so"):
        (tmp_path / name).write_text("first")
    monkeypatch.setattr(driver, "ROOT", tmp_path)
    monkeypatch.setattr(driver, "HERE", tmp_path / "bench")
    monkeypatch.setattr(display, "draw_chart", lambda *_: None)

    def run(*arguments, ratios=()):
        left = list(ratios)
        monkeypatch.setattr(driver, "run_suite", lambda _: suite_of(ours=[left.pop(0)], peer=[1]))
        monkeypatch.setattr(sys, "argv", ["bench", *arguments])
        try:
            return driver.main()
        except SystemExit as refusal:
            return refusal.code

    return run


def test_publishing_waits_for_three_runs_of_every_suite(bench, tmp_path, capsys):
    page = tmp_path / "docs/performance.md"
    before = page.read_text()
    assert bench("--runs", "2", ratios=[3, 1, 4, 1]) == 1
    assert bench("one", ratios=[1]) == 0
    assert bench("--publish") == 2
    assert "but two has 2. Run: ./dev bench --runs 1 two" in capsys.readouterr().err
    assert page.read_text() == before

    assert bench("two", ratios=[1]) == 0
    assert bench("--publish") == 0
    [row] = [line for line in page.read_text().splitlines() if line.startswith("| Row  ")]
    cells = [cell.strip() for cell in row.replace(display.TIMES, "x").split("|")]
    assert cells[5:9] == ["3 x", "1 x to 4 x (3)", "≤ 2 x", "missed"]


def test_publishing_a_named_suite_keeps_the_figures_of_the_others(bench, tmp_path, capsys):
    def published():
        return json.loads((tmp_path / "docs/performance.json").read_text())

    (tmp_path / "bench/budgets.toml").write_text(f"[[one]]\n{BUDGET}[[two]]\n{BUDGET}")
    bench("--runs", "3", ratios=[1, 1.75] * 3)
    assert bench("--publish") == 0
    before = published()

    (tmp_path / "build/release/lib/libsandbox.so").write_text("second")
    bench("one", "--runs", "2", ratios=[3, 3])
    assert bench("--publish", "one") == 2
    assert "but one has 2. Run" in capsys.readouterr().err
    bench("one", "two", ratios=[3, 9])
    assert bench("--publish", "one") == 0

    after = published()
    assert [(row["suite"], row["value"]) for row in after["rows"]] == [("one", 3), ("two", 1.75)]
    assert after["suites"]["one"]["series"]["ours"]["p50"] == 3
    assert after["suites"]["two"] == before["suites"]["two"]
    page = (tmp_path / "docs/performance.md").read_text()
    assert f"| 3 {display.TIMES} " in page
    assert f"| 1.75 {display.TIMES} " in page


def test_a_named_suite_joins_only_figures_of_the_same_machine(bench, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(driver, "describe_machine", lambda: {"Memory": "8 GiB"})
    bench("--runs", "3", ratios=[1] * 6)
    assert bench("--publish", "one") == 2
    assert "there is no" in capsys.readouterr().err
    assert bench("--publish") == 0
    before = {file: file.read_text() for file in (tmp_path / "docs").iterdir()}

    monkeypatch.setattr(driver, "describe_machine", lambda: {"Memory": "16 GiB"})
    bench("--runs", "3", ratios=[2] * 6)
    assert bench("--publish", "one") == 2
    assert "its Memory is 8 GiB, not 16 GiB" in capsys.readouterr().err
    assert {file: file.read_text() for file in before} == before
    assert bench("--publish", "one", "two") == 0


def test_only_the_last_runs_are_kept(bench, tmp_path):
    def published():
        assert bench("--publish") == 0
        return json.loads((tmp_path / "docs/performance.json").read_text())["rows"][0]["runs"]

    bench("two", "--runs", "3", ratios=[1, 1, 1])
    bench("one", "--runs", "6", ratios=[1, 2, 3, 4, 5, 6])
    assert published() == [1, 2, 3, 4, 5, 6]
    bench("one", ratios=[7])
    assert published() == [3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    "changed", ["build/release/lib/libsandbox.so", "bench/suites/one.py", None]
)
def test_runs_of_other_code_or_another_machine_are_left_out(
    bench, tmp_path, monkeypatch, capsys, changed
):
    bench("--runs", "3", ratios=[1] * 6)
    assert bench("--publish") == 0
    if changed:
        (tmp_path / changed).write_text("second")
    else:
        monkeypatch.setattr(driver, "describe_machine", lambda: {"Processor": "another"})
    bench("one", ratios=[1])
    assert f"the {'code' if changed else 'machine'} has changed" in capsys.readouterr().err
    assert bench("--publish") == 2
    assert "one has 1, two has 0" in capsys.readouterr().err


def test_zero_runs_are_refused(bench, capsys):
    assert bench("--runs", "0") == 2
    assert "--runs must be at least 1" in capsys.readouterr().err
