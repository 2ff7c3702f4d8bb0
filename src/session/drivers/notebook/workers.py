"""Lets the workers of `multiprocessing` find what cells have defined.

A function is sent to a worker as its name in `__main__`. A forked worker has that module already.
Any other would import the main script, and cells have none, so it is sent recipes in its place:
the statements that made the functions and classes, and the values of the variables that they use.
worker_main.py is the worker's half.
"""

from __future__ import annotations

import ast
import marshal
import os
import pickle
import sys
import types
from functools import partial

from . import TYPE_CHECKING, interpreter, worker_main

if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
names = vars(interpreter.main)
_definitions: dict[str, list[tuple[str, ast.stmt]]] = {}  # each name's, with their cells' names
_cells_read = 0


def adapt_package(module: Any) -> None:
    # Python 3.14 changed the default. Only a forked worker has all of the cells' variables. This
    # leaves `set_start_method` free to be called.
    module.context._default_context._default_context = module.get_context("fork")
    os.register_at_fork(after_in_child=partial(worker_main.Recipes({}).serve, interpreter.main))


def adapt_spawn(module: Any) -> None:
    source = worker_main.__spec__.loader.get_source(worker_main.__name__)  # type: ignore[union-attr]
    worker_main.send_to_workers(module, source, recipes)


def recipes() -> dict[str, worker_main.Recipe]:
    read_new_cells()
    found = {}
    wanted = [name for name in _definitions if is_made_here(names.get(name))]
    while wanted:
        name = wanted.pop()
        if name in names and name not in found and not name.startswith("__"):
            found[name] = recipe = recipe_for(name, names[name])
            wanted += recipe[2] + recipe[3]
    return found


def is_made_here(value: object) -> bool:
    """Whether it is a function or a class of a cell's, and not an instance."""
    if not callable(value) or getattr(value, "__module__", None) != "__main__":
        return False
    return hasattr(value, "__qualname__")


def recipe_for(name: str, value: Any) -> worker_main.Recipe:
    if isinstance(value, types.ModuleType):
        # After `import a.b`, the name is a's, and a.b is expected to be there too.
        dotted = [key for key in _definitions if key.startswith(f"{value.__name__}.")]
        return "import", [value.__name__, *filter(sys.modules.__contains__, dotted)], [], []
    if definition := definition_of(name, value):
        cell, statement = definition
        flags = interpreter.flags & ~ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        code = compile(ast.Module([statement], []), cell, "exec", flags, True)
        later = [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
        return "run", marshal.dumps(code), list(names_used_at_once(statement)), later
    try:
        # It would be pickled as a number, which in the worker is some other file's.
        if type(value).__module__ == "multiprocessing.connection":
            raise TypeError("a connection can only be an argument")
        return "unpickle", pickle.dumps(value), [], []
    except Exception as error:
        return "fail", repr(error), [], []


def definition_of(name: str, value: Any) -> tuple[str, ast.stmt] | None:
    """The statement that made the value: the one that holds its code, or else the newest."""
    candidates = _definitions.get(name, [])
    if not is_made_here(value):
        # A decorator may have made anything of it.
        last = candidates[-1] if candidates else None
        decorated = last is not None and bool(getattr(last[1], "decorator_list", []))
        return last if decorated and callable(value) else None
    parts = vars(value).values() if isinstance(value, type) else [value]
    for part in parts:
        code = getattr(getattr(part, "__wrapped__", part), "__code__", None)
        for cell, statement in candidates if isinstance(code, types.CodeType) else ():
            first = min(
                node.lineno for node in [statement, *getattr(statement, "decorator_list", [])]
            )
            lines = range(first, (statement.end_lineno or first) + 1)
            if cell == code.co_filename and code.co_firstlineno in lines:  # type: ignore[union-attr]
                return cell, statement
    return candidates[-1] if candidates else None


def names_used_at_once(node: ast.AST) -> Iterator[str]:
    """Those that are read as a statement runs, which leaves out the bodies of its functions."""
    if isinstance(node, ast.Name):
        yield node.id
    body = node.body if isinstance(node, FUNCTIONS) else []
    for child in ast.iter_child_nodes(node):
        if child not in body:
            yield from names_used_at_once(child)


def read_new_cells() -> None:
    global _cells_read
    for cell, source in interpreter.history[_cells_read:]:
        try:
            note_definitions(cell, interpreter.parse(source, cell))
        except SyntaxError:
            continue  # a script in another encoding
    _cells_read = len(interpreter.history)


def note_definitions(cell: str, node: ast.AST) -> None:
    if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
        bound = [node.name]
    elif isinstance(node, ast.Assign):
        bound = [target.id for target in node.targets if isinstance(target, ast.Name)]
    elif isinstance(node, ast.Import):
        bound = [alias.name for alias in node.names if "." in alias.name]
    else:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                note_definitions(cell, child)
        return
    for name in bound:
        _definitions.setdefault(name, []).append((cell, node))
