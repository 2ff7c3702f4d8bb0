"""Writes Python values into a command, for `{expression}` and `$name`.

The shell has uses of its own for braces and dollars, so whatever has no value in Python is left as
it stands: `$HOME`, `${HOME}`, `{1..3}`, `awk '{print $1}'`. A value is never expanded again.
"""

from __future__ import annotations

import ast
import re

from . import TYPE_CHECKING, callers_variables

if TYPE_CHECKING:
    from typing import Any

VARIABLE = re.compile(r"\$([^\W\d]\w*)((?:\.[^\W\d]\w*)*)")
ESCAPED_DOLLAR = re.compile(r"\$\$\w")


def expand(text: str) -> str:
    names = callers_variables()
    parts = []
    at = doubled = 0
    quote = ""
    while at < len(text):
        part, size = text[at], 1
        if text.startswith("{{", at):
            size, doubled = 2, doubled + 1
        elif text.startswith("}}", at) and doubled:
            size, doubled = 2, doubled - 1
        elif text.startswith("${{", at):
            pass
        elif text.startswith(("${", "\\$", "\\'", '\\"'), at):
            part, size = text[at : at + 2], 2
        elif part == "{":
            part, size = field(text, at, names) or (part, 1)
        elif part == "$" and quote != "'":
            part, size = variable(text, at, names) or (part, 1)
        elif part in "'\"" and quote in ("", part):
            quote = "" if quote else part
        parts.append(part)
        at += size
    return "".join(parts)


def variable(text: str, at: int, names: dict[str, Any]) -> tuple[str, int] | None:
    """The text of `$name` or `$name.attribute`, and the length of what it replaces."""
    if ESCAPED_DOLLAR.match(text, at):
        return "$", 2
    found = VARIABLE.match(text, at)
    if not found or found[1] not in names:
        return None
    value, size = names[found[1]], 1 + len(found[1])
    for attribute in found[2].split(".")[1:]:
        # In `$name.txt` or `$name.index`, the rest is a file's ending.
        if not hasattr(value, attribute) or callable(getattr(value, attribute)):
            break
        value, size = getattr(value, attribute), size + 1 + len(attribute)
    return str(value), size


def field(text: str, at: int, names: dict[str, Any]) -> tuple[str, int] | None:
    """The text of the braces that open at `at`, read as in an f-string, and their length."""
    depth = 0
    for end in range(at, len(text)):
        depth += (text[end] == "{") - (text[end] == "}")
        if depth == 0:
            break
    else:
        return None
    try:
        tree: Any = ast.parse(f"f'''{text[at : end + 1]}'''", mode="eval")
        expression = tree.body.values[0].value
        is_json = isinstance(expression, ast.Constant)
        is_list = isinstance(expression, ast.Tuple)  # the shell's {a,b}
        is_unknown = (
            isinstance(expression, ast.Name) and expression.id not in names
        )  # awk's {print}
        if is_json or is_list or is_unknown:
            return None
        return eval(compile(tree, "<command>", "eval"), names), end + 1 - at
    except Exception:
        return None
