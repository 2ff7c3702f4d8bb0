"""Finds the differences between the two sides, and checks them against the manual."""

import re
from fnmatch import fnmatchcase

from jobs import PASSED, WHOLE

RETRIES = 3
ABSENT = "did not run"


def differences(outside, inside):
    """The tests of one job that pass outside, and not inside."""
    tests = [test for test in outside if outside[test] == PASSED != inside.get(test)]
    # A test that fails also fails its program, which is no second difference.
    return [test for test in tests if test != WHOLE] or tests


def settle(outside, inside, run_outside, run_inside):
    """Runs a job's differences again, so that only the steady ones remain. Gives both outcomes.

    A difference goes if the test passes inside once, or fails outside in a run of the whole job.
    `run_outside(tests)` and `run_inside(tests)` give outcomes. With no tests, they run all.
    """
    outside, inside, needs_the_others = dict(outside), dict(inside), False
    for _ in range(RETRIES):
        if not (tests := differences(outside, inside)):
            break
        chosen = [] if needs_the_others or tests == [WHOLE] else tests
        again = run_inside(chosen)
        inside.update({test: again[test] for test in tests if test in again})
        if not chosen:
            inside[WHOLE] = again[WHOLE]
        if not (tests := [test for test in tests if inside.get(test) != PASSED]):
            continue
        again = run_outside(chosen)
        failed = {test: again.get(test, ABSENT) for test in tests if again.get(test) != PASSED}
        if chosen:
            # It may rely on an earlier test, and then its failure alone says nothing.
            needs_the_others = bool(failed)
        else:
            outside.update(failed)
            if failed:
                outside[WHOLE] = again[WHOLE]
    return outside, inside


def full_name(job, test):
    return job if test == WHOLE else f"{job}:{test}"


def listed_patterns(page):
    """The names and patterns in the first column of the manual's table of differences."""
    table = re.search(r"^\| Tests \| Inside \| Reason \|\n\|[-|]+\n((?:\|.*\n)*)", page, re.M)
    if not table:
        raise ValueError("the page has no table with the columns Tests, Inside and Reason")
    patterns = []
    for row in table[1].splitlines():
        cells = [cell.strip() for cell in row.strip("|").split("|")]
        names = re.findall(r"`(.+?)`", cells[0])
        if not names or len(cells) != 3 or not all(cells):
            raise ValueError(f"this row needs tests, what happens inside, and a reason: {row}")
        patterns += names
    return patterns


def problems(results, patterns, left_out=()):
    """All that fails a run. `results` maps each job's name to its outcomes outside and inside.

    `left_out` names the jobs that exist but were not run, whose rows cannot be judged.
    """
    found = _empty_suites(results)
    outcomes_inside = {}
    for job, (outside, inside) in results.items():
        differing = differences(outside, inside)
        for test in outside:
            # The program fails along with a listed test, so no row is about that.
            if test != WHOLE or not differing or differing == [WHOLE]:
                outcomes_inside[full_name(job, test)] = inside.get(test, ABSENT)
        for test in differing:
            name = full_name(job, test)
            if not any(fnmatchcase(name, pattern) for pattern in patterns):
                found.append(f"not listed: {name}: {outcomes_inside[name]}")
    for pattern in patterns:
        matched = [name for name in outcomes_inside if fnmatchcase(name, pattern)]
        if passing := [name for name in matched if outcomes_inside[name] == PASSED]:
            found.append(f"stale row: {pattern}: {passing[0]} passes inside")
        job_pattern = ":".join(pattern.split(":")[:2])
        if not matched and not any(fnmatchcase(job, job_pattern) for job in left_out):
            found.append(f"stale row: {pattern} matches no test")
    return found


def _empty_suites(results):
    if not results:
        return ["no job ran"]
    return [
        f"nothing to compare: no test of {suite} passed outside"
        for suite, count in counts(results).items()
        if not count["pass outside"]
    ]


def counts(results):
    """For each suite. A program counts as a test only if it reports no tests of its own."""
    table = {}
    for job, (outside, inside) in results.items():
        count = table.setdefault(
            job.partition(":")[0], {"programs": 0, "tests": 0, "pass outside": 0, "differ": 0}
        )
        tests = [test for test in outside if test != WHOLE] or [WHOLE]
        count["programs"] += 1
        count["tests"] += len(tests)
        count["pass outside"] += sum(outside.get(test) == PASSED for test in tests)
        count["differ"] += len(differences(outside, inside))
    return table
