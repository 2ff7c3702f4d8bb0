"""The library's own checkpoints, which E2B's API lacks. openapi.json describes these routes."""

from __future__ import annotations

import time

import pydantic

import statesandbox as ss

from .. import access
from ..call import Call
from ..errors import Refusal
from ..routing import Routes
from ..templates import OWN_LABEL
from .paging import Page, answer_page

routes = Routes(access.api_key, "checkpoints")

_PREFIX = "/statesandbox/v1"


class _Body(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")


class _New(_Body):
    label: str | None = None


class _Since(_Body):
    checkpoint: str


class _Restore(_Since):
    paths: list[str] | None = None
    touch: bool = False


class _Patch(_Since):
    exclude: list[str] = []


def _is_servers(call: Call, checkpoint: ss.Checkpoint) -> bool:
    """Whether a sandbox or a snapshot needs it. The tenant may delete one that a crash left."""
    label, services = checkpoint.label or "", call.services
    if not label.startswith(OWN_LABEL):
        return False
    # Its record may be on its way.
    if time.time() < checkpoint.created + 60:
        return True
    if hosted := services.sandboxes.by_id.get(label.removeprefix(OWN_LABEL)):
        return hosted.about.saved == checkpoint.id or hosted.changing.locked()
    return services.templates.has(call.key.account, label.removeprefix(OWN_LABEL))


@routes.add("POST", _PREFIX + "/sandboxes/{id}/checkpoints")
async def create(call: Call) -> None:
    hosted, new = call.named(), await call.read(_New)
    # The server finds its saves by such labels, and the builder its cache.
    if (new.label or "").startswith("statesandbox "):
        raise Refusal(400, 'label: it may not start with "statesandbox "')
    await call.answer(await hosted.handle(call.key, 409).checkpoint(new.label), 201)


@routes.add("POST", _PREFIX + "/sandboxes/{id}/restore")
async def restore(call: Call) -> None:
    """Not while it is paused, when its files must stay as they were saved."""
    hosted, wanted = call.named(), await call.read(_Restore)
    async with call.services.sandboxes.changing(hosted):
        sandbox = hosted.running(409).handle(call.key, 409)
        await sandbox.restore(wanted.checkpoint, wanted.touch, paths=wanted.paths)
        if wanted.paths is None:
            for context in list(hosted.live(409).contexts.values()):
                await context.close()
            await hosted.about.origin.start(sandbox)
    await call.answer(None, 204)


@routes.add("POST", _PREFIX + "/sandboxes/{id}/diff")
async def diff(call: Call) -> None:
    hosted, wanted = call.named(), await call.read(_Since)
    changes = await hosted.handle(call.key, 409).diff(wanted.checkpoint)
    await call.answer([change._asdict() for change in changes])


@routes.add("POST", _PREFIX + "/sandboxes/{id}/patch")
async def patch(call: Call) -> None:
    hosted, wanted = call.named(), await call.read(_Patch)
    text = (await hosted.handle(call.key, 409).patch(wanted.checkpoint, wanted.exclude)).encode()
    with call.key.account.bodies.hold(len(text)):
        await call.begin(200, {"content-type": "text/x-diff; charset=utf-8"})
        await call.write(text)
        await call.write(b"", last=True)


@routes.add("GET", _PREFIX + "/checkpoints")
async def list_checkpoints(call: Call) -> None:
    found = [
        each for each in await call.key.client.checkpoints.list() if not _is_servers(call, each)
    ]
    await answer_page(call, call.query(Page), found, lambda one: (one.created, one.id), dict)


@routes.add("DELETE", _PREFIX + "/checkpoints/{checkpoint}")
async def delete(call: Call) -> None:
    checkpoint = await call.key.client.checkpoints.get(call.request.path_params["checkpoint"])
    if _is_servers(call, checkpoint):
        raise Refusal(409, "this checkpoint is a paused sandbox's or a snapshot's: delete that")
    await call.key.client.checkpoints.delete(checkpoint)
    call.key.account.has_garbage = True
    await call.answer(None, 204)
