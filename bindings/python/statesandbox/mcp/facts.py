"""Finds out what a sandbox allows.

A claim's options leave out its pool's mounts and limits, so the sandbox itself is asked. Only the
names of the allowed hosts cannot be seen from inside.
"""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import statesandbox as ss

from .. import aio

HOME = "/home/agent"

# Only the shell's own commands, since code in the sandbox can put any program first on PATH.
_SURVEY = r"""
printf 'workdir %s\nheap %s\n' "$PWD" "$JAVA_TOOL_OPTIONS"
for name in bash python3 node pip npm; do command -v $name >/dev/null && echo "program $name"; done
for file in limits status mountinfo net/udp; do
  while read -r line; do printf '%s %s\n' $file "$line"; done </proc/self/$file
done
"""
_MOUNT = re.compile(r"^mountinfo \d+ \d+ (\S+) (\S+) (\S+) (r[ow])", re.MULTILINE)
# Every sandbox has these.
_STANDARD_MOUNT = re.compile(rf"/|/tmp|/var/tmp|{HOME}|/(dev|proc|sys)(/.*)?|.*/pyvenv\.cfg")
_SYSTEM_PATH = re.compile(r"/(usr|etc|s?bin|lib\w*)(/.*)?")


@dataclasses.dataclass
class Facts:
    """What is empty or None here could not be found out, or does not apply."""

    overwrite_host: bool
    has_network: bool | None = None
    hosts: list[str] = dataclasses.field(default_factory=list)
    workdir: str = "/workspace"
    in_host_directory: bool | None = None
    # Each path, and whether it is writable.
    mounts: dict[str, bool] = dataclasses.field(default_factory=dict)
    programs: set[str] | None = None
    memory: int | None = None
    disk: int | None = None
    processes: int | None = None
    cpus: int | None = None

    @property
    def can_restore(self) -> bool:
        return self.overwrite_host or not self.in_host_directory

    def lacks(self, program: str) -> bool:
        return self.programs is not None and program not in self.programs


def gather(sandbox: aio.Sandbox, options: Mapping[str, Any] | None, overwrite_host: bool) -> Facts:
    if options is None:
        options = getattr(sandbox, "_options", {})
    facts = Facts(overwrite_host)
    facts.hosts = [
        *(options.get("allow") or ()),
        *(f"host.internal:{port}" for port in options.get("host_ports") or ()),
    ]
    facts.workdir = str(options.get("workdir") or facts.workdir)
    facts.in_host_directory = True if options.get("directory") else None
    try:
        # `server` is no coroutine, and a client gets the instructions before any tool runs.
        blocking = ss.Sandbox._of(sandbox._handle)
        survey = blocking.run(["/bin/sh", "-c", _SURVEY], timeout=10, check=True).stdout
    except ss.SandboxError:
        # A policy or a quota may refuse the survey, and still allow the model's calls.
        return facts
    _read_survey(facts, survey)
    _read_mounts(facts, survey, sandbox.id)
    return facts


def _read_survey(facts: Facts, survey: str) -> None:
    def find(pattern: str) -> list[str]:
        return re.findall(f"^{pattern}", survey, re.MULTILINE)

    def number(pattern: str) -> int | None:
        return next(map(int, find(pattern)), None)

    facts.workdir = find("workdir (.*)")[0]
    facts.programs = set(find("program (.*)"))
    # The host runs a resolver in the sandbox only if there is a name to resolve.
    facts.has_network = bool(find(r"net/udp \d+: \w+:0035 "))
    facts.memory = number(r"heap .*-XX:MaxRAM=(\d+)")
    facts.disk = number(r"limits Max file size +(\d+)")
    facts.processes = number(r"limits Max processes +(\d+)")
    for mask in find(r"status Cpus_allowed:\s+(\S+)"):
        facts.cpus = bin(int(mask.replace(",", ""), 16)).count("1")


def _read_mounts(facts: Facts, survey: str, sandbox_id: str) -> None:
    mounts = _MOUNT.findall(survey)
    # The runtime's own directories are all in its state directory, as the sandbox's /tmp is.
    state_dirs = {
        (device, source.rpartition("/scratch/")[0] + "/")
        for device, source, _, _ in mounts
        if f"/{sandbox_id}/" in source
    }
    for device, source, escaped, mode in mounts:
        target = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped)
        if target == facts.workdir:
            own = any(device == at and source.startswith(path) for at, path in state_dirs)
            facts.in_host_directory = facts.in_host_directory or not own
        elif not _STANDARD_MOUNT.fullmatch(target):
            part_of_system = mode == "ro" and source == escaped and _SYSTEM_PATH.fullmatch(target)
            if not part_of_system:
                facts.mounts[target] = mode == "rw"
