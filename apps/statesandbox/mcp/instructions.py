"""What the model is told about its sandbox before the first call."""

from collections.abc import Sequence

from .facts import Facts, ImageFacts
from .text import quoted

NO_RESTORE = (
    "You cannot restore a checkpoint here, because that would overwrite the user's directory. "
    "To be able to undo a change, first copy the files to /tmp, or use git."
)

_MAX_LISTED = 30


def compose(facts: Facts) -> str:
    """The warnings come early, since a client may cut the rest."""
    paragraphs = [
        "These tools act on one isolated Linux machine. Files, the shell and the interpreters keep "
        "their state between calls. Only the user can change what it allows.",
        *(f"Warning: {warning}" for warning in facts.warnings),
        _network(facts),
        _secrets(facts),
        _files(facts),
        _mounts(facts),
        _image(facts.image, facts) if facts.image else _packages(facts),
        _limits(facts),
        *_missing_programs(facts),
        "Take a checkpoint before a risky change." if facts.can_restore else NO_RESTORE,
    ]
    return "\n".join(filter(None, paragraphs))


def describe(tool: str, usage: str, facts: Facts) -> str:
    """A tool's description. It repeats a little, since some clients drop the instructions."""
    if tool in ("run_command", "run_code"):
        missing = [line for line in _missing_programs(facts) if tool in line]
        return "\n".join([usage, _network(facts), *missing])
    if tool == "checkpoint" and facts.image:
        usage = (
            "Save all the files, installed packages and /tmp included, and get the checkpoint's "
            "id. Mounts and running processes are not saved."
        )
    if tool == "checkpoint" and not facts.can_restore:
        return f"{usage} Here only the user can restore it."
    if tool == "restore" and not facts.can_restore:
        return f"Do not call this: it always fails. {NO_RESTORE}"
    return usage


def _network(facts: Facts) -> str:
    if facts.hosts:
        return (
            f"Network: only localhost and these hosts can be reached: {_listed(facts.hosts)}. "
            "Use names, not addresses; a name without a port means ports 80 and 443."
        )
    return "Network: none, apart from localhost. Nothing can be downloaded."


def _secrets(facts: Facts) -> str:
    names = [f"${name} (for {_listed(hosts)})" for name, hosts in facts.secrets.items()]
    if not names:
        return ""
    return (
        f"Secrets: {_listed(names)}. Each holds a placeholder, which becomes the real value in the "
        "headers of HTTPS requests to its hosts, and nowhere else. Use it as you would the value."
    )


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _MAX_LISTED} more" if len(items) > _MAX_LISTED else ""
    return ", ".join(items[:_MAX_LISTED]) + more


def _files(facts: Facts) -> str:
    kind = (
        "a directory of the user's own machine: changes there are real, and immediate"
        if facts.in_host_directory
        else "which belongs to the sandbox, and is not a directory of the user's"
    )
    elsewhere = (
        f"Your home is {quoted(facts.home)}."
        if facts.image
        else f"You can also write to {facts.home} and /tmp."
    )
    return (
        f"The workspace is {quoted(facts.workdir)}, {kind}. Relative paths in the file tools "
        f"start there, even after `cd`. {elsewhere}"
    )


def _mounts(facts: Facts) -> str:
    paths = [
        f"{quoted(path)} ({'writable' if writable else 'read-only'})"
        for path, writable in facts.mounts.items()
    ]
    return f"Also mounted: {_listed(paths)}." if paths else ""


def _image(image: ImageFacts, facts: Facts) -> str:
    who = "root" if image.is_root else f"{quoted(image.user)}, not root"
    sentences = [f"The system is the image {quoted(image.name)}, and you are {who}."]
    if image.is_root:
        sentences.append("You can change any of its files.")
    if image.is_root and image.installer and facts.hosts:
        sentences.append(f"`{image.installer} NAME` works if its mirror's host is allowed.")
    elif facts.hosts:
        sentences.append("Install from local files, or from a registry whose hosts are allowed.")
    else:
        sentences.append("Packages can be installed only from local files.")
    if not image.real_users:
        sentences.append("All users share root's id: su and chown succeed, and change nothing.")
    return " ".join(sentences)


def _packages(facts: Facts) -> str:
    installers = [
        f"`{command}`"
        for command in ("pip install", "npm install -g")
        if command.split()[0] not in facts.missing_programs
    ]
    how = f"Install into ~/.local{' with ' if installers else ''}{' or '.join(installers)}"
    registry = ", or from a registry whose hosts are allowed" if facts.hosts else ""
    return (
        "There is no root: sudo and apt do not work, and the system directories are read-only. "
        f"{how}, from local files{registry}."
    )


def _size(count: int) -> str:
    return f"{count / (1 << 30):.4g} GiB" if count >= 1 << 30 else f"{count / (1 << 20):.4g} MiB"


def _limits(facts: Facts) -> str:
    limits = [
        facts.memory and f"{_size(facts.memory)} of memory",
        facts.disk and f"{_size(facts.disk)} of disk",
        facts.cpus and f"{facts.cpus:g} CPU{'s' * (facts.cpus > 1)}",
        facts.processes and f"{facts.processes} processes and threads",
    ]
    known = ", ".join(limit for limit in limits if limit)
    return known and f"Limits: {known}."


def _missing_programs(facts: Facts) -> list[str]:
    effects = {
        "bash": "run_command starts a new sh each time, which keeps no directory or variables",
        "python3": "Python in run_code does not work",
        "node": "JavaScript in run_code does not work",
    }
    return [
        f"{effect}: {program} is not installed."
        for program, effect in effects.items()
        if program in facts.missing_programs
    ]
