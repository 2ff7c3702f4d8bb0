"""Tells the client that a long call is still running, and what it printed last."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from mcp.server.mcpserver import Context

from . import terminal

_INTERVAL = 1
_REMEMBERED = 4096
_LONGEST_LINE = 200


@contextlib.contextmanager
def reporting(context: Context[Any, Any]) -> Iterator[Callable[[str], None]]:
    """Sends a notification each second, if the client asked for them. Gives an `on_stdout`."""
    recent = ""

    def remember(output: str) -> None:
        nonlocal recent
        recent = (recent + output)[-_REMEMBERED:]

    async def report() -> None:
        started = time.monotonic()
        while True:
            await asyncio.sleep(_INTERVAL)
            seconds = round(time.monotonic() - started, 1)
            line = terminal.render(recent).rstrip().rpartition("\n")[2][:_LONGEST_LINE]
            await context.report_progress(seconds, message=line or f"running for {seconds:.0f} s")

    reporter = asyncio.create_task(report())
    try:
        yield remember
    finally:
        # One that has ended had nobody to tell, which is no failure of the call.
        if not reporter.cancel():
            reporter.exception()
