"""A sandbox's files, as its own user sees them, or in an image as any `user` does."""

from __future__ import annotations

import builtins
import contextlib
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from . import _json, _native
from ._decorators import opener, operation
from ._errors import SandboxClosed, SandboxError
from ._native import Event
from ._plans import Plan, call, finish
from ._values import Change, Data, Entry, Metadata, Path, User

WatchT = TypeVar("WatchT", bound="WatchBase")
WriterT = TypeVar("WriterT", bound="WriterBase")


class WatchBase:
    def __init__(self, sandbox: _native.Sandbox, id: str) -> None:
        self._sandbox = sandbox
        self._id = id
        self._closed = False

    @operation
    def read(self, timeout: float | None = None) -> Plan[Change]:
        """The next change. Raises TimeoutError if none comes in time; 0 polls."""
        arguments = {"id": self._id, "timeout": timeout}
        return Change(**(yield from call(self._sandbox, "watch.read", arguments)))

    def _next(self) -> Plan[Change | None]:
        """None once it is closed, which may be while this waits."""
        try:
            return Change(**(yield from call(self._sandbox, "watch.read", {"id": self._id})))
        except SandboxClosed:
            if self._closed:
                return None
            raise

    def _leave(self) -> Plan[None]:
        self._closed = True
        with contextlib.suppress(SandboxClosed):
            yield from call(self._sandbox, "watch.close", {"id": self._id})

    @operation
    def close(self) -> Plan[None]:
        """Also ends a loop over it. May be repeated."""
        return self._leave()


class WriterBase:
    def __init__(self, handle: _native.Writer) -> None:
        self._handle = handle
        self._aborted = False

    @operation
    def write(self, data: Data) -> Plan[None]:
        """Adds bytes, or text as UTF-8. If it fails, the file can no longer be written."""
        yield from finish(self._handle.write(data))

    @operation
    def close(self) -> Plan[None]:
        """Writes the file. May be repeated."""
        yield from finish(self._handle.close())

    @operation
    def abort(self) -> Plan[None]:
        """Drops the bytes, and leaves the file as it was. Does nothing after `close`."""
        self._aborted = True
        yield from finish(self._handle.abort())

    def _leave(self, failed: bool) -> Plan[None]:
        if failed:
            # It must not hide the block's own exception.
            with contextlib.suppress(SandboxError):
                yield from finish(self._handle.abort())
        elif not self._aborted:
            yield from finish(self._handle.close())


