"""Lists the files that the sources of a COPY or an ADD name in a tree."""

from __future__ import annotations

import hashlib
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

import statesandbox as ss

from ._patterns import has_wildcard, name_matcher
from ._trees import DEEPEST, Node, Tree, join, resolve

_MOST_ENTRIES = 1_000_000
_MOST_BYTES = 32 << 30


class Source(NamedTuple):
    name: str  # that a file gets in a destination that is a directory
    path: str
    node: Node
    beneath: list[tuple[str, Node]]  # by their paths from `path`, each directory first


class Allowance:
    """Counts what `who` copies."""

    def __init__(self, who: str) -> None:
        self._who = who
        self._entries = 0
        self._bytes = 0

    def take(self, size: int = 0) -> None:
        self._entries += 1
        self._bytes += size
        if self._entries > _MOST_ENTRIES or self._bytes > _MOST_BYTES:
            raise ss.InvalidArgument(
                f"{self._who} may copy at most {_MOST_ENTRIES:,} files and {_MOST_BYTES >> 30} GiB"
            )


def select(tree: Tree, patterns: list[str], allowance: Allowance) -> list[Source]:
    """A link that is named is followed, within the tree. Links beneath a directory stay links."""
    sources = []
    for pattern in patterns:
        if len(pattern) > 4095 or re.search("[\0\ud800-\udc7f\udd00-\udfff]", pattern):
            raise ss.InvalidArgument(f"{pattern[:100]!r} is too long for a path, or is not text")
        parts = [part for part in posixpath.normpath("/" + pattern).split("/") if part]
        for path in _matches(tree, parts, allowance):
            if found := resolve(tree, path):
                allowance.take(found[1].size)
                beneath = (
                    _walk(tree, found[0], "", allowance) if found[1].kind == "directory" else ()
                )
                sources.append(Source(posixpath.basename(path), *found, list(beneath)))
            elif not any(map(has_wildcard, parts)):
                raise ss.NotFound(f"{pattern!r} is not in {tree.title}")
    return sources


def _matches(tree: Tree, parts: list[str], allowance: Allowance) -> list[str]:
    paths = [""]
    for part in parts:
        if not has_wildcard(part):
            paths = [join(path, part) for path in paths]
            continue
        matches, parents, paths = name_matcher(part), paths, []
        for parent in parents:
            found = resolve(tree, parent)
            for name in tree.names(found[0]) if found and found[1].kind == "directory" else ():
                allowance.take()
                if matches(name):
                    paths.append(join(parent, name))
    return paths


def _walk(tree: Tree, top: str, below: str, allowance: Allowance) -> Iterator[tuple[str, Node]]:
    if below.count("/") >= DEEPEST:
        raise ss.InvalidArgument(f"{top!r} is more than {DEEPEST} directories deep")
    for name in tree.names(join(top, below)):
        path = join(below, name)
        if node := tree.describe(join(top, path)):
            allowance.take(node.size)
            yield path, node
            if node.kind == "directory":
                yield from _walk(tree, top, path, allowance)


def digest(tree: Tree, sources: list[Source]) -> str:
    """Of all that a copy of the sources has, apart from times."""
    total = hashlib.sha256()
    for source in sources:
        first_names: dict[object, str] = {}
        for path, node in [("", source.node), *source.beneath]:
            first = first_names.setdefault(node.link_id, path) if node.link_id else path
            facts = (source.name, path, first, node.kind, node.mode, node.size, node.target)
            total.update(ascii(facts).encode())
            for data in tree.read(join(source.path, path), node) if node.kind == "file" else ():
                total.update(data)
    return total.hexdigest()
