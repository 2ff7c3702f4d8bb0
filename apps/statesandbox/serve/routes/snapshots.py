"""Snapshots: checkpoints that serve as templates."""

from __future__ import annotations

import pydantic

from .. import access
from ..call import Call
from ..routing import Routes
from ..templates import OWN_LABEL, Template, full_name, new_id
from ..wire import Message
from .paging import Page, answer_page

routes = Routes(access.api_key, "run")


class _New(Message):
    name: str | None = None


def _describe(snapshot: Template) -> dict[str, object]:
    return {"snapshotID": snapshot.id, "names": snapshot.names}


@routes.add("POST", "/sandboxes/{id}/snapshots")
async def create(call: Call) -> None:
    hosted, new, id = call.named(), await call.read(_New), new_id()
    names = [full_name(new.name)] if new.name else []
    async with call.services.sandboxes.changing(hosted):
        caches = hosted.live(409).caches
        saved = await hosted.handle(call.key, 409).checkpoint(OWN_LABEL + id, include=caches)
    origin = hosted.about.origin.from_checkpoint(saved.id)
    snapshot = Template(
        id=id, account=hosted.account.id, names=names, origin=origin, sandbox=hosted.id
    )
    try:
        await call.services.templates.add(hosted.account, snapshot)
    except Exception:
        await call.key.client.checkpoints.delete(saved)
        raise
    await call.answer(_describe(snapshot), 201)


class _Filter(Page):
    sandbox: str | None = pydantic.Field(None, alias="sandboxID")
    name: str | None = None

    def takes(self, template: Template) -> bool:
        names = [form for name in template.names for form in (name, name.partition(":")[0])]
        return (
            template.sandbox is not None
            and self.sandbox in (None, template.sandbox)
            and (self.name is None or self.name.lower() in [template.id, *names])
        )


@routes.add("GET", "/snapshots")
async def list_snapshots(call: Call) -> None:
    wanted = call.query(_Filter)
    found = filter(wanted.takes, call.services.templates.of(call.key.account))
    await answer_page(call, wanted, found, lambda one: (-one.created, one.id), _describe)