class FilesBase(Generic[WatchT, WriterT]):
    _watch_type: type[WatchT]
    _writer_type: type[WriterT]

    def __init__(self, sandbox: _native.Sandbox) -> None:
        self._sandbox = sandbox

    def _request(
        self,
        action: int,
        user: User,
        path: Path,
        other: Path | None = None,
        data: Data | None = None,
        mode: int | None = None,
        offset: int = 0,
        size: int | None = None,
        recursive: bool = False,
        append: bool = False,
    ) -> Plan[Event]:
        op = self._sandbox.file(
            action, path, other, data, mode, offset, size, recursive, append, user
        )
        return finish(op)

    def _call(self, method: str, /, **arguments: object) -> Plan[Any]:
        return call(self._sandbox, method, _json.sandbox_options(arguments))

    @operation
    def write(
        self,
        path: Path,
        data: Data,
        mode: int | None = None,
        *,
        append: bool = False,
        user: User = None,
    ) -> Plan[None]:
        """Writes bytes, or text as UTF-8 with its newlines untouched. Makes the parents."""
        yield from self._request(
            _native.FILE_WRITE, user, path, data=data, mode=mode, append=bool(append)
        )

    @opener
    def writer(self, path: Path, mode: int | None = None, *, user: User = None) -> Plan[WriterT]:
        """A `write` whose bytes come in pieces. Nothing changes inside until it is closed."""
        op = self._sandbox.writer(path, mode, user)
        event = yield from finish(op, salvage=lambda e: e.take_writer().abort())
        return self._writer_type(event.take_writer())

    @operation
    def read(
        self, path: Path, offset: int = 0, size: int | None = None, *, user: User = None
    ) -> Plan[bytes]:
        event = yield from self._request(_native.FILE_READ, user, path, offset=offset, size=size)
        return event.data

    @operation
    def read_text(
        self, path: Path, encoding: str = "utf-8", errors: str = "strict", *, user: User = None
    ) -> Plan[str]:
        """The whole file, with its newlines untouched."""
        event = yield from self._request(_native.FILE_READ, user, path)
        return event.data.decode(encoding, errors)

    @operation
    def list(self, path: Path = ".", *, user: User = None) -> Plan[builtins.list[Entry]]:
        """A directory's entries, by name."""
        event = yield from self._request(_native.FILE_LIST, user, path)
        return [Entry(entry) for entry in _json.load(event.json)]

    @operation
    def stat(self, path: Path, *, user: User = None) -> Plan[Entry]:
        """A link describes itself."""
        return Entry(_json.load((yield from self._request(_native.FILE_STAT, user, path)).json))

    @operation
    def metadata(self, path: Path, *, user: User = None) -> Plan[Metadata]:
        """As `stat`, with the owner and what a link leads to."""
        return Metadata((yield from self._call("files.metadata", path=path, user=user)))

    @operation
    def set_metadata(
        self,
        path: Path,
        *,
        mode: int | None = None,
        uid: int | None = None,
        gid: int | None = None,
        mtime: float | None = None,
        attributes: Mapping[str, str | None] | None = None,
        user: User = None,
    ) -> Plan[None]:
        """Changes what is given. A link is changed itself, and has no mode to change.

        `attributes` sets extended attributes, named "user.*", or with None removes them.
        """
        yield from self._call(
            "files.set_metadata",
            path=path,
            mode=mode,
            uid=uid,
            gid=gid,
            mtime=mtime,
            attributes=attributes,
            user=user,
        )

    @operation
    def link(
        self, path: Path, target: Path, *, hard: bool = False, user: User = None
    ) -> Plan[None]:
        """Makes `path` a symbolic link to `target`, or with `hard` another name of that file."""
        yield from self._call("files.link", path=path, target=target, hard=hard, user=user)

    @operation
    def exists(self, path: Path, *, user: User = None) -> Plan[bool]:
        return bool(_json.load((yield from self._request(_native.FILE_EXISTS, user, path)).json))

    @operation
    def mkdir(self, path: Path, *, user: User = None) -> Plan[None]:
        """Makes the parents too."""
        yield from self._request(_native.FILE_MKDIR, user, path)

    @operation
    def remove(self, path: Path, recursive: bool = False, *, user: User = None) -> Plan[None]:
        yield from self._request(_native.FILE_REMOVE, user, path, recursive=bool(recursive))

    @operation
    def rename(self, old: Path, new: Path, *, user: User = None) -> Plan[None]:
        yield from self._request(_native.FILE_RENAME, user, old, new)

    @operation
    def upload(self, host_path: Path, path: Path, *, user: User = None) -> Plan[None]:
        """Copies a file or a tree in. Trees merge, and links stay links."""
        yield from self._request(_native.FILE_UPLOAD, user, path, host_path)

    @operation
    def download(self, path: Path, host_path: Path, *, user: User = None) -> Plan[None]:
        """Copies a file or a tree out. Trees merge, and links stay links."""
        yield from self._request(_native.FILE_DOWNLOAD, user, path, host_path)

    @opener
    def watch(self, path: Path, recursive: bool = False, *, user: User = None) -> Plan[WatchT]:
        """Follows the changes to a file, or in a directory, from now on."""

        def close_unwanted(event: Event) -> _native.Op:
            return self._sandbox.call("watch.close", event.json or "{}")

        arguments = _json.sandbox_options({"path": path, "recursive": recursive, "user": user})
        op = self._sandbox.call("files.watch", _json.dump(arguments))
        opened = _json.load((yield from finish(op, salvage=close_unwanted)).json)
        return self._watch_type(self._sandbox, opened["id"])
