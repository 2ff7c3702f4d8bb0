"""Turns notebook syntax into Python: `!command`, `%magic`, `%%magic` and `name?`.

Each becomes a call to shell.py on the line where it began, so line numbers stay as they were typed.
"""

from __future__ import annotations

import ast
import io
import re
import tokenize

from . import TYPE_CHECKING, interpreter, load

if TYPE_CHECKING:
    from typing import Any

SHELL = f"__import__('{__package__}.shell').shell.shell"
ESCAPE = re.compile(r"!(?!=)|%%?[A-Za-z_]")
CELL_MAGIC = re.compile(r"%%(\S+)(.*)")
HELP = re.compile(r"(\?{0,2})\s*(%{0,2}[\w.*]+(?:\[-?\d+\])*)(\?{0,2})\s*(?:#.*)?$")
PROMPT = re.compile(r"(>>>|\.\.\.)( |$)")
# Magics that need no percent sign, unless a variable has their name.
BARE_MAGIC = re.compile(
    r"(pip|conda|uv|cd|ls|ll|pwd|cat|cp|mv|rm|mkdir|rmdir)(\s*$|\s+(?![-+*/|&]*=)[^\s(\[,:])"
)


def parse(source: str, name: str) -> ast.Module:
    typed = io.StringIO(source, newline=None).read().split("\n")
    lines = without_margin(typed)
    translate(lines)
    changed = {at + 1: line for at, line in enumerate(typed) if line != lines[at]}
    flags = interpreter.flags | ast.PyCF_ONLY_AST
    try:
        tree: Any = compile("\n".join(lines), name, "exec", flags, True)
    except SyntaxError as error:
        if error.lineno in changed:
            error.text, error.offset = changed[error.lineno], None
        raise
    # A traceback would underline columns of the translation. It does not underline a whole line.
    for node in ast.walk(tree):
        if (line := changed.get(getattr(node, "end_lineno", 0))) is not None:
            moved = len(line.encode()) - len(lines[node.end_lineno - 1].encode())  # type: ignore[attr-defined]
            widen(node, line, None if SHELL in lines[node.end_lineno - 1] else moved)  # type: ignore[attr-defined]
    return tree  # type: ignore[no-any-return]


def widen(node: Any, line: str, moved: int | None) -> None:
    """Moves a node back over a margin that was cut, or else spreads it over its whole line."""
    if moved is None:
        start, node.end_col_offset = len(line) - len(line.lstrip()), len(line.rstrip().encode())
    else:
        start, node.end_col_offset = node.col_offset + moved, node.end_col_offset + moved
    if node.lineno == node.end_lineno:
        node.col_offset = start


def without_margin(lines: list[str]) -> list[str]:
    """Takes off the indentation or the `>>>` prompts that pasted code comes with."""
    first = next((line for line in lines if is_code(line)), "")
    margin = first[: len(first) - len(first.lstrip())]
    lines = [line[len(margin) :] if line.startswith(margin) else line for line in lines]
    if first.lstrip().startswith(">>> "):
        return [line[4:] if PROMPT.match(line) else line for line in lines]
    return lines


def is_code(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def translate(lines: list[str]) -> None:
    """Rewrites `lines` in place."""
    code = [at for at, line in enumerate(lines) if is_code(line)]
    magic = CELL_MAGIC.match(lines[code[0]]) if code else None
    if magic and not magic[1].endswith("?"):
        at = code[0]
        body = "\n".join(lines[at + 1 :])
        body += "\n" if body and not body.endswith("\n") else ""
        call = f"{SHELL}.run_cell_magic({magic[1]!r}, {magic[2].strip()!r}, {body!r})"
        lines[at:] = [call] + [""] * (len(lines) - at - 1)
        return
    at = 0
    while at < len(lines):
        text = lines[at].lstrip()
        indent = lines[at][: len(lines[at]) - len(text)]
        asked = HELP.match(text)
        if asked and (marks := asked[1] or asked[3]):
            lines[at] = indent + call_for(f"%{'pinfo2' if marks == '??' else 'pinfo'} {asked[2]}")
        elif ESCAPE.match(text) or is_spaced_magic(text):
            at = replace_escape(lines, at, len(indent))
        elif is_bare_magic(text, alone=len(code) == 1):
            lines[at] = f"{indent}%{text}"
            at = replace_escape(lines, at, len(indent))
        elif is_code(text):
            at = translate_statement(lines, at)
        at += 1


def is_spaced_magic(text: str) -> bool:
    """As in `% matplotlib inline`. With another name, it is a remainder out of its brackets."""
    spaced = re.match(r"%\s+(\w+)", text)
    return spaced is not None and f"%{spaced[1]}" in load("magics").table()


def is_bare_magic(text: str, alone: bool) -> bool:
    magic = BARE_MAGIC.match(text)
    if not magic or magic[1] in vars(interpreter.main):
        return False
    # Among other lines, the name may be a variable that one of them sets.
    return alone or bool(re.match(r"(pip|conda|uv)\s+(install|uninstall|list|show|pip)\b", text))


def translate_statement(lines: list[str], first: int) -> int:
    """Finds the escape in `x = !ls` or `if x: !ls`. Gives the statement's last line.

    Python's own tokenizer tells code from strings and comments. It is stopped before any escape,
    since what follows one is not Python.
    """
    rest = (lines[at] + "\n" for at in range(first, len(lines)))
    depth = 0
    try:
        for token in tokenize.generate_tokens(lambda: next(rest, "")):
            at = first + token.end[0] - 1
            if token.type == tokenize.NEWLINE:
                return at
            if token.type != tokenize.OP:
                continue
            depth += (token.string in ("(", "[", "{")) - (token.string in (")", "]", "}"))
            if depth == 0 and token.string in ("=", ":", ";"):
                after = lines[at][token.end[1] :].lstrip()
                if ESCAPE.match(after):
                    column = len(lines[at]) - len(after)
                    return replace_escape(lines, at, column, assigned=token.string == "=")
    except (tokenize.TokenError, SyntaxError):
        pass  # the compiler describes it better
    return len(lines)


def replace_escape(lines: list[str], first: int, column: int, assigned: bool = False) -> int:
    """Gives the escape's last line: a backslash at the end of a line continues it."""
    last, text = first, lines[first][column:]
    while text.endswith("\\") and last + 1 < len(lines):
        last += 1
        text, lines[last] = f"{text[:-1]} {lines[last]}", ""
    lines[first] = lines[first][:column] + call_for(text.rstrip(), assigned)
    return last


def call_for(escape: str, assigned: bool = False) -> str:
    if escape.startswith("!!"):
        return f"{SHELL}.getoutput({escape[2:]!r})"
    if escape.startswith("!"):
        return f"{SHELL}.{'getoutput' if assigned else 'system'}({escape[1:]!r})"
    name, *rest = escape[1:].split(None, 1)
    return f"{SHELL}.run_line_magic({name!r}, {''.join(rest)!r})"
