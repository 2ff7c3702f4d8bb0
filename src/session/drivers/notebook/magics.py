"""Finds the function behind a magic, and says what to write in place of one that cells lack."""

from __future__ import annotations

import difflib
import getopt
import re
import shlex
import shutil
from collections.abc import Callable
from typing import Any

from . import UsageError, load
from .expansion import expand

# The modules that define magics. Each has a table MAGICS of functions, which take the rest of the
# line and, for a cell magic, the body.
MODULES = ("magics_system", "magics_session", "magics_code", "inspection")
# Their line is Python, whose braces are its own.
NOT_EXPANDED = ("time", "timeit", "prun", "config", "pinfo", "pinfo2", "alias")
INSTEAD = {
    "debug pdb": "a cell has no terminal, so read its traceback, or print the values",
    "tb xmode": "write `import traceback; traceback.print_last()`",
    "load loadpy edit": "write `%run FILE` to run a file, or `%cat FILE` to read it",
    "save notebook logstart": "write `%%writefile FILE`, or `%history` to see earlier cells",
    "store": "write `pickle.dump(value, file)` and `pickle.load(file)`",
    "pylab": "write `import numpy as np, matplotlib.pyplot as plt`",
    "precision": "write `np.set_printoptions(precision=3)`, or `f'{x:.3f}'`",
    "memit mprun memory_profiler": "write `import tracemalloc; tracemalloc.start()`",
    "lprun line_profiler snakeviz": "write `%prun STATEMENT`",
    "sql": "write `sqlite3.connect(path).execute(query)`, or `pandas.read_sql`",
    "dotenv": "write `import dotenv; dotenv.load_dotenv()`",
    "rich": "write `from rich import print`",
    "watermark": "write `%pip list`",
    "cython": "write `%%writefile NAME.pyx`, and then `!cythonize -i NAME.pyx`",
    "R rpy2.ipython": "write `%%script Rscript -`",
    "autoawait": "top-level `await` always works, so leave this out",
    "gui colors pprint autosave automagic": "it sets up a notebook's screen, so leave it out",
}


def table() -> dict[str, Callable[..., Any]]:
    return {name: magic for module in MODULES for name, magic in load(module).MAGICS.items()}


def find(name: str) -> Callable[..., Any]:
    # One module at a time, so that %cd does not wait for the imports of %timeit.
    for module in MODULES:
        if name in load(module).MAGICS:
            return load(module).MAGICS[name]  # type: ignore[no-any-return]
    raise UsageError(f"{name} is not available: {advice(name)}. %lsmagic lists the magics")


def call(name: str, line: str, *body: str) -> object:
    if name.startswith("%%") and not body:
        raise UsageError(f"{name} must be the first line of its cell: give it a cell of its own")
    return find(name)(line if name.lstrip("%") in NOT_EXPANDED else expand(line), *body)


def instead_of(word: str) -> str | None:
    return next((text for words, text in INSTEAD.items() if word in words.split()), None)


def advice(name: str) -> str:
    word, known = name.lstrip("%"), table()
    is_cell = name.startswith("%%")
    if text := instead_of(word):
        return text
    if f"%{word}" in known:
        return f"write `%{word}`, with one percent sign"
    if f"%%{word}" in known:
        return f"write `%%{word}` as the first line of a cell"
    if shutil.which(word):
        return f"write `%%script {word}`" if is_cell else f"write `!{word}` to run the program"
    if close := difflib.get_close_matches(name, known, 1, 0.8):
        return f"perhaps you meant `{close[0]}`"
    return f"write plain Python, or `{'%%script PROGRAM' if is_cell else '!COMMAND'}`"


def split(magic: str, line: str) -> list[str]:
    """The line's words, without a comment at its end."""
    try:
        return shlex.split(re.sub(r"(^|\s)#[^'\"]*$", "", line))
    except ValueError as error:
        raise UsageError(f"{magic}: {error}") from None


def options(magic: str, line: str, short: str, *long: str) -> tuple[dict[str, str], list[str]]:
    """The options at the start of a line, and the words after them."""
    try:
        found, words = getopt.getopt(split(magic, line), short, list(long))
    except getopt.GetoptError as error:
        raise UsageError(f"{magic}: {error}") from None
    return dict(found), words
