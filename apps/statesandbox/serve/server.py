"""Starts the server, and stops it so that no sandbox's files are lost."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import resource
import secrets
import signal
import socket
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

import uvicorn

import statesandbox as ss
from statesandbox import aio

from . import base_image
from .app import MOST_HEAD, App
from .builds import Builds
from .connections import IDLE_PATIENCE, MOST_MESSAGE, BoundedConnection, BoundedWebSocket, accept
from .errors import UNCHECKED, Refusal, log
from .keys import Keys
from .records import Records
from .sandboxes import Sandboxes
from .services import Services
from .settings import Settings
from .tasks import start
from .templates import Templates
from .uploads import Uploads, disk_floor

LOCAL_TENANT = "local"

_LOCAL_SCOPES = ["run", "files", "checkpoints", "images", "network"]
_GRACE = 5


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again as it returns, before the sandboxes are saved."""
        yield


async def serve(
    settings: Settings,
    on_ready: Callable[[dict[str, str]], None],
    state_dir: str | None = None,
    config: str | None = None,
) -> bool:
    """Serves until SIGTERM or SIGINT, and gives whether every sandbox was then saved.

    `on_ready` gets the variables that a client needs.
    """
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 1 << 17), most_files))
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(settings.bind())
        url, domain = settings.public_url(listener), settings.preview_domain(listener)
        async with aio.Runtime(state_dir, config) as plain:
            report = await plain.doctor()
            records = Records(Path(report["state"]["path"]))
            stack.callback(records.close)
            configuration = await base_image.configure(plain, config, report["images"])
        runtime = await stack.enter_async_context(aio.Runtime(state_dir, configuration))
        variables = {"E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_DOMAIN": domain}
        if settings.local_key:
            variables["E2B_API_KEY"] = await _local_key(runtime, records)
        keys = Keys(runtime)
        await keys.refresh_accounts()
        sandboxes = Sandboxes(runtime, records, keys.accounts)
        templates = Templates(runtime, records, configuration)
        builds = Builds(templates, Uploads(records.folder / "uploads", disk_floor(configuration)))
        services = Services(
            runtime,
            keys,
            sandboxes,
            templates,
            builds,
            url,
            domain,
            _metrics_key(records),
            settings.behind_proxy,
        )
        try:
            await _listen(services, settings, listener, lambda: on_ready(variables))
        finally:
            all_saved, _ = await asyncio.gather(sandboxes.save_all(), builds.close())
    return all_saved


async def _listen(
    services: Services, settings: Settings, listener: socket.socket, on_start: Callable[[], None]
) -> None:
    config = uvicorn.Config(
        App(services),
        http=BoundedConnection,
        ws=BoundedWebSocket,
        ws_max_size=MOST_MESSAGE,
        ws_per_message_deflate=False,
        interface="asgi3",
        lifespan="off",
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        proxy_headers=False,
        h11_max_incomplete_event_size=MOST_HEAD,
        timeout_keep_alive=IDLE_PATIENCE,
        timeout_graceful_shutdown=_GRACE,
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
    )
    try:
        config.load()
    except OSError as error:
        raise ss.InvalidArgument(f"cannot use --tls-cert and --tls-key: {error}") from None
    server = _Server(config)
    accepting = start(
        accept(listener, lambda: BoundedConnection(config, server.server_state, {}), config.ssl)
    )

    def stop() -> None:
        server.should_exit = True
        accepting.cancel()
        # So that clients are refused, and do not wait in its queue while the sandboxes are saved.
        accepting.add_done_callback(lambda _: listener.close())
        services.stopping.cut(Refusal(502, "the server is stopping"))

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    chores = [
        start(_every(0.5, services.keys.verify_all)),
        start(_every(0.5, services.sandboxes.sweep)),
        start(_every(60, services.builds.uploads.sweep)),
        start(_every(10, _return_free_memory)),
        start(_every(60, lambda: _collect_garbage(services))),
    ]
    try:
        on_start()
        await server.serve([])
    finally:
        for chore in chores:
            chore.cancel()


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except Exception:
            log.exception("the server's upkeep failed")


async def _return_free_memory() -> None:
    """glibc keeps what the library's many threads have freed, so the server would seem to leak."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        await asyncio.to_thread(trim, 0)


async def _collect_garbage(services: Services) -> None:
    """Frees what deleted saves, snapshots and templates held."""
    for account in (await services.keys.refresh_accounts()).values():
        if account.has_garbage:
            account.has_garbage = False
            steward = await account.steward()
            await steward.checkpoints.gc()
            with contextlib.suppress(ss.Busy, ss.Unsupported):
                await steward.images.gc()


async def _local_key(runtime: aio.Runtime, records: Records) -> str:
    """The same at each start, until it is revoked."""
    key = records.read_secret("local-key")
    if key:
        try:
            await runtime.client(key).identity()
            return key
        except (ss.Unauthenticated, ss.InvalidArgument) as error:
            if error.step == UNCHECKED:
                raise
    if all(tenant.name != LOCAL_TENANT for tenant in await runtime.tenants.list()):
        await runtime.tenants.create(
            LOCAL_TENANT, sandboxes=None, commands=None, pools=["*"], images=["*"]
        )
    key = (await runtime.tokens.issue(LOCAL_TENANT, _LOCAL_SCOPES, None)).replace("sbx_", "e2b_")
    records.write_secret("local-key", key)
    return key


def _metrics_key(records: Records) -> str:
    if not records.read_secret("metrics-key"):
        records.write_secret("metrics-key", secrets.token_hex(32))
    return records.read_secret("metrics-key")
