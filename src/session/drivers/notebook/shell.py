"""The object that `get_ipython()` gives a cell, and that notebook syntax calls."""

from __future__ import annotations

from typing import Any

from . import commands, interpreter, load
from .expansion import expand


class CellShell:
    """The part of IPython's shell that exported notebooks use."""

    @property
    def user_ns(self) -> dict[str, Any]:
        return vars(interpreter.main)

    @property
    def execution_count(self) -> int:
        return interpreter.cells

    def __repr__(self) -> str:
        return "<CellShell>"

    def __getattr__(self, name: str) -> Any:
        offered = ", ".join(name for name in vars(CellShell) if not name.startswith("_"))
        raise AttributeError(f"cells do not run in IPython: there is no {name}, only {offered}")

    def system(self, cmd: str) -> None:
        commands.system(expand(cmd))

    def getoutput(self, cmd: str, split: bool = True) -> object:
        lines = commands.getoutput(expand(cmd))
        return lines if split else "".join(f"{line}\n" for line in lines)

    def run_line_magic(self, magic_name: str, line: str) -> object:
        return load("magics").call(f"%{magic_name}", line)

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> object:
        return load("magics").call(f"%%{magic_name}", line, cell)

    def magic(self, line: str) -> object:
        name, _, rest = line.lstrip("%").partition(" ")
        return self.run_line_magic(name, rest)


shell = CellShell()


def get_ipython() -> CellShell:
    return shell
