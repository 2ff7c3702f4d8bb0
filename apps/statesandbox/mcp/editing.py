"""Reads and changes parts of a text file. Lines end at "\n", as they do for grep and compilers."""

from collections.abc import AsyncIterator

from mcp.server.mcpserver.exceptions import ToolError

from statesandbox import aio

from .text import MAX_TEXT

LARGEST_EDITED = 16 << 20
_LARGEST_SEARCHED = 256 << 20
_PIECE = 1 << 20
_LONGEST_LINE = 2000


def replaced(data: bytes, old: str, new: str, everywhere: bool) -> tuple[bytes, int]:
    """The file's new bytes, and how many places changed. All other bytes stay as they are."""
    before, after = old.encode(), new.encode()
    # A model writes "\n", whatever the file has.
    if b"\r\n" in data and (data.count(b"\r\n") == data.count(b"\n") or before not in data):
        before, after = (t.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for t in (before, after))
    count = data.count(before)
    if count == 0:
        reason = "the file is not UTF-8 text" if b"\0" in data else "mind the white space"
        raise ToolError(f"old_text is not in the file: {reason}")
    if not everywhere and data.find(before) != data.rfind(before):
        raise ToolError(
            "old_text is in the file more than once: add the lines around it, or set replace_all"
        )
    return data.replace(before, after), count


async def _lines(files: aio.Files, path: str, first: int) -> AsyncIterator[bytes]:
    """From line `first` on. A long one is cut a byte past _LONGEST_LINE."""
    to_skip, begun = first - 1, b""
    for offset in range(0, _LARGEST_SEARCHED, _PIECE):
        piece = await files.read(path, offset=offset, size=_PIECE)
        if offset == 0 and b"\0" in piece:
            raise ToolError("the file is not UTF-8 text: use `od` or `iconv` in run_command")
        if not piece:
            if begun:
                yield begun
            return
        *ended, rest = piece.split(b"\n")
        for line in ended[to_skip:]:
            yield (begun + line).removesuffix(b"\r")[: _LONGEST_LINE + 1]
            begun = b""
        to_skip = max(0, to_skip - len(ended))
        begun = b"" if to_skip else (begun + rest)[: _LONGEST_LINE + 2]
    raise ToolError(f"those lines are past {_LARGEST_SEARCHED >> 20} MiB: use `sed` in run_command")


async def numbered(files: aio.Files, path: str, first: int, count: int) -> tuple[list[str], bool]:
    """Up to `count` lines that fit in a reply, and whether the file has more."""
    shown: list[str] = []
    room = MAX_TEXT
    async for line in _lines(files, path, first):
        text = line[:_LONGEST_LINE].decode("utf-8-sig", errors="replace")
        cut = " [the rest of this line is left out]" if len(line) > _LONGEST_LINE else ""
        entry = f"{first + len(shown)}\t{text}{cut}"
        room -= len(entry.encode()) + 1
        if len(shown) == count or room < 0:
            return shown, True
        shown.append(entry)
    return shown, False
