"""Puts matplotlib's figures in the cell's outputs."""

from __future__ import annotations

import io
import os
import sys

from . import TYPE_CHECKING, UsageError
from .forms import add_output

if TYPE_CHECKING:
    from typing import Any

MIME_TYPES = {
    "png": "image/png",
    "retina": "image/png",
    "jpg": "image/jpeg",
    "jpeg": "image/jpeg",
    "svg": "image/svg+xml",
    "pdf": "application/pdf",
}
formats = ["png"]
save_options: dict[str, Any] = {"bbox_inches": "tight"}


def choose_backend() -> None:
    """Makes it draw off screen: by a setting, since child processes would inherit a variable."""
    settings = getattr(sys.modules.get("matplotlib"), "rcParams", None)
    if settings is not None and "MPLBACKEND" not in os.environ:
        settings["backend"] = f"module://{__package__}.figure_backend"


def set_formats(*names: str, **options: Any) -> None:
    for name in names:
        if name not in MIME_TYPES:
            raise UsageError(f"{name!r} is not a figure format: use one of {', '.join(MIME_TYPES)}")
    formats[:] = names
    save_options.update(options)


def draw(figure: Any, name: str) -> bytes:
    options = {"format": name, **save_options}
    if name == "retina":
        options.update(format="png", dpi=2 * figure.dpi)
    picture = io.BytesIO()
    figure.savefig(picture, **options)
    return picture.getvalue()


def forms_of(figure: Any) -> dict[str, Any]:
    pictures = {name: draw(figure, name) for name in formats}
    return {
        MIME_TYPES[name]: picture.decode() if name == "svg" else picture
        for name, picture in pictures.items()
    }


def draw_and_close(figure: Any) -> dict[str, Any]:
    """Closed, so that the end of the cell does not show it again."""
    forms = forms_of(figure)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(figure)
    return forms


def show_figure(figure: Any, *_: object, **__: object) -> None:
    """`Figure.show`. The figure stays open, since `plt.savefig` often comes next."""
    add_output(forms_of(figure))
    figure._statesandbox_shown = hash(draw(figure, "png"))


def show_open_figures(*_: object, **__: object) -> None:
    """`pyplot.show`, and the end of each cell."""
    pyplot: Any = sys.modules.get("matplotlib.pyplot")
    for number in getattr(pyplot, "get_fignums", list)():
        figure = pyplot.figure(number)
        try:
            shown = getattr(figure, "_statesandbox_shown", None)
            if shown is None or shown != hash(draw(figure, "png")):
                add_output(forms_of(figure))
        except Exception as error:
            print(f"figure {number} cannot be drawn: {error}", file=sys.stderr)
        pyplot.close(figure)


def adapt_figure(module: Any) -> None:
    module.Figure.show = show_figure


def adapt_pyplot(module: Any) -> None:
    # Not the backend's `show`, which `matplotlib.use("Agg")` would take away.
    module.show = show_open_figures


def adapt_inline_backend(module: Any) -> None:
    # Its own would start an IPython shell.
    module.set_matplotlib_formats = set_formats
