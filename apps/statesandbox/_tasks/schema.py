"""The part of the Compose specification that a sandbox can honour. Any other key is refused."""

# Pydantic evaluates the annotations, on the Python 3.11 or later that both harnesses need.
from __future__ import annotations

import re
import shlex
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_SPAN = r"(\d+(?:\.\d+)?)(us|ms|s|m|h)"


def _size(value: Any) -> int | None:
    """Docker takes 0 and -1 to set no limit."""
    if value in (None, "", "-1", -1):
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", str(value).lower())
    if not match:
        raise ValueError(f"{value!r} is not a size, such as 512m")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) or None


def _limit(value: Any) -> Any:
    return None if value in (None, "") or float(str(value)) in (0, -1) else value


def _duration(value: Any) -> float:
    if not re.fullmatch(f"0|({_SPAN})+", str(value)):
        raise ValueError(f"{value!r} is not a duration, such as 1m30s")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, str(value)))


def _words(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if len(value) > 128 << 10:  # shlex takes quadratic time over one word
        raise ValueError("it is longer than 128 KiB")
    return shlex.split(value)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _pairs(value: Any) -> Any:
    """A list of NAME=value, or of bare names, stands for a mapping."""
    if not isinstance(value, list):
        return value
    split = (str(entry).partition("=") for entry in value)
    return {name: text if equals else None for name, equals, text in split}


Size = Annotated[int | None, BeforeValidator(_size)]
Count = Annotated[int | None, BeforeValidator(_limit)]
Cpus = Annotated[float | None, BeforeValidator(_limit)]
Duration = Annotated[float, BeforeValidator(_duration)]
Argv = Annotated[list[str] | None, BeforeValidator(_words)]
Variables = Annotated[dict[str, str | None], BeforeValidator(_pairs)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @classmethod
    def from_short_form(cls, text: str) -> Any:
        return text

    @model_validator(mode="before")
    @classmethod
    def _normalise(cls, data: Any) -> Any:
        """Drops extensions, and keys with no value."""
        data = cls.from_short_form(data) if isinstance(data, str) else data
        if data is None or isinstance(data, dict):
            pairs = (data or {}).items()
            return {k: v for k, v in pairs if v is not None and not str(k).startswith("x-")}
        return data


class Build(Section):
    context: str = "."
    dockerfile: str = "Dockerfile"
    args: Variables = Field(default_factory=dict)
    target: str | None = None
    network: Literal["default", "none"] = "default"
    no_cache: bool = False
    pull: bool = False

    @classmethod
    def from_short_form(cls, text: str) -> Any:
        return {"context": text}


class Volume(Section):
    type: Literal["bind", "volume"]
    source: str = ""
    target: str = Field(pattern="^/")
    read_only: bool = False

    @classmethod
    def from_short_form(cls, text: str) -> Any:
        if ":" not in text:
            return {"type": "volume", "target": text}
        source, target, mode = [*text.split(":", 2), "rw"][:3]
        if mode not in ("ro", "rw"):
            raise ValueError(f"the mode {mode!r} is not supported")
        kind = "bind" if source.startswith((".", "/", "~")) else "volume"
        return {"type": kind, "source": source, "target": target, "read_only": mode == "ro"}


class EnvFile(Section):
    path: str
    required: bool = True

    @classmethod
    def from_short_form(cls, text: str) -> Any:
        return {"path": text}


class Healthcheck(Section):
    test: Annotated[
        list[str], BeforeValidator(lambda x: ["CMD-SHELL", x] if isinstance(x, str) else x)
    ] = Field(default_factory=list)
    interval: Duration = 30
    timeout: Duration = 30
    start_period: Duration = 0
    start_interval: Duration = 5
    retries: int = 3
    disable: bool = False

    @model_validator(mode="after")
    def _has_a_test(self) -> Healthcheck:
        if self.enabled and (len(self.test) < 2 or self.test[0] not in ("CMD", "CMD-SHELL")):
            raise ValueError("test must be a string, or a list of CMD or CMD-SHELL and a command")
        return self

    @property
    def enabled(self) -> bool:
        return not self.disable and self.test[:1] != ["NONE"]


class Amounts(Section):
    cpus: Cpus = None
    memory: Size = None
    pids: Count = None


class Resources(Section):
    limits: Amounts = Field(default_factory=Amounts)
    reservations: Amounts | None = None


class Deploy(Section):
    resources: Resources = Field(default_factory=Resources)


class Service(Section):
    image: str | None = None
    build: Build | None = None
    pull_policy: Literal["missing", "if_not_present", "always", "never", "build"] = "missing"
    platform: str | None = None

    entrypoint: Argv = None
    command: Argv = None
    tty: bool = False
    stdin_open: bool = False
    healthcheck: Healthcheck | None = None
    environment: Variables = Field(default_factory=dict)
    env_file: Annotated[list[EnvFile], BeforeValidator(_listed)] = Field(default_factory=list)
    working_dir: str | None = None
    user: str | None = None
    volumes: list[Volume] = Field(default_factory=list)

    mem_limit: Size = None
    memswap_limit: Size = None
    shm_size: Size = None
    cpus: Cpus = None
    pids_limit: Count = None
    deploy: Deploy = Field(default_factory=Deploy)

    network_mode: Literal["none", "bridge", "default"] = "default"
    networks: Annotated[dict[str, Section], BeforeValidator(_pairs)] = Field(default_factory=dict)

    # Only their defaults are accepted.
    privileged: bool = False
    read_only: bool = False
    restart: Literal["no"] = "no"

    # These change nothing that a task can see. A sandbox always has an init.
    init: Any = None
    container_name: Any = None
    labels: Any = None
    logging: Any = None
    expose: Any = None
    mem_reservation: Any = None
    stop_grace_period: Any = None
    stop_signal: Any = None


class Network(Section):
    driver: Literal["bridge"] = "bridge"
    internal: bool = False


class Project(Section):
    services: dict[str, Service]
    networks: dict[str, Network] = Field(default_factory=dict)
    volumes: dict[str, Section] = Field(default_factory=dict)
    name: Any = None
    version: Any = None
