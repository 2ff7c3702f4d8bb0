"""The classes of `IPython.display`, for a sandbox that has no IPython."""

from __future__ import annotations

import base64
import html
import io
import json
import mimetypes
import os
import struct
import wave
from typing import Any
from urllib.parse import urlencode

PICTURE_SIGNATURES = {b"\xff\xd8": "jpeg", b"GIF8": "gif", b"RIFF": "webp", b"\x89PNG": "png"}


def tag(name: str, **attributes: object) -> str:
    given = (f'{key}="{html.escape(str(value))}"' for key, value in attributes.items() if value)
    return f"<{' '.join([name, *given])}>"


class DisplayObject:
    """Content that is given as data, as a file or as a URL. A URL is linked to, never fetched."""

    mime = "text/plain"
    binary = False

    def __init__(
        self, data: Any = None, url: str | None = None, filename: Any = None, **options: Any
    ) -> None:
        if isinstance(data, os.PathLike):
            data, filename = None, data
        elif isinstance(data, str) and data.startswith(("http://", "https://")):
            data, url = None, data
        elif isinstance(data, str) and os.path.isfile(data):
            data, filename = None, data
        if filename is not None:
            with open(filename, "rb") as file:
                data = file.read()
        if isinstance(data, bytes) and not self.binary:
            data = data.decode()
        self.data, self.url, self.filename, self.options = data, url, filename, options

    def __repr__(self) -> str:
        return f"<IPython.core.display.{type(self).__name__} object>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return self.forms() if self.data is not None or not self.url else self.link(self.url)

    def forms(self) -> dict[str, Any]:
        return {self.mime: self.data}

    def link(self, url: str) -> dict[str, Any]:
        return {"text/html": f"{tag('a', href=url)}{html.escape(url)}</a>"}

    def size(self) -> dict[str, Any]:
        return {key: self.options.get(key) for key in ("width", "height")}


class Pretty(DisplayObject):
    pass


class Code(DisplayObject):
    pass


class HTML(DisplayObject):
    mime = "text/html"


class Markdown(DisplayObject):
    mime = "text/markdown"


class Latex(DisplayObject):
    mime = "text/latex"


class Math(Latex):
    def forms(self) -> dict[str, Any]:
        return {self.mime: f"$\\displaystyle {self.data.strip('$')}$"}


class SVG(DisplayObject):
    mime = "image/svg+xml"


class Javascript(DisplayObject):
    mime = "application/javascript"


class JSON(DisplayObject):
    mime = "application/json"

    def forms(self) -> dict[str, Any]:
        return {self.mime: json.loads(self.data) if isinstance(self.data, str) else self.data}


class Image(DisplayObject):
    binary = True

    def __init__(self, *source: Any, **options: Any) -> None:
        super().__init__(*source, **options)
        if isinstance(self.data, str):
            try:
                self.data = base64.b64decode("".join(self.data.split()), validate=True)
            except ValueError:
                raise FileNotFoundError(f"No such file or directory: {self.data!r}") from None
        if not self.url and not isinstance(self.data, (bytes, bytearray)):
            raise ValueError("an Image needs bytes, a file's name or a URL")

    def forms(self) -> dict[str, Any]:
        kinds = (kind for start, kind in PICTURE_SIGNATURES.items() if self.data.startswith(start))
        return {f"image/{next(kinds, self.options.get('format') or 'png')}": self.data}

    def link(self, url: str) -> dict[str, Any]:
        return {"text/html": tag("img", src=url, **self.size())}


class Video(DisplayObject):
    mime = "video/mp4"
    binary = True

    def forms(self) -> dict[str, Any]:
        mime = self.options.get("mimetype") or mimetypes.guess_type(str(self.filename))[0]
        return self.link(f"data:{mime or self.mime};base64,{base64.b64encode(self.data).decode()}")

    def link(self, url: str) -> dict[str, Any]:
        name = self.mime.partition("/")[0]
        return {"text/html": f"{tag(name, src=url, controls='controls', **self.size())}</{name}>"}


class Audio(Video):
    mime = "audio/wav"

    def __init__(self, *source: Any, **options: Any) -> None:
        super().__init__(*source, **options)
        if isinstance(self.data, str):
            raise FileNotFoundError(f"No such file or directory: {self.data!r}")
        if self.data is not None and not isinstance(self.data, bytes):
            self.data = self.encode(self.data)

    def encode(self, samples: Any) -> bytes:
        """A WAV file from one channel's samples, or from a sequence of channels."""
        if not self.options.get("rate"):
            raise ValueError("Audio needs a rate when it is given samples")
        channels = samples if hasattr(samples[0], "__len__") else [samples]
        levels = [float(level) for frame in zip(*channels) for level in frame]
        peak = max(map(abs, levels)) if self.options.get("normalize", True) else 1
        scaled = (int(level / (peak or 1) * 32767) for level in levels)
        file = io.BytesIO()
        with wave.open(file, "wb") as sound:
            sound.setparams((len(channels), 2, int(self.options["rate"]), 0, "NONE", ""))
            sound.writeframes(struct.pack(f"{len(levels)}h", *scaled))
        return file.getvalue()


class IFrame:
    def __init__(self, src: str, width: object, height: object, **query: object) -> None:
        self.src = f"{src}?{urlencode(query)}" if query else src
        self.width, self.height = width, height

    def _repr_html_(self) -> str:
        return tag("iframe", src=self.src, width=self.width, height=self.height) + "</iframe>"


class YouTubeVideo(IFrame):
    def __init__(self, id: str, width: int = 400, height: int = 300, **query: object) -> None:
        super().__init__(f"https://www.youtube.com/embed/{id}", width, height, **query)


class FileLink:
    def __init__(self, path: Any, **_: object) -> None:
        self.path = os.fspath(path)

    def _repr_html_(self) -> str:
        return f"{tag('a', href=self.path)}{html.escape(self.path)}</a>"
