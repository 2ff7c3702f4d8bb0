"""The content of files, in and out. Neither way is a file ever held whole."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import os
import posixpath
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import python_multipart
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from statesandbox import aio

from .. import access
from ..call import Call
from ..errors import Refusal
from ..routing import Routes
from ..wire import METADATA_PREFIX
from .filesystem import follow_links

routes = Routes(access.token_or_signature, "files")

_PIECE = 1 << 20
_STEP = 16 << 10
_MOST_PARTS = 10_000
_MOST_METADATA = 3500

# An upload is a run of these: a path starts a file, bytes add to it, and None ends it.
Part = str | bytes | bytearray | None


def _user(call: Call) -> str | None:
    return call.boot.users.choose(call.request.query_params.get("username"))


def _given_path(call: Call) -> str:
    if path := call.request.query_params.get("path"):
        return path
    raise Refusal(400, "the query has no path")


@routes.add("GET", "/files")
async def download(call: Call) -> None:
    user, files = _user(call), call.sandbox.files
    path = await call.boot.users.resolve(_given_path(call), user)
    before = None
    if path.startswith("/proc/"):
        piece = await _read_proc(call, path, user)
    else:
        _, before = await follow_links(call, path, user)
        piece = await files.read(path, 0, _PIECE, user=user)
    headers = {"content-type": "application/octet-stream", "content-disposition": "attachment"}
    if len(piece) < _PIECE:
        await call.begin(200, headers | {"content-length": str(len(piece))})
        return await call.write(piece, last=True)
    await call.begin(200, headers)
    sent, size = hashlib.sha256(), 0
    async with call.while_connected():
        while piece:
            await call.write(piece)
            sent.update(piece)
            size += len(piece)
            piece = await files.read(path, size, _PIECE, user=user) if len(piece) == _PIECE else b""
        # Each piece opens the path anew. A file may grow meanwhile, but not become another.
        has_changed = (await follow_links(call, path, user))[1] != before
        if has_changed and await _digest_of_start(call, path, user, size) != sent.digest():
            raise Refusal(409, f"{path!r} changed while it was read")
    await call.write(b"", last=True)


async def _digest_of_start(call: Call, path: str, user: str | None, size: int) -> bytes:
    found = hashlib.sha256()
    for offset in range(0, size, _PIECE):
        found.update(
            await call.sandbox.files.read(path, offset, min(_PIECE, size - offset), user=user)
        )
    return found.digest()


async def _read_proc(call: Call, path: str, user: str | None) -> bytes:
    """File calls do not enter /proc, where only a command has the user's own rights."""
    result = await call.sandbox.run(["cat", path], timeout=10, max_output=_PIECE - 1, user=user)
    if not result.ok or result.truncated:
        status = 404 if "No such" in result.stderr else 400
        raise Refusal(status, result.stderr[:500].strip() or f"{path!r} is too long, or too slow")
    return result.stdout_bytes


@routes.add("POST", "/files")
async def upload(call: Call) -> None:
    """A file keeps its old content unless all of the new has arrived."""
    await access.end_at_pause(call)
    user, metadata = _user(call), _given_metadata(call)
    written: list[dict[str, object]] = []
    kind, options = parse_options_header(call.headers.get("content-type"))
    is_form = kind.lower() == b"multipart/form-data"
    parts = _form_parts(call, options.get(b"boundary")) if is_form else _whole_body(call)
    async with contextlib.aclosing(parts):
        async for given in parts:
            path = await call.boot.users.resolve(str(given), user)
            async with await _open_writer(call, path, user) as writer:
                while isinstance(piece := await anext(parts), (bytes, bytearray)):
                    await writer.write(piece)
            await _replace_metadata(call, path, user, metadata)
            name = posixpath.basename(path)
            written.append({"name": name, "type": "file", "path": path, "metadata": metadata})
    await call.answer(written)


async def _open_writer(call: Call, path: str, user: str | None) -> aio.Writer:
    try:
        return await call.sandbox.files.writer(path, user=user)
    except PermissionError:
        if not await call.boot.users.make_as_root(call.sandbox, path, user, is_file=True):
            raise
    return await call.sandbox.files.writer(path, user=user)


