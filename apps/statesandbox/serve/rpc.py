"""Connect RPC in JSON, which the process and file system services speak.

A stream is a run of frames: a byte of flags, a length in four bytes, and a message.
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
import struct
from collections.abc import AsyncGenerator, AsyncIterator

from .call import MOST_BODY, Call, Model, parse, to_json
from .errors import Refusal
from .tasks import alongside

STREAM_TYPE = "application/connect+json"

_HEAD = struct.Struct(">BI")
_END = 2
_KEEPALIVE_EVERY = 30


def user_of(call: Call) -> str | None:
    """The user that the call names, as the name in basic authentication."""
    scheme, _, credentials = call.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return None
    try:
        name = base64.b64decode(credentials, validate=True).decode()
    except ValueError:
        raise Refusal(400, "Authorization: expected a user's name and ':', in base64") from None
    return call.boot.users.choose(name.partition(":")[0])


def timeout_of(call: Call) -> float | None:
    text = call.headers.get("connect-timeout-ms", "0")
    if not (text.isascii() and text.isdecimal() and len(text) <= 10):
        raise Refusal(400, "Connect-Timeout-Ms: expected up to 10 digits")
    return int(text) / 1000 or None


@contextlib.asynccontextmanager
async def deadline(call: Call) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout_of(call)):
            yield
    except TimeoutError:
        raise Refusal(408, "the call's time is up") from None


async def messages(
    call: Call, model: type[Model], patient: bool = False
) -> AsyncGenerator[Model, None]:
    """Those of a stream from the client. If `patient`, it may fall silent for any time."""
    held = bytearray()
    with contextlib.ExitStack() as holding:
        async for piece in call.pieces(None) if patient else call.pieces():
            held += piece
            while len(held) >= _HEAD.size:
                flags, size = _HEAD.unpack_from(held)
                if flags or size > MOST_BODY:
                    raise Refusal(400, f"expected a plain frame of {MOST_BODY >> 20} MiB at most")
                if len(held) < _HEAD.size + size:
                    break
                yield parse(model, bytes(held[_HEAD.size : _HEAD.size + size]))
                del held[: _HEAD.size + size]
            holding.close()
            holding.enter_context(call.key.account.bodies.hold(len(held)))
    if held:
        raise Refusal(400, "the stream ends in the middle of a frame")


async def only_message(call: Call, model: type[Model]) -> Model:
    found = None
    async with contextlib.aclosing(messages(call, model)) as stream:
        async for message in stream:
            if found is not None:
                raise Refusal(400, "expected one message, and got more")
            found = message
    if found is None:
        raise Refusal(400, "expected a message")
    return found


def _frame(flags: int, message: object) -> bytes:
    text = to_json(message)
    return _HEAD.pack(flags, len(text)) + text


async def _write(call: Call, frames: bytes, last: bool) -> None:
    if not call.has_answered:
        await call.begin(200, {"content-type": STREAM_TYPE, "x-accel-buffering": "no"})
    await call.write(frames, last)


async def send(call: Call, message: object) -> None:
    await _write(call, _frame(0, message), False)


async def end(call: Call, refusal: Refusal | None = None, last: object = None) -> None:
    """Sends the `last` message, if any, and the frame that says how the call went."""
    outcome = {"error": {"code": refusal.rpc_code, "message": refusal.message}} if refusal else {}
    await _write(call, (b"" if last is None else _frame(0, last)) + _frame(_END, outcome), True)


@contextlib.asynccontextmanager
async def kept_alive(call: Call, keepalive: object) -> AsyncIterator[None]:
    """For a stream that may be silent for long. It is cancelled if the client goes away."""

    async def repeat() -> None:
        while True:
            await asyncio.sleep(_KEEPALIVE_EVERY)
            await send(call, keepalive)

    with alongside(repeat()):
        async with call.while_connected():
            yield
