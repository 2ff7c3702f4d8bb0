"""For whoever runs the server: its health, its metrics, and the description of our own routes."""

from __future__ import annotations

import collections
import importlib.resources

from .. import access
from ..call import Call
from ..routing import Routes

routes = Routes(access.anyone)


@routes.add("GET", "/health", access=access.health)
async def health(call: Call) -> None:
    """With `E2b-Sandbox-Id` it asks for that sandbox's. Otherwise the runtime must answer."""
    if "e2b-sandbox-id" in call.headers:
        return await call.answer(None, 204)
    pools = await call.services.runtime.pools.list()
    is_well = not any(pool.problem for pool in pools if pool.name == "default")
    await call.answer({"ok": is_well}, 200 if is_well else 503)


@routes.add("GET", "/metrics", access=access.operator)
async def metrics(call: Call) -> None:
    states = collections.Counter(
        "running" if hosted.is_running else "paused" if hosted.boot else "saved"
        for hosted in call.services.sandboxes.by_id.values()
    )
    name = "statesandbox_served_sandboxes"
    own = [f"# HELP {name} Sandboxes that clients have, by state.", f"# TYPE {name} gauge"]
    own += [f'{name}{{state="{each}"}} {states[each]}' for each in ("running", "paused", "saved")]
    text = await call.services.runtime.metrics() + "\n".join([*own, ""])
    await call.begin(200, {"content-type": "text/plain; version=0.0.4; charset=utf-8"})
    await call.write(text.encode(), last=True)


@routes.add("GET", "/statesandbox/v1/openapi.json")
async def openapi(call: Call) -> None:
    text = (importlib.resources.files("statesandbox.serve") / "openapi.json").read_bytes()
    await call.begin(200, {"content-type": "application/json"})
    await call.write(text, last=True)
