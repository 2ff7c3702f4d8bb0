"""Creating, finding, changing and ending sandboxes."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import time
import urllib.parse
from typing import Annotated, Any, Literal

import pydantic

import statesandbox as ss

from .. import access
from ..call import Call, parse
from ..errors import Refusal, as_refusal, unsupported
from ..hosted import Boot, Description, Hosted
from ..network import Network
from ..routing import Routes
from ..sandboxes import DEFAULT_TIMEOUT
from ..wire import ENVD_VERSION, Message, instant
from .paging import Page, answer_page

routes = Routes(access.api_key, "run")

Seconds = Annotated[int, pydantic.Field(ge=0, le=10**9)]
Count = Annotated[int, pydantic.Field(ge=1, le=1 << 30)]


class _AutoResume(Message):
    enabled: bool = False


class _Size(Message):
    cpu_count: Count | None = None
    memory_mb: Count | None = pydantic.Field(None, alias="memoryMB")


class _New(_Size):
    template: str = pydantic.Field("base", alias="templateID", max_length=512)
    timeout: Seconds = DEFAULT_TIMEOUT
    metadata: dict[str, str] = {}
    env_vars: dict[str, str] = {}
    network: Network = Network()
    allow_internet_access: bool | None = pydantic.Field(None, alias="allow_internet_access")
    auto_pause: bool = False
    auto_pause_memory: bool = True
    auto_resume: _AutoResume = _AutoResume()
    paused_retention_seconds: Seconds | None = None
    iam: Any = None
    volume_mounts: Any = None


def _summary(hosted: Hosted) -> dict[str, Any]:
    about = hosted.about
    return {
        "sandboxID": hosted.id,
        "templateID": about.template,
        "alias": about.alias,
        "clientID": "statesandbox",
        "envdVersion": ENVD_VERSION,
        "cpuCount": about.cpus,
        "memoryMB": about.memory >> 20,
    }


def _connection(call: Call, hosted: Hosted) -> dict[str, Any]:
    grant = hosted.grant(call.key)
    return _summary(hosted) | {
        "domain": call.services.domain,
        "envdAccessToken": grant.access_token,
        "trafficAccessToken": grant.traffic_token,
    }


def _state(hosted: Hosted) -> str:
    return "running" if hosted.is_running else "paused"


def _listing(hosted: Hosted) -> dict[str, Any]:
    about = hosted.about
    expires = None
    is_kept = not hosted.is_running and about.time_left is None
    if is_kept and about.retention is not None and about.paused_at:
        expires = instant(about.paused_at + about.retention)
    return _summary(hosted) | {
        "startedAt": instant(about.started),
        "endAt": instant(hosted.ends),
        "diskSizeMB": about.disk >> 20,
        "state": _state(hosted),
        "metadata": about.metadata,
        "pausedRetentionSeconds": about.retention,
        "expiresAt": expires,
    }


@routes.add("POST", "/v2/sandboxes", "/sandboxes")
async def create(call: Call) -> None:
    body = await call.body()
    new = parse(_New, body)
    if (given := call.headers.get("idempotency-key")) is None:
        return await call.answer(_connection(call, await _create(call, new)), 201)
    name, digest = hashlib.sha256(given.encode()).hexdigest(), hashlib.sha256(body).hexdigest()
    async with call.key.account.turns.setdefault(name, asyncio.Lock()):
        earlier = call.services.sandboxes.of(call.key.account)
        hosted = next((each for each in earlier if each.about.request[0] == name), None)
        if hosted is None:
            hosted = await _create(call, new)
            hosted.about.request = name, digest
        elif hosted.about.request[1] != digest:
            raise Refusal(409, "this Idempotency-Key came with another request before")
    await call.answer(_connection(call, hosted), 201)


async def _create(call: Call, new: _New) -> Hosted:
    for name in ("iam", "volume_mounts"):
        if getattr(new, name):
            raise unsupported(name)
    templates, account = call.services.templates, call.key.account
    template, origin = await templates.resolve(account, new.template)
    origin = origin.model_copy(update={"env": origin.env | new.env_vars})
    origin.check_length()
    origin.memory = new.memory_mb << 20 if new.memory_mb else origin.memory
    origin.cpus = new.cpu_count or origin.cpus
    await templates.check_size(account, origin)
    network = new.network
    if new.allow_internet_access is False:
        network = network.model_copy(update={"allow_internet_access": False})
    about = Description(
        account=account.id,
        template=template,
        alias=new.template,
        origin=origin,
        metadata=new.metadata,
        allow=network.allow(call.key),
        is_public=network.allow_public_traffic is not False,
        mask_host=network.mask_request_host,
        pauses_at_timeout=new.auto_pause,
        timeout_keeps_processes=new.auto_pause_memory,
        resumes_on_use=new.auto_resume.enabled,
        retention=new.paused_retention_seconds,
    )
    try:
        return await call.services.sandboxes.create(call.key, about, network.secrets(), new.timeout)
    except ss.SandboxError as error:
        # A registry's refusal is not about the client's key, and an image that the tenant may not
        # use is as good as absent.
        is_about_image = error.step == "images" or any(
            words in str(error) for words in ("image", "pull ")
        )
        if origin.image == new.template and is_about_image and not isinstance(error, ss.Busy):
            raise Refusal(404, f"template '{new.template}' not found: {error}") from None
        raise


class _Filter(Page):
    metadata: str = ""
    state: str = pydantic.Field("running,paused", pattern=r"^((running|paused),?)+$")
    template: str | None = None
    started_after: pydantic.AwareDatetime | None = None
    order: Literal["asc", "desc"] = "desc"


@routes.add("GET", "/v2/sandboxes", "/sandboxes")
async def list_sandboxes(call: Call) -> None:
    wanted = call.query(_Filter)
    # The clients quote each name and value before they encode the whole.
    metadata = {
        urllib.parse.unquote(name): urllib.parse.unquote(value)
        for name, value in urllib.parse.parse_qsl(wanted.metadata, keep_blank_values=True)
    }
    states = wanted.state.split(",") if "/v2/" in call.request.url.path else ["running"]
    since = wanted.started_after.timestamp() if wanted.started_after else 0
    found = [
        hosted
        for hosted in call.services.sandboxes.of(call.key.account)
        if metadata.items() <= hosted.about.metadata.items()
        and _state(hosted) in states
        and wanted.template in (None, hosted.about.template, hosted.about.alias)
        and round(hosted.about.started, 6) >= since
    ]
    sign = 1 if wanted.order == "asc" else -1
    await answer_page(call, wanted, found, lambda one: (sign * one.about.started, one.id), _listing)


@routes.add("GET", "/sandboxes/{id}")
async def describe(call: Call) -> None:
    hosted = call.named()
    about = hosted.about
    options = hosted.boot.sandbox.options if hosted.boot else {}
    allow = options.get("allow", about.allow)
    if allow is None:
        allow = (await hosted.account.settings()).allow
    hosts = [host for secret in options.get("secrets", {}).values() for host in secret["hosts"]]
    network = {
        "allowOut": allow,
        "denyOut": ["0.0.0.0/0"],
        "allowPublicTraffic": about.is_public,
        # A secret's value is never given back.
        "rules": {host.removesuffix(":443"): [{}] for host in hosts},
        **({"maskRequestHost": about.mask_host} if about.mask_host else {}),
    }
    lifecycle = {
        "onTimeout": "pause" if about.pauses_at_timeout else "kill",
        "autoResume": about.resumes_on_use,
    }
    more = {"allowInternetAccess": bool(allow), "network": network, "lifecycle": lifecycle}
    await call.answer(_listing(hosted) | _connection(call, hosted) | more)


@routes.add("DELETE", "/sandboxes/{id}")
async def kill(call: Call) -> None:
    await call.services.sandboxes.kill(call.named())
    await call.answer(None, 204)


class _Connect(_Size):
    timeout: Seconds = DEFAULT_TIMEOUT
    memory: bool = True


@routes.add("POST", "/v2/sandboxes/{id}/connect", "/sandboxes/{id}/connect")
async def connect(call: Call) -> None:
    hosted, wanted = call.named(), await call.read(_Connect)
    if wanted.cpu_count or wanted.memory_mb:
        raise unsupported("resizing a sandbox")
    resumed = await call.services.sandboxes.connect(
        hosted, call.key, wanted.timeout, reboot=not wanted.memory
    )
    await call.answer(_connection(call, hosted), 201 if resumed else 200)


class _Timeout(Message):
    timeout: Seconds


@routes.add("POST", "/sandboxes/{id}/timeout")
async def set_timeout(call: Call) -> None:
    hosted, wanted = call.named(), await call.read(_Timeout)
    async with call.services.sandboxes.changing(hosted):
        call.services.sandboxes.set_timeout(hosted.running(404), wanted.timeout)
    await call.answer(None, 204)


class _Pause(Message):
    memory: bool = True


@routes.add("POST", "/sandboxes/{id}/pause")
async def pause(call: Call) -> None:
    hosted, wanted = call.named(), await call.read(_Pause)
    await call.services.sandboxes.pause(hosted, keep_processes=wanted.memory)
    await call.answer(None, 204)


class _Retention(Message):
    paused_retention_seconds: Seconds | None = None


@routes.add("PUT", "/sandboxes/{id}/paused-retention")
async def set_retention(call: Call) -> None:
    hosted, wanted = call.named(), await call.read(_Retention)
    async with call.services.sandboxes.changing(hosted):
        await call.services.sandboxes.update(hosted, retention=wanted.paused_retention_seconds)
    await call.answer(None, 204)


@routes.add("PUT", "/sandboxes/{id}/network")
async def update_network(call: Call) -> None:
    hosted, network = call.named(), await call.read(Network)
    if network.allow_public_traffic is not None or network.mask_request_host:
        raise unsupported("changing a running sandbox's previews")
    allow, secrets = network.allow(call.key), network.secrets()
    async with call.services.sandboxes.changing(hosted):
        if hosted.boot or secrets:
            names = (await hosted.account.settings()).allow if allow is None else allow
            await hosted.handle(call.key, 409).update(allow=names, secrets=secrets)
        await call.services.sandboxes.update(hosted, allow=allow)
    await call.answer(None, 204)


class _Fork(Message):
    timeout: Seconds = DEFAULT_TIMEOUT
    count: int = pydantic.Field(1, ge=1, le=100)


@routes.add("POST", "/sandboxes/{id}/fork")
async def fork(call: Call) -> None:
    """The parent stands still meanwhile, so that all the forks have the same files."""
    parent, wanted = call.named(), await call.read(_Fork)
    call.key.require("checkpoints")
    results: list[object] = []
    async with call.services.sandboxes.changing(parent), contextlib.AsyncExitStack() as stack:
        boot = parent.live(409)
        if parent.is_running and wanted.count > 1:
            await boot.sandbox.pause()
            stack.push_async_callback(boot.sandbox.resume)
        for _ in range(wanted.count):
            try:
                child = await call.services.sandboxes.fork(call.key, parent, wanted.timeout)
                results.append({"sandbox": _connection(call, child)})
            except (ss.SandboxError, Refusal) as error:
                refusal = as_refusal(error)
                failure = {"error": {"code": refusal.status, "message": refusal.message}}
                results += [failure] * (wanted.count - len(results))
                break
    await call.answer(results, 201)


class _Period(Message):
    start: int = 0
    end: int = 1 << 62


@routes.add("GET", "/sandboxes/{id}/metrics")
async def metrics(call: Call) -> None:
    """A sample is taken when a client asks, so that nobody pays for those that go unread."""
    hosted, period = call.named(), call.query(_Period)
    boot = hosted.boot
    if boot and (not boot.samples or boot.samples[-1]["timestampUnix"] < int(time.time())):
        boot.samples.append(_sample(hosted, boot, await hosted.handle(call.key, 404).usage()))
    # Clients round the period's end down to a second.
    samples = boot.samples if boot else ()
    await call.answer(
        [one for one in samples if period.start <= one["timestampUnix"] <= period.end + 1]
    )


def _sample(hosted: Hosted, boot: Boot, usage: ss.Record) -> dict[str, Any]:
    (then, used), now = boot.cpu_mark, time.monotonic()
    boot.cpu_mark = now, usage.cpu_time
    share = (usage.cpu_time - used) / (now - then) / hosted.about.cpus
    return {
        "timestamp": instant(int(time.time())),
        "timestampUnix": int(time.time()),
        "cpuCount": hosted.about.cpus,
        "cpuUsedPct": round(100 * min(max(share, 0), 1), 2),
        "memUsed": usage.memory,
        "memTotal": hosted.about.memory,
        "memCache": 0,
        "diskUsed": usage.disk,
        "diskTotal": hosted.about.disk,
    }
