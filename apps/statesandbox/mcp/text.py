"""Keeps a reply's text within bounds: all of it lands in a model's context."""

import json
from collections.abc import Sequence

from mcp.types import TextContent

from . import terminal

# In bytes of UTF-8, for the whole of one reply, apart from its short notes.
MAX_TEXT = 64 << 10
# How much of a stream is drawn before that bound applies, so that redraws crowd nothing out.
MAX_OUTPUT = 2 << 20


def _encoded(text: str) -> bytes:
    # A name that is not UTF-8 holds lone surrogates, which JSON cannot carry.
    return text.encode(errors="backslashreplace")


def block(text: str) -> TextContent:
    return TextContent(type="text", text=_encoded(text).decode())


def quoted(name: str) -> str:
    return name if name.isprintable() else json.dumps(name)


def clip(text: str, room: int = MAX_TEXT) -> str:
    """The start and the end of `text`, if it is longer than `room` bytes."""
    data = _encoded(text)
    if len(data) <= room:
        return data.decode()
    half = room // 2
    head, tail = (part.decode(errors="ignore") for part in (data[:half], data[len(data) - half :]))
    return f"{head}\n[{len(data) - 2 * half} bytes left out: print less at a time]\n{tail}"


def shown(parts: Sequence[str | None]) -> list[str]:
    """Each part as a terminal shows it, within MAX_TEXT together. Slow on a flood: use a thread.

    The longest parts give way first, so that a flood of output cannot hide the error after it.
    """
    # With room to spare, so that a stream which the library has cut is not cut again.
    texts = [terminal.render(clip(part, 2 * MAX_OUTPUT)).rstrip("\n") for part in parts if part]
    room = MAX_TEXT
    for done, index in enumerate(sorted(range(len(texts)), key=lambda i: len(_encoded(texts[i])))):
        share = room // (len(texts) - done)
        room -= min(share, len(_encoded(texts[index])))
        texts[index] = clip(texts[index], share)
    return [text for text in texts if text.strip()]
