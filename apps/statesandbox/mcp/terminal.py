"""Turns a program's output into the text that a terminal would be left showing.

A terminal emulator has a fixed size, so it would wrap long lines and drop early ones. This screen
grows instead. The output is hostile, so the work stays in proportion to its length.
"""

import re

_NUL_SYMBOL = "\N{SYMBOL FOR NULL}"
# As `find -print0` puts between names.
_LONE_NUL = re.compile(r"\0(?<!\0\0)(?!\0)")
# Bytes that were not UTF-8, and control characters that text has no use for.
_JUNK = r"\ufffd\x00-\x06\x10-\x1a\x1c-\x1f\x7f"
_JUNK_CLUSTER = re.compile(rf"[{_JUNK}]+(?:[^{_JUNK}]{{1,64}}[{_JUNK}]+)*")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_TOKEN = re.compile(
    r"""
      (?P<text>[^\x00-\x08\x0a-\x1f\x7f-\x9f]+)
    | \x1b\[(?P<numbers>[0-?]{0,64})[ -/]{0,4}(?P<command>[@-~])
    | \x1b[]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)  # a title, a link's address or an inline picture
    | \x1b[ -/]{0,4}[0-~]
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_NUMBER = re.compile(r"\d+")

# A few bytes can move the cursor any distance, and the gap has to be filled.
_MAX_BLANKS = 1 << 18


def render(output: str) -> str:
    """The last state of each line, without colours, control characters or binary data."""
    output = _JUNK_CLUSTER.sub(_without_binary, _LONE_NUL.sub(_NUL_SYMBOL, output))
    if not _CONTROL.search(output):
        return output
    screen = _Screen()
    for token in _TOKEN.finditer(output.replace("\0", _NUL_SYMBOL)):
        if token["text"]:
            screen.write(token["text"])
        elif token["command"]:
            screen.obey(token["command"], [int(n) for n in _NUMBER.findall(token["numbers"])])
        else:
            screen.control(token[0])
    return screen.text()


def _without_binary(cluster: re.Match[str]) -> str:
    # Text in another encoding has some junk too, but far less of it.
    length = len(cluster[0])
    if length < 32 or len(re.findall(f"[{_JUNK}]", cluster[0])) < length / 5:
        return cluster[0]
    return f"[{length} characters of binary data left out]"


class _Screen:
    def __init__(self) -> None:
        self._lines: list[list[str]] = [[]]
        self._row = 0
        self._column = 0
        self._saved = (0, 0)
        self._returned = False
        self._top: int | None = None
        self._blanks = _MAX_BLANKS

    def text(self) -> str:
        return "\n".join(map("".join, self._lines))

    def write(self, text: str) -> None:
        line = self._lines[self._row]
        if self._returned:
            # A terminal would keep the end of a longer line, as in "doneloading 99%".
            line.clear()
            self._returned = False
        line.extend(" " * self._take_blanks(self._column - len(line)))
        start = min(self._column, len(line))
        self._column = start + len(text)
        line[start : self._column] = text

    def control(self, code: str) -> None:
        if code in "\n\v\f":
            if self._row + 1 == len(self._lines):
                self._lines.append([])
            self._move(self._row + 1, 0)
        elif code == "\r":
            self._column, self._returned = 0, True
        elif code == "\b":
            self._move(self._row, self._column - 1)
        elif code == "\x1b7":
            self._saved = (self._row, self._column)
        elif code == "\x1b8":
            self._move(*self._saved)
        elif code == "\x1bM":
            self._move(self._row - 1, self._column)
        elif code == "\x1bc":
            self._erase_screen(2)

    def obey(self, command: str, numbers: list[int]) -> None:
        """Carries out an `ESC [` sequence. Colours and modes change no text."""
        first, second = [*numbers, 0, 0][:2]
        count = max(first, 1)
        if command in "ABEF":
            rows = -count if command in "AF" else count
            self._move(self._row + rows, self._column if command in "AB" else 0)
        elif command in "CD":
            self._move(self._row, self._column + (count if command == "C" else -count))
        elif command == "G":
            self._move(self._row, count - 1)
        elif command in "Hf":
            self._move(self._screen_top() + count - 1, second - 1)
        elif command in "su":
            self.control("\x1b7" if command == "s" else "\x1b8")
        elif command == "K":
            self._erase_line(first)
        elif command == "J":
            self._erase_screen(first)

    def _take_blanks(self, wanted: int) -> int:
        granted = max(0, min(wanted, self._blanks))
        self._blanks -= granted
        return granted

    def _move(self, row: int, column: int) -> None:
        self._lines.extend([] for _ in range(self._take_blanks(row + 1 - len(self._lines))))
        self._row = max(0, min(row, len(self._lines) - 1))
        self._column = max(0, column)
        self._returned = False

    def _screen_top(self) -> int:
        """A full-screen program starts below the earlier output, which is worth keeping."""
        if self._top is None:
            self._top = len(self._lines) - (not self._lines[-1])
        return self._top

    def _erase_line(self, part: int) -> None:
        line = self._lines[self._row]
        if part == 0:
            del line[self._column :]
        elif part == 1 and self._column + 1 < len(line):
            erased = self._take_blanks(self._column + 1)
            line[:erased] = " " * erased
        else:
            line.clear()

    def _erase_screen(self, part: int) -> None:
        if part >= 2:
            self._move(self._screen_top(), 0)
        if part != 1:
            self._erase_line(0)
            del self._lines[self._row + 1 :]
