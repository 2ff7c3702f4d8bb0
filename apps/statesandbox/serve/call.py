"""One request, as a handler sees it: who sent it, its body, and a way to stream the answer."""

from __future__ import annotations

import asyncio
import contextlib
import json
import re
from collections.abc import AsyncIterator, Mapping
from typing import TypeVar

import pydantic
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from statesandbox import aio

from .errors import Refusal
from .hosted import Boot, Hosted
from .keys import Allowance, Key
from .services import Services
from .tasks import Cutoff, alongside

MOST_BODY = 8 << 20
_MOST_API_BODY = 1 << 20
_MOST_VALUES = 5000
_BODY_PATIENCE = 60
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)

Model = TypeVar("Model", bound=pydantic.BaseModel)


def parse(model: type[Model], text: bytes) -> Model:
    # pydantic makes an error for each wrong value, so a million would hold the loop for seconds.
    if text.count(b",") > _MOST_VALUES:
        bare, strings = _STRING.subn(b"", text, 2 * _MOST_VALUES)
        if strings == 2 * _MOST_VALUES or bare.count(b",") > _MOST_VALUES:
            raise Refusal(413, f"the body has over {_MOST_VALUES:,} values")
    try:
        return model.model_validate_json(text or b"{}")
    except pydantic.ValidationError as error:
        raise _invalid(error) from None


def _invalid(error: pydantic.ValidationError) -> Refusal:
    """It leaves out the value, which may be a secret."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))[:200] or "the body"
    return Refusal(400, f"{place}: {first['msg']}")


def to_json(value: object) -> bytes:
    # A name that is not UTF-8 has lone surrogates, which no client could read.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


class Call:
    # Set as the request is authenticated. The last three are for the routes into a sandbox.
    key: Key
    hosted: Hosted
    boot: Boot
    sandbox: aio.Sandbox

    def __init__(self, services: Services, scope: Scope, receive: Receive, send: Send) -> None:
        self.services = services
        self.request = Request(scope, receive)
        self.headers = self.request.headers
        self.has_answered = False
        # What lasts until the request ends.
        self.cleanup = contextlib.AsyncExitStack()
        self._send = send

    def named(self) -> Hosted:
        """The sandbox whose id is in the path."""
        return self.services.sandboxes.get(self.key.account, self.request.path_params["id"])

    def query(self, model: type[Model]) -> Model:
        try:
            given = self.request.query_params
            return model.model_validate({name: ",".join(given.getlist(name)) for name in given})
        except pydantic.ValidationError as error:
            raise _invalid(error) from None

    async def pieces(self, patience: float | None = _BODY_PATIENCE) -> AsyncIterator[bytes]:
        """The body, as it arrives."""
        stream = self.request.stream()
        while True:
            try:
                async with asyncio.timeout(patience):
                    piece = await anext(stream, None)
            except TimeoutError:
                raise Refusal(408, f"nothing more of the body came for {patience} s") from None
            except ClientDisconnect:
                raise Refusal(400, "the body broke off") from None
            if piece is None:
                return
            if piece:
                yield piece

    async def body(self) -> bytes:
        """All of it. The key is checked again at its end, which may come much later."""
        most = MOST_BODY if hasattr(self, "sandbox") else _MOST_API_BODY
        too_large = Refusal(413, f"the body is over {most >> 20} MiB")
        if int(self.headers.get("content-length", 0)) > most:
            raise too_large
        if self.headers.get("content-encoding", "identity") != "identity":
            raise Refusal(415, "only the content of files may be compressed")
        body = bytearray()
        async with contextlib.AsyncExitStack() as reading:
            await reading.enter_async_context(self.key.cutoff.guard())
            async for piece in self.pieces():
                reading.enter_context(self.key.account.bodies.hold(len(piece)))
                body += piece
                if len(body) > most:
                    raise too_large
        self.cleanup.enter_context(self.key.account.bodies.hold(len(body)))
        await self.key.verify()
        return bytes(body)

    async def read(self, model: type[Model]) -> Model:
        return parse(model, await self.body())

    async def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """Sends the answer's head. `write` sends its body."""
        self.has_answered = True
        # A browser must never run a sandbox's content on the API's origin.
        safe = {"x-content-type-options": "nosniff", "cache-control": "no-store", **headers}
        raw = [(name.encode(), value.encode()) for name, value in safe.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": raw})

    async def write(self, data: bytes, last: bool = False) -> None:
        """Waits while the client is slow."""
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def answer(self, value: object, status: int = 200, **headers: str) -> None:
        """All of the answer, in JSON; with None it has no body."""
        body = b"" if value is None else to_json(value)
        head = {name.replace("_", "-"): text for name, text in headers.items()}
        if status != 204:
            head |= {"content-type": "application/json", "content-length": str(len(body))}
        await self.begin(status, head)
        await self.write(body, last=True)

    def admit(self, allowance: Allowance) -> None:
        """Counts the request against a tenant. Until then, its connection may have to give way."""
        self.cleanup.enter_context(allowance.hold())
        self.request.state.is_admitted = True
        self.cleanup.callback(setattr, self.request.state, "is_admitted", False)

    def hang_up(self) -> None:
        """Breaks the answer off, so that the client cannot take it for a whole one."""
        self.request.state.hang_up()

    @contextlib.asynccontextmanager
    async def while_connected(self) -> AsyncIterator[None]:
        """Cancels the block if the client goes away. The body must have been read."""
        gone = Cutoff()

        async def listen() -> None:
            while (await self.request.receive())["type"] != "http.disconnect":
                pass
            gone.cut(Refusal(400, "the client has gone"))

        with alongside(listen()):
            async with gone.guard():
                yield
