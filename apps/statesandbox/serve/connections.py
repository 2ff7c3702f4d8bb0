"""uvicorn's HTTP/1.1, with the bounds on connections that it lacks."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import struct
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

MOST_CONNECTIONS = 8192
IDLE_PATIENCE = 120
_FIRST_HEAD_PATIENCE = 10
_READER_PATIENCE = 300


class BoundedConnection(H11Protocol):
    """Ends a connection that does not finish a request's head, or does not read the answer."""

    _head_timer: asyncio.TimerHandle | None = None
    _reader_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.app_state = {"hang_up": self._hang_up}
        self._expect_head(_FIRST_HEAD_PATIENCE)
        if len(self.connections) > MOST_CONNECTIONS:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in (self._head_timer, self._reader_timer):
            if timer:
                timer.cancel()
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        # uvicorn's own timer stops at the first byte, so a client could trickle bytes for ever.
        self._expect_head(IDLE_PATIENCE)
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._reader_timer = self.loop.call_later(_READER_PATIENCE, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._reader_timer:
            self._reader_timer.cancel()

    def _expect_head(self, seconds: float) -> None:
        if self._head_timer:
            self._head_timer.cancel()
        self._head_timer = self.loop.call_later(seconds, self._end_if_idle)

    def _is_idle(self) -> bool:
        is_upgraded = self not in self.connections
        return not is_upgraded and (self.cycle is None or self.cycle.response_complete)

    def _end_if_idle(self) -> None:
        if self._is_idle():
            # What has been written still goes out, if the client takes it in time.
            self.transport.close()
            self._head_timer = self.loop.call_later(_READER_PATIENCE, self.transport.abort)

    def _make_room(self) -> None:
        """Idle connections give way, so that holding them locks nobody out."""
        others = (each for each in self.connections if isinstance(each, BoundedConnection))
        leaving = next((each for each in others if each._is_idle() and each is not self), self)
        self.connections.discard(leaving)
        leaving.transport.abort()

    def _hang_up(self) -> None:
        """With a reset, which no client takes for the end of an answer."""
        if not self.cycle.response_complete and not self.cycle.disconnected:
            self.cycle.disconnected = True
            with contextlib.suppress(OSError, AttributeError):
                connection = self.transport.get_extra_info("socket")
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.transport.abort()
