"""Sends only images that a model's API accepts: one that it refuses ends the whole conversation.

The bytes come from hostile code, and a flaw in a decoder would be a way out of the sandbox. So the
host never decodes them. `fit_image.py` does, in another sandbox, without the user's files.
"""

import base64
import contextlib
import importlib.util
import inspect
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from mcp.types import ContentBlock, ImageContent

import statesandbox as ss

from . import fit_image
from .text import block, clip, quoted

# The largest file, or all of a cell's outputs, that is taken out of the sandbox.
MAX_SOURCE = 20 << 20

_MAX_IMAGES = 20
# Anthropic's API takes 8000 only until a conversation has 20 images, which a server cannot count.
_MAX_SIDE = 2000
# It takes 5 MB of base64 for an image, but each request carries all the earlier images as well.
_MAX_BYTES = 1 << 20
_MAX_BYTES_TOGETHER = 3 << 20
_MAX_SECONDS = 30


def mime_type(data: bytes) -> str | None:
    """Judged by the bytes, since an API also refuses an image with the wrong label."""
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if data.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    return "image/webp" if data[:4] == b"RIFF" and data[8:12] == b"WEBP" else None


def blocks(pictures: Sequence[bytes]) -> list[ContentBlock]:
    """The images, with a note on each one that was changed or left out. Blocks: use a thread."""
    kept = pictures[:_MAX_IMAGES]
    room = min(_MAX_BYTES, _MAX_BYTES_TOGETHER // len(kept))
    deadline = time.monotonic() + _MAX_SECONDS
    content: list[ContentBlock] = []
    try:
        with _decoding_sandbox() as sandbox:
            for number, picture in enumerate(kept, 1):
                image, note = _fit(sandbox, picture, room, deadline - time.monotonic())
                if image:
                    content.append(image)
                if note:
                    content.append(
                        block(f"[image {number}{':' if image else ' left out:'} {note}]")
                    )
    except (ss.SandboxError, OSError) as error:
        return [block(f"[images left out: the server cannot check them. Tell the user: {error}]")]
    if len(pictures) > len(kept):
        more = len(pictures) - len(kept)
        content.append(block(f"[{more} more images left out: show {_MAX_IMAGES} at a time]"))
    return content


def _pillow_directory() -> str:
    spec = importlib.util.find_spec("PIL")
    assert spec and spec.origin, "the package checks for Pillow when it is imported"
    return str(Path(spec.origin).resolve().parents[1])


@contextlib.contextmanager
def _decoding_sandbox() -> Iterator[ss.Sandbox]:
    """Of a runtime of its own: the served one's pools, policy and quotas may not allow it."""
    config = {"disk_floor": "1M", "pools": {"default": {"min": 0, "max": 0}}}
    pillow = ss.Mount(_pillow_directory(), "/pillow")
    with (
        tempfile.TemporaryDirectory(prefix="statesandbox-images-") as state_dir,
        ss.Runtime(state_dir, config) as runtime,
    ):
        yield runtime.sandbox(tools=["python"], mounts=[pillow], memory="1G", disk="16M")


def _fit(
    sandbox: ss.Sandbox, picture: bytes, room: int, seconds: float
) -> tuple[ImageContent | None, str]:
    too_costly = "it took too much time or memory; show fewer or smaller images"
    if seconds <= 0:
        return None, too_costly
    # Links on the way to it may not exist inside.
    python = Path(sys.executable).resolve()
    program = inspect.getsource(fit_image)
    result = sandbox.run(
        [python, "-I", "-S", "-c", program, str(_MAX_SIDE), str(room), "/pillow"],
        input=picture,
        timeout=seconds,
        max_output=room,
    )
    said = quoted(clip(result.stderr.strip().rpartition("\n")[2], 200))
    if result.reason in ("timeout", "out_of_memory"):
        return None, too_costly
    if result.exit_code == fit_image.REFUSED:
        return None, said
    mime = mime_type(result.stdout_bytes)
    if not result.ok or result.truncated or not mime:
        return None, f"the decoder failed with exit code {result.exit_code}: {said}"
    data = base64.b64encode(result.stdout_bytes).decode()
    return ImageContent(type="image", data=data, mime_type=mime), said
