"""Tries eight fixes at once, each in a fork of one sandbox, and adopts the best."""

from concurrent.futures import ThreadPoolExecutor

import statesandbox as ss

# An agent would ask a model for these.
CANDIDATES = [
    "False",
    "year % 2 == 0",
    "year % 4 == 0",
    "year % 4 == 0 and year % 100 != 0",
    "year % 400 == 0",
    "year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)",
    "year % 4 = 0",
    "__import__('os').remove('score.py')",
]

SCORE = """
import calendar
from leap import is_leap
print(sum(is_leap(year) == calendar.isleap(year) for year in range(1, 2401)))
"""


def attempt(parent: ss.Sandbox, expression: str) -> tuple[int, ss.Checkpoint]:
    """Scores one candidate in a fork. Its files outlive the fork, as a checkpoint."""
    with parent.fork() as fork:
        fork.files.write("leap.py", f"def is_leap(year):\n    return {expression}\n")
        result = fork.run("python -B score.py", timeout=60)
        return int(result.stdout) if result.ok else 0, fork.checkpoint(label=expression)


def main() -> None:
    with ss.Runtime() as runtime, runtime.sandbox() as sandbox:
        sandbox.files.write("score.py", SCORE)
        sandbox.files.write("leap.py", "def is_leap(year):\n    raise NotImplementedError\n")

        with ThreadPoolExecutor(len(CANDIDATES)) as threads:
            attempts = list(threads.map(lambda candidate: attempt(sandbox, candidate), CANDIDATES))
        for score, checkpoint in attempts:
            print(f"{score:5}  {checkpoint.label}")

        _, best = max(attempts, key=lambda scored: scored[0])
        sandbox.restore(best)
        print("adopted:", best.label)
        print("score:", sandbox.run("python -B score.py", check=True).stdout.strip())

        for _, checkpoint in attempts:
            runtime.checkpoints.delete(checkpoint.id)


if __name__ == "__main__":
    main()
