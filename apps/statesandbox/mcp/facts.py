"""Finds out what a sandbox allows."""

import dataclasses

import statesandbox as ss
from statesandbox import aio

HOME = "/home/agent"

_PROGRAMS = ("bash", "python3", "node", "pip", "npm")
# Only the shell's own commands, since code in the sandbox can put any program first on PATH.
_LIST_PROGRAMS = 'for name; do if command -v "$name" >/dev/null; then echo "$name"; fi; done'


@dataclasses.dataclass
class Facts:
    overwrite_host: bool
    warnings: list[str]
    hosts: list[str]
    workdir: str
    in_host_directory: bool
    # Each path, and whether it is writable.
    mounts: dict[str, bool]
    missing_programs: set[str]
    # None where there is no limit.
    memory: int | None
    disk: int | None
    processes: int | None
    cpus: float | None

    @property
    def can_restore(self) -> bool:
        return self.overwrite_host or not self.in_host_directory


def gather(sandbox: aio.Sandbox, overwrite_host: bool) -> Facts:
    options = sandbox.options
    return Facts(
        overwrite_host=overwrite_host,
        warnings=sandbox.warnings,
        hosts=[*options["allow"], *(f"host.internal:{port}" for port in options["host_ports"])],
        mounts={mount["target"]: mount["writable"] for mount in options["mounts"]},
        missing_programs=_missing_programs(sandbox),
        **{
            key: options[key]
            for key in ("workdir", "in_host_directory", "memory", "disk", "processes", "cpus")
        },
    )


def _missing_programs(sandbox: aio.Sandbox) -> set[str]:
    # `server` is no coroutine, and a client gets the instructions before any tool runs.
    blocking = ss.Sandbox._of(sandbox._handle)
    try:
        argv = ["/bin/sh", "-c", _LIST_PROGRAMS, "sh", *_PROGRAMS]
        return set(_PROGRAMS) - set(blocking.run(argv, timeout=10, check=True).stdout.split())
    except ss.SandboxError:
        # A policy or a quota may refuse this command, and still allow the model's.
        return set()
