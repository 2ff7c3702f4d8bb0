"""A sandbox's files, as its own user sees them."""

from __future__ import annotations

import builtins

from . import _json, _native
from ._decorators import operation
from ._native import Event
from ._plans import Plan, finish
from ._values import Data, Entry, Path


class FilesBase:
    def __init__(self, sandbox: _native.Sandbox) -> None:
        self._sandbox = sandbox

    def _request(
        self,
        action: int,
        path: Path,
        other: Path | None = None,
        data: Data | None = None,
        mode: int | None = None,
        offset: int = 0,
        size: int | None = None,
        recursive: bool = False,
    ) -> Plan[Event]:
        return finish(self._sandbox.file(action, path, other, data, mode, offset, size, recursive))

    @operation
    def write(self, path: Path, data: Data, mode: int | None = None) -> Plan[None]:
        """Writes bytes, or text as UTF-8 with its newlines untouched. Makes the parents."""
        yield from self._request(_native.FILE_WRITE, path, data=data, mode=mode)

    @operation
    def read(self, path: Path, offset: int = 0, size: int | None = None) -> Plan[bytes]:
        return (yield from self._request(_native.FILE_READ, path, offset=offset, size=size)).data

    @operation
    def read_text(self, path: Path, encoding: str = "utf-8", errors: str = "strict") -> Plan[str]:
        """The whole file, with its newlines untouched."""
        return (yield from self._request(_native.FILE_READ, path)).data.decode(encoding, errors)

    @operation
    def list(self, path: Path = ".") -> Plan[builtins.list[Entry]]:
        """A directory's entries, by name."""
        event = yield from self._request(_native.FILE_LIST, path)
        return [Entry(entry) for entry in _json.load(event.json)]

    @operation
    def stat(self, path: Path) -> Plan[Entry]:
        """A link describes itself."""
        return Entry(_json.load((yield from self._request(_native.FILE_STAT, path)).json))

    @operation
    def exists(self, path: Path) -> Plan[bool]:
        return bool(_json.load((yield from self._request(_native.FILE_EXISTS, path)).json))

    @operation
    def mkdir(self, path: Path) -> Plan[None]:
        """Makes the parents too."""
        yield from self._request(_native.FILE_MKDIR, path)

    @operation
    def remove(self, path: Path, recursive: bool = False) -> Plan[None]:
        yield from self._request(_native.FILE_REMOVE, path, recursive=bool(recursive))

    @operation
    def rename(self, old: Path, new: Path) -> Plan[None]:
        yield from self._request(_native.FILE_RENAME, old, new)

    @operation
    def upload(self, host_path: Path, path: Path) -> Plan[None]:
        """Copies a file or a tree in. Trees merge, and links stay links."""
        yield from self._request(_native.FILE_UPLOAD, path, host_path)

    @operation
    def download(self, path: Path, host_path: Path) -> Plan[None]:
        """Copies a file or a tree out. Trees merge, and links stay links."""
        yield from self._request(_native.FILE_DOWNLOAD, path, host_path)
