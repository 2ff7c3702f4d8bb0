"""Runs others' test suites in a sandbox and outside, and compares them test by test.

It fails on a difference that docs/compatibility.md does not list, and on a row there that is stale.
"""

import argparse
import os
import signal
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import compare
import image_sides
import results
import sides
import suite_cpython
import suite_glib
import suite_projects
import suite_stress_ng
from jobs import PASSED, WHOLE

import statesandbox as ss

IMAGE_SUITES = (suite_stress_ng, suite_glib, suite_cpython)
SUITES = (suite_projects, *IMAGE_SUITES)
MANUAL = Path(__file__).resolve().parents[2] / "docs/compatibility.md"


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev test parity-all", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="a suite or a job, such as glib, cpython:test_os or 'project:c*' (default: all)",
    )
    parser.add_argument("--quick", action="store_true", help="only the jobs that CI runs")
    parser.add_argument(
        "--image",
        action="store_true",
        help="as root in a Debian image, with runc as the outside; without the projects",
    )
    parser.add_argument(
        "--keep",
        choices=("outside", "agreed", "all"),
        help="reuse these results from build/parity: those from outside, also those of the jobs "
        "that had no difference, or all (which resumes a run)",
    )
    # Most tests sleep more than they compute.
    parser.add_argument("--parallel", type=int, default=3 * len(os.sched_getaffinity(0)))
    return parser, parser.parse_args()


def is_named(job, name):
    return fnmatchcase(job.name, name) or job.name.startswith(name + ":")


def forget_results(job, keep):
    settled = results.load(job, "settled")
    if keep == "all" or (keep == "agreed" and settled and not compare.differences(*settled)):
        return
    results.forget(job, "settled", "inside", *([] if keep else ["outside"]))


def run(runners, side, job, tests, log):
    finished = runners[side](job.script(tests), job.tools, job.timeout)
    results.write(job, f"{side}.{log}", finished.output)
    return job.outcomes(finished)


def run_first_time(runners, side, job):
    if results.load(job, side) is None:
        results.save(job, side, run(runners, side, job, [], "log"))
        print(f"ran {job.name} {side}", flush=True)


def settle(runners, job):
    if results.load(job, "settled") is None:
        first = [results.load(job, side) for side in runners]
        again = [partial(run, runners, side, job, log="retry.log") for side in runners]
        settled = compare.settle(*first, *again)
        results.save(job, "settled", settled)
        if before := compare.differences(*first):
            unsteady = sum(settled[0][test] != PASSED for test in before)
            print(
                f"retried {job.name}: {len(before)} differed, {len(compare.differences(*settled))}"
                f" still do, and {unsteady} now failed outside",
                flush=True,
            )
    return results.load(job, "settled")


def run_jobs(jobs, parallel, make_runners):
    interrupted = threading.Event()
    with (
        tempfile.TemporaryDirectory(prefix="sbx-parity-") as state,
        ThreadPoolExecutor(parallel) as threads,
        ss.Runtime(state) as runtime,
        make_runners(runtime, interrupted) as runners,
    ):
        work = [partial(run_first_time, runners, side, job) for job in jobs for side in runners]
        try:
            list(threads.map(lambda step: step(), work))
        except BaseException:
            interrupted.set()
            raise
        # One at a time, since the crowd above can spoil a test's timing.
        return {job.name: settle(runners, job) for job in jobs}


def print_counts(outcomes):
    print("\n| Suite | Programs | Tests | Pass outside | Differ inside |\n|---|---|---|---|---|")
    for suite, count in compare.counts(outcomes).items():
        print(f"| `{suite}` |", " | ".join(f"{number:,}" for number in count.values()), "|")
    print()


def broken_projects(outcomes):
    """Others' tests may fail outside. Ours may not, or a missing toolchain would go unnoticed."""
    return [
        f"fails outside: {name}: {outside[WHOLE]}"
        for name, (outside, _) in outcomes.items()
        if name.startswith("project:") and outside[WHOLE] != PASSED
    ]


def main():
    # A shell starts a background job with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    parser, arguments = parse_arguments()
    suites, column, make_runners = SUITES, "Inside", sides.runners
    if arguments.image:
        if os.geteuid() != 0:
            parser.error("--image needs root, which lends runc a range of ids")
        suites, column, make_runners = IMAGE_SUITES, "In an image", image_sides.runners
        results.FOLDER /= "image"
    patterns = compare.listed_patterns(MANUAL.read_text(encoding="utf-8"), column)

    every_job = []
    for suite in suites:
        if not (found := suite.jobs()):
            sys.exit(
                f"{suite.__name__} finds no tests: install the packages of scripts/packages.txt"
            )
        every_job += found
    jobs = [job for job in every_job if job.quick or not arguments.quick]
    for name in arguments.names:
        if not any(is_named(job, name) for job in jobs):
            parser.error(f"no suite or job is called {name}")
    jobs = [job for job in jobs if any(is_named(job, name) for name in arguments.names or ["*"])]
    for tool in (tool for job in jobs for tool in job.tools if not os.path.exists(tool)):
        sys.exit(f"{tool} is missing: ./dev test parity-all installs it, if micromamba is on PATH")

    for job in jobs:
        forget_results(job, arguments.keep)
    outcomes = run_jobs(jobs, arguments.parallel, make_runners)

    print_counts(outcomes)
    left_out = [job.name for job in every_job if job.name not in outcomes]
    problems = broken_projects(outcomes) + compare.problems(outcomes, patterns, left_out)
    for problem in problems:
        print(problem.replace("\n", "\n    "))
    print(f"{len(problems)} problems. Each job's output is in {results.FOLDER}.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
