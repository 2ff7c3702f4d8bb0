"""The ASGI application: it tells previews from the API, and turns errors into answers."""

from __future__ import annotations

import re

import starlette.routing
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from . import previews, rpc
from .call import Call
from .errors import Refusal, as_refusal, unsupported
from .routes import ROUTES
from .routing import Route
from .services import Services

MOST_HEAD = 64 << 10
_MOST_PARAMETERS = 100

_RPC_SERVICES = ("/process.Process/", "/filesystem.Filesystem/")


class App:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._table: list[tuple[re.Pattern[str], Route]] = [
            (starlette.routing.compile_path(each.path)[0], each) for each in ROUTES
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A preview's host reaches no route of the API, whatever its path.
        place = previews.parse_host(Headers(scope=scope).get("host", ""), self._services.domain)
        if scope["type"] == "websocket":
            return await previews.relay_websocket(self._services, place, scope, receive, send)
        call = Call(self._services, scope, receive, send)
        is_admitted = False
        try:
            async with call.cleanup:
                _check_head(scope)
                if place:
                    return await previews.relay(call, place, send)
                if scope["query_string"].count(b"&") > _MOST_PARAMETERS:
                    raise Refusal(400, f"the query has over {_MOST_PARAMETERS} parameters")
                route = self._find(scope)
                await route.access(call)
                if route.scopes:
                    call.key.require(*route.scopes)
                is_admitted = True
                await route.handler(call)
        except Exception as error:
            await _refuse(call, as_refusal(error), is_admitted)

    def _find(self, scope: Scope) -> Route:
        for pattern, route in self._table:
            if route.method == scope["method"] and (match := pattern.fullmatch(scope["path"])):
                scope["path_params"] = match.groupdict()
                return route
        # Not 404, which clients take for a sandbox or a file that is gone.
        raise unsupported(f"{scope['method']} {scope['path'][:200]!r}")


def _check_head(scope: Scope) -> None:
    size = sum(len(name) + len(value) for name, value in scope["headers"])
    if size + len(scope["raw_path"]) + len(scope["query_string"]) > MOST_HEAD:
        raise Refusal(431, f"the request's head is over {MOST_HEAD >> 10} KiB")


async def _refuse(call: Call, refusal: Refusal, is_admitted: bool) -> None:
    is_rpc = call.request.scope["path"].startswith(_RPC_SERVICES)
    if call.has_answered and refusal.status == 502:
        # Clients take a broken stream, and then bad health, to mean that the sandbox has ended.
        call.hang_up()
    elif is_rpc and is_admitted and call.headers.get("content-type") == rpc.STREAM_TYPE:
        await rpc.end(call, refusal)
    elif call.has_answered:
        call.hang_up()
    else:
        body = {"code": refusal.rpc_code if is_rpc else refusal.status, "message": refusal.message}
        # Clients would also try again after 429 and 502, which a moment does not cure.
        await call.answer(body, refusal.status, should_retry=str(refusal.status == 503).lower())
