"""Sends to the cell's outputs what libraries would show in a window or a browser."""

from __future__ import annotations

import io
from importlib import import_module

from . import TYPE_CHECKING
from .forms import add_output, show_value

if TYPE_CHECKING:
    from typing import Any

PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
PLOTLY_PICTURES = {
    "png": "image/png",
    "jpg": "image/jpeg",
    "jpeg": "image/jpeg",
    "svg": "image/svg+xml",
}


def do_nothing(*_: object, **__: object) -> None:
    return None


def show_rich_forms(value: object, *_: object, **__: object) -> None:
    show_value(value)


def adapt_pillow(module: Any) -> None:
    def show(image: Any, title: str | None = None, command: str | None = None) -> None:
        if image.mode not in PNG_MODES:
            image = image.convert("RGBA" if image.mode[-1] in "Aa" else "RGB")
        picture = io.BytesIO()
        image.save(picture, "PNG")
        add_output({"image/png": picture.getvalue()})

    module.Image.show = show


def adapt_opencv(module: Any) -> None:
    encode = module.imencode

    def imshow(winname: str, mat: Any) -> None:
        if mat is not None and mat.dtype.kind == "f":  # a window takes those to run from 0 to 1
            mat = (mat.clip(0, 1) * 255).astype("uint8")
        add_output({"image/png": encode(".png", mat)[1].tobytes()})

    module.imshow = imshow
    module.waitKey = lambda delay=0: -1  # no key was pressed
    for name in ("namedWindow", "resizeWindow", "moveWindow", "destroyWindow", "destroyAllWindows"):
        setattr(module, name, do_nothing)


def plotly_forms(figure: Any, validate: bool = True, config: object = None) -> dict[str, Any]:
    plotly = import_module("plotly.io")
    # With plotly.js in it, each page would take megabytes.
    page = plotly.to_html(figure, config, include_plotlyjs="cdn", validate=validate)
    return {"application/vnd.plotly.v1+json": plotly.to_json(figure, validate), "text/html": page}


def adapt_plotly_figure(module: Any) -> None:
    module.BaseFigure._repr_mimebundle_ = lambda figure, *_, **__: plotly_forms(figure)


def adapt_plotly_show(module: Any) -> None:
    def show(fig: Any, renderer: str | None = None, validate: bool = True, **options: Any) -> None:
        name = renderer or module.renderers.default
        if name in PLOTLY_PICTURES:
            size = {key: options.get(key) for key in ("width", "height", "scale")}
            picture = import_module("plotly.io").to_image(fig, name, validate=validate, **size)
            forms = {PLOTLY_PICTURES[name]: picture.decode() if name == "svg" else picture}
        else:
            forms = plotly_forms(fig, validate, options.get("config"))
        add_output(forms)

    module.show = show


def adapt_altair(module: Any) -> None:
    module.TopLevelMixin.show = show_rich_forms


def adapt_folium(module: Any) -> None:
    module.Map.show_in_browser = show_rich_forms


def adapt_bokeh_output(module: Any) -> None:
    module.output_notebook = do_nothing


def adapt_bokeh_show(module: Any) -> None:
    def show(obj: Any, *_: object, **__: object) -> None:
        bokeh = import_module("bokeh.io")
        if import_module("bokeh.io.state").curstate().file:  # after output_file()
            bokeh.save(obj)
        page = import_module("bokeh.embed").file_html(obj, import_module("bokeh.resources").CDN)
        add_output({"text/html": page})

    module.show = show
