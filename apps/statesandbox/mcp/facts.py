"""Finds out what a sandbox allows."""

import dataclasses
from typing import Any

import statesandbox as ss
from statesandbox import aio

_INSTALLERS = {
    "apt-get": "apt-get update && apt-get install -y",
    "apk": "apk add",
    "dnf": "dnf install -y",
}
_PROGRAMS = ("bash", "python3", "node", "pip", "npm", *_INSTALLERS)
# Only the shell's own commands, since code in the sandbox can put any program first on PATH.
_LOOK_AROUND = """
for name; do if command -v "$name" >/dev/null; then echo "$name"; fi; done
while read -r key uid _; do if [ "$key" = Uid: ]; then echo "uid=$uid"; fi; done </proc/self/status
ids=0; while read -r _ _ count; do ids=$((ids + count)); done </proc/self/uid_map
echo "ids=$ids"
echo "home=$HOME"
"""


@dataclasses.dataclass
class ImageFacts:
    name: str
    user: str
    is_root: bool
    # False where the host has one id to give, so that every user is root underneath.
    real_users: bool
    # The command that installs a system package, less the package's name.
    installer: str | None


@dataclasses.dataclass
class Facts:
    overwrite_host: bool
    warnings: list[str]
    hosts: list[str]
    # Each secret's hosts, by its variable.
    secrets: dict[str, list[str]]
    image: ImageFacts | None
    # "~" if it is not known.
    home: str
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
    seen = _look_around(sandbox)
    image = _image_facts(options, seen or {}) if options.get("image") else None
    return Facts(
        image=image,
        home=(seen or {}).get("home", "~") if image else "/home/agent",
        overwrite_host=overwrite_host,
        warnings=sandbox.warnings,
        hosts=[*options["allow"], *(f"host.internal:{port}" for port in options["host_ports"])],
        secrets={name: secret["hosts"] for name, secret in options["secrets"].items()},
        mounts={mount["target"]: mount["writable"] for mount in options["mounts"]},
        missing_programs=set() if seen is None else set(_PROGRAMS) - set(seen),
        **{
            key: options[key]
            for key in ("workdir", "in_host_directory", "memory", "disk", "processes", "cpus")
        },
    )


def _look_around(sandbox: aio.Sandbox) -> dict[str, str] | None:
    """What _LOOK_AROUND prints, or None if it could not run."""
    # `server` is no coroutine, and a client gets the instructions before any tool runs.
    blocking = ss.Sandbox._of(sandbox._handle)
    try:
        argv = ["/bin/sh", "-c", _LOOK_AROUND, "sh", *_PROGRAMS]
        lines = blocking.run(argv, timeout=10, max_output="16K", check=True).stdout.splitlines()
    except FileNotFoundError:
        return {}
    except ss.SandboxError:
        # A policy or a quota may refuse this command, and still allow the model's.
        return None
    return {key: value for key, _, value in (line.partition("=") for line in lines)}


def _image_facts(options: dict[str, Any], seen: dict[str, str]) -> ImageFacts:
    user = options["user"]
    return ImageFacts(
        name=options["image"],
        user=user,
        is_root=seen.get("uid", user.partition(":")[0]) in ("0", "root"),
        real_users=seen.get("ids") != "1",
        installer=next((how for name, how in _INSTALLERS.items() if name in seen), None),
    )
