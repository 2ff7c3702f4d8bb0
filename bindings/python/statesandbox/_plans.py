"""Lets each method be written once, for blocking callers and for asyncio.

A method is a plan: a generator that starts the library's operations, yields each as a `Step`, and
is sent its DONE event. A class that mixes in `Blocking` gets its plans as ordinary methods; one
that mixes in `Awaiting` gets them as coroutines.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from typing import Any, Optional, TypeVar

from . import _json, _native
from ._errors import SandboxError
from ._native import Event, Op
from ._values import OnProgress, Progress

T = TypeVar("T")

# Gets each event before DONE. Under asyncio it may return an awaitable.
Listener = Callable[[Event], object]
# Gets the DONE event of an operation that succeeded after its caller had been interrupted. It may
# start an operation that undoes the work, and return that to be waited for.
Salvage = Callable[[Event], Optional[Op]]
Step = tuple[Op, Optional[Listener], Optional[Salvage]]
Plan = Generator[Step, Event, T]


def finish(op: Op, listener: Listener | None = None, salvage: Salvage | None = None) -> Plan[Event]:
    """The DONE event of an operation that succeeds."""
    event = yield op, listener, salvage
    event.check()
    return event


def call(
    handle: _native.Runtime | _native.Sandbox,
    method: str,
    arguments: dict[str, Any] | None = None,
    on_progress: OnProgress | None = None,
) -> Plan[Any]:
    """The answer of one of the library's named methods."""
    op = handle.call(method, _json.dump(arguments or {}))
    event = yield from finish(op, progress_listener(on_progress))
    return _json.load(event.json)


def call_for_data(
    handle: _native.Runtime | _native.Sandbox,
    method: str,
    arguments: dict[str, Any],
    on_progress: OnProgress | None = None,
) -> Plan[bytes]:
    """The same for a method whose answer is bytes."""
    op = handle.call(method, _json.dump(arguments))
    return (yield from finish(op, progress_listener(on_progress))).data


def progress_listener(on_progress: OnProgress | None) -> Listener | None:
    if on_progress is None:
        return None

    def listen(event: Event) -> object:
        if event.kind != _native.EVENT_PROGRESS:
            return None
        return on_progress(Progress(_json.load(event.json)))

    return listen


def undo(event: Event, salvage: Salvage | None) -> Op | None:
    """Starts to undo an interrupted step. A failure must not hide the interruption."""
    if salvage is None or event.failed:
        return None
    try:
        return salvage(event)
    except SandboxError:
        return None


def block_on(plan: Plan[T]) -> T:
    event: Any = None
    while True:
        try:
            step = plan.send(event)
        except StopIteration as stop:
            value: T = stop.value
            return value
        event = _block_on_step(*step)


def _block_on_step(op: Op, listener: Listener | None, salvage: Salvage | None) -> Event:
    try:
        while not (event := op.next()).done:
            if listener is not None:
                listener(event)
    except BaseException:
        # Ctrl-C, or a callback's own exception. It goes on only once the work has stopped.
        op.cancel()
        while not op.finished:
            event = op.next()
            if event.done and (undoing := undo(event, salvage)) is not None:
                undoing.next()
        raise
    return event


def replace_plans(cls: type, convert: Callable[[Any], Any]) -> None:
    for name in dir(cls):
        member: Any = getattr(cls, name, None)
        if getattr(member, "is_plan", False):
            setattr(cls, name, functools.wraps(member, updated=())(convert(member)))


class Blocking:
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        replace_plans(cls, lambda plan: lambda *args, **kwargs: block_on(plan(*args, **kwargs)))
