"""Lets blocking code, such as the builder, use the server's asyncio client from a thread.

Its calls then count against the quotas of the server's own runtime, and can be cancelled.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import statesandbox as ss
from statesandbox import aio

from .errors import Refusal
from .tasks import Cutoff

T = TypeVar("T")

_WITH_CALLS = (aio.Sandbox, aio.Files, aio.Images, aio.Checkpoints)
# Cancelled work may still call these, to leave nothing behind.
_CLEANING = ("close", "delete")


async def run_blocking(client: aio.Client, work: Callable[[ss.Client], T]) -> T:
    """Runs `work` in a thread of its own. Its callbacks to the client's calls run on the loop.

    Cancelling this fails the call that `work` is in and its later ones, and waits until it ends.
    """
    ended = Cutoff()
    blocking = cast(ss.Client, _Blocking(client, asyncio.get_running_loop(), ended))
    thread = concurrent.futures.ThreadPoolExecutor(1)
    outcome = asyncio.wrap_future(thread.submit(work, blocking))
    thread.shutdown(wait=False)
    try:
        return await asyncio.shield(outcome)
    finally:
        ended.cut(Refusal(409, "the work was cancelled"))
        while not outcome.done():
            with contextlib.suppress(Exception, asyncio.CancelledError):
                await asyncio.shield(outcome)


class _Blocking:
    """Stands for an object of `aio`, whose methods are those of its blocking twin."""

    def __init__(self, target: object, loop: asyncio.AbstractEventLoop, ended: Cutoff) -> None:
        self._target = target
        self._loop = loop
        self._ended = ended

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._target, name)
        if not inspect.ismethod(member):
            return self._wrap(member)

        async def call(*args: Any, **options: Any) -> Any:
            async with contextlib.nullcontext() if name in _CLEANING else self._ended.guard():
                return await member(*args, **options)

        return lambda *args, **options: self._wrap(
            asyncio.run_coroutine_threadsafe(call(*args, **options), self._loop).result()
        )

    def _wrap(self, value: object) -> Any:
        has_calls = isinstance(value, _WITH_CALLS)
        return _Blocking(value, self._loop, self._ended) if has_calls else value

    def __enter__(self) -> _Blocking:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
