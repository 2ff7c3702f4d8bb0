"""Wildcards in sources and in .dockerignore.

A path is matched one name at a time, and fnmatch does not backtrack, so no pattern can stall a
build. One regular expression for the whole path, as Docker's matcher and its ports use, could.
"""

from __future__ import annotations

import fnmatch
import functools
import posixpath
import re
from collections.abc import Callable

import statesandbox as ss

Matcher = Callable[[str], object]
# A pattern's index, and how many of its parts have matched.
_Progress = frozenset[tuple[int, int]]

_MOST_PARTS = 10_000


def has_wildcard(part: str) -> bool:
    return re.search(r"[*?\[\\]", part) is not None


def name_matcher(part: str) -> Matcher:
    """For Go's syntax, which has `[^a]` for fnmatch's `[!a]`, and escapes."""

    def convert(match: re.Match[str]) -> str:
        if match[1] is None:
            return "[!"
        return f"[{match[1]}]" if match[1] in "*?[" else match[1]

    if len(part) > 1024:
        raise ss.InvalidArgument("a name in a pattern is longer than 1,024 characters")
    try:
        return re.compile(fnmatch.translate(re.sub(r"\\(.)|\[\^", convert, part))).match
    except re.error:
        raise ss.InvalidArgument(f"{part!r} is not a valid pattern") from None


def _parts_of(pattern: str) -> list[Matcher | None]:
    """None stands for `**`, which is any number of directories."""
    parts: list[Matcher | None] = []
    for part in posixpath.normpath(pattern).strip("/").split("/"):
        if part.startswith("**") and (not parts or parts[-1] is not None):
            parts.append(None)
        if part != "**":
            parts.append(name_matcher(part))
    return parts if parts[-1] else [*parts, name_matcher("*")]


class IgnoreRules:
    """A .dockerignore. A pattern covers all beneath what it matches, and the last one wins."""

    def __init__(self, text: str = "") -> None:
        lines = [line.strip() for line in text.split("\n") if not line.startswith("#")]
        lines = [line for line in lines if line.lstrip("!")]
        if sum(line.count("/") + 1 for line in lines) > _MOST_PARTS:
            raise ss.InvalidArgument(f".dockerignore has more than {_MOST_PARTS:,} names")
        self._keeps = [line.startswith("!") for line in lines]
        self._patterns = [_parts_of(line.removeprefix("!").strip()) for line in lines]
        self._progress = functools.lru_cache(1024)(self._find_progress)

    def ignores(self, path: str) -> bool:
        last = self._last_match(path)
        return last >= 0 and not self._keeps[last]

    def may_keep_beneath(self, path: str) -> bool:
        """Whether a `!` pattern could bring back something in an ignored directory."""
        last = self._last_match(path)
        return any(index > last and self._keeps[index] for index, _ in self._progress(path))

    def _last_match(self, path: str) -> int:
        matched = (i for i, done in self._progress(path) if done == len(self._patterns[i]))
        return max(matched, default=-1)

    def _find_progress(self, path: str) -> _Progress:
        if not path:
            return frozenset((index, 0) for index in range(len(self._patterns)))
        parent, _, name = path.rpartition("/")
        reached = set()
        for index, done in self._progress(parent):
            parts = self._patterns[index]
            if done == len(parts) or parts[done] is None:
                reached.add((index, done))
            if done < len(parts):
                done += parts[done] is None
                matches = parts[done]
                if matches and matches(name):
                    reached.add((index, done + 1))
        return frozenset(reached)
