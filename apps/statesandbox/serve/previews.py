"""Previews: a request for the host `PORT-ID.DOMAIN` goes to that port in that sandbox."""

from __future__ import annotations

import asyncio
import contextlib
import re
import socket
from collections.abc import AsyncIterator, Coroutine, Iterable
from typing import Any, NamedTuple

import h11
import websockets
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from . import access
from .call import Call
from .connections import MOST_MESSAGE, BoundedFrames
from .errors import Refusal, as_refusal
from .services import Services
from .tasks import start

_HOST = re.compile(r"(?P<port>[0-9]{1,5})-(?P<id>[a-z0-9]+)\.(?P<domain>.+?)\.?(:[0-9]*)?")
_E2B_PORTS = (49983, 49999)
_SILENCE = 300
_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"te", b"trailer", b"upgrade"}
_CREDENTIALS = {
    name.encode() for name in (access.KEY_HEADER, access.ACCESS_HEADER, access.TRAFFIC_HEADER)
}

RawHeaders = list[tuple[bytes, bytes]]


class Place(NamedTuple):
    port: int
    sandbox: str


def parse_host(host: str, domain: str) -> Place | None:
    match = _HOST.fullmatch(host.lower())
    if match and match["domain"] == domain.partition(":")[0].removesuffix("."):
        return Place(int(match["port"]), match["id"])
    return None


@contextlib.asynccontextmanager
async def _open(
    services: Services, request: HTTPConnection, place: Place
) -> AsyncIterator[tuple[socket.socket, RawHeaders]]:
    """A socket to the port, and the headers for it. The block ends with its key or its sandbox."""
    if place.port in _E2B_PORTS:
        raise Refusal(400, f"this port is no preview: set E2B_SANDBOX_URL to {services.url}")
    hosted = access.find_sandbox(services, place.sandbox)
    if hosted.about.is_public:
        key = None
    elif access.TRAFFIC_HEADER not in request.headers:
        raise Refusal(403, f"this preview is private: send {access.TRAFFIC_HEADER}")
    else:
        kind, header = "traffic_token", access.TRAFFIC_HEADER
        key = (await access.find_grant(services, request, hosted, kind, header)).key
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(hosted.account.previews.hold())
        request.state.is_admitted = True
        stack.callback(setattr, request.state, "is_admitted", False)
        boot = await access.wake(services, hosted, key or hosted.live(502).owner)
        for cutoff in (services.stopping, boot.ended, *([key.cutoff] if key else [])):
            await stack.enter_async_context(cutoff.guard())
        try:
            connection = stack.enter_context(await boot.sandbox.connect(place.port))
        except ConnectionError:
            raise Refusal(
                502, f"the sandbox runs, but its port is not open: {place.port}"
            ) from None
        headers = _without(request.headers.raw, _CREDENTIALS)
        if mask := hosted.about.mask_host:
            masked = mask.replace("${PORT}", str(place.port)).encode()
            headers = [(b"host", masked), *_without(headers, {b"host"})]
        yield connection, headers


def _without(headers: Iterable[tuple[bytes, bytes]], names: set[bytes]) -> RawHeaders:
    return [pair for pair in headers if pair[0] not in names and pair[0] not in _HOP_BY_HOP]


def _target(scope: Scope) -> bytes:
    return bytes(
        scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
    )


async def relay(call: Call, place: Place, send: Send) -> None:
    """Both bodies stream. Each request has a connection of its own."""
    async with _open(call.services, call.request, place) as (connection, headers):
        reader, writer = await asyncio.open_connection(sock=connection)
        peer = h11.Connection(h11.CLIENT)

        async def upload() -> None:
            """Ends when the client goes away."""
            kept = [*_without(headers, {b"expect"}), (b"connection", b"close")]
            # Simple servers expect the usual spelling.
            head = [(name.title(), value) for name, value in kept]
            target = _target(call.request.scope)
            writer.write(
                peer.send(h11.Request(method=call.request.method, target=target, headers=head))
            )
            # A server may answer, and stop reading, before the body has ended.
            with contextlib.suppress(ConnectionError, h11.LocalProtocolError):
                async for piece in call.pieces():
                    writer.write(peer.send(h11.Data(piece)))
                    await writer.drain()
                writer.write(peer.send(h11.EndOfMessage()))
            while (await call.request.receive())["type"] != "http.disconnect":
                pass

        try:
            await _until_first_ends(upload(), _download(call, peer, reader, send))
        except (h11.ProtocolError, OSError) as error:
            raise Refusal(502, f"the server on port {place.port} failed: {error!r:.200}") from None
        finally:
            writer.transport.abort()
    if not call.has_answered:
        raise Refusal(400, "the client has gone")


