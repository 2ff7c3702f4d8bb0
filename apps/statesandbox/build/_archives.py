"""Reads the tar archives that ADD unpacks. They are hostile, and nothing is written on the host."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import lzma
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import statesandbox as ss

from ._sources import Allowance
from ._trees import CHUNK, Node

Member = tuple[str, Node, Iterator[bytes]]

_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_ZSTD = b"\x28\xb5\x2f\xfd"
_DAMAGE = (
    tarfile.TarError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    OSError,
    ValueError,
    IndexError,
    RecursionError,
)
_LARGEST_HEADER = 1 << 20
_MOST_NAME_BYTES = 256 << 20
_MOST_SKIPPED_BYTES = 16 << 20


class _Bounded:
    """The tar's bytes. tarfile would read a header of any size, and skip any distance."""

    def __init__(self, stream: BinaryIO, most: int) -> None:
        self._stream = stream
        self._most = most
        self.may_read = _LARGEST_HEADER
        self.tell = stream.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.may_read:
            raise ss.InvalidArgument("an entry's header is larger than 1 MiB")
        self.may_read -= size
        self.check(self.tell() + size)
        return self._stream.read(size)

    def seek(self, position: int) -> None:
        if position < self.tell():
            raise ss.InvalidArgument("its entries overlap")
        self.check(position)
        self._stream.seek(position)

    def check(self, size: int) -> None:
        if size > self._most:
            raise ss.InvalidArgument("it expands to more than 1 GiB plus 100 times its size")


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            # tarfile would take it for the end, and so lose the rest in silence.
            raise tarfile.ReadError(error) from None


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ss.InvalidArgument(f"cannot unpack {name!r}: {error}") from None


def members(file: BinaryIO, name: str) -> Iterator[Member] | None:
    """None unless the file's content is a tar. Read each member before the next."""
    start = os.pread(file.fileno(), 6, 0)
    if start.startswith(_ZSTD):
        raise ss.Unsupported(f"ADD cannot unpack {name!r}, which is in zstd: use COPY and RUN")
    opener = next((each for magic, each in _DECOMPRESSORS.items() if start.startswith(magic)), None)
    try:
        tarfile.TarInfo.frombuf((opener(file) if opener else file).read(512), "utf-8", "replace")
    except _DAMAGE:
        return None
    file.seek(0)
    most = (1 << 30) + 100 * os.fstat(file.fileno()).st_size
    return _members(_Bounded(opener(file) if opener else file, most), name)


def _members(stream: _Bounded, name: str) -> Iterator[Member]:
    allowance, written, names, skipped = Allowance("one archive"), 0, 0, 0
    with _reading(name):
        archive: Any = tarfile.TarFile(fileobj=stream, tarinfo=_Header, encoding="utf-8")  # type: ignore[arg-type]
        while header := archive.next():
            archive.members.clear()
            if header.size < 0 or len(archive.pax_headers) > 64:
                raise ss.InvalidArgument(f"the header of {header.name!r} is not valid")
            allowance.take(header.size)
            # The writer keeps the directories' names.
            if (names := names + len(header.name) + len(header.linkname)) > _MOST_NAME_BYTES:
                raise ss.InvalidArgument("its names come to more than 256 MiB")
            stream.check(written := written + header.size)
            if node := _node_of(header):
                yield _clean(header.name), node, _content(archive, header, stream, name)
            # These lead to no call, and so to no point at which a build can be cancelled.
            elif (
                skipped := skipped + _LARGEST_HEADER - stream.may_read + header.size
            ) > _MOST_SKIPPED_BYTES:
                raise ss.InvalidArgument("its devices and FIFOs come to more than 16 MiB")
            stream.may_read = _LARGEST_HEADER


def _content(archive: Any, header: tarfile.TarInfo, stream: _Bounded, name: str) -> Iterator[bytes]:
    stream.may_read = header.size
    with _reading(name):
        file = archive.extractfile(header)
        while data := file.read(CHUNK):
            yield data


def _clean(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ss.InvalidArgument(f'{path!r} could leave the destination, since it has ".."')
    return "/".join(parts)


def _node_of(header: tarfile.TarInfo) -> Node | None:
    """None for a device or a FIFO."""
    if header.islnk():
        return Node("hardlink", 0, target=_clean(header.linkname))
    if not (header.isreg() or header.isdir() or header.issym()):
        return None
    kind = "file" if header.isreg() else "directory" if header.isdir() else "symlink"
    # As in an image's layers, an id that a sandbox lacks becomes nobody's, without set-id bits.
    uid, gid = (each if 0 <= each <= 65535 else 65534 for each in (header.uid, header.gid))
    mode = header.mode & (0o7777 if (uid, gid) == (header.uid, header.gid) else 0o1777)
    return Node(kind, mode, header.size, header.linkname, header.mtime, uid, gid)
