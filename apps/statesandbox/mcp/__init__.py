"""An MCP server whose tools act on one sandbox. `statesandbox mcp` runs it over stdio.

`tools` holds the tools. `facts` finds out what the sandbox allows, `instructions` tells the model,
and `advice` says what to do about a failure. `text`, `terminal`, `cells` and `images` make output
fit a conversation, `editing` works on parts of files, and `progress` reports on long calls.
"""

# ruff: noqa: E402 (the check for the extra comes before its imports)

from typing import Any

import statesandbox as ss
from statesandbox import _extras, aio

_extras.require("mcp", "mcp")
_extras.require("PIL", "mcp")

from mcp.server.mcpserver import MCPServer

from . import facts, instructions, tools

__all__ = ["server"]


def server(sandbox: aio.Sandbox, *, overwrite_host: bool = False) -> MCPServer[Any]:
    """A server for `sandbox`, which stays the caller's to close. Runs one short command in it.

    `overwrite_host` lets the client restore over a host `directory`.
    """
    known = facts.gather(sandbox, overwrite_host)
    app: MCPServer[Any] = MCPServer(
        "statesandbox",
        instructions=instructions.compose(known),
        version=ss.__version__,
        log_level=None,
    )
    tools.add_tools(app, sandbox, known)
    return app
