"""An MCP server whose tools act on one sandbox. `statesandbox mcp` runs it over stdio."""

# ruff: noqa: E402 (the check for the extra comes before its imports)

import asyncio
import base64
import codecs
import functools
import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

import statesandbox as ss

from . import _extras, aio

_extras.require("mcp", "mcp")

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent, ToolAnnotations
from pydantic import Field

__all__ = ["server"]

# All that a tool returns lands in a model's context.
_MAX_TEXT = 64 << 10
_MAX_IMAGE = 5 << 20
_MAX_IMAGES = 20
_MAX_ENTRIES = 1000

_INSTRUCTIONS = (
    "These tools act on one isolated Linux machine. Relative paths start at its workspace. Files, "
    "the shell and the interpreters keep their state between calls. Take a checkpoint before a "
    "risky change."
)

Seconds = Annotated[float, Field(gt=0, description="Seconds until it is interrupted.")]


def _text(text: str) -> TextContent:
    # A name that is not UTF-8 holds lone surrogates, which JSON cannot carry.
    return TextContent(type="text", text=text.encode(errors="backslashreplace").decode())


def _clip(text: str) -> str:
    if len(text) <= _MAX_TEXT:
        return text
    half = _MAX_TEXT // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"


def _image_type(data: bytes) -> str | None:
    """Judged by the bytes: a model's API refuses a whole conversation over a mislabelled image."""
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if data.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    return "image/webp" if data[:4] == b"RIFF" and data[8:12] == b"WEBP" else None


def _image(data: bytes, mime: str) -> ContentBlock:
    if len(data) > _MAX_IMAGE:
        return _text(f"[an image of more than {_MAX_IMAGE >> 20} MiB was left out]")
    return ImageContent(type="image", data=base64.b64encode(data).decode(), mime_type=mime)


def _rich_outputs(outputs: list[dict[str, Any]]) -> list[ContentBlock]:
    """Each output's image, or else its plainest text."""
    images: list[ContentBlock] = []
    texts: list[str] = []
    for output in outputs:
        for data in output.values():
            if isinstance(data, bytes) and (mime := _image_type(data)):
                images.append(_image(data, mime))
                break
        else:
            forms = [data for data in output.values() if isinstance(data, str)]
            texts.append(min(forms, key=len) if forms else f"[{', '.join(output)} left out]")
    if len(images) > _MAX_IMAGES:
        texts.append(f"[{len(images) - _MAX_IMAGES} more images left out]")
    return ([_text(_clip("\n".join(texts)))] if texts else []) + images[:_MAX_IMAGES]


def _remarks(result: ss.Result) -> list[str]:
    """What a model must know about a step, beyond its output."""
    remarks = []
    if result.reason != "exited":
        remarks.append(f"[ended by: {result.reason}]")
    if result.restarted:
        remarks.append("[the process was restarted, and lost its unexported state]")
    if result.denied:
        remarks.append(f"[the network refused: {', '.join(result.denied)}]")
    return remarks


def _lines(*parts: str | None) -> TextContent:
    return _text("\n".join(part.removesuffix("\n") for part in parts if part) or "[no output]")


def _quoted(name: str) -> str:
    return name if name.isprintable() else json.dumps(name)


