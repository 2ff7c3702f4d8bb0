"""Cuts an exported checkpoint or image into parts, so that similar exports share most of theirs.

The parts of any file add up to that file. Nothing here vouches for it: the import checks it.
"""

from __future__ import annotations

import functools
import hashlib
import struct
import tarfile
from collections.abc import Iterator
from typing import IO

# In bytes. Smaller parts move less after an edit, but each is an object that Ray has to track.
_SMALLEST = 64 << 10
_TYPICAL = 512 << 10
_LARGEST = 4 << 20

# See "Bundles" and "Records and packs" in docs/formats.md.
_BUNDLE_START = b"SBXBUNDL\x01\0\0\0"
_BUNDLE_HEADER = struct.Struct("<12s8x?")  # magic and version, whether it has a label
_RECORD_HEADER = struct.Struct("<c5xII28x")  # kind, size of the payload, start of the address
_CHECKSUM = 8


def key_of(part: bytes) -> bytes:
    return hashlib.sha256(part).digest()


def split_evenly(file: IO[bytes]) -> Iterator[bytes]:
    return iter(functools.partial(file.read, _LARGEST), b"")


def _take(file: IO[bytes], size: int) -> Iterator[bytes]:
    while size > 0 and (data := file.read(min(size, _LARGEST))):
        size -= len(data)
        yield data


def _read_label(file: IO[bytes]) -> bytes:
    """With its size, which is a LEB128 of one or two bytes."""
    size = file.read(1)
    if size >= b"\x80":
        size += file.read(1)
    return size + file.read(sum((byte & 0x7F) << 7 * at for at, byte in enumerate(size)))


def split_checkpoint(file: IO[bytes]) -> Iterator[bytes]:
    """A record's address decides whether a part ends with it, so an edit shifts no later cut."""
    part = bytearray(file.read(_BUNDLE_HEADER.size))
    if len(part) == _BUNDLE_HEADER.size and part.startswith(_BUNDLE_START):
        _, has_label = _BUNDLE_HEADER.unpack(part)
        part += (_read_label(file) if has_label else b"") + file.read(_CHECKSUM)
        while header := file.read(_RECORD_HEADER.size):
            part += header
            if len(header) < _RECORD_HEADER.size or header[0] not in b"cetm":
                break
            kind, size, address = _RECORD_HEADER.unpack(header)
            for data in _take(file, size + _CHECKSUM):
                part += data
                if len(part) >= _LARGEST:
                    yield bytes(part)
                    part.clear()
            # The first part, up to the manifest, differs for every checkpoint: keep it short.
            is_first = kind == b"m" and part.startswith(_BUNDLE_START)
            if is_first or (len(part) >= _SMALLEST and address % _TYPICAL < len(header) + size):
                yield bytes(part)
                part.clear()
    if part:
        yield bytes(part)
    yield from split_evenly(file)


def split_image(file: IO[bytes]) -> Iterator[bytes]:
    """Each blob of the OCI archive starts a part, so images share the parts of common layers."""
    with tarfile.open(fileobj=file, mode="r:") as archive:
        starts = [member.offset for member in archive]
    file.seek(0)
    for start in starts:
        yield from _take(file, start - file.tell())
    yield from split_evenly(file)
