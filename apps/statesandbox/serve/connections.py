"""uvicorn's protocols, with the bounds on connections that they lack."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import ssl
import struct
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from .errors import log
from .pacing import Paced
from .tasks import start

MOST_MESSAGE = 4 << 20
_MOST_CONNECTIONS = 4096
_MOST_HANDSHAKES = 256
_MOST_FRAGMENTS = 10_000
IDLE_PATIENCE = 120
_FIRST_HEAD_PATIENCE = 10
_READER_PATIENCE = 300


async def accept(
    listener: socket.socket, protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
) -> None:
    """For ever. It bounds the TLS handshakes, which a protocol never hears of."""
    loop = asyncio.get_running_loop()
    patience = _FIRST_HEAD_PATIENCE if tls else None
    handshakes: dict[asyncio.Task[Any], None] = {}
    listener.setblocking(False)
    while True:
        try:
            connection, _ = await loop.sock_accept(listener)
        except OSError as error:
            if not isinstance(error, ConnectionError):
                log.error("could not accept a connection: %s", error)
                await asyncio.sleep(1)
            continue
        opening = start(
            loop.connect_accepted_socket(
                protocol, connection, ssl=tls, ssl_handshake_timeout=patience
            )
        )
        handshakes[opening] = None
        opening.add_done_callback(lambda done: handshakes.pop(done, None))
        await asyncio.sleep(0)
        if len(handshakes) > _MOST_HANDSHAKES:
            oldest = next(iter(handshakes))
            del handshakes[oldest]
            oldest.cancel()


class BoundedFrames(Paced):
    """For either end of a WebSocket. It drops a peer whose frames only pile up in memory."""

    _fragments = 0

    def parse(self, data: bytes) -> None:
        super().parse(data)
        # Each ping is answered at once, even to a peer that never reads.
        if not self._paced.is_closing() and self._paced.get_write_buffer_size() > 2 * MOST_MESSAGE:
            self._paced.abort()

    def count_fragment(self, is_last: bool) -> None:
        """Empty ones count against no size."""
        self._fragments = 0 if is_last else self._fragments + 1
        if self._fragments > _MOST_FRAGMENTS:
            self._paced.abort()


class BoundedWebSocket(BoundedFrames, WebSocketsSansIOProtocol):
    def handle_cont(self, event: Any) -> None:
        self.count_fragment(event.fin)
        super().handle_cont(event)


class BoundedConnection(Paced, H11Protocol):
    """Ends a connection that does not finish a request's head, or does not read the answer."""

    _head_timer: asyncio.TimerHandle | None = None
    _reader_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.app_state = {"hang_up": self._hang_up}
        self._expect_head(_FIRST_HEAD_PATIENCE)
        if len(self.connections) > _MOST_CONNECTIONS:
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
        """A connection that serves no tenant gives way, so that holding many locks nobody out."""
        others = (each for each in self.connections if isinstance(each, BoundedConnection))
        unused = (
            each for each in others if each._is_idle() or not each.scope["state"].get("is_admitted")
        )
        leaving = next((each for each in unused if each is not self), self)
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
