"""Turns a task's compose file into a Task, or refuses it by the name of the key at fault."""

from __future__ import annotations

import contextlib
import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

import statesandbox as ss

from .files import Variables
from .schema import Build, Project, Service
from .settings import Settings

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass
class Task:
    """A service whose variables are filled in, and whose host paths are checked and absolute."""

    service: Service
    options: dict[str, Any]
    """The claim options that it asks for."""
    online: bool
    """It asks for a network."""


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Starts each refusal with the file that it is about."""
    try:
        yield
    except RecursionError:
        raise ss.InvalidArgument(f"{source}: it is nested too deeply") from None
    except (ss.InvalidArgument, ss.Unsupported, ss.Forbidden, ss.NotFound) as error:
        raise type(error)(f"{source}: {error}") from None


def interpret(
    document: Any, folder: Path, settings: Settings, given: Mapping[str, str], *, dotenv: bool
) -> Task:
    """`given` has the harness's own variables. With `dotenv`, the folder's `.env` adds to them."""
    services = document.get("services") if isinstance(document, dict) else None
    if not services or not isinstance(services, dict):
        raise ss.InvalidArgument("it has no services")
    if len(services) > 1:
        names = ", ".join(map(str, services))
        raise ss.Unsupported(f"it has several services ({names}), and a task gets one sandbox")
    variables = Variables(given, settings.host_variables)
    if dotenv and (folder / ".env").is_file():
        path = settings.readable(folder / ".env", folder, ".env")
        variables.defaults = variables.read_env_file(path)
    project = _validate(variables.expand(document))
    if not project.services:
        raise ss.InvalidArgument("it has no services")
    (service,) = project.services.values()
    _check(service)
    if service.build:
        _locate(service.build, folder, settings)
        service.build.args = dict(_filled(service.build.args, variables))

    limits = service.deploy.resources.limits
    options = {
        "env": _environment(service, folder, settings, variables),
        "mounts": _mounts(service, folder, settings),
        "workdir": service.working_dir,
        "user": service.user,
        "memory": _either(service.mem_limit, limits.memory, "mem_limit"),
        "cpus": _either(service.cpus, limits.cpus, "cpus"),
        "processes": _either(service.pids_limit, limits.pids, "pids_limit"),
    }
    if service.memswap_limit not in (None, options["memory"]):
        raise ss.Unsupported("memswap_limit must equal mem_limit: a sandbox gets no swap")
    chosen = {name: value for name, value in options.items() if value}
    return Task(service, chosen, _is_online(service, project))


def _validate(document: Any) -> Project:
    try:
        return Project.model_validate(document)
    except ValidationError as error:
        unsupported, invalid = [], []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                unsupported.append(key)
            elif fault["type"] == "literal_error":
                unsupported.append(f"{key}: {fault['input']}")
            else:
                invalid.append(f"{key}: {fault['msg'].removeprefix('Value error, ')}")
    if unsupported:
        raise ss.Unsupported(f"statesandbox does not support {', '.join(unsupported)}")
    raise ss.InvalidArgument("; ".join(invalid))


def _check(service: Service) -> None:
    flags = {"privileged": service.privileged, "read_only": service.read_only}
    if names := [name for name, value in flags.items() if value]:
        raise ss.Unsupported(f"statesandbox does not support {', '.join(names)}")
    if not service.image and not service.build:
        raise ss.InvalidArgument("its service has neither image nor build")
    machine = platform.machine()
    ours = [["linux"], ["linux", machine], ["linux", _ARCHITECTURES.get(machine)]]
    if service.platform and service.platform.lower().split("/")[:2] not in ours:
        raise ss.Unsupported(f"platform: {service.platform} is not this host's, linux/{machine}")


def _locate(build: Build, folder: Path, settings: Settings) -> None:
    if "://" in build.context or build.context.startswith("git@"):
        raise ss.Unsupported("build.context must be a folder, and not a URL")
    context = settings.readable(_on_host(build.context, folder), folder, "build.context")
    build.dockerfile = str(settings.readable(context / build.dockerfile, folder, "dockerfile"))
    build.context = str(context)


def _on_host(path: str, folder: Path) -> Path:
    return folder / (Path(path).expanduser() if path.split("/")[0] == "~" else path)


def _filled(pairs: Mapping[str, str | None], variables: Variables) -> dict[str, str]:
    """A name with no value takes that of the variable, and is left out if there is none."""
    found = {name: variables.get(name) if text is None else text for name, text in pairs.items()}
    return {name: text for name, text in found.items() if text is not None}


def _environment(
    service: Service, folder: Path, settings: Settings, variables: Variables
) -> dict[str, str]:
    env: dict[str, str] = {}
    for file in service.env_file:
        try:
            path = settings.readable(_on_host(file.path, folder), folder, "env_file")
        except ss.NotFound:
            if file.required:
                raise
        else:
            env |= variables.read_env_file(path)
    return env | _filled(service.environment, variables)


def _mounts(service: Service, folder: Path, settings: Settings) -> list[ss.Mount]:
    mounts = []
    for volume in service.volumes:
        what = f"volumes: {volume.target}"
        if volume.type == "volume":
            sharers = [x for x in service.volumes if x.source == volume.source]
            if volume.read_only or (volume.source and len(sharers) > 1):
                raise ss.Unsupported(f"{what}: a named volume must be writable, and used once")
        elif volume.read_only:
            source = settings.readable(_on_host(volume.source, folder), folder, what)
            mounts.append(ss.Mount(source, volume.target))
        else:
            raise ss.Forbidden(f"{what}: a task may not write to the host; make the mount :ro")
    return mounts


def _either(short: float | None, long: float | None, key: str) -> float | None:
    if short and long and short != long:
        raise ss.InvalidArgument(f"{key} and deploy.resources.limits disagree")
    return short or long


def _is_online(service: Service, project: Project) -> bool:
    if undefined := service.networks.keys() - project.networks.keys() - {"default"}:
        raise ss.InvalidArgument(f"networks: {', '.join(sorted(undefined))} is not defined")
    if service.network_mode != "default":
        if service.networks:
            raise ss.InvalidArgument("network_mode and networks exclude each other")
        return service.network_mode != "none"
    internal = {name for name, network in project.networks.items() if network.internal}
    return not internal.issuperset(service.networks or ["default"])
