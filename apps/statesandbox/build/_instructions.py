"""What each instruction after FROM does to its stage."""

from __future__ import annotations

import posixpath
import re
from collections import ChainMap
from collections.abc import Callable, Mapping

from e2b_dockerfile_utils import (
    DockerfileHeredoc,
    DockerfileInstruction,
    chomp_heredoc_content,
    parse_heredoc,
)

import statesandbox as ss

from ._modes import changed_mode
from ._steps import Copy, MakeDirectory, Run, Stage, Step
from ._syntax import Expander

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# These reach RUN without an ARG.
_PROXY_ARGS = ("http_proxy", "https_proxy", "ftp_proxy", "no_proxy", "all_proxy")
_HEALTH_TIMES = {
    "interval": "Interval",
    "timeout": "Timeout",
    "start-period": "StartPeriod",
    "start-interval": "StartInterval",
}
_FLAGS = {
    "FROM": ("platform",),
    "RUN": ("network",),
    "COPY": ("from", "chown", "chmod", "link"),
    "ADD": ("chown", "chmod", "link"),
    "HEALTHCHECK": (*_HEALTH_TIMES, "retries"),
}
_NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9, "m": 60e9, "h": 3600e9}
_DURATION = r"(\d{1,12}(?:\.\d{1,12})?)(ns|us|ms|s|m|h)"


def flags_of(instruction: DockerfileInstruction) -> dict[str, str]:
    flags = {}
    for flag in instruction.flags:
        name, _, value = flag[2:].partition("=")
        if name.lower() not in _FLAGS.get(instruction.name, ()):
            cure = ": remove it, and COPY what the command needs" if name == "mount" else ""
            raise ss.Unsupported(f"{instruction.name} --{name} is not supported{cure}")
        flags[name.lower()] = value
    return flags


def summary(instruction: DockerfileInstruction) -> str:
    return " ".join([instruction.name, *instruction.original.split()[1:]])


def declare_args(
    words: list[str],
    declared: dict[str, str],
    given: Mapping[str, str],
    inherited: Mapping[str, str],
    expand: Callable[[str], str],
) -> None:
    """An ARG: the caller's value, else its default, else the value from before the first FROM."""
    for word in words:
        name, has_default, default = word.partition("=")
        if not name:
            raise ss.InvalidArgument("ARG needs a name")
        if name in given:
            declared[name] = given[name]
        elif has_default:
            declared[name] = expand(default)
        elif name in inherited:
            declared[name] = inherited[name]


def _content(heredoc: DockerfileHeredoc) -> str:
    return chomp_heredoc_content(heredoc.content) if heredoc.chomp else heredoc.content


def _nanoseconds(text: str) -> int:
    if text != "0" and not re.fullmatch(f"(?:{_DURATION})+", text):
        raise ss.InvalidArgument(f"{text!r} is not a time such as 30s or 1m30s")
    return round(sum(float(n) * _NANOSECONDS[unit] for n, unit in re.findall(_DURATION, text)))


