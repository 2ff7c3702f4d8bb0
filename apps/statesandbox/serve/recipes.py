"""Turns a template's steps, with the meanings that E2B gives them, into a Dockerfile.

A client's text gets in only as JSON or through `_literal`, or after matching a pattern.
"""

from __future__ import annotations

import dataclasses
import io
import json
import posixpath
import re
import secrets
import shlex
import tarfile
import zlib
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import pydantic

import statesandbox as ss

from .base_image import USER
from .errors import Refusal
from .templates import login_script
from .wire import Message

# What the clients call the parts of a build before and after its numbered steps.
BASE, FINALIZE = "base", "finalize"

_MOST_COPIES = 99  # each is a stage of the Dockerfile
_LARGEST = 1 << 20
_LONGEST_LINE = 65535
_FIRST_ENTRY_WITHIN = 32 << 10
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
_VARIABLE = re.compile(r"\\\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?:(:?[-+])([^{}]*))?\}", re.ASCII)
_GLOB = re.compile(r"[*?\[{\\]|[!+@]\(")

# With no useradd, which small images lack.
_ADD_USER = """set -e
grep -q "^$1:" /etc/passwd && exit
id=1000 shell=/bin/sh
while grep -qs "^[^:]*:[^:]*:$id:" /etc/passwd /etc/group; do id=$((id + 1)); done
[ ! -x /bin/bash ] || shell=/bin/bash
gid=$(grep -s "^$1:" /etc/group | cut -d: -f3)
[ -n "$gid" ] || echo "$1:x:$id:" >>/etc/group
echo "$1:x:$id:${gid:-$id}::/home/$1:$shell" >>/etc/passwd
[ ! -f /etc/shadow ] || echo "$1:*:::::::" >>/etc/shadow
mkdir -p "/home/$1"
[ ! -d /etc/skel ] || cp -a /etc/skel/. "/home/$1"
chown -R "$id:${gid:-$id}" "/home/$1"
"""
# Also with no sudo yet, since a step may install it.
_ALLOW_SUDO = """set -e
mkdir -p /etc/sudoers.d
echo "$1 ALL=(ALL:ALL) NOPASSWD: ALL" >"/etc/sudoers.d/$1"
chmod 440 "/etc/sudoers.d/$1"
"""


class Step(Message):
    type: Literal["COPY", "ENV", "RUN", "WORKDIR", "USER"]
    args: list[str] = pydantic.Field(min_length=1)
    files_hash: str = ""
    force: bool = False

    def __str__(self) -> str:
        """Without the values of variables, which may be secrets."""
        return " ".join([self.type, *(self.args[::2] if self.type == "ENV" else self.args)]).strip()


@dataclasses.dataclass
class Base:
    """What a build starts from."""

    image: ss.Image
    is_template: bool
    shell: str
    homes: dict[str, str]  # by name and by uid
    env: dict[str, str]  # beyond the image's


