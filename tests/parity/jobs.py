"""What the suites, the two sides and the comparison agree on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

# Outcomes map each test of a job to PASSED, or else to a few words on what happened.
Outcomes = dict[str, str]
PASSED = "passed"
# The test that every job has: its program as a whole ends well.
WHOLE = ""


@dataclass(frozen=True)
class Finished:
    """`status` is None if the script ran out of time. `output` has both streams."""

    status: int | None
    output: str

    def outcome(self) -> str:
        if self.status == 0:
            return PASSED
        ending = "timed out" if self.status is None else f"exit status {self.status}"
        return f"{ending}: {self.output[-400:].strip()}"


@dataclass(frozen=True)
class Job:
    """One program of a suite. It runs in an empty directory, with a new home."""

    name: str  # such as "cpython:test_os"
    quick: bool = False  # whether CI runs it
    tools: tuple[str, ...] = ()  # programs outside the system directories
    timeout: int = 600

    def script(self, tests: Sequence[str]) -> str:
        """The bash script that runs these tests, or all if none is named."""
        raise NotImplementedError

    def outcomes(self, finished: Finished) -> Outcomes:
        raise NotImplementedError

    @property
    def program(self) -> str:
        return self.name.partition(":")[2]
