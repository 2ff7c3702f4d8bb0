"""Keeps one connection's input from holding the event loop.

asyncio reads 256 KiB at a time. In tiny chunks or frames, that takes a parser most of a second.
"""

from __future__ import annotations

import asyncio
import time
from typing import Any

_SLICE = 4096
_TURN = 0.002


class Paced(asyncio.Protocol):
    """Mixed into a protocol, it passes the input on in slices, and lets others in between."""

    _paced: _PacedTransport

    def connection_made(self, transport: Any) -> None:
        # An upgrade hands the same transport to the next protocol.
        is_paced = isinstance(transport, _PacedTransport)
        paced: Any = transport if is_paced else _PacedTransport(transport)
        self._paced = paced
        super().connection_made(paced)

    def data_received(self, data: bytes) -> None:
        self._paced.feed(self, data)

    def parse(self, data: bytes) -> None:
        super().data_received(data)


class _PacedTransport:
    """It reads nothing more while input waits, whatever its protocol asks for."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._waiting = bytearray()
        self._is_held = False
        self._is_parsing = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def pause_reading(self) -> None:
        self._is_held = True
        self._transport.pause_reading()

    def resume_reading(self) -> None:
        self._is_held = False
        if not self._waiting and not self._transport.is_closing():
            self._transport.resume_reading()

    def feed(self, protocol: Paced, data: bytes) -> None:
        if self._is_parsing or (len(data) <= _SLICE and not self._waiting):
            protocol.parse(data)
            return
        was_idle = not self._waiting
        self._waiting += data
        if was_idle:
            self._take_turn()

    def _take_turn(self) -> None:
        until = time.monotonic() + _TURN
        while self._waiting and not self._transport.is_closing():
            if time.monotonic() > until:
                self._transport.pause_reading()
                asyncio.get_running_loop().call_soon(self._take_turn)
                return
            piece = bytes(self._waiting[:_SLICE])
            del self._waiting[:_SLICE]
            protocol: Any = self._transport.get_protocol()
            self._is_parsing = True
            try:
                protocol.parse(piece)
            except Exception:
                self._transport.abort()
                raise
            finally:
                self._is_parsing = False
        if not self._is_held:
            self.resume_reading()
