"""Reads compose files and env files as Docker does, with their variables filled in."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from dotenv.parser import parse_stream

import statesandbox as ss

MAX_SIZE = 1 << 20
MAX_VALUES = 20_000  # with aliases expanded, which lets a small file hold billions

_START = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(\}|:?[-+?])|\{)", re.ASCII)


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_SIZE + 1)
    if len(data) > MAX_SIZE:
        raise ss.InvalidArgument(f"{path.name} is larger than 1 MiB")
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    try:
        return data.decode(encoding).replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise ss.InvalidArgument(f"{path.name} is not UTF-8 text") from None


class _Loader(yaml.SafeLoader):
    """Leaves numbers and booleans as text: PyYAML would make `no` False, and `3.10` 3.1."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                problem = "found a key that is repeated, or is not text"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return node


for _tag in ("bool", "int", "float", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def _count(node: yaml.Node, room: int) -> int:
    """Gives the room that `node` leaves."""
    if room <= 0:
        raise ss.InvalidArgument(f"it has more than {MAX_VALUES:,} values")
    room -= 1
    if not isinstance(node, yaml.ScalarNode):
        for child in node.value:
            for part in child if isinstance(child, tuple) else (child,):
                room = _count(part, room)
    return room


def read_yaml(path: Path) -> Any:
    try:
        loader = _Loader(read_text(path))
        node = loader.get_single_node()
        if node is None:
            return None
        _count(node, MAX_VALUES)
        return loader.construct_document(node)
    except yaml.YAMLError as error:
        raise ss.InvalidArgument(f"it is not valid YAML: {error}") from None


class Variables:
    """What `${NAME}` means: the harness's own values, then the host's, then those of `.env`."""

    def __init__(self, given: Mapping[str, str], host_variables: list[str]) -> None:
        self._given = given
        self._granted = host_variables
        self._room = 16 * MAX_SIZE
        self.defaults: dict[str, str] = {}

    def get(self, name: str) -> str | None:
        if name in self._given:
            return self._given[name]
        if name in os.environ and name not in self._granted:
            raise ss.Forbidden(
                f"it reads the host's variable {name}; to let tasks do that, "
                "add the name to the setting host_variables"
            )
        return os.environ.get(name, self.defaults.get(name))

    def expand(self, value: Any) -> Any:
        """Fills in each string of a parsed file, but for those of extensions."""
        if isinstance(value, dict):
            return {k: v if str(k).startswith("x-") else self.expand(v) for k, v in value.items()}
        if isinstance(value, list):
            return [self.expand(item) for item in value]
        return self._expand_text(value) if isinstance(value, str) else value

    def _expand_text(self, text: str) -> str:
        pieces, position = [], 0
        self._spend(text)
        while match := _START.search(text, position):
            pieces.append(text[position : match.start()])
            dollar, bare, name, operator = match.groups()
            position = match.end()
            if dollar:
                pieces.append("$")
            elif bare or operator == "}":
                pieces.append(self.get(bare or name) or "")
            elif name and (end := _closing_brace(text, position)) is not None:
                pieces.append(self._choose(name, operator, text[position:end]))
                position = end + 1
            else:
                raise ss.InvalidArgument(f"{text[:200]!r} has a bad ${{...}}; write $$ for a $")
            self._spend(pieces[-1])
        return "".join(pieces) + text[position:]

    def _spend(self, text: str) -> None:
        self._room -= len(text)
        if self._room < 0:
            raise ss.InvalidArgument("its values expand to more than 16 MiB")

    def _choose(self, name: str, operator: str, other: str) -> str:
        value = self.get(name)
        is_set = bool(value) if operator.startswith(":") else value is not None
        if operator.endswith("+"):
            return self._expand_text(other) if is_set else ""
        if is_set:
            return value or ""
        if operator.endswith("?"):
            raise ss.InvalidArgument(f"the variable {name} is required: {other}")
        return self._expand_text(other)

    def read_env_file(self, path: Path) -> dict[str, str]:
        """A line may use the names that lines above it have set."""
        found: dict[str, str] = {}
        outer, self.defaults = self.defaults, dict(self.defaults)
        self._spend(text := read_text(path))
        for line in parse_stream(io.StringIO(text)):
            if line.error:
                raise ss.InvalidArgument(f"{path.name}, line {line.original.line}: not NAME=value")
            if line.key is None:
                continue
            value = self.get(line.key) if line.value is None else line.value
            if line.value and not re.match(r"[^=]*=\s*'", line.original.string):
                value = self._expand_text(line.value)
            if value is not None:
                found[line.key] = self.defaults[line.key] = value
        self.defaults = outer
        return found


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    return None