class _Tools:
    """Each public method is a tool, and its docstring is what the model reads."""

    def __init__(self, sandbox: aio.Sandbox, overwrite_host: bool) -> None:
        self._sandbox = sandbox
        self._overwrite_host = overwrite_host
        self._shell: aio.Shell | None = None
        self._opening = asyncio.Lock()
        # The tenant's other checkpoints may hold files that this client was never given.
        self._checkpoints: dict[str, ss.Checkpoint] = {}

    async def run_command(self, command: str, timeout: Seconds = 120) -> CallToolResult:
        """Run a bash script, and get its output and exit code.

        The directory, variables and functions persist between calls. There is no terminal and no
        stdin. Start a server with `&`, its output sent to a file.
        """
        async with self._opening:
            if self._shell is None:
                self._shell = await self._sandbox.shell()
        result = await self._shell.run(
            command, timeout=timeout, max_output=_MAX_TEXT, merge_stderr=True
        )
        text = _lines(result.stdout, *_remarks(result), f"[exit code {result.exit_code}]")
        return CallToolResult(content=[text], is_error=not result.ok)

    async def run_code(
        self,
        code: str,
        language: Literal["python", "javascript"] = "python",
        timeout: Seconds = 120,
    ) -> CallToolResult:
        """Run code as a notebook cell: get its output, its last expression and its figures.

        Variables persist between calls.
        """
        cell = await self._sandbox.run_code(
            code, language=language, timeout=timeout, max_output=4 * _MAX_IMAGE
        )
        raised = cell.error
        error = (raised.traceback or f"{raised.name}: {raised.message}") if raised else None
        parts = (cell.stdout, cell.stderr, cell.value, error)
        return CallToolResult(
            content=[
                _lines(*(_clip(part) for part in parts if part), *_remarks(cell)),
                *_rich_outputs(cell.outputs),
            ],
            is_error=not cell.ok,
        )

    async def read_file(
        self, path: str, offset: Annotated[int, Field(ge=0, description="In bytes.")] = 0
    ) -> list[ContentBlock]:
        """Read a text file, or see a PNG, JPEG, GIF or WebP image.

        A long file comes in parts; each gives the offset of the next.
        """
        files = self._sandbox.files
        data = await files.read(path, offset=offset, size=_MAX_TEXT + 1)
        if offset == 0 and (mime := _image_type(data)):
            return [_image(await files.read(path, size=_MAX_IMAGE + 1), mime)]
        if b"\0" in data:
            raise ToolError(f"{_quoted(path)} is neither text nor an image: use run_command")
        more = len(data) > _MAX_TEXT
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        blocks: list[ContentBlock] = [_text(decoder.decode(data[:_MAX_TEXT], final=not more))]
        if more:
            unfinished, _ = decoder.getstate()
            blocks.append(_text(f"[continues at offset {offset + _MAX_TEXT - len(unfinished)}]"))
        return blocks

    async def write_file(self, path: str, content: str) -> TextContent:
        """Create or replace a text file, and the directories above it."""
        await self._sandbox.files.write(path, content)
        return _text(f"Wrote {len(content.encode())} bytes to {_quoted(path)}")

    async def list_files(self, path: str = ".") -> TextContent:
        """List a directory: the type, size in bytes and name of each entry."""
        entries = await self._sandbox.files.list(path)
        lines = [f"{e.type}\t{e.size}\t{_quoted(e.name)}" for e in entries[:_MAX_ENTRIES]]
        if len(entries) > _MAX_ENTRIES:
            lines.append(f"[{len(entries) - _MAX_ENTRIES} more entries left out]")
        return _text("\n".join(lines) or "[empty]")

    async def checkpoint(self, label: str | None = None) -> TextContent:
        """Save the workspace and the home directory, and get an id for `restore`."""
        saved = await self._sandbox.checkpoint(label=label)
        self._checkpoints[saved.id] = saved
        return _text(saved.id)

    async def list_checkpoints(self) -> TextContent:
        """List the ids and labels of the checkpoints taken here, oldest first."""
        lines = [f"{c.id}\t{_quoted(c.label or '')}" for c in self._checkpoints.values()]
        return _text("\n".join(lines) or "[none]")

    async def restore(self, checkpoint_id: str) -> TextContent:
        """Return the files to a checkpoint. This ends every process, and interpreters' state."""
        if checkpoint_id not in self._checkpoints:
            raise ToolError(f"no checkpoint {checkpoint_id!r} was taken here: see list_checkpoints")
        replaced = await self._sandbox.restore(checkpoint_id, overwrite_host=self._overwrite_host)
        if replaced is None:
            return _text(f"Restored {checkpoint_id}")
        self._checkpoints[replaced.id] = replaced
        return _text(f"Restored {checkpoint_id}; the files that were there are in {replaced.id}")


def _explaining(tool: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """The SDK hides the text of any exception but ToolError, and a model needs it to recover."""

    @functools.wraps(tool)
    async def explained(**arguments: Any) -> Any:
        try:
            return await tool(**arguments)
        except (ss.SandboxError, ValueError) as error:
            raise ToolError(_text(str(error)).text) from error

    return explained


def server(sandbox: aio.Sandbox, *, overwrite_host: bool = False) -> MCPServer[Any]:
    """A server for `sandbox`, which stays the caller's to close.

    `overwrite_host` lets the client restore over a host `directory`.
    """
    app: MCPServer[Any] = MCPServer(
        "statesandbox", instructions=_INSTRUCTIONS, version=ss.__version__, log_level=None
    )
    tools = _Tools(sandbox, overwrite_host)
    reads = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    adds = ToolAnnotations(destructive_hint=False, open_world_hint=False)
    replaces = ToolAnnotations(destructive_hint=True, open_world_hint=False)
    table: list[tuple[Callable[..., Awaitable[Any]], ToolAnnotations | None]] = [
        (tools.run_command, None),
        (tools.run_code, None),
        (tools.read_file, reads),
        (tools.write_file, replaces),
        (tools.list_files, reads),
        (tools.checkpoint, adds),
        (tools.list_checkpoints, reads),
        (tools.restore, replaces),
    ]
    for tool, hints in table:
        app.add_tool(
            _explaining(tool),
            description=inspect.getdoc(tool),
            annotations=hints,
            structured_output=False,
        )
    return app
