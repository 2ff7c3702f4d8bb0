"""The parity run fails when it should. These use made-up outcomes, and run no suite."""

from pathlib import Path

import compare
import pytest
from jobs import PASSED, WHOLE, Finished
from suite_cpython import REPORT_FOLLOWS, Module
from suite_glib import Program
from suite_projects import Project
from suite_stress_ng import Stressor

GOOD = {WHOLE: PASSED, "a": PASSED, "b": PASSED}
B_FAILS = {WHOLE: "exit status 1", "a": PASSED, "b": "error"}
HEAD = "| Tests | Inside | Reason |\n|---|---|---|\n"


def problems(inside, patterns=(), outside=GOOD, left_out=(), number=None):
    patterns = dict.fromkeys(patterns, number)
    return compare.problems({"s:job": (outside, inside)}, patterns, left_out)


@pytest.mark.parametrize(
    ("inside", "complaint"),
    [
        (B_FAILS, "s:job:b: error"),
        ({**GOOD, "b": "skipped"}, "s:job:b: skipped"),
        ({WHOLE: PASSED, "a": PASSED}, "s:job:b: did not run"),
        ({**GOOD, WHOLE: "timed out"}, "s:job: timed out"),
    ],
)
def test_an_unlisted_difference_fails(inside, complaint):
    assert problems(inside) == [f"not listed: {complaint}"]


@pytest.mark.parametrize("pattern", ["s:job:b", "s:*:b", "s:job:[bc]"])
def test_a_listed_difference_passes(pattern):
    assert problems(B_FAILS, [pattern]) == []


def test_a_row_excuses_only_its_own_tests():
    assert problems({**B_FAILS, "a": "error"}, ["s:job:b"]) == ["not listed: s:job:a: error"]


def test_a_test_that_fails_on_both_sides_needs_no_row_and_may_have_one():
    assert problems(B_FAILS, outside=B_FAILS) == problems(B_FAILS, ["s:job:b"], B_FAILS) == []


def test_a_row_whose_test_passes_inside_is_stale():
    assert problems(GOOD, ["s:job:b"]) == ["stale row: s:job:b: s:job:b passes inside"]


def test_a_pattern_that_also_covers_a_passing_test_is_stale():
    assert problems(B_FAILS, ["s:job:*"]) == ["stale row: s:job:*: s:job:a passes inside"]


def test_a_pattern_with_a_number_covers_exactly_so_many():
    assert problems(B_FAILS, ["s:job:*"], number=1) == []
    assert problems(GOOD, ["s:job:*"], number=1) == ["stale row: s:job:*: 0 differ, not 1"]
    assert problems({}, ["s:job:*"], number=1) == ["stale row: s:job:*: 2 differ, not 1"]


@pytest.mark.parametrize("pattern", ["s:job:gone*", "s:gone:a", "gone:job"])
def test_a_row_that_matches_nothing_is_stale(pattern):
    expected = [f"stale row: {pattern} matches no test"]
    assert problems(GOOD, [pattern], left_out=["s:other"]) == expected


def test_a_row_of_a_job_that_was_left_out_is_not_judged():
    assert problems(GOOD, ["s:other:a"], left_out=["s:other"]) == []


@pytest.mark.parametrize("outcomes", [{}, {WHOLE: "exit status 127"}, {WHOLE: PASSED, "a": "skip"}])
def test_a_suite_that_ran_nothing_fails(outcomes):
    results = {"s:job": (GOOD, GOOD), "empty:job": (outcomes, outcomes)}
    assert compare.problems(results, {}) == ["nothing to compare: no test of empty passed outside"]
    assert compare.problems({}, {}) == ["no job ran"]


def test_counts_are_by_suite():
    results = {"s:1": (GOOD, B_FAILS), "s:2": (B_FAILS, GOOD), "s:3": ({WHOLE: PASSED},) * 2}
    expected = {"programs": 3, "tests": 5, "pass outside": 4, "differ": 1}
    assert compare.counts(results) == {"s": expected}


def remaining(run_outside, run_inside):
    return compare.differences(*compare.settle(GOOD, B_FAILS, run_outside, run_inside))