class StagePlanner:
    """Adds steps to a stage, and keeps its configuration up to date."""

    def __init__(
        self,
        stage: Stage,
        expander: Expander,
        given: Mapping[str, str],
        global_args: Mapping[str, str],
        find_origin: Callable[[str, int], Stage],
    ) -> None:
        self._stage = stage
        self._config = stage.config
        self._expander = expander
        self._given = given
        self._global_args = global_args
        self._find_origin = find_origin
        pairs = (entry.partition("=") for entry in self._config.get("Env") or ())
        self._env = {name: value for name, equals, value in pairs if name and equals}
        self._env.setdefault("PATH", _DEFAULT_PATH)
        self._variables = ChainMap(self._env, stage.args)
        self._has_own_cmd = False
        self._flags: dict[str, str] = {}  # of the instruction in hand

    def add(self, instruction: DockerfileInstruction) -> None:
        if instruction.name == "ONBUILD":
            raise ss.Unsupported("ONBUILD is not supported")
        self._flags = flags_of(instruction)
        if not instruction.args and not (
            instruction.json and instruction.name in ("CMD", "ENTRYPOINT")
        ):
            raise ss.InvalidArgument(f"{instruction.name} needs an argument")
        step = Step(instruction.start_line, summary(instruction))
        step.action = getattr(self, f"_on_{instruction.name.lower()}")(instruction)
        sets_text = not isinstance(step.action, (Run, Copy)) and instruction.name != "MAINTAINER"
        if sets_text and re.search("[\ud800-\udfff]", "".join(instruction.args)):
            raise ss.InvalidArgument("it is not valid UTF-8: save the file in that encoding")
        if "from" in self._flags:
            step.origin = self._find_origin(self._expand(self._flags["from"]), step.line)
        self._stage.steps.append(step)

    def finish(self) -> None:
        self._config["Env"] = [f"{name}={value}" for name, value in self._env.items()]

    def _expand(self, word: str) -> str:
        return self._expander.word(word, self._variables)

    def _absolute(self, path: str) -> str:
        joined = posixpath.join("/", self._config.get("WorkingDir") or "", path)
        return "/" + posixpath.normpath(joined).lstrip("/")

    def _pairs(self, instruction: DockerfileInstruction) -> dict[str, str]:
        """All are expanded before any is set."""
        names, values = instruction.args[::3], instruction.args[1::3]
        pairs = {self._expand(name): self._expand(value) for name, value in zip(names, values)}
        if "" in pairs:
            raise ss.InvalidArgument(f"{instruction.name} needs a name before each value")
        return pairs

    def _argv(self, words: list[str], is_json: bool) -> list[str]:
        return (
            list(words) if is_json else [*(self._config.get("Shell") or ["/bin/sh", "-c"]), *words]
        )

    def _merge(self, key: str, entries: Mapping[str, object]) -> None:
        self._config[key] = self._config.get(key) or {}
        self._config[key].update(entries)

    # ---- Instructions that change files

    def _on_run(self, instruction: DockerfileInstruction) -> Run:
        if self._flags.get("network", "default") != "default":
            raise ss.Unsupported("RUN --network is not supported: the claim's `allow` decides")
        words, heredocs, script = instruction.args, instruction.heredocs, None
        if len(heredocs) == 1 and re.fullmatch(r"<<-?\s*\S+", words[0]):
            words = [_content(heredocs[0])]
            script = words[0] if words[0].startswith("#!") else None
        elif heredocs:
            words = [words[0] + "".join(f"\n{each.content}{each.name}" for each in heredocs)]
        argv = self._argv(words, instruction.json)
        if script:
            argv = script[2:].partition("\n")[0].strip().split(None, 1) or ["/bin/sh"]
        env = {name: value for name, value in self._given.items() if name.lower() in _PROXY_ARGS}
        env.update(self._variables)
        self._expander.spend(sum(len(name) + len(value) for name, value in env.items()))
        return Run(argv, env, self._config.get("User") or "0", self._absolute("."), script)

    def _on_copy(self, instruction: DockerfileInstruction) -> Copy:
        *words, last = instruction.args
        if not words or (instruction.heredocs and parse_heredoc(last)):
            raise ss.InvalidArgument(f"{instruction.name} needs a source and a destination")
        heredocs = []
        for each in instruction.heredocs:
            text = _content(each)
            if each.expand:
                text = self._expander.word(text, self._variables, heredoc=True)
            heredocs.append((each.name, text))
        sources = [self._expand(word) for word in words if not (heredocs and parse_heredoc(word))]
        given = self._expand(last)
        destination = self._absolute(given)
        if posixpath.basename(given) in ("", ".", ".."):
            destination = posixpath.join(destination, "")
        chown, chmod = (self._expand(self._flags.get(flag, "")) for flag in ("chown", "chmod"))
        changed_mode(0, chmod, False)  # refuses a wrong one before anything runs
        return Copy(sources, heredocs, destination, chown, chmod, instruction.name == "ADD")

    def _on_add(self, instruction: DockerfileInstruction) -> Copy:
        copy = self._on_copy(instruction)
        if any(re.match(r"(https?|git|ssh)://|git@", source) for source in copy.sources):
            raise ss.Unsupported(
                "ADD of a URL is not supported: fetch it with RUN, and `allow` its host"
            )
        return copy

    def _on_workdir(self, instruction: DockerfileInstruction) -> MakeDirectory:
        path = self._config["WorkingDir"] = self._absolute(self._expand(instruction.args[0]))
        return MakeDirectory(path, self._config.get("User") or "")

    # ---- Instructions that change only the configuration

    def _on_arg(self, instruction: DockerfileInstruction) -> None:
        declare_args(
            instruction.args, self._stage.args, self._given, self._global_args, self._expand
        )

    def _on_env(self, instruction: DockerfileInstruction) -> None:
        self._env.update(self._pairs(instruction))

    def _on_label(self, instruction: DockerfileInstruction) -> None:
        self._merge("Labels", self._pairs(instruction))

    def _on_maintainer(self, instruction: DockerfileInstruction) -> None:
        """Docker has deprecated it, and it is no part of the settings."""

    def _on_user(self, instruction: DockerfileInstruction) -> None:
        self._config["User"] = self._expand(instruction.args[0])

    def _on_stopsignal(self, instruction: DockerfileInstruction) -> None:
        self._config["StopSignal"] = self._expand(instruction.args[0])

    def _on_shell(self, instruction: DockerfileInstruction) -> None:
        if not instruction.json:
            raise ss.InvalidArgument('SHELL needs a JSON array, such as ["/bin/bash", "-c"]')
        self._config["Shell"] = instruction.args

    def _on_cmd(self, instruction: DockerfileInstruction) -> None:
        self._config["Cmd"] = self._argv(instruction.args, instruction.json)
        self._has_own_cmd = True

    def _on_entrypoint(self, instruction: DockerfileInstruction) -> None:
        self._config["Entrypoint"] = self._argv(instruction.args, instruction.json)
        if not self._has_own_cmd:
            self._config["Cmd"] = None

    def _on_volume(self, instruction: DockerfileInstruction) -> None:
        self._merge("Volumes", {self._expand(word): {} for word in instruction.args})

    def _on_expose(self, instruction: DockerfileInstruction) -> None:
        for port in " ".join(map(self._expand, instruction.args)).lower().split():
            match = re.fullmatch(r"(?:\S*:)?(\d{1,5})(?:-(\d{1,5}))?(?:/(tcp|udp|sctp))?", port)
            numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
            if not match or not numbers or numbers[-1] > 65535:
                raise ss.InvalidArgument(f"{port!r} is not a port such as 80, 53/udp or 8000-8010")
            self._expander.spend(10 * len(numbers))
            self._merge("ExposedPorts", {f"{n}/{match[3] or 'tcp'}": {} for n in numbers})

    def _on_healthcheck(self, instruction: DockerfileInstruction) -> None:
        kind, command = instruction.args[0].upper(), instruction.args[1:]
        if (kind, bool(command)) not in (("NONE", False), ("CMD", True)):
            raise ss.InvalidArgument("HEALTHCHECK takes NONE, or CMD and a command")
        test = ["CMD-SHELL" if command and not instruction.json else kind, *command]
        check: dict[str, object] = {"Test": test}
        for flag, value in self._flags.items():
            if flag != "retries":
                check[_HEALTH_TIMES[flag]] = _nanoseconds(value)
            elif re.fullmatch("[0-9]{1,9}", value):
                check["Retries"] = int(value)
            else:
                raise ss.InvalidArgument(f"--retries: {value!r} is not a number")
        self._config["Healthcheck"] = check
