"""Who may use a route. Each function here authenticates one kind of request, or refuses it."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import hmac
import time
from collections.abc import AsyncIterator

from starlette.requests import HTTPConnection

from .call import Call
from .errors import Refusal, no_sandbox
from .hosted import PAUSED, Boot, Grant, Hosted
from .keys import Key
from .sandboxes import DEFAULT_TIMEOUT
from .services import Services

ACCESS_HEADER = "x-access-token"
TRAFFIC_HEADER = "e2b-traffic-access-token"
KEY_HEADER = "x-api-key"


@contextlib.asynccontextmanager
async def _login(services: Services, request: HTTPConnection) -> AsyncIterator[None]:
    """Around the check of a credential that may be wrong."""
    address = request.client.host if request.client else ""
    if services.is_behind_proxy and (hops := request.headers.getlist("x-forwarded-for")):
        # Only the last is the proxy's own word.
        address = hops[-1].rpartition(",")[2].strip()[:64]
    is_throttled = await services.logins.take_turn(address)
    try:
        yield
    except Refusal:
        if is_throttled:
            raise services.logins.refusal() from None
        raise
    services.logins.forgive(address)


def _admit(call: Call, key: Key) -> None:
    call.key = key
    call.admit(key.account.requests)


async def anyone(call: Call) -> None:
    """For a route that tells nothing."""


async def operator(call: Call) -> None:
    given = call.headers.get("authorization", "").encode()
    async with _login(call.services, call.request):
        if not hmac.compare_digest(given, f"Bearer {call.services.metrics_key}".encode()):
            raise Refusal(401, "send the state directory's serve/metrics-key as a bearer token")


async def api_key(call: Call) -> None:
    token, keys = call.headers.get(KEY_HEADER), call.services.keys
    if not token:
        raise Refusal(401, "the request has no X-API-Key")
    if key := keys.in_use(token):
        await key.verify()
    else:
        async with _login(call.services, call.request):
            key = await keys.authenticate(token)
    _admit(call, key)


async def access_token(call: Call) -> None:
    await _enter_named(call, "access_token", ACCESS_HEADER)


async def either_token(call: Call) -> None:
    """For the interpreter's contexts, with which clients send only the traffic token."""
    if ACCESS_HEADER in call.headers:
        await access_token(call)
    else:
        await _enter_named(call, "traffic_token", TRAFFIC_HEADER)


async def token_or_signature(call: Call) -> None:
    """A signed URL names no sandbox, so it is found by its signature."""
    query = call.request.query_params
    if "signature" not in query:
        return await access_token(call)
    operation = "write" if call.request.method == "POST" else "read"
    signed = f"{query.get('path', '')}:{operation}:{query.get('username', '')}:"
    expiry = query.get("signature_expiration")
    async with _login(call.services, call.request):
        if expiry is not None and not (
            expiry.isascii() and expiry.isdecimal() and len(expiry) < 20
        ):
            raise Refusal(401, "signature_expiration is not a time")
        hosted, grant = _find_signer(call.services, signed, expiry, query["signature"])
    if expiry is not None and int(expiry) < time.time():
        raise Refusal(401, "signature is already expired")
    await _enter(call, hosted, grant)


def _find_signer(
    services: Services, signed: str, expiry: str | None, signature: str
) -> tuple[Hosted, Grant]:
    start, given = hashlib.sha256(signed.encode()), signature.encode()
    for hosted in services.sandboxes.by_id.values():
        for grant in hosted.grants.values():
            whole = start.copy()
            whole.update(f"{grant.access_token}{'' if expiry is None else f':{expiry}'}".encode())
            if hmac.compare_digest(b"v1_" + base64.b64encode(whole.digest()).rstrip(b"="), given):
                return hosted, grant
    raise Refusal(401, "the signature is not that of any sandbox")


async def end_at_pause(call: Call) -> None:
    """For a request that changes files. A pause cancels it, since the save could miss them."""
    await call.cleanup.enter_async_context(call.boot.pausing.guard())


async def find_grant(
    services: Services, request: HTTPConnection, hosted: Hosted, kind: str, header: str
) -> Grant:
    if grant := hosted.find_grant(kind, request.headers.get(header, "")):
        await grant.key.verify()
        return grant
    if not hosted.boot:
        # Grants do not survive a restart, so this may be a client that was right before it.
        raise no_sandbox(502, hosted.id, PAUSED)
    async with _login(services, request):
        raise Refusal(401, f"{header} is missing, or is not this sandbox's")


def find_sandbox(services: Services, id: str) -> Hosted:
    if hosted := services.sandboxes.by_id.get(id):
        return hosted
    raise no_sandbox(502, id)


async def wake(services: Services, hosted: Hosted, key: Key) -> Boot:
    """Its boot, if it runs or resumes on use."""
    if not hosted.is_running and hosted.about.resumes_on_use and key.has("run"):
        await services.sandboxes.connect(hosted, key, DEFAULT_TIMEOUT)
    boot = hosted.live(502)
    if boot.sandbox.close_reason is not None:
        raise no_sandbox(502, hosted.id)
    if not hosted.is_running:
        raise no_sandbox(502, hosted.id, PAUSED)
    return boot


async def _enter_named(call: Call, kind: str, header: str) -> None:
    if "e2b-sandbox-id" not in call.headers:
        raise Refusal(401, "the request has no E2b-Sandbox-Id")
    hosted = find_sandbox(call.services, call.headers["e2b-sandbox-id"])
    await _enter(call, hosted, await find_grant(call.services, call.request, hosted, kind, header))


async def _enter(call: Call, hosted: Hosted, grant: Grant) -> None:
    """The rest of the request is cancelled if its key, its sandbox or the server ends."""
    _admit(call, grant.key)
    grant.key.cutoff.check()
    call.hosted, call.boot = hosted, await wake(call.services, hosted, grant.key)
    call.sandbox = hosted.handle(grant.key, 502)
    for cutoff in (call.services.stopping, call.boot.ended, grant.key.cutoff):
        await call.cleanup.enter_async_context(cutoff.guard())


async def health(call: Call) -> None:
    """The server's own health is open to anyone, and a sandbox's is not. Neither wakes one."""
    if "e2b-sandbox-id" in call.headers:
        hosted = find_sandbox(call.services, call.headers["e2b-sandbox-id"])
        grant = await find_grant(call.services, call.request, hosted, "access_token", ACCESS_HEADER)
        if not hosted.is_running:
            raise no_sandbox(502, hosted.id, PAUSED)
        await wake(call.services, hosted, grant.key)
