"""Runs the commands of `!` lines and of magics."""

from __future__ import annotations

import os
import pathlib
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from . import interpreter


class SList(list):  # type: ignore[type-arg]
    """The lines that a command printed, with the conveniences of IPython's list of this name."""

    s = spstr = property(" ".join)
    n = nlstr = property("\n".join)
    l = list = property(list)  # noqa: E741
    p = paths = property(lambda self: [pathlib.Path(x) for x in self if os.path.exists(x)])

    def grep(
        self, pattern: str | Callable[[str], object], prune: bool = False, field: int | None = None
    ) -> SList:
        """The lines that match, whatever their case; with `prune`, those that do not."""
        matches = re.compile(pattern, re.I).search if isinstance(pattern, str) else pattern

        def part(line: str) -> str:
            return line if field is None else "".join(SList([line]).fields(field))

        return SList(line for line in self if bool(matches(part(line))) != prune)

    def fields(self, *numbers: int) -> SList:
        """The chosen words of each line, joined. With no numbers, each line's list of words."""
        rows = [line.split() for line in self]
        if not numbers:
            return SList(rows)
        chosen = ([row[n] for n in numbers if -len(row) <= n < len(row)] for row in rows)
        return SList(" ".join(words) for words in chosen if words)


def run(argv: list[str], **options: Any) -> subprocess.CompletedProcess[bytes]:
    """`subprocess.run`, with the output in order, and in any stream that the cell has put in."""
    interpreter.flush()
    relayed = [
        name
        for name in ("stdout", "stderr")
        if name not in options and getattr(sys, name) is not getattr(sys, f"__{name}__")
    ]
    options.update({name: subprocess.PIPE for name in relayed if not has_descriptor(name)})
    options.update({name: getattr(sys, name) for name in relayed if name not in options})
    try:
        done = subprocess.run(argv, check=False, **options)
    except KeyboardInterrupt:
        raise KeyboardInterrupt from None  # without the frames of subprocess
    for name in relayed:
        if getattr(done, name):
            getattr(sys, name).write(getattr(done, name).decode(errors="replace"))
    # It may have installed a package.
    interpreter.notice_installs()
    if ipython := sys.modules.get(f"{__package__}.ipython"):
        ipython.retire_stand_in()
    return done


def has_descriptor(stream: str) -> bool:
    try:
        getattr(sys, stream).fileno()
    except (AttributeError, OSError, ValueError):
        return False
    return True


def run_script(command: str, **options: Any) -> bytes:
    """As in a notebook, a failure raises nothing, and the status is left in `_exit_code`."""
    done = run([shutil.which("bash") or "/bin/sh", "-c", command], **options)
    vars(interpreter.main)["_exit_code"] = done.returncode
    return done.stdout


def system(command: str) -> None:
    run_script(command)


def getoutput(command: str) -> SList:
    output = run_script(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return SList(output.decode(errors="replace").splitlines())