class Dockerfile:
    """Add each step, and then `finish`. `archives` has each COPY's upload, by its hash."""

    def __init__(self, base: Base, archives: Mapping[str, Path]) -> None:
        self.args: dict[str, str] = {}
        # The variables that the steps have set.
        self.env: dict[str, str] = {}
        self._base = base
        self._own = {"PATH": _PATH, **base.image.env}
        self._archives = archives
        self._step = BASE
        # Each line has its step. The stages of the archives come first.
        self._stages: list[tuple[str, str]] = []
        self._lines = [(BASE, f"FROM {base.image.name}")]
        self._last_lines: dict[int, int] = {}
        self._size = 0
        self._has_renewed = False
        self._user, self._workdir = USER, base.image.config.get("WorkingDir") or ""
        if base.is_template:
            self._user = self._account(base.image.config.get("User") or "root")
        else:
            self._run_as("0", ["/bin/sh", "-c", _ADD_USER, "sh", USER])
            self._run_as("0", ["/bin/sh", "-c", _ALLOW_SUDO, "sh", USER])
        if not base.is_template or self._workdir == self._home():
            self._workdir = ""
        self._set(base.env)

    def add(self, number: int, step: Step) -> None:
        self._step = str(number)
        if any("\0" in word for word in step.args):
            raise Refusal(400, f"{step.type} holds a NUL")
        if step.force and not self._has_renewed:
            # The builder's cache has no later RUN with this variable.
            self._emit(f"ARG STATESANDBOX_BUILD={secrets.token_hex(8)}")
            self._has_renewed = True
        getattr(self, f"_on_{step.type.lower()}")(step)
        self._last_lines[len(self._lines)] = number

    def finish(self) -> str:
        """The text. As on E2B, the steps' variables do not stay in the image."""
        self._step = FINALIZE
        self._declare({name: self._own[name] for name in self.env if name in self._own})
        self._enter(self._workdir or self._home())
        return "".join(f"{line}\n" for _, line in self._stages + self._lines)

    def step_at(self, line: int) -> str:
        return [*self._stages, *self._lines][line - 1][0]

    def step_ending_at(self, line: int) -> int:
        """The number of the step whose work is done by this line, or 0."""
        return self._last_lines.get(line - len(self._stages), 0)

    # ---- Steps

    def _on_run(self, step: Step) -> None:
        command, user, *_ = *step.args, ""
        if not self._workdir:
            command = f"cd 2>/dev/null; {command}"
        script = login_script(command, self._own | self.env)
        self._run_as(self._account(user) or self._user, [self._base.shell, "-l", "-c", script])

    def _on_env(self, step: Step) -> None:
        if len(step.args) % 2:
            raise Refusal(400, "ENV needs a value for each name")
        self._set(dict(zip(step.args[::2], map(self._expand, step.args[1::2]), strict=True)))

    def _on_user(self, step: Step) -> None:
        self._user = self._account(step.args[0]) or "root"
        name = self._user.partition(":")[0]
        if name not in self._base.homes and not name.isdecimal():
            self._run_as("0", ["/bin/sh", "-c", _ADD_USER, "sh", name])
        self._emit(f"USER {self._literal(self._user)}")

    def _on_workdir(self, step: Step) -> None:
        self._workdir = self._path(step.args[0])
        self._enter(self._workdir)

    def _on_copy(self, step: Step) -> None:
        if len(step.args) < 2:
            raise Refusal(400, "COPY needs a source and a destination")
        pattern, given, owner, mode, *_ = *step.args, "", ""
        if not re.fullmatch("[0-7]{0,5}", mode):
            raise Refusal(400, f"the mode {mode[:100]!r} is not an octal number")
        if len(self._stages) == 2 * _MOST_COPIES:
            raise Refusal(400, f"a template may have {_MOST_COPIES} COPY steps at most")
        source, destination = _fixed_part(pattern), self._path(given)
        owner = self._account(owner) or self._user
        archive = self._archives[step.files_hash]
        first = _first_entry(archive)
        if first.issym() and posixpath.normpath(first.name) == source:
            return self._link(first, destination, owner)
        stage = f"files{len(self._stages)}"
        self._stages.append((self._step, f"FROM scratch AS {stage}"))
        self._stages.append((self._step, f"ADD {archive.name} /upload/"))
        paths = [self._literal(path) for path in (f"/upload/{source}", destination)]
        flags = f"--from={stage} --chown={owner}" + (f" --chmod={int(mode, 8):04o}" if mode else "")
        return self._emit(f"COPY {flags} {json.dumps(paths)}")

    def _link(self, link: tarfile.TarInfo, destination: str, owner: str) -> None:
        """A Dockerfile's COPY would follow a link that is its source, and E2B's copies it."""
        if destination.endswith("/"):
            destination += posixpath.basename(link.name)
        folder = posixpath.dirname(destination)
        if ":" not in owner:
            owner += f":{owner}" if owner.isdecimal() else ":"
        commands = [
            ["mkdir", "-p", folder],
            ["ln", "-sfn", "--", link.linkname, destination],
            ["chown", "-h", owner, destination],
        ]
        self._run_as("0", ["/bin/sh", "-c", " && ".join(map(shlex.join, commands))])

    # ---- Lines

    def _emit(self, line: str) -> None:
        if len(line) > _LONGEST_LINE:
            raise Refusal(400, f"a step may take {_LONGEST_LINE:,} characters at most")
        self._spend(len(line))
        self._lines.append((self._step, line))

    def _spend(self, size: int) -> None:
        self._size += size
        if self._size > _LARGEST:
            raise Refusal(400, f"the steps expand to over {_LARGEST >> 20} MiB")

    def _run_as(self, user: str, argv: list[str]) -> None:
        self._emit(f"USER {self._literal(user)}")
        self._emit(f"RUN {json.dumps(argv)}")

    def _enter(self, folder: str) -> None:
        self._emit(f"USER {self._literal(self._user)}")
        self._emit(f"WORKDIR {self._literal(folder)}")

    def _set(self, variables: Mapping[str, str]) -> None:
        self._declare(variables)
        self.env.update(variables)

    def _declare(self, variables: Mapping[str, str]) -> None:
        """An ARG is gone after the build, but cannot override the image's ENV."""
        for name, value in variables.items():
            if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
                raise Refusal(400, f"{name[:100]!r} is not a name for a variable")
            kind = "ENV" if name in self._own else "ARG"
            self._emit(f"{kind} {name}={self._literal(value)}")

    def _literal(self, text: str) -> str:
        """A word that expands to `text`. A line cannot hold a line break, but an argument can."""

        def spell(match: re.Match[str]) -> str:
            if match[0].isprintable():
                return "\\" + match[0] if match[0] in '"$\\' else match[0]
            name = f"STATESANDBOX_CHARACTER_{ord(match[0])}"
            if name not in self.args:
                self.args[name] = match[0]
                self._emit(f"ARG {name}")
            return f"${{{name}}}"

        return '"' + re.sub(r'["$\\]|[^ -~]', spell, text) + '"'

    # ---- Meanings

    def _home(self) -> str:
        name = self._user.partition(":")[0]
        return self._base.homes.get(name) or ("/" if name.isdecimal() else f"/home/{name}")

    def _account(self, given: str) -> str:
        name = self._expand(given)
        if name and not re.fullmatch(f"{_NAME}(:{_NAME})?", name):
            raise Refusal(400, f"{name[:100]!r} is not a user, or a user and a group")
        return name

    def _path(self, given: str) -> str:
        path = re.sub("^~(?=/|$)", lambda _: self._home(), self._expand(given))
        whole = posixpath.normpath(posixpath.join("/", self._workdir or self._home(), path))
        is_folder = posixpath.basename(path) in ("", ".", "..")
        return posixpath.join(whole, "") if is_folder else whole

    def _expand(self, text: str) -> str:
        known = ChainMap(self.env, self._own, {"HOME": self._home()})

        def replace(match: re.Match[str]) -> str:
            name, operator = match[1] or match[2], match[3] or ""
            value = known.get(name, "") if name else "$"
            is_set = bool(value) if operator.startswith(":") else name in known
            if operator and is_set == operator.endswith("+"):
                value = _VARIABLE.sub(replace, match[4])
            self._spend(len(value))
            return value

        return _VARIABLE.sub(replace, text)


def _fixed_part(pattern: str) -> str:
    """The path before any wildcard. The client has left out the files that do not match."""
    parts = [part for part in posixpath.normpath(pattern).split("/") if part != "."]
    if not parts or parts[0] not in ("", ".."):
        wild = (index for index, part in enumerate(parts) if _GLOB.search(part))
        return "/".join(parts[: next(wild, len(parts))])
    raise Refusal(400, f"the source {pattern[:300]!r} is not inside the context")


def _first_entry(archive: Path) -> tarfile.TarInfo:
    """It reads only the start, so no header can be too large. The builder checks the rest."""
    with archive.open("rb") as file:
        start = file.read(_FIRST_ENTRY_WITHIN)
    try:
        if start.startswith(b"\x1f\x8b"):
            start = zlib.decompressobj(wbits=31).decompress(start, _FIRST_ENTRY_WITHIN)
        with tarfile.TarFile(fileobj=io.BytesIO(start), encoding="utf-8") as tar:
            if first := tar.next():
                return first
    except (tarfile.TarError, zlib.error, ValueError, IndexError, OverflowError, RecursionError):
        pass
    raise Refusal(400, "the upload is not a tar archive with files in it, plain or in gzip")
