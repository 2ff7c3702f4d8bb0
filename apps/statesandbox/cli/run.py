"""`statesandbox run` and `statesandbox shell`."""

from __future__ import annotations

import os
import signal
from typing import Any

import click

import statesandbox as ss

from .attach import STDERR, STDIN, STDOUT, attach, in_foreground
from .base import CANNOT_START, NOT_FOUND, TIMED_OUT, Command, connect, duration
from .claim import claim_options, claim_progress, print_published, print_warnings, sandbox_flags
from .display import note

_ENDINGS = {
    "timeout": "the command ran past its --timeout",
    "out_of_memory": "the command ran out of memory: raise --memory",
    "disk_full": "the command ran out of disk: raise --disk",
}

# A root need not have bash.
_SHELL = ["/bin/sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"]


def _claim(runtime: ss.Client, flags: dict[str, Any]) -> ss.Sandbox:
    with claim_progress(flags) as advance:
        return runtime.sandbox(on_progress=advance, **claim_options(flags))


def _execute(
    command: str | list[str], flags: dict[str, Any], terminal: bool, timeout: float | None = None
) -> int:
    with connect() as runtime, _claim(runtime, flags) as sandbox:
        print_warnings(sandbox.warnings)
        for wanted in flags["publish"]:
            print_published(wanted, sandbox.expose(*wanted).url)
        try:
            result = attach(sandbox, command, terminal=terminal, timeout=timeout)
        except BrokenPipeError:
            return 128 + signal.SIGPIPE
        except OSError as error:
            if not isinstance(error, ss.SandboxError):
                raise
            note(str(error))
            return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_START
    if result.denied:
        note(f"the network refused {', '.join(result.denied)}: see --allow")
    if result.reason in _ENDINGS:
        note(_ENDINGS[result.reason])
    return TIMED_OUT if result.reason == "timeout" else result.exit_code


@click.command(
    cls=Command,
    context_settings={"allow_interspersed_args": False},
    examples="""
        statesandbox run python3 -c 'print(6 * 7)'
        statesandbox run 'ls /usr/bin | wc -l'
        statesandbox run -d . --memory 512M --timeout 5m make test
        statesandbox run --image debian:12 --user nobody id
        statesandbox run -w tools -a example.com curl -O https://example.com/data.csv
        statesandbox run --publish 8000:8000 python3 -m http.server 8000
        statesandbox run -a example.com --secret TOKEN=example.com ./deploy.sh
    """,
)
@sandbox_flags
@click.option("--timeout", metavar="TIME", type=duration, help="Kill it after 30s, 5m, ...")
@click.option(
    "-t/-T",
    "--tty/--no-tty",
    default=None,
    help="Give it a terminal. Default: if all three of our streams are one.",
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(command: tuple[str, ...], timeout: float | None, tty: bool | None, **flags: Any) -> int:
    """Run a command in a new sandbox.

    One argument is a bash script; several are a program and its arguments. Stdin, stdout, stderr,
    signals and the exit status pass through.
    """
    if tty is None:
        tty = all(map(os.isatty, (STDIN, STDOUT, STDERR))) and in_foreground()
    return _execute(command[0] if len(command) == 1 else list(command), flags, tty, timeout)


@click.command(
    cls=Command,
    examples="""
        statesandbox shell
        statesandbox shell --image debian:12
        statesandbox shell --directory . --tool node --allow example.com
    """,
)
@sandbox_flags
def shell(**flags: Any) -> int:
    """Open a shell in a new sandbox.

    The sandbox ends with the shell. Its files last only with --workspace or --directory.
    """
    return _execute(_SHELL, flags, terminal=in_foreground())
