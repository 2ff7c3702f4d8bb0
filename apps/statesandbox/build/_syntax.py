"""Parsing and variable expansion, by a port of BuildKit's code, within limits for hostile text."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Iterator, Mapping

from e2b_dockerfile_utils import (
    DockerfileAst,
    DockerfileSyntaxError,
    ShellLex,
    parse_dockerfile_ast,
)

import statesandbox as ss

from ._errors import at_line

LARGEST_FILE = 1 << 20
_LONGEST_LINE = 65535
_LONGEST_DIRECTIVE = 4096
# For all of a Dockerfile: the characters that variables stand for, and the steps of matching.
_MOST_EXPANDED = 16 << 20
_MOST_MATCHING = 200_000_000
_WITH_PATTERN = re.compile(r"\$\{(\w+|[^\w}])([#%/])")


def decode(data: bytes) -> str:
    """The same text whatever the editor's line ends and byte order mark."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        text = data.decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n")


def parse(text: str) -> DockerfileAst:
    for number, line in enumerate(text.split("\n"), 1):
        # The parser takes quadratic time over a line that may be one of its three directives.
        may_be_directive = number <= 4 and line.lstrip("\ufeff").lstrip().startswith("#")
        longest = _LONGEST_DIRECTIVE if may_be_directive else _LONGEST_LINE
        if len(line) > longest or "\0" in line:
            with at_line(number):
                raise ss.InvalidArgument(
                    "it holds a NUL: save the file as UTF-8"
                    if "\0" in line
                    else f"it is longer than {longest:,} characters"
                )
    try:
        return parse_dockerfile_ast(text)
    except DockerfileSyntaxError as error:
        with at_line(error.line or 1):
            raise ss.InvalidArgument(str(error).partition(": ")[2]) from None
    except RecursionError:
        raise ss.InvalidArgument(
            "the Dockerfile has a JSON array that is nested too deeply"
        ) from None


class Expander:
    """Replaces variables and removes quotes, for one Dockerfile."""

    def __init__(self, escape: str) -> None:
        self._escape = escape
        self._expanded = 0
        self._matching = 0

    def word(self, text: str, variables: Mapping[str, str], *, heredoc: bool = False) -> str:
        self._admit(text, variables)
        lexer = ShellLex(
            "\\" if heredoc else self._escape,
            skip_process_quotes=heredoc,
            env=variables,
            skip_unset_env=False,
        )
        try:
            return lexer.process_word(text)
        except ValueError as error:
            raise ss.InvalidArgument(str(error)[-1000:]) from None

    def spend(self, size: int) -> None:
        """Counts text that the plan will hold, and that the Dockerfile does not spell out."""
        self._expanded += size
        if self._expanded > _MOST_EXPANDED:
            raise ss.InvalidArgument("the Dockerfile expands to more than 16 MiB")

    def _admit(self, text: str, variables: Mapping[str, str]) -> None:
        """Adds the worst case to the totals first: `ENV A=$A$A` doubles, and patterns backtrack."""
        values = list(_values_in(text, variables))
        size = sum(map(len, values))
        stars = text.count("*") + sum(value.count("*") for value in values)
        for match in _WITH_PATTERN.finditer(text):
            length = len(variables.get(match[1], ""))
            self._matching += _ways_to_match(length, stars + (match[2] == "/"))
            if match[2] == "/" and text[match.end() : match.end() + 1] == "/":
                size += length * (len(text) + size if "$" in _braced(text, match) else len(text))
            if size > _MOST_EXPANDED:
                break
        self.spend(size)
        if self._matching > _MOST_MATCHING:
            raise ss.InvalidArgument("a pattern in ${...} has too many `*` for so long a value")


def _values_in(text: str, variables: Mapping[str, str]) -> Iterator[str]:
    for match in re.finditer(r"\$\{?(?=(\d+|\w+|[@*#?$!-]))", text):
        yield variables.get(match[1], "")


def _braced(text: str, match: re.Match[str]) -> str:
    """The rest of a `${...}`, or of the text if quotes or escapes could hide its end."""
    rest = text[match.end() :]
    inside = rest.partition("}")[0]
    return rest if re.search(r"""["'\\`]""", inside) else inside


def _ways_to_match(length: int, stars: int) -> int:
    return math.comb(length + stars, stars) if min(length, stars) < 32 else _MOST_MATCHING + 1
