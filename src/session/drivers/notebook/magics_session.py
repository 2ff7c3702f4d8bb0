"""Magics for the interpreter's variables, settings and outputs."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from . import UsageError, interpreter, load
from .forms import add_output
from .magics import instead_of, options, split, table

CONTENT_TYPES = {
    "html": "text/html",
    "HTML": "text/html",
    "markdown": "text/markdown",
    "latex": "text/latex",
    "svg": "image/svg+xml",
    "SVG": "image/svg+xml",
    "javascript": "application/javascript",
    "js": "application/javascript",
}
names = vars(interpreter.main)


def who_ls(line: str) -> list[str]:
    """%who_ls [TYPE...]: gives the names of the variables, or of those of some types."""
    kinds = split("%who", line)
    public = (name for name in names if not name.startswith("_") and name != "get_ipython")
    return sorted(name for name in public if not kinds or type(names[name]).__name__ in kinds)


def who(line: str) -> None:
    """%who [TYPE...]: prints the names of the variables."""
    print("\t".join(who_ls(line)) or "There are no variables.")


def summary(value: Any) -> str:
    if isinstance(value, (list, tuple, dict, set)):
        return f"n={len(value)}"
    if hasattr(type(value), "shape"):
        return f"shape={value.shape}"
    text = " ".join(str(value).split())
    return text if len(text) <= 60 else f"{text[:57]}..."


def whos(line: str) -> None:
    """%whos [TYPE...]: prints each variable with its type and a summary."""
    rows = [("Variable", "Type", "Data/Info")]
    rows += [(name, type(names[name]).__name__, summary(names[name])) for name in who_ls(line)]
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    for name, kind, text in rows:
        print(name.ljust(widths[0]), kind.ljust(widths[1]), text, sep="   ")


def forget(unwanted: Callable[[str], object]) -> None:
    for name in list(names):
        if unwanted(name) and not re.fullmatch(r"__\w+__|get_ipython", name):
            del names[name]


def reset(line: str) -> None:
    """%reset [-f]: deletes every variable, without asking."""
    _, targets = options("%reset", line, "fs", "aggressive")
    if unknown := set(targets) - {"in", "out", "dhist", "array"}:
        raise UsageError(f"%reset takes no names: write `del {', '.join(sorted(unknown))}`")
    if "array" in targets:
        forget(lambda name: type(names[name]).__name__ == "ndarray")
    if not targets:
        forget(bool)
    if not targets or "out" in targets:
        names["__builtins__"].pop("_", None)


def reset_selective(line: str) -> None:
    """%reset_selective [-f] PATTERN: deletes the variables whose names match."""
    _, words = options("%reset_selective", line, "f")
    if len(words) != 1:
        raise UsageError("write `%reset_selective -f PATTERN`")
    forget(re.compile(words[0]).search)


def xdel(line: str) -> None:
    """%xdel NAME: deletes a variable."""
    if line not in names:
        raise UsageError(f"%xdel: there is no variable {line!r}")
    del names[line]


def history(line: str) -> None:
    """%history [-n]: prints the cells so far; with -n, under their names."""
    flags, words = options("%history", line, "n")
    if words:
        raise UsageError("%history takes no range: write `%history -n`")
    cells: dict[str, str] = {}
    for name, source in interpreter.history:
        if re.fullmatch(r"<cell \d+>", name):
            cells.setdefault(name, source)
    for name, source in cells.items():
        print(f"# {name}\n{source}" if flags else source)


def matplotlib(_line: str) -> None:
    """%matplotlib [BACKEND]: whichever is named, figures go to the cell's outputs."""


def config(line: str) -> None:
    """%config InlineBackend.OPTION = VALUE: sets figure_format(s), rc or print_figure_kwargs."""
    setting = re.fullmatch(r"(\w+)\.(\w+)\s*=\s*(.+)", line)
    if not setting:
        raise UsageError("write, for example, `%config InlineBackend.figure_format = 'svg'`")
    owner, option, text = setting.groups()
    if "Completer" in owner:
        return  # nobody types into a cell
    if owner != "InlineBackend":
        instead = "write `display(x)`" if option == "ast_node_interactivity" else "leave it out"
        raise UsageError(f"%config sets only InlineBackend, and not {owner}.{option}: {instead}")
    figures = load("figures")
    value = text if text in figures.MIME_TYPES else eval(text, names)
    if option in ("figure_format", "figure_formats"):
        figures.set_formats(*([value] if isinstance(value, str) else sorted(value)))
    elif option == "print_figure_kwargs":
        figures.save_options.update(value)
    elif option == "rc":
        __import__("matplotlib").rcParams.update(value)
    else:
        raise UsageError(f"{config.__doc__} It has no {option}")


def load_ext(line: str) -> None:
    """%load_ext autoreload: the one extension that cells have."""
    for name in split("%load_ext", line) or [""]:
        if name not in ("autoreload", "IPython.extensions.autoreload"):
            instead = instead_of(name) or "import the module, and call its functions"
            raise UsageError(f"cells have no extension {name!r}, only autoreload: {instead}")


def unload_ext(line: str) -> None:
    """%unload_ext autoreload: stops reloading."""
    load_ext(line)
    load("autoreload").autoreload("0")


def lsmagic(_line: str) -> None:
    """%lsmagic: lists the magics. `%NAME?` describes one."""
    for is_cell, title in enumerate(("Line magics:", "Cell magics:")):
        print(title, *sorted(name for name in table() if name.startswith("%%") == is_cell))


def show_content(mime: str, _line: str, body: str) -> None:
    """Adds the cell's text to the outputs."""
    add_output({mime: body})


MAGICS: dict[str, Callable[..., Any]] = {
    **{f"%%{name}": partial(show_content, mime) for name, mime in CONTENT_TYPES.items()},
    **{
        f"%{magic.__name__}": magic
        for magic in (who, who_ls, whos, reset, reset_selective, xdel, history, lsmagic)
    },
    **{f"%{magic.__name__}": magic for magic in (matplotlib, config, load_ext, unload_ext)},
    "%hist": history,
    "%reload_ext": load_ext,
    "%autoreload": lambda line: load("autoreload").autoreload(line),
    "%aimport": lambda line: load("autoreload").aimport(line),
}
