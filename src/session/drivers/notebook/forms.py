"""Turns a value into an output: its forms, by MIME type."""

from __future__ import annotations

import binascii
import importlib
import sys

from . import TYPE_CHECKING, interpreter, load

if TYPE_CHECKING:
    from typing import Any

REPR_METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
    "application/pdf": "_repr_pdf_",
}
# Notebooks take these as base64 text, as well as bytes.
BINARY_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


def rich_forms(value: Any) -> dict[str, Any]:
    """What `value` offers through the methods that notebooks call, by MIME type."""
    if isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())):
        return load("figures").draw_and_close(value)  # type: ignore[no-any-return]

    def offered(method: str, **arguments: None) -> Any:
        # Asking the type passes over classes, and objects that answer to every name.
        if not hasattr(type(value), method):
            return None
        try:
            form = getattr(value, method)(**arguments)
        except Exception as error:
            print(f"{type(value).__name__}.{method} failed: {error!r}", file=sys.stderr)
            return None
        return form[0] if isinstance(form, tuple) and form else form  # (data, metadata)

    bundle = offered("_repr_mimebundle_", include=None, exclude=None)
    forms = dict(bundle) if isinstance(bundle, dict) else {}
    for mime, method in REPR_METHODS.items():
        if mime not in forms:
            forms[mime] = offered(method)
    return {mime: form for mime, form in forms.items() if form is not None}


def show_value(value: Any) -> bool:
    """Adds the value's rich forms to the outputs. False if it has none."""
    if forms := rich_forms(value):
        add_output(forms)
    elif hasattr(type(value), "_ipython_display_"):
        return load("display").let_display_itself(value)  # type: ignore[no-any-return]
    return bool(forms)


def add_output(forms: dict[str, Any]) -> None:
    frames = []
    for mime, form in forms.items():
        if isinstance(form, (bytes, bytearray)):
            kind, text = b"B", binascii.b2a_base64(form, newline=False).decode()
        elif not isinstance(form, str):
            kind, text = b"P", importlib.import_module("json").dumps(form, default=repr)
        elif mime in BINARY_TYPES:
            kind, text = b"B", "".join(form.split())
        else:
            kind, text = b"P", form
        frames.append((kind, f"{mime}\n{text}"))
    if frames:
        interpreter.outputs.append(frames)
