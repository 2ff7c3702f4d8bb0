"""Runs the benchmark suites, and exits with 1 if one fails or misses a budget."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import display
from bench.history import RUNS_KEPT, RUNS_TO_PUBLISH, History, digest_of_code
from bench.results import Results, Suite, combine, judge, merge, read_budgets, summarise

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
SUITE_TIMEOUT = 600
# A large environment would slow every peer's exec, and none inside a sandbox.
INHERITED = ["PATH", "HOME", "XDG_RUNTIME_DIR", "PYTHONPATH"]
INHERITED += ["STATESANDBOX_NODE_ADDON", "SBX_TEST_IMAGES"]


def find_suites(build: Path) -> dict[str, list[str]]:
    """The command that runs each file of suites/."""
    commands = {}
    for file in sorted((HERE / "suites").glob("[a-z]*.*")):
        commands[file.stem] = {
            ".cpp": [str(build / "bin" / f"bench_{file.stem}")],
            ".py": [sys.executable, "-m", f"bench.suites.{file.stem}"],
            ".mjs": ["node", str(file)],
        }[file.suffix]
    return commands


def run_suite(command: list[str]) -> Suite:
    start = time.monotonic()
    with (
        tempfile.TemporaryDirectory(prefix="sbx-bench-") as scratch,
        tempfile.TemporaryFile() as out,
    ):
        env = {name: os.environ[name] for name in INHERITED if name in os.environ}
        env |= {"LANG": "C.UTF-8", "TMPDIR": scratch, "STATESANDBOX_HOME": f"{scratch}/state"}
        error = None
        try:
            subprocess.run(
                command, cwd=ROOT, env=env, stdout=out, timeout=SUITE_TIMEOUT, check=True
            )
        except subprocess.CalledProcessError as failure:
            error = f"failed with status {failure.returncode}"
        except (subprocess.TimeoutExpired, OSError) as failure:
            error = f"failed: {failure}"
        out.seek(0)
        return summarise(out.read().decode().splitlines(), error, time.monotonic() - start)


def describe_machine() -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    disk = ["df", "--output=fstype", tempfile.gettempdir()]
    return {
        "Processor": f"{model[1] if model else platform.machine()}, "
        f"{len(os.sched_getaffinity(0))} cores",
        "Memory": f"{memory / 2**30:.0f} GiB",
        "System": f"{platform.freedesktop_os_release()['PRETTY_NAME']}, "
        f"Linux {platform.release().partition('-')[0]}",
        "File system": subprocess.check_output(disk, text=True).split()[-1],
        "Python": platform.python_version(),
        "User": "root" if os.geteuid() == 0 else "ordinary",
    }


def read_published(path: Path, machine: dict[str, str]) -> Results:
    """The page's figures, to add to. Raises ValueError unless they are from this machine."""
    if not path.exists():
        raise ValueError(f"there is no {path}")
    published: Results = json.loads(path.read_text())
    for fact in machine | published["machine"]:
        if (old := published["machine"].get(fact)) != (new := machine.get(fact)):
            raise ValueError(f"{path} is from another machine: its {fact} is {old}, not {new}")
    return published


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="default: all")
    parser.add_argument("--build", type=Path, default=ROOT / "build/release", help="build folder")
    parser.add_argument(
        "--runs", type=int, default=1, metavar="N", help="run each N times, and judge the median"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    parser.add_argument(
        "--publish",
        action="store_true",
        help="measure nothing: write the median of the kept runs into docs/performance.md, "
        "where the suites that are not named keep their figures",
    )
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error(f"--runs must be at least 1, not {arguments.runs}")
    commands = find_suites(arguments.build)
    budgets = read_budgets(HERE / "budgets.toml")
    names = list(budgets | commands)
    if unknown := [name for name in arguments.suites if name not in names]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(names)}")

    saved = arguments.build / "bench.json"
    machine = describe_machine()
    history = History(saved, machine, digest_of_code(ROOT, arguments.build))

    def gather(runs: dict[str, list[Suite]]) -> Results:
        rows = [judge(name, runs[name], row) for name in runs for row in budgets.get(name, [])]
        return Results(machine=machine, suites={n: combine(runs[n]) for n in runs}, rows=rows)

    chosen = list(dict.fromkeys(arguments.suites or names))
    if arguments.publish:
        page = ROOT / "docs/performance.md"
        published = Results(machine=machine, suites={}, rows=[])
        if len(chosen) < len(names):
            try:
                published = read_published(page.with_suffix(".json"), machine)
            except ValueError as error:
                parser.error(f"{error}. Publish every suite: ./dev bench --publish")
        counts = {name: len(history.runs.get(name, [])) for name in chosen}
        if short := {name: count for name, count in counts.items() if count < RUNS_TO_PUBLISH}:
            parser.error(
                f"publishing needs {RUNS_TO_PUBLISH} runs of each suite with this build, but "
                f"{', '.join(f'{name} has {count}' for name, count in short.items())}. Run: "
                f"./dev bench --runs {RUNS_TO_PUBLISH - min(short.values())} {' '.join(short)}"
            )
        measured = gather({name: history.runs[name] for name in chosen})
        display.publish(merge(published, measured, names), page)
        return 0

    # The suites take turns, so that a noisy minute does not spoil every run of one.
    for name in chosen * arguments.runs:
        if name in commands:
            run = run_suite(commands[name])
        else:
            run = summarise([], "has budgets, but no file in bench/suites", 0)
        print(f"{name}: {run['seconds']:.0f} s", file=sys.stderr)
        history.add(name, run, keep=max(RUNS_KEPT, arguments.runs))

    results = gather({name: history.runs[name][-arguments.runs :] for name in chosen})
    if arguments.json:
        print(json.dumps(results, indent=1))
    else:
        tables = [display.series_table(results), display.budget_table(results)]
        print(*tables, *display.notes(results), f"JSON: {saved}", sep="\n\n")
    failed = any(suite["error"] for suite in results["suites"].values())
    return int(failed or any(row["verdict"] == "missed" for row in results["rows"]))


if __name__ == "__main__":
    sys.exit(main())
