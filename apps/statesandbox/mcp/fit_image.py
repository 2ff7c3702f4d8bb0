"""A program that decodes the image on its stdin, and makes it fit. It runs in a sandbox.

Its arguments are the longest side, the most bytes, and the directory that holds Pillow. It writes
the image to stdout, and to stderr what it changed. Or else it exits with REFUSED, and writes why.
"""

import io
import sys
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

REFUSED = 3

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_MAX_PIXELS = 8192 * 8192
_COMMON_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


def fit(data: bytes, side: int, room: int) -> tuple[bytes, str]:
    # Imported late: the host imports this file too, and must not load a decoder.
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = None
    image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
    size = f"{image.width} x {image.height}"
    if image.width * image.height > _MAX_PIXELS:
        raise ValueError(f"at {size} it has too many pixels; save a smaller copy")
    # Decoding alone passes over a PNG's checksums, which a stricter reader would not.
    image.verify()
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    animated = getattr(image, "is_animated", False)
    image.load()
    small = max(image.size) <= side and len(data) <= room
    if small and image.mode in _COMMON_MODES and not animated:
        return data, ""

    changes = ["only its first frame is shown"] if animated else []
    ImageOps.exif_transpose(image, in_place=True)
    whole = image.size
    if image.mode == "I;16":
        image = image.point(lambda level: level / 257)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.info.clear()
    image.thumbnail((side, side))
    while len(data := _encode(image, room)) > room:
        image.thumbnail((max(image.size) * 3 // 4,) * 2)
    if image.size != whole:
        changes.append(f"scaled from {size} to {image.width} x {image.height}; crop it for detail")
    return data, "; ".join(changes)


def _encode(image: "Image", room: int) -> bytes:
    """A PNG keeps text and lines sharp, so a lossy format is for when that is too large."""
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=3)
    if encoded.tell() > room:
        encoded = io.BytesIO()
        image.save(encoded, "WEBP" if image.mode == "RGBA" else "JPEG", quality=80, method=0)
    return encoded.getvalue()


def main() -> int:
    side, room, packages = sys.argv[1:]
    sys.path.append(packages)
    warnings.simplefilter("ignore")
    try:
        data, changes = fit(sys.stdin.buffer.read(), int(side), int(room))
    except (OSError, SyntaxError):  # Pillow raises both for broken data
        sys.stderr.write("it is damaged or incomplete; make it again")
        return REFUSED
    except ValueError as error:
        sys.stderr.write(str(error))
        return REFUSED
    sys.stdout.buffer.write(data)
    sys.stderr.write(changes)
    return 0


if __name__ == "__main__":
    sys.exit(main())
