"""The operator's settings for a benchmark's sandboxes. A task's own files cannot change them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomllib
from pydantic import BaseModel, Field, JsonValue, field_validator

import statesandbox as ss

if TYPE_CHECKING:
    from typing_extensions import Self


def _plain(value: Any) -> Any:
    if isinstance(value, ss.Image):
        return value.name
    if isinstance(value, ss.Mount):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def _covers(pattern: str, host: str) -> bool:
    """As an entry of `allow` does."""
    if pattern == "*":
        local = (".localhost", ".localdomain", ".local", ".internal", ".arpa")
        return host == "*" or ("." in host and not host.endswith(local))
    return host == pattern or (pattern.startswith("*.") and host.endswith(pattern[1:]))


class Settings(BaseModel, frozen=True, extra="forbid"):
    sandbox: dict[str, JsonValue] = Field(default_factory=dict)
    """Claim options, for each sandbox. They override the task's."""
    runtime: dict[str, JsonValue] = Field(default_factory=dict)
    """The runtime's configuration."""
    state_dir: str | None = None
    build: dict[str, JsonValue] = Field(default_factory=dict)
    """Claim options, for each step of a build."""
    internet: list[str] = Field(default_factory=lambda: ["*"])
    """The `allow` of a build, and of a task that asks for a network."""
    host_paths: list[str] = Field(default_factory=list)
    """What a task may read on the host, besides its own folder."""
    host_variables: list[str] = Field(default_factory=list)
    """The host's environment variables that a compose file may read."""

    @field_validator("sandbox", "runtime", "build", "host_paths", mode="before")
    @classmethod
    def _as_json(cls, value: Any) -> Any:
        """Inspect keeps the configuration in its log, and reads it back to retry a task."""

        return _plain(value)

    def __hash__(self) -> int:
        return hash(json.dumps(self.model_dump(), sort_keys=True))

    @classmethod
    def read(cls, path: str) -> Self:
        """From a JSON file, if it is named so, or else a TOML file."""
        parse = json.loads if path.lower().endswith(".json") else tomllib.loads
        try:
            return cls.model_validate(parse(Path(path).read_text(encoding="utf-8-sig")))
        except ValueError as error:
            raise ss.InvalidArgument(f"{path}: {error}") from None

    def readable(self, path: Path, folder: Path, what: str) -> Path:
        """Resolves a path that the task in `folder` names, and refuses one that leads elsewhere."""
        real = path.resolve()
        roots = [folder, *map(Path, self.host_paths)]
        if not any(real.is_relative_to(root.resolve()) for root in roots):
            raise ss.Forbidden(
                f"{what}: {real} is outside the task's folder, {folder}; "
                "to let tasks read it, add it to the setting host_paths"
            )
        if not (real.is_file() or real.is_dir()):
            raise ss.NotFound(f"{what}: there is no file or directory {path}")
        return real

    def allow_for(self, hosts: list[str]) -> list[str]:
        """The `allow` for a task's own list of hosts, on the ports that `internet` gives each."""
        allow = []
        for host in hosts:
            entries = [
                host + colon + port
                for pattern, colon, port in (entry.partition(":") for entry in self.internet)
                if _covers(pattern.lower().rstrip("."), host.lower().rstrip("."))
            ]
            if not entries:
                raise ss.Forbidden(f"the task asks for {host}, which the setting internet lacks")
            allow += entries
        return allow
