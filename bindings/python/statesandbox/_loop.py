"""Runs plans on an asyncio loop, which watches a completion queue's descriptor."""

from __future__ import annotations

import asyncio
import inspect
import itertools
from collections.abc import Coroutine, Generator
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

from ._native import Event, Op, Queue
from ._plans import Listener, Plan, Salvage, replace_plans, undo

T = TypeVar("T")


class _Completions:
    """A loop's one queue, for all the operations of which only the end matters."""

    # Only the loop's reader holds each of these, so closing the loop frees the queue.
    _by_loop: ClassVar[WeakValueDictionary[int, _Completions]] = WeakValueDictionary()

    @classmethod
    def current(cls) -> _Completions:
        loop = asyncio.get_running_loop()
        found = cls._by_loop.get(id(loop))
        if found is None:
            found = cls._by_loop[id(loop)] = cls(loop)
        return found

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._queue = Queue()
        self._tags = itertools.count()
        self._waiting: dict[int, _Ending] = {}
        loop.add_reader(self._queue.fileno(), self._deliver)

    def watch(self, op: Op, ending: _Ending) -> None:
        tag = next(self._tags)
        self._queue.add(op, tag)
        self._waiting[tag] = ending

    def _deliver(self) -> None:
        while (event := self._queue.poll()) is not None:
            if event.done:
                self._waiting.pop(event.tag).arrive(event)


class _Ending:
    """An operation's DONE event, kept apart from the future, which a cancellation would void."""

    def __init__(self, op: Op) -> None:
        # Freeing the operation would drop its DONE event, and with it this object's removal.
        self._op = op
        self._event: Event | None = None
        self._woken: asyncio.Future[None] | None = None
        _Completions.current().watch(op, self)

    def arrive(self, event: Event) -> None:
        self._event = event
        if self._woken is not None:
            _wake(self._woken)

    async def next(self) -> Event:
        while self._event is None:
            self._woken = asyncio.get_running_loop().create_future()
            await self._woken
        return self._event


class _Stream:
    """Every event of an operation. In a queue of their own they wait for a slow listener."""

    def __init__(self, op: Op) -> None:
        self._queue = Queue()
        self._queue.add(op, 0)
        self._op = op
        self._fd = self._queue.fileno()

    async def next(self) -> Event:
        loop = asyncio.get_running_loop()
        # An endless stream must not starve the loop's other tasks.
        await asyncio.sleep(0)
        while (event := self._queue.poll()) is None:
            readable = loop.create_future()
            loop.add_reader(self._fd, _wake, readable)
            try:
                await readable
            finally:
                loop.remove_reader(self._fd)
        return event


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


# A loop holds its tasks only weakly.
_winding_up: set[asyncio.Task[None]] = set()


async def _wind_up(events: _Ending | _Stream, salvage: Salvage | None) -> None:
    """Waits for the end of a cancelled operation, and undoes it if it succeeded all the same."""
    while not (event := await events.next()).done:
        pass
    if (undoing := undo(event, salvage)) is not None:
        await _Ending(undoing).next()


async def _await_step(op: Op, listener: Listener | None, salvage: Salvage | None) -> Event:
    events = _Ending(op) if listener is None else _Stream(op)
    try:
        while not (event := await events.next()).done:
            if listener is not None and inspect.isawaitable(outcome := listener(event)):
                await outcome
    except GeneratorExit:
        op.cancel()
        raise
    except BaseException:
        # A cancellation, or a callback's own exception. It goes on only once the work has stopped.
        op.cancel()
        # In a task of its own, which a second cancellation leaves running.
        task = asyncio.ensure_future(_wind_up(events, salvage))
        _winding_up.add(task)
        task.add_done_callback(_winding_up.discard)
        await asyncio.shield(task)
        raise
    return event


async def await_plan(plan: Plan[T]) -> T:
    event: Any = None
    while True:
        try:
            step = plan.send(event)
        except StopIteration as stop:
            value: T = stop.value
            return value
        event = await _await_step(*step)


class Opening(Coroutine[Any, Any, T]):
    """A coroutine that `async with` can also enter, to close its value at the end."""

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._coroutine = coroutine

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._coroutine.throw(*exception)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, Any, T]:
        return self._coroutine.__await__()

    async def __aenter__(self) -> T:
        value = await self._coroutine
        self._value: Any = value
        return value

    async def __aexit__(self, *exception: object) -> None:
        await self._value.__aexit__(*exception)


def _coroutine_method(plan: Any) -> Any:
    async def method(*args: Any, **kwargs: Any) -> Any:
        return await await_plan(plan(*args, **kwargs))

    method.__qualname__ = plan.__qualname__
    if getattr(plan, "opens", False):
        return lambda *args, **kwargs: Opening(method(*args, **kwargs))
    return method


class Awaiting:
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        replace_plans(cls, _coroutine_method)
