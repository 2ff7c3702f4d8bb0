"""The tools that a client can call."""

import asyncio
import codecs
import functools
import inspect
import json
from collections.abc import Awaitable, Callable
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ContentBlock, TextContent, ToolAnnotations
from pydantic import Field

import statesandbox as ss
from statesandbox import aio

from . import advice, cells, editing, images, instructions, progress
from .facts import Facts
from .text import MAX_OUTPUT, MAX_TEXT, block, clip, quoted, shown

_MAX_ENTRIES = 1000

Seconds = Annotated[
    float, Field(gt=0, allow_inf_nan=False, description="Seconds until it is interrupted.")
]
Path = Annotated[str, Field(description="Absolute, or from the workspace, even after `cd`.")]
Offset = Annotated[int, Field(ge=0, lt=1 << 53, description="In bytes.")]
Count = Annotated[int, Field(ge=1, lt=1 << 53)]
Tool = Callable[..., Awaitable[Any]]


class _Tools:
    """Each public method is a tool, and its docstring is what the model reads."""

    def __init__(self, sandbox: aio.Sandbox, facts: Facts) -> None:
        self._sandbox = sandbox
        self._facts = facts
        self._shell: aio.Shell | None = None
        self._opening = asyncio.Lock()
        # Each decoder may take a gigabyte.
        self._decoding = asyncio.Lock()
        # Two edits of one file at once would lose one of them.
        self._editing = asyncio.Lock()
        self._exposing = asyncio.Lock()
        self._urls: dict[int, str] = {}
        # The tenant's other checkpoints may hold files that this client was never given.
        self._checkpoints: dict[str, ss.Checkpoint] = {}

    async def run_command(
        self, context: Context, command: str, timeout: Seconds = 120
    ) -> CallToolResult:
        """Run a bash script, and get its output and exit code.

        The directory, variables and functions persist between calls. There is no terminal and no
        stdin. Start a server with `&`, its output sent to a file. Colours and redrawn lines are
        dropped: pipe through `cat -v` to see control characters.
        """
        with progress.reporting(context) as on_output:
            result, notes = await self._run_script(
                command,
                timeout=timeout,
                max_output=MAX_OUTPUT,
                merge_stderr=True,
                on_stdout=on_output,
            )
            output = await asyncio.to_thread(shown, [result.stdout])
        lines = [*output, *notes, *advice.remarks(result), f"[exit code {result.exit_code}]"]
        return CallToolResult(content=[block("\n".join(lines))], is_error=not result.ok)

    async def run_code(
        self,
        context: Context,
        code: str,
        language: Literal["python", "javascript"] = "python",
        timeout: Seconds = 120,
    ) -> CallToolResult:
        """Run code as a notebook cell: get its output, its last expression and its figures.

        Variables persist between calls.
        """
        with progress.reporting(context) as on_output:
            cell = await self._sandbox.run_code(
                code,
                language=language,
                timeout=timeout,
                max_output=images.MAX_SOURCE,
                on_stdout=on_output,
                on_stderr=on_output,
            )
            rich_text, pictures = await asyncio.to_thread(cells.split, cell, code)
            raised = cell.error
            error = (raised.traceback or f"{raised.name}: {raised.message}") if raised else None
            parts = [cell.stdout, cell.stderr, rich_text, cell.value, error]
            lines = [*await asyncio.to_thread(shown, parts), *advice.remarks(cell)]
            if cell.truncated:
                limit = images.MAX_SOURCE >> 20
                lines.append(f"[output or figures past {limit} MiB were left out: show less]")
            figures = await self._images(pictures) if pictures else []
        text = [block("\n".join(lines) or "[no output]")] if lines or not figures else []
        return CallToolResult(content=[*text, *figures], is_error=not cell.ok)

    async def read_file(
        self, context: Context, path: Path, offset: Offset = 0
    ) -> list[ContentBlock]:
        """Read a text file, or see a PNG, JPEG, GIF or WebP image.

        A long file comes in parts; each gives the offset of the next.
        """
        where = self._absolute(path)
        data = await self._sandbox.files.read(path, offset=offset, size=MAX_TEXT + 1)
        if offset == 0 and images.mime_type(data):
            with progress.reporting(context):
                return [*await self._read_image(path), block(f"[{where}]")]
        if b"\0" in data:
            raise ToolError(f"{where} is neither text nor an image: use `od` in run_command")
        more = len(data) > MAX_TEXT
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        text = decoder.decode(data[:MAX_TEXT], final=not more)
        end = offset + MAX_TEXT - len(decoder.getstate()[0])
        note = f"{where} continues at offset {end}" if more else where
        if text.strip():
            return [block(text), block(f"[{note}]")]
        # A model's API refuses a block of text that is blank.
        nothing = f"nothing from offset {offset} on" if offset else "empty"
        blank = f"only white space, {clip(json.dumps(text), 200)}" if text else nothing
        return [block(f"[{note}: {blank}]")]

    async def read_lines(
        self, path: Path, first_line: Count = 1, count: Count = 200
    ) -> list[ContentBlock]:
        """Read a range of a text file's lines, each after its number and a tab."""
        where = self._absolute(path)
        lines, more = await editing.numbered(self._sandbox.files, path, first_line, count)
        if not lines:
            return [block(f"[{where} has no line {first_line}]")]
        note = f"{where} continues at line {first_line + len(lines)}" if more else where
        return [block("\n".join(lines)), block(f"[{note}]")]

    async def edit_file(
        self,
        path: Path,
        old_text: Annotated[str, Field(min_length=1)],
        new_text: str,
        replace_all: bool = False,
    ) -> TextContent:
        """Replace a piece of a text file, and leave the rest as it is.

        `old_text` must match exactly, and in only one place unless `replace_all` is set.
        """
        where = self._absolute(path)
        async with self._editing:
            data = await self._sandbox.files.read(path, size=editing.LARGEST_EDITED + 1)
            if len(data) > editing.LARGEST_EDITED:
                limit = editing.LARGEST_EDITED >> 20
                raise ToolError(f"{where} is over {limit} MiB: use `sed` in run_command")
            data, count = editing.replaced(data, old_text, new_text, replace_all)
            await self._sandbox.files.write(path, data)
        return block(f"Replaced {count} place{'s' * (count > 1)} in {where}")

    async def write_file(self, path: Path, content: str) -> TextContent:
        """Create or replace a text file, and the directories above it."""
        await self._sandbox.files.write(path, content)
        return block(f"Wrote {len(content.encode())} bytes to {self._absolute(path)}")

    async def list_files(self, path: Path = ".") -> list[ContentBlock]:
        """List a directory: the type, size in bytes and name of each entry."""
        entries = await self._sandbox.files.list(path)
        lines, room = [], MAX_TEXT
        for entry in entries[:_MAX_ENTRIES]:
            line = f"{entry.type}\t{entry.size}\t{quoted(entry.name)}"
            room -= len(line.encode()) + 1
            if room < 0:
                break
            lines.append(line)
        if more := len(entries) - len(lines):
            lines.append(f"[{more} more entries left out: use `find` in run_command]")
        return [block("\n".join(lines) or "[empty]"), block(f"[{self._absolute(path)}]")]

    async def checkpoint(self, context: Context, label: str | None = None) -> TextContent:
        """Save the workspace and the home directory, and get the checkpoint's id."""
        with progress.reporting(context):
            saved = await self._sandbox.checkpoint(label=label)
        self._checkpoints[saved.id] = saved
        return block(saved.id)

    async def list_checkpoints(self) -> TextContent:
        """List the ids and labels of the checkpoints taken here, oldest first."""
        lines = [f"{c.id}\t{quoted((c.label or '')[:200])}" for c in self._checkpoints.values()]
        return block(clip("\n".join(lines)) or "[none]")

    async def restore(self, context: Context, checkpoint_id: str) -> TextContent:
        """Return the files to a checkpoint. This ends every process, and interpreters' state."""
        if not self._facts.can_restore:
            raise ToolError(instructions.NO_RESTORE)
        self._check_own(checkpoint_id)
        with progress.reporting(context):
            replaced = await self._sandbox.restore(
                checkpoint_id, overwrite_host=self._facts.overwrite_host
            )
        if replaced is None:
            return block(f"Restored {checkpoint_id}")
        self._checkpoints[replaced.id] = replaced
        return block(f"Restored {checkpoint_id}; the files that were there are in {replaced.id}")

    async def show_patch(self, context: Context, checkpoint_id: str | None = None) -> TextContent:
        """Show the workspace's changes since a checkpoint, as `git diff` would.

        The default is the first one taken here, so take one before you change anything. What
        .gitignore matches is left out.
        """
        if not self._checkpoints:
            raise ToolError("there is nothing to compare with: call checkpoint before a change")
        since = checkpoint_id or next(iter(self._checkpoints))
        self._check_own(since)
        with progress.reporting(context):
            patch = await self._sandbox.patch(since)
        return block(clip(patch) or f"[no changes since {since}]")

    async def expose_port(self, port: Annotated[int, Field(ge=1, le=65535)]) -> TextContent:
        """Let the user open a server that listens on this port, and get the URL to give them.

        The URL works only on the user's own machine. Inside, use localhost and the port itself.
        """
        async with self._exposing:
            if port not in self._urls:
                self._urls[port] = (await self._sandbox.expose(port)).url
        return block(self._urls[port])

    def _check_own(self, checkpoint_id: str) -> None:
        if checkpoint_id not in self._checkpoints:
            unknown = repr(checkpoint_id[:100])
            raise ToolError(f"no checkpoint {unknown} was taken here: see list_checkpoints")

    async def _run_script(self, script: str, **options: Any) -> tuple[ss.Result, list[str]]:
        """In the lasting shell, or else by itself, with a note: bash may come and go."""
        try:
            async with self._opening:
                if self._shell is None:
                    self._shell = await self._sandbox.shell()
            return await self._shell.run(script, **options), []
        except ss.Unsupported:
            return await self._sandbox.run(script, **options), [advice.WITHOUT_BASH]

    def _absolute(self, path: str) -> str:
        """As the library reads `path`. A `..` stays, since a link may come before it."""
        if path == "~" or path.startswith("~/"):
            return quoted(str(PurePosixPath(self._facts.home + path[1:])))
        return quoted(str(PurePosixPath(self._facts.workdir, path)))

    async def _read_image(self, path: str) -> list[ContentBlock]:
        data = await self._sandbox.files.read(path, size=images.MAX_SOURCE + 1)
        if len(data) <= images.MAX_SOURCE:
            return await self._images([data])
        limit = images.MAX_SOURCE >> 20
        return [block(f"[image left out: it is over {limit} MiB; save a smaller copy]")]

    async def _images(self, pictures: list[bytes]) -> list[ContentBlock]:
        async with self._decoding:
            return await asyncio.to_thread(images.blocks, pictures)


