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


def listed_patterns(page, column="Inside"):
    """The names and patterns in the manual's table of differences that has this second column.

    Each maps to None, which says that none of its tests passes inside, or to the number in
    parentheses after it, which says that exactly so many of them differ.
    """
    table = re.search(rf"^\| Tests \| {column} \| Reason \|\n\|[-|]+\n((?:\|.*\n)*)", page, re.M)
    if not table:
        raise ValueError(f"the page has no table with the columns Tests, {column} and Reason")
    patterns = {}
    for row in table[1].splitlines():
        cells = [cell.strip() for cell in row.strip("|").split("|")]
        names = re.findall(r"`(.+?)`(?: \((\d+)\))?", cells[0])
        if not names or len(cells) != 3 or not all(cells):
            raise ValueError(f"this row needs tests, what happens inside, and a reason: {row}")
        patterns.update({name: int(number) if number else None for name, number in names})
    return patterns


def problems(results, patterns, left_out=()):
    """All that fails a run. `results` maps each job's name to its outcomes outside and inside.

    `left_out` names the jobs that exist but were not run, whose rows cannot be judged.
    """
    happened, differing = {}, []
    for job, (outside, inside) in results.items():
        happened.update({full_name(job, test): inside.get(test, ABSENT) for test in outside})
        differing += [full_name(job, test) for test in differences(outside, inside)]

    found = _empty_suites(results)
    for name in differing:
        if not any(fnmatchcase(name, pattern) for pattern in patterns):
            found.append(f"not listed: {name}: {happened[name]}")
    for pattern, number in patterns.items():
        matched = [name for name in happened if fnmatchcase(name, pattern)]
        passing = [name for name in matched if happened[name] == PASSED]
        differ = len(set(matched) & set(differing))
        job_pattern = ":".join(pattern.split(":")[:2])
        complete = not any(fnmatchcase(job, job_pattern) for job in left_out)
        if complete and not matched:
            found.append(f"stale row: {pattern} matches no test")
        elif number is None and passing:
            found.append(f"stale row: {pattern}: {passing[0]} passes inside")
        elif number is not None and (differ > number or (complete and differ < number)):
            found.append(f"stale row: {pattern}: {differ} differ, not {number}")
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
