"""Tools for asyncio: ending work from outside, and work that runs beside a request or after it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any, TypeVar

from .errors import Refusal, log

T = TypeVar("T")


class Cutoff:
    """Once `cut`, it cancels each block that runs under `guard`, and raises its reason there."""

    def __init__(self) -> None:
        self.reason: Refusal | None = None
        self._guarded: set[asyncio.Timeout] = set()

    def cut(self, reason: Refusal) -> None:
        if self.reason is None:
            self.reason = reason
            for scope in self._guarded:
                scope.reschedule(0)

    def check(self) -> None:
        if self.reason is not None:
            raise Refusal(self.reason.status, self.reason.message)

    @contextlib.asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        self.check()
        scope = asyncio.timeout(None)
        try:
            async with scope:
                self._guarded.add(scope)
                try:
                    yield
                finally:
                    self._guarded.discard(scope)
        except TimeoutError:
            if scope.expired():
                self.check()
            raise


# A loop holds its tasks only weakly.
_running: set[asyncio.Task[Any]] = set()


def start(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task whose failure is for whoever awaits it."""
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_running.discard)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


@contextlib.contextmanager
def alongside(work: Coroutine[Any, Any, object]) -> Iterator[None]:
    """Runs `work` until the block ends."""
    task = start(work)
    try:
        yield
    finally:
        task.cancel()


def in_background(work: Coroutine[Any, Any, object], what: str) -> asyncio.Task[object]:
    """A task that nobody awaits. Its failure is logged as "could not `what`"."""

    def report(done: asyncio.Task[object]) -> None:
        if not done.cancelled() and (error := done.exception()):
            log.error("could not %s: %s", what, error)

    task = start(work)
    task.add_done_callback(report)
    return task