def _explaining(tool: Tool, sandbox: aio.Sandbox, facts: Facts) -> Tool:
    """The SDK hides the text of any exception but ToolError, and a model needs it to recover."""

    @functools.wraps(tool)
    async def explained(**arguments: Any) -> Any:
        try:
            return await tool(**arguments)
        except (ss.SandboxError, ValueError) as error:
            raise ToolError(advice.explain(error, facts, sandbox.state == "running")) from error

    return explained


def add_tools(app: MCPServer[Any], sandbox: aio.Sandbox, facts: Facts) -> None:
    tools = _Tools(sandbox, facts)
    reads = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    adds = ToolAnnotations(destructive_hint=False, open_world_hint=False)
    replaces = ToolAnnotations(destructive_hint=True, open_world_hint=False)
    table: list[tuple[Tool, ToolAnnotations | None]] = [
        (tools.run_command, None),
        (tools.run_code, None),
        (tools.read_file, reads),
        (tools.read_lines, reads),
        (tools.write_file, replaces),
        (tools.edit_file, replaces),
        (tools.list_files, reads),
        (tools.checkpoint, adds),
        (tools.list_checkpoints, reads),
        (tools.restore, replaces),
        (tools.show_patch, reads),
        (tools.expose_port, ToolAnnotations(destructive_hint=False, open_world_hint=True)),
    ]
    for tool, hints in table:
        app.add_tool(
            _explaining(tool, sandbox, facts),
            description=instructions.describe(tool.__name__, inspect.getdoc(tool) or "", facts),
            annotations=hints,
            structured_output=False,
        )
