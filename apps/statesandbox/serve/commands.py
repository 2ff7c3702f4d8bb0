"""A command that a client started. It outlives the connection, and others may follow it."""

from __future__ import annotations

import asyncio
import collections
import contextlib
from typing import Any

import statesandbox as ss
from statesandbox import aio

from .errors import Refusal

# Output that a client has not read. Past the first, the command waits if no other client reads.
_WAIT_PAST = 4 << 20
MOST_UNREAD = 8 << 20
# What holding a piece costs, beside its bytes.
_OVERHEAD = 200


def fell_behind() -> Refusal:
    return Refusal(429, f"this client fell {MOST_UNREAD >> 20} MiB behind the command's output")


class Command:
    """Output goes at the pace of the fastest client, and a client never misses any in silence."""

    def __init__(self, process: aio.Process, listing: dict[str, Any], has_terminal: bool) -> None:
        self.process = process
        self.listing = listing
        self.has_terminal = has_terminal
        self.result: ss.Result | None = None
        # For the client that started it. None once that has left, or has fallen behind.
        self._unread: collections.deque[ss.Chunk] | None = collections.deque()
        self._unread_bytes = 0
        self._waiting_followers = 0
        self._is_over = False
        self._arrived = asyncio.Event()
        self._wanted = asyncio.Event()

    async def pump(self, as_operator: aio.Sandbox) -> None:
        """Takes the output from the library until the command ends, whatever becomes of its key."""
        try:
            # The library forgets a command some time after its end. No key then stands in the way.
            with contextlib.suppress(ss.NotFound):
                self.process = await as_operator.process(self.process.id)
            while self._unread is not None and (chunk := await self.process.read()):
                self._keep(chunk)
                while (
                    self._unread and self._unread_bytes > _WAIT_PAST and not self._waiting_followers
                ):
                    self._wanted.clear()
                    await self._wanted.wait()
            self.result = await self.process.wait()
        finally:
            self._is_over = True
            self._arrived.set()

    def _keep(self, chunk: ss.Chunk) -> None:
        self._unread_bytes += len(chunk.data) + _OVERHEAD
        if self._unread is None or self._unread_bytes > MOST_UNREAD:
            self._unread = None
        else:
            self._unread.append(chunk)
        self._arrived.set()

    async def read(self) -> ss.Chunk | None:
        """For the client that started it: the next piece, or None at the end."""
        while not self._unread:
            if self._unread is None:
                raise fell_behind()
            if self._is_over:
                return None
            self._arrived.clear()
            await self._arrived.wait()
        chunk = self._unread.popleft()
        self._unread_bytes -= len(chunk.data) + _OVERHEAD
        self._wanted.set()
        return chunk

    def leave(self) -> None:
        """That client has gone. The command runs on."""
        self._unread = None
        self._wanted.set()

    async def read_as(self, follower: aio.Follower) -> ss.Chunk | None:
        self._waiting_followers += 1
        self._wanted.set()
        try:
            chunk = await follower.read()
        finally:
            self._waiting_followers -= 1
        if chunk and chunk.skipped:
            raise fell_behind()
        return chunk

    async def outcome(self) -> ss.Result:
        """Once the output has ended."""
        result = self.result or await self.process.poll()
        return result or await self.process.wait()

    async def is_running(self) -> bool:
        with contextlib.suppress(ss.NotFound):
            return await self.process.poll() is None
        return False
