"""The `statesandbox` command. It uses only the package's public names."""

from __future__ import annotations

import os
import signal
import sys
import warnings

import click

import statesandbox as ss

from . import control, host, image, mcp, run, serve, store
from .base import FAILED, Group
from .display import note


@click.group(
    cls=Group,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    examples="""
        statesandbox doctor
        statesandbox run -- python3 -c 'print(6 * 7)'
        statesandbox run --directory . --allow example.com 'make test'
        statesandbox run --image python:3.12-slim python3 --version
        statesandbox shell --workspace scratch
    """,
)
@click.version_option(ss.__version__, message="statesandbox %(version)s")
def statesandbox() -> None:
    """Run commands in isolated Linux sandboxes, and manage what they leave."""


for _command in (
    run.run,
    run.shell,
    host.doctor,
    host.host,
    mcp.mcp,
    serve.serve,
    image.image,
    store.checkpoint,
    store.workspace,
    control.tenant,
    control.token,
    control.audit,
):
    statesandbox.add_command(_command)


def _fill_standard_descriptors() -> None:
    """A closed one would be reused by the runtime, and a command's output written into that."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def main() -> None:
    """Runs the command line in `sys.argv`, and exits."""
    _fill_standard_descriptors()
    # The commands that claim a sandbox print these themselves.
    warnings.simplefilter("ignore", ss.SandboxWarning)
    try:
        status = statesandbox.main(prog_name="statesandbox", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except click.Abort:
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes stdout again as it exits, and would report the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = 128 + signal.SIGPIPE
    except (ss.SandboxError, OSError) as error:
        note(str(error))
        status = FAILED
    sys.exit(status)
