"""Finds the stages that a target needs, and plans each. It reads no file and runs nothing."""

from __future__ import annotations

import copy
import platform
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from e2b_dockerfile_utils import DockerfileInstruction

import statesandbox as ss

from ._errors import at_line
from ._instructions import StagePlanner, declare_args, flags_of, summary
from ._steps import Stage
from ._syntax import Expander, parse

_MOST_STAGES = 100
_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_PLATFORM = f"linux/{_ARCHITECTURE}"
_PLATFORM_ARGS = {
    side + name: value
    for side in ("BUILD", "TARGET")
    for name, value in {
        "PLATFORM": _PLATFORM,
        "OS": "linux",
        "ARCH": _ARCHITECTURE,
        "VARIANT": "",
    }.items()
}
# The settings that instructions build on, which an image may give any type.
_INHERITED = {
    "Env": list,
    "Shell": list,
    "User": str,
    "WorkingDir": str,
    "Labels": dict,
    "ExposedPorts": dict,
    "Volumes": dict,
}

ConfigOf = Callable[[str], Mapping[str, Any]]


class _Section(NamedTuple):
    name: str  # in lower case; empty if it has none
    start: DockerfileInstruction
    body: list[DockerfileInstruction]


def plan(
    text: str,
    args: Mapping[str, str] | None = None,
    target: str | None = None,
    config_of: ConfigOf = lambda name: {},
) -> Stage:
    """The stage `target` of a Dockerfile, or its last, which leads to the stages that it needs.

    `config_of` gives the `config` of each image that they name.
    """
    for name, value in (args or {}).items():
        if not isinstance(name, str) or not isinstance(value, str):
            raise ss.InvalidArgument(f"args: the name and the value of {name!r} must be text")
    return _Planner(text, args or {}, config_of).plan(target)


class _Planner:
    def __init__(self, text: str, given: Mapping[str, str], config_of: ConfigOf) -> None:
        parsed = parse(text)
        self._given = given
        self._config_of = config_of
        self._expander = Expander(parsed.escape_token)
        self._global_args = {name: given.get(name, own) for name, own in _PLATFORM_ARGS.items()}
        self._sections: list[_Section] = []
        self._planned: dict[int, Stage] = {}
        for instruction in parsed.instructions:
            with at_line(instruction.start_line):
                self._sort(instruction)

    def plan(self, target: str | None) -> Stage:
        if not self._sections:
            raise ss.InvalidArgument("the Dockerfile has no FROM")
        index = self._index_of(target) if target else len(self._sections) - 1
        if index is None:
            names = ", ".join(each.name for each in self._sections if each.name) or "none"
            raise ss.InvalidArgument(
                f"target: no stage is called {target!r}; the names are: {names}"
            )
        return self._stage(index)

    def _expand(self, word: str) -> str:
        return self._expander.word(word, self._global_args)

    def _index_of(self, name: str) -> int | None:
        names = [section.name for section in self._sections]
        return names.index(name.lower()) if name and name.lower() in names else None

    def _sort(self, instruction: DockerfileInstruction) -> None:
        words = instruction.args
        if instruction.name == "FROM":
            if len(words) != 1 and (len(words) != 3 or words[1].upper() != "AS"):
                raise ss.InvalidArgument("FROM takes an image, and perhaps AS and a name")
            name = words[2].lower() if len(words) == 3 else ""
            if self._index_of(name) is not None:
                raise ss.InvalidArgument(f"an earlier stage is called {name!r} too")
            if len(self._sections) == _MOST_STAGES:
                raise ss.InvalidArgument(f"a Dockerfile may have at most {_MOST_STAGES} stages")
            self._sections.append(_Section(name, instruction, []))
        elif self._sections:
            self._sections[-1].body.append(instruction)
        elif instruction.name == "ARG":
            declare_args(words, self._global_args, self._given, {}, self._expand)
        else:
            raise ss.InvalidArgument(f"{instruction.name} comes before the first FROM")

    def _stage(self, index: int) -> Stage:
        if index in self._planned:
            return self._planned[index]
        section = self._sections[index]
        with at_line(section.start.start_line):
            stage = self._start(section.start, index)
        planner = StagePlanner(
            stage,
            self._expander,
            self._given,
            self._global_args,
            lambda name, line: self._origin(name, line, index),
        )
        for instruction in section.body:
            with at_line(instruction.start_line):
                planner.add(instruction)
        planner.finish()
        self._planned[index] = stage
        return stage

    def _start(self, start: DockerfileInstruction, index: int) -> Stage:
        wanted = self._expand(flags_of(start).get("platform", "")).lower() or _PLATFORM
        if not f"{wanted.removeprefix('linux/')}/".startswith(
            (f"{_ARCHITECTURE}/", f"{platform.machine()}/")
        ):
            raise ss.Unsupported(f"FROM is for {wanted}, and this host is {_PLATFORM}")
        name = self._expand(start.args[0])
        if not name:
            raise ss.InvalidArgument(
                f"FROM has no image, since {start.args[0]} is empty: give it in `args`"
            )
        stage = Stage(start.start_line, summary(start), None, {})
        earlier = self._index_of(name)
        if earlier is not None and earlier < index:
            stage.base = base = self._stage(earlier)
            stage.config, stage.args = copy.deepcopy(base.config), dict(base.args)
        elif name.lower() != "scratch":
            stage.base, stage.config = name, self._inherited(name)
        return stage

    def _inherited(self, image: str) -> dict[str, Any]:
        config = self._config_of(image)
        if config.get("OnBuild"):
            raise ss.Unsupported(f"{image} has ONBUILD instructions, which are not supported")
        kept = {key: copy.deepcopy(config[key]) for key in _INHERITED if config.get(key)}
        for key, value in kept.items():
            if not isinstance(value, _INHERITED[key]):
                raise ss.InvalidArgument(f"the {key} of {image} is of the wrong type")
        return kept

    def _origin(self, name: str, line: int, user: int) -> Stage:
        """What `COPY --from=name` means in the stage with the index `user`."""
        index = int(name) if name.isdecimal() and len(name) < 10 else self._index_of(name)
        if index is None:
            self._config_of(name)
            return Stage(line, f"FROM {name}", name, {})
        if index >= user:
            raise ss.InvalidArgument(f"--from={name} is not an earlier stage")
        return self._stage(index)
