"""Picks one form of each of a cell's rich outputs: its image, or else its plainest text."""

import contextlib
import re
from html.parser import HTMLParser

import statesandbox as ss

from . import images
from .text import MAX_TEXT, clip, quoted

_PLAINEST_FIRST = ("text/plain", "text/markdown", "text/html", "text/latex", "application/json")
# Beyond these sizes, a form is data for a browser to draw, as plotly's are.
_MAX_HTML = 128 << 10
_MAX_JSON = 8 << 10
_MAX_OUTPUTS = 200

_WORD = re.compile(r"\w+")


def split(cell: ss.Cell, code: str) -> tuple[str, list[bytes]]:
    """The text and the images of the outputs that `code` gave. Slow on a flood: use a thread."""
    pictures: list[bytes] = []
    others: list[dict[str, str | bytes]] = []
    for output in cell.outputs:
        found = [f for f in output.values() if isinstance(f, bytes) and images.mime_type(f)]
        if found:
            pictures.append(found[0])
        else:
            others.append(output)
    texts = [_plainest(output) for output in others[:_MAX_OUTPUTS]]
    if len(others) > _MAX_OUTPUTS:
        texts.append(f"[{len(others) - _MAX_OUTPUTS} more outputs left out]")
    elif texts and cell.value and _repeats(texts[-1], cell.value, "display" in code):
        texts.pop()
    return "\n".join(texts), pictures


def _plainest(output: dict[str, str | bytes]) -> str:
    for mime in (*_PLAINEST_FIRST, *(mime for mime in output if mime.startswith("text/"))):
        form = output.get(mime)
        if not isinstance(form, str) or (mime == "application/json" and len(form) > _MAX_JSON):
            continue
        text = _html_text(form) if mime == "text/html" else form
        if text.strip():
            return text
    forms = ", ".join(f"{quoted(mime)} of {len(form)} bytes" for mime, form in output.items())
    return (
        f"[left out: {clip(forms, 400)}. Only text and PNG, JPEG, GIF or WebP images can be shown: "
        "print the part that you need, or draw it as a PNG]"
    )


def _repeats(text: str, value: str, displayed: bool) -> bool:
    """Whether `text` is another form of the cell's value, such as a DataFrame's HTML table.

    A cell does not say which output is its value's, so this compares their words. The value's own
    form may say more than it does, but so may one that the code `displayed` beside it.
    """
    said, known = (set(_WORD.findall(words[:MAX_TEXT])) for words in (text, value))
    compared = said | known if displayed else known
    return len(said & known) > 0.8 * len(compared)


def _html_text(html: str) -> str:
    reader = _HtmlReader()
    # The parser raises on some broken HTML. Its `close` is quadratic on unclosed tags, so
    # a last tag ends the text instead.
    with contextlib.suppress(AssertionError, ValueError):
        reader.feed(html[:_MAX_HTML] + "<br>")
    lines = (line.rstrip() for line in "".join(reader.pieces).splitlines())
    text = "\n".join(line for line in lines if line)
    if text and len(html) > _MAX_HTML:
        return f"{text}\n[{len(html) - _MAX_HTML} more characters of HTML left out]"
    return text


class _HtmlReader(HTMLParser):
    """Collects the text of a page: a line for each block or table row, and tabs between cells."""

    _BLOCKS = frozenset({"br", "div", "h1", "h2", "h3", "h4", "li", "p", "pre", "table", "tr"})

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._within = ""

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in ("script", "style", "pre"):
            self._within = tag
        if tag in self._BLOCKS:
            self.pieces.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag == self._within:
            self._within = ""
        if tag in self._BLOCKS:
            self.pieces.append("\n")
        elif tag in ("td", "th"):
            self.pieces.append("\t")

    def handle_data(self, data: str) -> None:
        if self._within == "pre":
            self.pieces.append(data)
        elif not self._within and (data.strip() or "\n" not in data):
            self.pieces.append(re.sub(r"\s+", " ", data))