async def _download(
    call: Call, peer: h11.Connection, reader: asyncio.StreamReader, send: Send
) -> None:
    while not isinstance(event := peer.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            peer.receive_data(await asyncio.wait_for(reader.read(1 << 16), _SILENCE))
        elif isinstance(event, h11.Response):
            if event.status_code > 599:
                raise ConnectionError(f"the status {event.status_code}")
            call.has_answered = True
            headers = _reply_headers(event.headers)
            await send(
                {"type": "http.response.start", "status": event.status_code, "headers": headers}
            )
        elif isinstance(event, h11.Data):
            await call.write(bytes(event.data))
        elif not isinstance(event, h11.InformationalResponse):
            raise ConnectionError("no answer")
        # One read can hold thousands of tiny chunks.
        await asyncio.sleep(0)
    await call.write(b"", last=True)


def _reply_headers(headers: Iterable[tuple[bytes, bytes]]) -> RawHeaders:
    """Less what could steer a proxy in front, or set a cookie for other sandboxes' hosts."""
    given = list(headers)
    dropped = {b"transfer-encoding", b"date", b"x-sendfile"}
    if any(name == b"transfer-encoding" for name, _ in given):
        dropped.add(b"content-length")
    return [
        (name, re.sub(rb"(?i);\s*domain\s*=[^;]*", b"", value) if name == b"set-cookie" else value)
        for name, value in _without(given, dropped)
        if not name.startswith(b"x-accel-") or name == b"x-accel-buffering"
    ]


async def _until_first_ends(*works: Coroutine[Any, Any, None]) -> None:
    tasks = [start(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()


class _BoundedClient(BoundedFrames, websockets.ClientConnection):
    def process_event(self, event: Any) -> None:
        if getattr(event, "opcode", None) is websockets.Opcode.CONT:
            self.count_fragment(event.fin)
        super().process_event(event)


async def relay_websocket(
    services: Services, place: Place | None, scope: Scope, receive: Receive, send: Send
) -> None:
    client = WebSocket(scope, receive, send)
    code, reason = 1011, ""
    try:
        if place is None:
            raise Refusal(403, "only previews take WebSockets")
        async with _open(services, client, place) as (connection, headers):
            texts = [(name.decode(), value.decode("latin-1")) for name, value in headers]
            async with websockets.connect(
                f"ws://{dict(texts)['host']}{_target(scope).decode()}",
                sock=connection,
                create_connection=_BoundedClient,
                additional_headers=[
                    pair for pair in texts if pair[0] != "host" and pair[0][:14] != "sec-websocket-"
                ],
                subprotocols=scope["subprotocols"] or None,
                user_agent_header=None,
                compression=None,
                ping_interval=None,
                close_timeout=1,
                max_size=MOST_MESSAGE,
                max_queue=1,
            ) as server:
                await client.accept(server.subprotocol)
                with contextlib.suppress(websockets.ConnectionClosed):
                    await _until_first_ends(_pass_in(client, server), _pass_out(server, client))
            code, reason = _closing_code(server.close_code), server.close_reason or ""
    except (websockets.WebSocketException, WebSocketDisconnect, OSError, ValueError):
        pass
    except Exception as error:
        reason = as_refusal(error).message[:100]
    # Before the handshake has ended, this refuses it.
    with contextlib.suppress(RuntimeError, WebSocketDisconnect):
        await client.close(code, reason)


def _closing_code(code: int | None) -> int:
    """Those for "no code" and "no closing frame" may not be sent."""
    return {None: 1011, 1005: 1000, 1006: 1011}.get(code, code or 1011)


async def _pass_in(client: WebSocket, server: websockets.ClientConnection) -> None:
    while (message := await client.receive())["type"] == "websocket.receive":
        text = message.get("text")
        await server.send(message["bytes"] if text is None else text)
    await server.close(_closing_code(message.get("code")), message.get("reason") or "")


async def _pass_out(server: websockets.ClientConnection, client: WebSocket) -> None:
    async for message in server:
        await (
            client.send_text(message) if isinstance(message, str) else client.send_bytes(message)
        )
