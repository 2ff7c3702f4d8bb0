"""`display` and the other functions of `IPython.display`, writing to the cell's outputs."""

from __future__ import annotations

import os
import sys

from . import TYPE_CHECKING, interpreter
from .forms import add_output, show_value

if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

# The running cell's outputs that have a display id.
_named: dict[str, list[list[tuple[bytes, str]]]] = {}
interpreter.after_cell.append(_named.clear)


class DisplayHandle:
    """Names an output, so that it can be replaced."""

    def __init__(self, display_id: str | None = None) -> None:
        self.display_id = display_id or os.urandom(16).hex()

    def __repr__(self) -> str:
        return f"<DisplayHandle display_id={self.display_id}>"

    def display(self, obj: object, **options: Any) -> None:
        display(obj, display_id=self.display_id, **options)

    def update(self, obj: object, **options: Any) -> None:
        update_display(obj, display_id=self.display_id, **options)


def display(
    *values: Any,
    raw: bool = False,
    include: Collection[str] | None = None,
    exclude: Collection[str] | None = None,
    clear: bool = False,
    display_id: str | bool | None = None,
    update: bool = False,
    **_: object,
) -> DisplayHandle | None:
    """Adds each value to the cell's outputs, in the richest forms that it has."""
    if clear:
        clear_output()
    outputs = interpreter.outputs
    first = len(outputs)
    for value in values:
        if raw:
            add_output(value)
        elif not show_value(value):
            add_output({"text/plain": repr(value)})

    def wanted(frame: tuple[bytes, str]) -> bool:
        mime = frame[1][: frame[1].index("\n")]
        return (not include or mime in include) and mime not in (exclude or ())

    outputs[first:] = filter(None, (list(filter(wanted, frames)) for frames in outputs[first:]))
    if not display_id:
        return None
    handle = DisplayHandle(None if display_id is True else display_id)
    named = _named.setdefault(handle.display_id, [])
    earlier = [frames for frames in named if any(frames is kept for kept in outputs)]
    # An earlier cell's output has gone to the host, so its update is a new output.
    if update and earlier and outputs[first:]:
        for frames in earlier:
            frames[:] = outputs[-1]
        del outputs[first:]
    named[:] = earlier + outputs[first:]
    return handle


def update_display(obj: object, *, display_id: str, **options: Any) -> None:
    display(obj, display_id=display_id, update=True, **options)


def publish_display_data(data: dict[str, Any], *_: object, **__: object) -> None:
    add_output(data)


def clear_output(wait: bool = False) -> None:
    """Drops the cell's outputs so far. What it has printed has already gone to the host."""
    interpreter.outputs.clear()


def let_display_itself(value: Any) -> bool:
    """False if it fails to, as it may for want of a real kernel."""
    try:
        value._ipython_display_()
    except Exception as error:
        print(f"{type(value).__name__}._ipython_display_ failed: {error!r}", file=sys.stderr)
        return False
    return True
