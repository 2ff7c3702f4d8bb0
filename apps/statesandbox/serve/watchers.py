"""A watch whose client polls it."""

from __future__ import annotations

import asyncio

import statesandbox as ss
from statesandbox import aio

from .errors import Refusal, as_refusal
from .tasks import start

_MOST_BYTES = 2 << 20
# What holding a change costs, beside its path.
_OVERHEAD = 100


class Watcher:
    """Reads changes as they come, since a new directory is watched only once its own is read."""

    def __init__(self, watch: aio.Watch, top: str, user: str | None, has_entries: bool) -> None:
        self.watch = watch
        self.top = top
        self.user = user
        self.has_entries = has_entries
        self._changes: list[ss.Change] = []
        self._bytes = 0
        self._failure: Refusal | None = None

    def collect(self) -> None:
        start(self._read(None))

    async def take(self) -> list[ss.Change]:
        """All that has happened so far. A failure comes after the changes that preceded it."""
        await self._read(0)
        # A change that the other reader has been given is on its way into the list.
        await asyncio.sleep(0)
        if self._failure and not self._changes:
            raise Refusal(self._failure.status, self._failure.message)
        changes, self._changes, self._bytes = self._changes, [], 0
        return changes

    async def _read(self, timeout: float | None) -> None:
        try:
            while not self._failure:
                change = await self.watch.read(timeout)
                self._changes.append(change)
                self._bytes += len(change.path) + _OVERHEAD
                if self._bytes > _MOST_BYTES:
                    self._failure = Refusal(429, "too many changes went unread: open a new watch")
        except TimeoutError:
            pass
        except ss.SandboxError as error:
            self._failure = as_refusal(error)
