"""What a build tells its client."""

from __future__ import annotations

import time
from typing import NamedTuple

_MOST_ENTRIES = 5000
_MOST_CHARACTERS = 512 << 10
_LONGEST_LINE = 2000


class Entry(NamedTuple):
    time: float
    level: str
    step: str
    message: str


class BuildLog:
    """Entries never move, since clients ask by offset. Past the limits only notes are added."""

    def __init__(self, step: str) -> None:
        self.step = step
        self.entries: list[Entry] = []
        self._room = _MOST_CHARACTERS
        self._open_line = ""

    def note(self, message: str, level: str = "info") -> None:
        """The server's own words, of which a build has only a few for each step."""
        self.entries.append(Entry(time.time(), level, self.step, message[:_LONGEST_LINE]))

    def write(self, output: str) -> None:
        """A command's output, in pieces of any size."""
        if self._room <= 0:
            return
        *lines, rest = (self._open_line + output).split("\n")
        self._open_line = rest[-_LONGEST_LINE:]
        for line in lines:
            # A progress bar draws its line over and over.
            shown = line.rstrip("\r").rpartition("\r")[2][:_LONGEST_LINE]
            self.note(shown)
            self._room -= len(shown)
            if self._room <= 0 or len(self.entries) >= _MOST_ENTRIES:
                self._room = 0
                self.note("The log is full, so the rest of the output is left out", "warn")
                return