def test_a_steady_difference_is_retried_alone_and_remains():
    asked = []
    assert remaining(lambda _: GOOD, lambda tests: asked.append(tests) or B_FAILS) == ["b"]
    assert asked == [["b"]] * compare.RETRIES


def test_a_test_that_is_unsteady_on_either_side_is_no_difference():
    assert remaining(lambda _: GOOD, lambda _: GOOD) == []
    assert remaining(lambda _: B_FAILS, lambda _: B_FAILS) == []


def test_a_test_that_cannot_run_alone_remains_a_difference():
    assert remaining(lambda tests: B_FAILS if tests else GOOD, lambda _: B_FAILS) == ["b"]


def test_a_program_that_fails_inside_only_as_a_whole_remains_a_difference():
    assert remaining(lambda _: GOOD, lambda tests: GOOD if tests else B_FAILS) == [WHOLE]


def test_rows_are_read_from_the_first_column():
    page = HEAD + "| `s:a`, `s:b*` (3) | `EPERM` | Why. |\n\n| `other` | table | here |\n"
    assert compare.listed_patterns(page) == {"s:a": None, "s:b*": 3}


@pytest.mark.parametrize("page", ["No table.\n", HEAD + "| `s:a` | It fails. | |\n"])
def test_a_missing_table_or_reason_is_refused(page):
    with pytest.raises(ValueError, match=r"(?i)reason"):
        compare.listed_patterns(page)


def test_each_table_excuses_only_its_own_run():
    page = HEAD + "| `s:a` | It fails. | Why. |\n\n"
    page += HEAD.replace("Inside", "In an image") + "| `s:b` | It fails. | Why. |\n"
    assert compare.listed_patterns(page) == {"s:a": None}
    assert compare.listed_patterns(page, "In an image") == {"s:b": None}


@pytest.mark.parametrize("column", ["Inside", "In an image"])
def test_the_manuals_tables_can_be_read(column):
    page = Path(__file__).parents[2] / "docs/compatibility.md"
    assert compare.listed_patterns(page.read_text(encoding="utf-8"), column)


def passing(job, status, output):
    outcomes = job.outcomes(Finished(status, output))
    return {test for test in outcomes if outcomes[test] == PASSED}


def test_only_a_plain_ok_passes_in_tap():
    tap = "ok 1 /a\nok 2 /b # SKIP no bus\nnot ok 3 /c\nnot ok 4 /d # TODO\nok 5 # SKIP\n"
    assert passing(Program("glib:x"), 1, tap) == {"/a"}
    assert passing(Program("glib:x"), 0, "1..0 # SKIP no bus\n") == set()


def test_only_a_case_with_no_trouble_passes_in_regrtest():
    report = """<testsuites><testsuite>
        <testcase name="test.test_x.T.a"/>
        <testcase name="test.test_x.T.b"><skipped>no tty</skipped></testcase>
        <testcase name="test.test_x.T.c (n=1)"><failure>\x01</failure></testcase>
        <testcase name="test.test_x.T.c"/>
    </testsuite></testsuites>"""
    module = Module("cpython:test_x")
    assert passing(module, 2, "log" + REPORT_FOLLOWS + report) == {"T.a"}
    assert passing(module, 0, "test_x skipped -- no tty" + REPORT_FOLLOWS) == set()
    assert passing(module, None, "log") == set()
    log = "ERROR: d (test.test_x.T.d) (n=1)"
    assert module.outcomes(Finished(2, log + REPORT_FOLLOWS + report))["T.d"] == log


def test_a_stressor_passes_only_if_it_did_something():
    stressor, metrics = Stressor("stress-ng:pipe"), "stress-ng: metrc: [9] pipe   {}   0.01\n"
    assert passing(stressor, 0, metrics.format(20)) == {WHOLE}
    assert passing(stressor, 0, metrics.format(0)) == passing(stressor, 0, "skipped") == set()
    assert passing(stressor, 2, metrics.format(20)) == set()


def test_a_project_passes_only_with_its_expected_output():
    project = Project("project:x", text="# expect: 42\n")
    assert passing(project, 0, "42") == {WHOLE}
    assert passing(project, 0, "41") == passing(project, 1, "42") == set()
