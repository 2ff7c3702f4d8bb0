"""Parsing and variable expansion, by a port of BuildKit's code, within limits for hostile text."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Mapping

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
_MOST_EXPANDED = 4 << 20
_MOST_MATCHING = 200_000_000
_VARIABLE = re.compile(r"\$\{?(?=(\d+|\w+|[@*#?$!-]))")
_WITH_PATTERN = re.compile(r"""\$\{(\w*|[^\w}])([#%/])([^}$"'\\`]*)(?=(.?))""")


def decode(data: bytes) -> str:
    """The same text whatever the editor's line ends and byte order mark."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        text = data.decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n" if "\n" in text else "\r", "\n")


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
            raise ss.InvalidArgument("the Dockerfile expands to more than 4 MiB")

    def _admit(self, text: str, variables: Mapping[str, str]) -> None:
        """Adds the worst case to the totals first: `ENV A=$A$A` doubles, and patterns backtrack."""
        values = [variables.get(match[1], "") for match in _VARIABLE.finditer(text)]
        size = sum(map(len, values))
        self.spend(size)
        for match in _WITH_PATTERN.finditer(text):
            name, operator, pattern, end = match.groups()
            if end != "}":
                # Quotes or variables hide where the pattern ends, and what it holds.
                pattern = text[match.start(3) :] + "".join(values)
            length = len(variables.get(name, ""))
            stars = pattern.count("*") + (operator == "/")
            self._matching += _ways_to_match(length, stars) + len(pattern) ** 2 // 100
            if self._matching > _MOST_MATCHING:
                raise ss.InvalidArgument("a pattern in ${...} is too complex for its value")
            if operator == "/" and pattern.startswith("/"):
                grown = (length + 1) * (len(pattern) + (size if end != "}" else 0))
                self.spend(grown)
                size += grown


def _ways_to_match(length: int, stars: int) -> int:
    return math.comb(length + stars, stars) if min(length, stars) < 32 else _MOST_MATCHING + 1
