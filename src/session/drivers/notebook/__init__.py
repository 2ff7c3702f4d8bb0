"""What Python cells have beyond plain Python: notebook syntax, rich output, and workers.

These modules are embedded beside python.py, which imports each as `_statesandbox.NAME` when a cell
first needs it. They use only the standard library of Python 3.8, and import it at their top: only
then is the working directory off `sys.path`.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from python import Interpreter

# python.py sets these two before it runs this file.
interpreter: Interpreter
load: Callable[[str], Any]  # imports another of these modules, for one that is seldom needed


class UsageError(Exception):
    """A magic that does not exist, or that was given what it cannot take."""

    __module__ = "builtins"  # a traceback then gives the bare name


def caller() -> FrameType:
    """The nearest frame that belongs neither to the driver nor to the import system."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(("<driver", "<frozen importlib")):
        frame = frame.f_back
    return frame


def callers_variables() -> dict[str, Any]:
    """A copy of the globals and locals of that frame."""
    frame = caller()
    return {**frame.f_globals, **frame.f_locals}
