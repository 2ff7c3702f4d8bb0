"""Runs a function on a library's module as soon as that module has been imported."""

from __future__ import annotations

import sys

from . import TYPE_CHECKING, interpreter, load

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_searching: set[str] = set()


class AdaptingLoader:
    """Stands in for a module's own loader until the module runs."""

    def __init__(self, spec: ModuleSpec, adapter: str) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._adapter = adapter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        home, _, function = self._adapter.partition(".")
        try:
            getattr(load(home), function)(sys.modules.get(self._spec.name, module))
        except AttributeError:
            # Another version of the library, or a user's file with its name. It works unadapted.
            return


def find_spec(name: str, path: Any, target: Any, adapter: str) -> ModuleSpec | None:
    """What the other import hooks find for `name`, arranged so that `adapter` runs after it."""
    if name in _searching:
        return None
    _searching.add(name)
    try:
        finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
        spec = next(
            filter(None, (finder.find_spec(name, path, target) for finder in finders)), None
        )
    finally:
        _searching.discard(name)
    if spec is None and name == "IPython" and interpreter.running:
        return load("ipython").find_stand_in()  # type: ignore[no-any-return]
    if spec and hasattr(spec.loader, "exec_module"):
        if name == "matplotlib.pyplot":
            load("figures").choose_backend()
        spec.loader = AdaptingLoader(spec, adapter)  # type: ignore[assignment]
    return spec
