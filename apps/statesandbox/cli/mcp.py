"""`statesandbox mcp`."""

from __future__ import annotations

import os
from typing import Any

import click

from .base import FAILED, TOKEN_VARIABLE, Command, runtime_options
from .claim import claim_options, claim_progress, print_published, print_warnings, sandbox_flags
from .display import note


@click.command(
    cls=Command,
    examples="""
        statesandbox mcp
        statesandbox mcp --image python:3.12-slim
        statesandbox mcp --directory ~/project --tool python --allow example.com
    """,
)
@sandbox_flags
@click.option("--overwrite-host", is_flag=True, help="Let the client restore over --directory.")
def mcp(overwrite_host: bool, **flags: Any) -> int:
    """Serve one sandbox to an MCP client, over stdin and stdout.

    The client gets tools for commands, code, files and checkpoints. It cannot change what these
    flags set.
    """
    import asyncio

    from statesandbox import aio

    try:
        from statesandbox.mcp import server
    except ModuleNotFoundError as error:
        note(str(error))
        return FAILED

    async def serve() -> None:
        token = os.environ.get(TOKEN_VARIABLE)
        async with aio.Runtime(**runtime_options()) as runtime:
            owner = runtime if token is None else runtime.client(token)
            with claim_progress(flags) as advance:
                sandbox = await owner.sandbox(on_progress=advance, **claim_options(flags))
            print_warnings(sandbox.warnings)
            for wanted in flags["publish"]:
                print_published(wanted, (await sandbox.expose(*wanted)).url)
            await server(sandbox, overwrite_host=overwrite_host).run_stdio_async()

    asyncio.run(serve())
    return 0
