"""`name?` and `name??`: what an object is, printed."""

from __future__ import annotations

import builtins
import fnmatch
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from . import UsageError, callers_variables
from .magics import find

FACTS: dict[str, Callable[[Any], object]] = {
    "Signature": inspect.signature,
    "Type": lambda value: type(value).__name__,
    "String form": lambda value: None if callable(value) else str(value)[:200],
    "Length": len,
    "File": inspect.getfile,
    "Docstring": inspect.getdoc,
    "Source": inspect.getsource,
}
BRIEF = [title for title in FACTS if title != "Source"]


def visible_names() -> dict[str, Any]:
    return {**vars(builtins), **callers_variables()}


def look_up(name: str) -> object:
    try:
        return eval(name, visible_names())
    except (NameError, AttributeError, SyntaxError):
        raise UsageError(f"there is no object {name!r}: define or import it first") from None


def describe(titles: list[str], line: str) -> None:
    """Prints what is known about an object."""
    if "*" in line:
        return search(line)
    if line.startswith("%"):
        magic = find(line)
        return print(inspect.getdoc(getattr(magic, "func", magic)) or f"{line} is a magic.")
    value = look_up(line)
    for title in titles:
        try:
            fact = FACTS[title](value)
        except (TypeError, ValueError, OSError):  # it is not the kind of object that has one
            continue
        if fact is not None:
            text = f"{line}{fact}" if title == "Signature" else str(fact)
            print(f"{title}:", text.rstrip(), sep="\n" if "\n" in text else " ")
    return None


def search(line: str) -> None:
    """%psearch PATTERN: lists the names that match, such as `os.*dir*`."""
    owner, dot, pattern = line.rpartition(".")
    for name in sorted(fnmatch.filter(dir(look_up(owner)) if dot else visible_names(), pattern)):
        if pattern.startswith("_") or not name.startswith("_"):
            print(owner + dot + name)


MAGICS: dict[str, Callable[..., Any]] = {
    "%pinfo": partial(describe, BRIEF),
    "%pinfo2": partial(describe, list(FACTS)),
    "%pdef": partial(describe, ["Signature"]),
    "%pdoc": partial(describe, ["Docstring"]),
    "%psource": partial(describe, ["Source"]),
    "%psearch": search,
}
