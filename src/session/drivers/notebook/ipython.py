"""Connects `IPython.display` to the cell's outputs, and stands in for it if it is not installed.

No IPython shell is ever made. Libraries ask `IPython.get_ipython()` whether they are in a notebook,
and would then draw widgets that nobody can see, so only a cell's own code gets an answer.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from . import TYPE_CHECKING, caller, display, interpreter, load
from .forms import REPR_METHODS

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

FUNCTIONS = ("display", "update_display", "publish_display_data", "clear_output", "DisplayHandle")
DISPLAY_MODULES = ("display", "core.display", "core.display_functions", "lib.display")
# display_html and its kin
ONE_FORM = {method.split("_")[2]: mime for mime, method in REPR_METHODS.items()}
ONE_FORM["pretty"] = "text/plain"


def get_ipython() -> Any:
    return load("shell").shell if caller().f_globals is vars(interpreter.main) else None


def adapt_package(module: Any) -> None:
    module.get_ipython = get_ipython


def adapt_display(module: Any) -> None:
    for name in FUNCTIONS:
        setattr(module, name, getattr(display, name))


def displayer(mime: str) -> Callable[..., None]:
    def display_one_form(*values: object, raw: bool = False, **_: object) -> None:
        for value in values:
            display.display({mime: value} if raw else value, raw=raw, include=[mime])

    return display_one_form


class StandIn:
    """The loader of a package called IPython that has only `get_ipython` and `display`."""

    def create_module(self, _spec: object) -> None:
        return None

    def exec_module(self, package: Any) -> None:
        classes = vars(load("display_objects")).items()
        names: dict[str, Any] = {name: cls for name, cls in classes if is_display_class(cls)}
        names.update({f"display_{name}": displayer(mime) for name, mime in ONE_FORM.items()})
        names["set_matplotlib_formats"] = load("figures").set_formats
        # matplotlib reads the version of any IPython that has been imported.
        vars(package).update(get_ipython=get_ipython, version_info=(8, 24, 0), __version__="8.24.0")
        for name in ("core", "lib", *DISPLAY_MODULES):
            module = ModuleType(f"IPython.{name}")
            module.__spec__ = ModuleSpec(module.__name__, None)
            if name in DISPLAY_MODULES:
                vars(module).update(names)
                adapt_display(module)
            else:
                module.__path__ = []
            parent, _, child = module.__name__.rpartition(".")
            setattr(sys.modules[parent], child, module)
            sys.modules[module.__name__] = module
        if retire_stand_in not in interpreter.before_cell:
            interpreter.before_cell.append(retire_stand_in)


def is_display_class(value: object) -> bool:
    return isinstance(value, type) and value.__module__.endswith(".display_objects")


def find_stand_in() -> ModuleSpec | None:
    """An installed library that looks for IPython is told the truth: it wants more than this."""
    if "-packages/" in caller().f_code.co_filename:
        return None
    return ModuleSpec("IPython", StandIn(), is_package=True)  # type: ignore[arg-type]


def retire_stand_in() -> None:
    """Makes way for the real IPython, once that has been installed."""
    loader = getattr(sys.modules.get("IPython"), "__loader__", None)
    if isinstance(loader, StandIn) and PathFinder.find_spec("IPython"):
        for name in [name for name in sys.modules if name.partition(".")[0] == "IPython"]:
            del sys.modules[name]
