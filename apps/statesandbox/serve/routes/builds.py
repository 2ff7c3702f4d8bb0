"""Building templates: asking for a build, uploading its files, starting it and following it."""

from __future__ import annotations

import re
from typing import Literal

import pydantic

from .. import access
from ..build_job import Recipe
from ..build_log import Entry
from ..builds import Build
from ..call import Call
from ..errors import Refusal
from ..routing import Route, Routes
from ..templates import Origin, with_tags
from ..wire import Message, instant

routes = Routes(access.api_key, "run")

_SCOPES = ("files", "images")
_LEVELS = ["debug", "info", "warn", "error"]


class _New(Message):
    name: str = ""
    alias: str = ""
    tags: list[str] = []
    cpu_count: int | None = pydantic.Field(None, ge=1, le=1 << 30)
    memory_mb: int | None = pydantic.Field(None, alias="memoryMB", ge=1, le=1 << 30)


@routes.add("POST", "/v3/templates")
async def request(call: Call) -> None:
    call.key.require(*_SCOPES)
    new = await call.read(_New)
    name, has_tag, tag = (new.name or new.alias).partition(":")
    names = with_tags(name, ([tag] if has_tag else []) + new.tags or ["default"])
    size = Origin(cpus=new.cpu_count, memory=new.memory_mb and new.memory_mb << 20)
    template = call.services.builds.request(call.key.account, names, size).template
    ids = {"templateID": template.public_id, "buildID": template.id, "public": False}
    called = {"names": [template.name], "aliases": [template.name], "tags": template.tags}
    await call.answer(ids | called, 202)


@routes.add("GET", "/templates/{template}/files/{hash}")
async def upload_url(call: Call) -> None:
    call.key.require(*_SCOPES)
    uploads, hash = call.services.builds.uploads, call.request.path_params["hash"]
    if not re.fullmatch("[0-9A-Za-z_-]{1,128}", hash):
        raise Refusal(400, "the files' hash is not 1 to 128 letters and digits")
    url = f"{call.services.url}/templates/uploads/{uploads.issue(call.key, hash)}"
    await call.answer({"present": bool(uploads.find(call.key.account, hash)), "url": url}, 201)


async def upload(call: Call) -> None:
    """Clients send no key here, so the URL is the credential."""
    uploads = call.services.builds.uploads
    ticket = await uploads.redeem(call.request.path_params["ticket"])
    call.admit(ticket.key.account.requests)
    if "content-length" not in call.headers or "transfer-encoding" in call.headers:
        raise Refusal(411, "an upload needs a Content-Length")
    async with call.services.stopping.guard(), ticket.key.cutoff.guard():
        await uploads.store(ticket, int(call.headers["content-length"]), call.pieces())
    await call.answer(None)


routes.append(Route("PUT", "/templates/uploads/{ticket}", access.anyone, (), upload))


def _named(call: Call) -> Build:
    return call.services.builds.get(call.key.account, call.request.path_params["build"])


@routes.add("POST", "/v2/templates/{template}/builds/{build}")
async def start(call: Call) -> None:
    call.key.require(*_SCOPES)
    recipe = await call.read(Recipe)
    if bool(recipe.from_image) == bool(recipe.from_template):
        raise Refusal(400, "a build needs either fromImage or fromTemplate")
    if recipe.from_image_registry and recipe.from_image_registry.type != "registry":
        raise Refusal(
            501,
            "AWS and GCP registry credentials are not supported by statesandbox: "
            "give from_image the registry's username and password",
        )
    call.services.builds.start(call.key, _named(call), recipe)
    await call.answer(None, 202)


class _Window(Message):
    logs_offset: int = pydantic.Field(0, ge=0)
    limit: int = pydantic.Field(100, ge=0, le=1000)
    level: Literal["debug", "info", "warn", "error"] = "debug"
    # Only for the route of the logs. The cursor is in milliseconds.
    cursor: int | None = None
    direction: Literal["forward", "backward"] = "forward"

    def select(self, build: Build) -> list[Entry]:
        levels = _LEVELS[_LEVELS.index(self.level) :]
        sign = 1 if self.direction == "forward" else -1
        return [
            entry
            for entry in build.log.entries[::sign]
            if entry.level in levels
            and (self.cursor is None or sign * (int(entry.time * 1000) - self.cursor) >= 0)
        ][self.logs_offset :][: self.limit]


def _show(entries: list[Entry]) -> list[dict[str, str]]:
    return [
        {"timestamp": instant(time), "level": level, "step": step, "message": message}
        for time, level, step, message in entries
    ]


@routes.add("GET", "/templates/{template}/builds/{build}/status")
async def status(call: Call) -> None:
    build = _named(call)
    entries = call.query(_Window).select(build)
    answer: dict[str, object] = {
        "templateID": build.template.public_id,
        "buildID": build.template.id,
        "status": build.status,
        "logs": [entry.message for entry in entries],
        "logEntries": _show(entries),
    }
    if build.status == "error":
        last = [entry for entry in build.log.entries[-20:] if entry.step == build.log.step]
        answer["reason"] = {
            "message": build.error,
            "step": build.log.step,
            "logEntries": _show(last),
        }
    await call.answer(answer)


@routes.add("GET", "/templates/{template}/builds/{build}/logs")
async def logs(call: Call) -> None:
    await call.answer({"logs": _show(call.query(_Window).select(_named(call)))})
