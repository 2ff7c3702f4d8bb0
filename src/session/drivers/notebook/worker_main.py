"""Builds a worker's `__main__` from the recipes of workers.py, each name when it is first wanted.

This file's text is sent to the worker, so it imports none of its neighbours.
"""

from __future__ import annotations

import importlib
import marshal
import pickle
import sys
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # What to do, what to do it with, the names needed before that, and those needed after.
    Recipe = tuple[str, Any, list[str], list[str]]


def missing(name: str, reason: str) -> type:
    """A stand-in that fails when it is used.

    A pool's worker that cannot unpickle a task dies without an answer, and the pool waits for ever.
    An error while the task runs is sent back.
    """

    def fail(*_: object, **__: object) -> None:
        raise RuntimeError(f"this worker process has no {name!r}: {reason}")

    def attribute(_owner: object, key: str) -> Any:
        if key.startswith("__"):
            raise AttributeError(key)
        return stand_in  # unpickling a method looks it up, so this must not fail yet

    uses = ("call", "getitem", "setitem", "iter", "len", "enter", "exit", "bool")
    members = {"__getattr__": attribute, **{f"__{use}__": fail for use in uses}}
    # It is a class, since it may stand for that of an object which is being unpickled.
    blank = {"__new__": lambda cls, *_, **__: object.__new__(cls)}
    stand_in: type = type("Missing", (type,), members)(name, (), {**members, **blank})
    return stand_in


class Recipes:
    def __init__(self, recipes: dict[str, Recipe]) -> None:
        self._left = dict(recipes)
        self._names: dict[str, Any] = {}

    def serve(self, main: types.ModuleType) -> None:
        self._names = vars(main)
        self._names.setdefault("__getattr__", self._look_up)

    def _look_up(self, name: str) -> Any:
        self._make(name)
        if name in self._names:
            return self._names[name]
        asker = sys._getframe(1).f_globals.get("__name__", "")
        if name.startswith("__") or not asker.startswith("multiprocessing."):
            raise AttributeError(f"module '__main__' has no attribute {name!r}")
        return missing(name, "define it at the top level of a cell before you make the pool")

    def _make(self, name: str) -> None:
        if name not in self._left:
            return
        action, material, before, after = self._left.pop(name)
        for needed in before:
            self._make(needed)
        try:
            if action == "run":
                exec(marshal.loads(material), self._names)
            elif action == "import":
                modules = [importlib.import_module(module) for module in material]
                self._names.setdefault(name, modules[0])
            elif action == "unpickle":
                self._names.setdefault(name, pickle.loads(material))
            else:
                self._give_up(name, material)
        except Exception as error:
            self._give_up(name, repr(error))
        for needed in after:
            self._make(needed)

    def _give_up(self, name: str, error: str) -> None:
        reason = f"it cannot be sent ({error}). Use the start method 'fork', or an initializer"
        self._names.setdefault(name, missing(name, reason))


class Start:
    """Runs this file in the process that unpickles it."""

    def __init__(self, source: str, recipes: dict[str, Recipe]) -> None:
        self._scope = {"__name__": "__worker__", "SOURCE": source, "RECIPES": recipes}

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (self._scope["SOURCE"], self._scope)


def send_to_workers(spawn: Any, source: str, recipes: Callable[[], dict[str, Recipe]]) -> None:
    """Adds them to the first thing that `multiprocessing.spawn` tells each new process."""
    original = spawn.get_preparation_data

    def get_preparation_data(name: str) -> Any:
        return {**original(name), "cells": Start(source, recipes())}

    spawn.get_preparation_data = get_preparation_data


def start_worker(source: str, recipes: dict[str, Recipe]) -> None:
    # A new module, since the one that started this process has names of its own, such as `main`.
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = types.ModuleType("__main__")
    Recipes(recipes).serve(main)
    # What syntax.py has turned `!command` and `%magic` into imports these.
    shell: Any = missing("!commands or %magics", "use `subprocess`, or the start method 'fork'")
    sys.modules["_statesandbox"] = sys.modules["_statesandbox.shell"] = shell
    send_to_workers(importlib.import_module("multiprocessing.spawn"), source, lambda: recipes)


if __name__ == "__worker__":
    start_worker(globals()["SOURCE"], globals()["RECIPES"])
