"""Says what a model can do about a failure, with the tools that it has.

The library's own advice is for a programmer, who can pass another option or close a sandbox.
"""

import errno

import statesandbox as ss

from .facts import Facts
from .instructions import NO_RESTORE
from .text import clip, quoted

WITHOUT_BASH = "[there is no bash, so sh ran this, and keeps no directory or variables]"

_ENDINGS = {
    "timeout": "Pass a larger `timeout`, or start it in run_command with `&`, its output in a file",
    "out_of_memory": "Work on less data at a time, or run fewer processes at once",
    "disk_full": "Delete files with run_command",
}
_QUOTAS = {
    "commands": "too many commands are running. Wait, then call again",
    "storage": "the room for checkpoints is used up. Delete large files, or go on without one",
}


def remarks(result: ss.Result) -> list[str]:
    """What a model must know about a step, beyond its output."""
    lines = []
    if result.reason != "exited":
        lines.append(f"[ended by: {result.reason}]")
    if result.reason in _ENDINGS:
        lines.append(f"[{_ENDINGS[result.reason]}]")
    if result.restarted:
        lines.append("[the process was restarted, and lost its unexported state]")
    if result.denied:
        hosts = clip(", ".join(result.denied), 1000)
        lines.append(f"[the network refused: {hosts}]")
        lines.append("[Only the user can allow a host: do without it, or ask them]")
    return lines


def explain(error: Exception, facts: Facts, running: bool) -> str:
    """`running` says whether the sandbox still is."""
    said = clip(str(error), 2000)
    if not running or isinstance(error, ss.Unauthenticated):
        return f"{said}. No tool will work any more: ask the user to restart this server"
    if isinstance(error, ss.Forbidden):
        return f"{said}. This tool will never work here: do without it, or tell the user"
    if isinstance(error, ss.QuotaExceeded) and error.quota in _QUOTAS:
        return _QUOTAS[error.quota]
    if isinstance(error, ss.InvalidArgument) and "pass overwrite_host" in said:
        return NO_RESTORE
    if isinstance(error, ss.Unsupported):
        if facts.image and facts.image.is_root and "on its PATH" in said:
            return f"{said}. Install it with run_command, or use another tool or language"
        return f"{said}. Calling again will not help: use another tool or language"
    if isinstance(error, ss.Corrupt):
        return f"{said}. Use another checkpoint from list_checkpoints, and tell the user"
    cure = _file_cure(error.errno, facts) if isinstance(error, OSError) else None
    return f"{said}. {cure}" if cure else said


def _denied_cure(facts: Facts) -> str:
    if facts.image and facts.image.is_root:
        return "Use run_command for /proc. A mounted file may be closed even to root"
    who = f"You are {quoted(facts.image.user)}, not root" if facts.image else "There is no root"
    return f"{who}. If the file is yours, use chmod in run_command"


def _file_cure(number: int | None, facts: Facts) -> str | None:
    workdir = quoted(facts.workdir)
    return {
        errno.ENOENT: f"Relative paths start at {workdir}, even after `cd`: look with list_files",
        errno.EISDIR: "Use list_files, or name a file in it",
        errno.ENOTDIR: "A part of that path is a file, which read_file can show",
        errno.ENXIO: "Use list_files for a directory, and run_command for a device, pipe or /proc",
        errno.EROFS: f"Write under {workdir}, {quoted(facts.home)} or /tmp",
        errno.EACCES: _denied_cure(facts),
        errno.ENOSPC: _ENDINGS["disk_full"],
    }.get(number or 0)
