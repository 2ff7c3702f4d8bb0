"""Drives the MCP server with the official client, for the test_mcp files."""

import asyncio
import base64

import pytest
from offline import COMMAND, child_environment

mcp = pytest.importorskip("mcp")


def over_stdio(state_dir):
    """Gives `run(scenario, *flags)`, which awaits `scenario(client)` on `statesandbox mcp`."""

    def run(scenario, *flags, mode="auto"):
        server = mcp.StdioServerParameters(
            command=COMMAND[0],
            args=[*COMMAND[1:], "mcp", *map(str, flags)],
            env=child_environment(state_dir),
        )

        async def connect():
            async with mcp.Client(server, mode=mode) as client:
                await scenario(client)

        asyncio.run(connect())

    return run


async def reply(client, tool, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert bool(result.is_error) == fails, result.content
    # A model's API refuses a blank block.
    assert all(block.text.strip() for block in result.content if block.type == "text")
    return result.content


async def texts(client, tool, **arguments):
    return [block.text for block in await reply(client, tool, **arguments)]


async def say(client, tool, **arguments):
    return "\n".join(await texts(client, tool, **arguments))


async def pictures(client, tool, **arguments):
    blocks = await reply(client, tool, **arguments)
    return [(b.mime_type, base64.b64decode(b.data)) for b in blocks if b.type == "image"]
