"""Errors that name a line of the Dockerfile."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import statesandbox as ss


class StepFailed(ss.CommandFailed):
    """The command of the RUN at `line` did not succeed. `result` holds what it did."""

    line = 0

    def __str__(self) -> str:
        refused = ", ".join(map(str, self.result.denied))
        hint = f"\nThe sandbox's `allow` does not include: {refused}" if refused else ""
        return f"line {self.line}: {super().__str__()}{hint}"


@contextlib.contextmanager
def at_line(line: int) -> Iterator[None]:
    """Gives an error the attribute `line`, and starts its message with that. It keeps its class."""
    try:
        yield
    except (ss.SandboxError, OSError) as error:
        if not getattr(error, "line", 0):
            vars(error)["line"] = line
            if isinstance(error, OSError) and error.strerror:
                error.strerror = f"line {line}: {error.strerror}"
            elif not isinstance(error, StepFailed):
                error.args = (f"line {line}: {error}",)
        raise