def _given_metadata(call: Call) -> dict[str, str]:
    prefix = "x-metadata-"
    given = {
        name[len(prefix) :]: value
        for name, value in call.headers.items()
        if name.startswith(prefix)
    }
    if sum(len(name) + len(value) + 32 for name, value in given.items()) > _MOST_METADATA:
        raise Refusal(400, f"a file's metadata may take {_MOST_METADATA:,} bytes at most")
    if not all(0 < len(name) <= 240 for name in given):
        raise Refusal(400, "a name in a file's metadata must have 1 to 240 characters")
    return given


async def _replace_metadata(call: Call, path: str, user: str | None, new: dict[str, str]) -> None:
    path, found = await follow_links(call, path, user)
    old = dict.fromkeys(name for name in found.attributes if name.startswith(METADATA_PREFIX))
    for attributes in (old, {METADATA_PREFIX + name: value for name, value in new.items()}):
        if attributes:
            await call.sandbox.files.set_metadata(path, attributes=attributes, user=user)


async def _whole_body(call: Call) -> AsyncGenerator[Part, None]:
    yield _given_path(call)
    async for piece in _decoded(call):
        yield piece
    yield None


async def _form_parts(call: Call, boundary: bytes | None) -> AsyncGenerator[Part, None]:
    if not boundary:
        raise Refusal(400, "the form has no boundary")
    form = _Form(call.request.query_params.get("path"))
    try:
        parser = python_multipart.MultipartParser(boundary, form.callbacks())
        async for piece in _decoded(call):
            # In steps, since a form of tiny parts is slow to parse.
            for offset in range(0, len(piece), _STEP):
                parser.write(piece[offset : offset + _STEP])
                await asyncio.sleep(0)
            parts, form.parts = form.parts, []
            for part in parts:
                yield part
    except FormParserError as error:
        raise Refusal(400, f"the form is malformed: {error}") from None
    if not form.has_ended:
        raise Refusal(400, "the form breaks off")


class _Form:
    """Collects what the parser finds. Fields other than "file" are passed over."""

    def __init__(self, path: str | None) -> None:
        self.parts: list[Part] = []
        self.has_ended = False
        self._path = path
        self._head = bytearray()
        self._files = 0
        self._parts_seen = 0
        self._in_file = False

    def callbacks(self) -> Any:
        def add_to_head(data: bytes, start: int, end: int) -> None:
            self._head += data[start:end]
            if len(self._head) > 16 << 10:
                raise Refusal(400, "a part's headers are over 16 KiB")

        def add_to_file(data: bytes, start: int, end: int) -> None:
            if self._in_file and self.parts and isinstance(self.parts[-1], bytearray):
                self.parts[-1] += data[start:end]
            elif self._in_file:
                self.parts.append(bytearray(data[start:end]))

        return {
            "on_part_begin": self._head.clear,
            "on_header_value": add_to_head,
            "on_header_end": lambda: self._head.extend(b"\n"),
            "on_headers_finished": self._begin_part,
            "on_part_data": add_to_file,
            "on_part_end": lambda: self.parts.append(None) if self._in_file else None,
            "on_end": lambda: setattr(self, "has_ended", True),
        }

    def _begin_part(self) -> None:
        self._parts_seen += 1
        if self._parts_seen > _MOST_PARTS:
            raise Refusal(413, f"a form may have {_MOST_PARTS:,} parts at most")
        headers = dict(map(parse_options_header, bytes(self._head).splitlines()))
        options = headers.get(b"form-data", {})
        self._in_file = options.get(b"name") == b"file"
        if not self._in_file:
            return
        self._files += 1
        if self._path and self._files > 1:
            raise Refusal(400, "a form with several files must not have a path in its query")
        # Clients spell a quote as browsers do.
        named = os.fsdecode(options.get(b"filename", b"")).replace("%22", '"')
        if not (self._path or named):
            raise Refusal(400, "the file has no name, and the query has no path")
        self.parts.append(self._path or named)


async def _decoded(call: Call) -> AsyncIterator[bytes]:
    encoding = call.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise Refusal(415, f"the encoding {encoding[:40]!r} is not supported: use gzip")
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
    async for piece in call.pieces():
        if encoding == "identity":
            yield piece
            continue
        while piece:
            if unpacker.eof:
                unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
            try:
                yield unpacker.decompress(piece, _PIECE)
            except zlib.error as error:
                raise Refusal(400, f"the body is not gzip: {error}") from None
            piece = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
            # A small body can stand for gigabytes that lead to no file.
            await asyncio.sleep(0)
    if encoding == "gzip" and not unpacker.eof:
        raise Refusal(400, "the gzip stream breaks off")
