"""%autoreload: before each cell, imports again the user's modules whose files have changed."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from types import FunctionType, ModuleType
from typing import Any

from . import UsageError, interpreter
from .magics import split

MODES = {"0": "off", "1": "explicit", "2": "all", "3": "all", "complete": "all"}
STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"

_mode = "off"
_chosen: dict[str, bool] = {}  # by %aimport: whether to reload each
_stamps: dict[str, tuple[int, int]] = {}
# Every version of each function and class, since `from module import name` may hold any of them.
_versions: dict[tuple[str, str], list[Any]] = {}


def stamps() -> dict[str, tuple[int, int]]:
    """The time and size of the file of each module that is the user's own, or was chosen."""
    found = {}
    for name, module in list(sys.modules.items()):
        # Not getattr, which would wake a module that loads itself lazily.
        path = vars(module).get("__file__") if type(module) is ModuleType else None
        if not path or not path.endswith(".py") or module is interpreter.main:
            continue
        if _chosen.get(name) or not (path.startswith(STANDARD_LIBRARY) or "-packages/" in path):
            with contextlib.suppress(OSError):
                status = os.stat(path)
                found[name] = status.st_mtime_ns, status.st_size
    return found


def note_new_modules() -> None:
    for name, stamp in stamps().items():
        _stamps.setdefault(name, stamp)


def reload_changed(mode: str | None = None) -> None:
    mode = mode or _mode
    if mode == "off":
        return
    for name, stamp in stamps().items():
        if _chosen.get(name, mode == "all") and _stamps.setdefault(name, stamp) != stamp:
            _stamps[name] = stamp
            try:
                reload(sys.modules[name])
            except Exception as error:
                print(f"{name} cannot be reloaded: {error!r}", file=sys.stderr)


def reload(module: ModuleType) -> None:
    name = module.__name__
    for key, value in vars(module).items():
        if isinstance(value, (type, FunctionType)) and value.__module__ == name:
            _versions.setdefault((name, key), []).append(value)
    # Cached bytecode would hide an edit of the same size in the same second.
    with contextlib.suppress(OSError):
        os.remove(getattr(module.__spec__, "cached", None) or "")
    importlib.reload(module)
    for key, value in vars(module).items():
        for old in _versions.get((name, key), ()):
            upgrade(old, value)


def upgrade(old: Any, new: Any) -> bool:
    """Makes `old` behave as `new` does, for those who still hold it. False if it cannot."""
    if old is new:
        return True
    if isinstance(old, FunctionType) and isinstance(new, FunctionType):
        if old.__code__.co_freevars != new.__code__.co_freevars:
            return False
        for part in ("__code__", "__defaults__", "__kwdefaults__", "__doc__", "__annotations__"):
            setattr(old, part, getattr(new, part))
        cells = zip(old.__code__.co_freevars, old.__closure__ or (), new.__closure__ or ())
        for name, cell, new_cell in cells:
            if name != "__class__":  # `super()` must go on meaning the old class
                cell.cell_contents = new_cell.cell_contents
        return True
    if isinstance(old, type) and isinstance(new, type):
        for key in {*vars(old), *vars(new)} - {"__dict__", "__weakref__"}:
            member = vars(old).get(key)
            with contextlib.suppress(AttributeError, TypeError):  # as an enum's members are fixed
                if key not in vars(new):
                    delattr(old, key)
                elif not (isinstance(member, FunctionType) and upgrade(member, vars(new)[key])):
                    setattr(old, key, vars(new)[key])
        return True
    return False


def autoreload(line: str) -> None:
    global _mode
    word = next((word for word in split("%autoreload", line) if not word.startswith("-")), "now")
    if word == "now":
        reload_changed("all")
    elif word in MODES or word in MODES.values():
        _mode = MODES.get(word, word)
    else:
        raise UsageError("write `%autoreload 2` for all modules, 1 for those of %aimport, or 0")


def aimport(line: str) -> None:
    for name in line.replace(",", " ").split():
        _chosen[name.lstrip("-")] = not name.startswith("-")
        if not name.startswith("-"):
            vars(interpreter.main)[name.partition(".")[0]] = __import__(name)


note_new_modules()
interpreter.before_cell.append(reload_changed)
interpreter.after_cell.append(note_new_modules)
