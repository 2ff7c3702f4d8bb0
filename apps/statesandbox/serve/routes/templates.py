"""Listing, tagging and deleting templates."""

from __future__ import annotations

from typing import Any

from .. import access
from ..builds import Build
from ..call import Call
from ..errors import Refusal
from ..routing import Routes
from ..templates import DEFAULT_NAMES, Template, with_tags
from ..wire import ENVD_VERSION, Message, instant
from .paging import Page, answer_page

routes = Routes(access.api_key, "run")


def _not_found(name: str) -> Refusal:
    return Refusal(404, f"template '{name[:300]}' not found")


def _family(call: Call, name: str) -> list[Template]:
    if family := call.services.templates.family(call.key.account, name):
        return family
    raise _not_found(name)


def _describe_build(build: Build) -> dict[str, Any]:
    """A size of 0 is the pool's."""
    template = build.template
    finished = {"finishedAt": instant(build.finished)} if build.finished else {}
    return finished | {
        "buildID": template.id,
        "status": build.status,
        "createdAt": instant(template.created),
        "updatedAt": instant(build.finished or template.created),
        "cpuCount": template.origin.cpus or 0,
        "memoryMB": (template.origin.memory or 0) >> 20,
        "diskSizeMB": 0,
        "envdVersion": ENVD_VERSION,
    }


def _describe(family: list[Template]) -> dict[str, Any]:
    """In the forms of both versions of the API."""
    main = next((each for each in family if "default" in each.tags), family[0])
    build = _describe_build(Build(main, "ready", finished=main.created))
    default = {"defaultBuild": build} if "default" in main.tags else {}
    return {
        **build,
        **default,
        "templateID": main.public_id,
        "names": [main.name],
        "aliases": [main.name],
        "createdAt": instant(family[-1].created),
        "updatedAt": instant(family[0].created),
        "buildStatus": "ready",
        "buildCount": len(family),
        "public": False,
        "isDefault": False,
        # The server does not keep these.
        "createdBy": None,
        "lastSpawnedAt": None,
        "spawnCount": 0,
    }


@routes.add("GET", "/v2/templates", "/templates")
async def list_templates(call: Call) -> None:
    families: dict[str, list[Template]] = {}
    for template in call.services.templates.of(call.key.account):
        if not template.sandbox:
            families.setdefault(template.name, []).append(template)
    if "/v2/" not in call.request.url.path:
        return await call.answer([_describe(family) for family in families.values()])
    page = call.query(Page)
    return await answer_page(
        call, page, families.values(), lambda one: (-one[0].created, one[0].id), _describe
    )


@routes.add("GET", "/templates/aliases/{name}")
async def exists(call: Call) -> None:
    """An image is not a template of that name, though a sandbox can start from it."""
    templates, name = call.services.templates, call.request.path_params["name"]
    if family := templates.family(call.key.account, name):
        return await call.answer({"templateID": family[0].public_id, "public": False})
    id, origin = await templates.resolve(call.key.account, name)
    if origin.image == name:
        raise _not_found(name)
    return await call.answer({"templateID": id, "public": id in DEFAULT_NAMES})


@routes.add("GET", "/v2/templates/{template}")
async def describe(call: Call) -> None:
    name = call.request.path_params["template"]
    if not (built := [each for each in _family(call, name) if not each.sandbox]):
        raise _not_found(name)
    await call.answer(_describe(built))


class _BuildFilter(Page):
    statuses: str = ""
    tags: str = ""


@routes.add("GET", "/templates/{template}/builds")
async def list_builds(call: Call) -> None:
    wanted, name = call.query(_BuildFilter), call.request.path_params["template"]
    builds = [
        build
        for build in call.services.builds.of(call.key.account)
        if name.lower() in (build.template.name, build.template.public_id)
    ]
    if not builds:
        raise _not_found(name)
    present = {
        each.id: each.tags for each in call.services.templates.family(call.key.account, name)
    }

    def tags(build: Build) -> list[str]:
        return (
            present.get(build.template.id, []) if build.status == "ready" else build.template.tags
        )

    found = [
        build
        for build in builds
        if (not wanted.statuses or build.status in wanted.statuses.split(","))
        and (not wanted.tags or set(tags(build)) & set(wanted.tags.split(",")))
    ]
    await answer_page(
        call,
        wanted,
        found,
        lambda one: (-one.template.created, one.template.id),
        lambda one: _describe_build(one) | {"tags": tags(one)},
    )


@routes.add("GET", "/templates/{template}/tags")
async def list_tags(call: Call) -> None:
    tags = [
        {"tag": tag, "buildID": template.id, "createdAt": instant(template.created)}
        for template in _family(call, call.request.path_params["template"])
        if not template.sandbox
        for tag in template.tags
    ]
    await call.answer(tags)


class _Tags(Message):
    target: str = ""
    name: str = ""
    tags: list[str]


@routes.add("POST", "/templates/tags")
async def add_tags(call: Call) -> None:
    call.key.require("images")
    given, templates = await call.read(_Tags), call.services.templates
    template = templates.find(call.key.account, given.target)
    if not template or template.sandbox:
        raise _not_found(given.target)
    await templates.add_tags(call.key.account, template, given.tags)
    await call.answer({"buildID": template.id, "tags": [tag.lower() for tag in given.tags]}, 201)


@routes.add("DELETE", "/templates/tags")
async def remove_tags(call: Call) -> None:
    call.key.require("images")
    given = await call.read(_Tags)
    names = with_tags(_family(call, given.name)[0].name, given.tags)
    await call.services.templates.remove_names(call.key.account, names)
    await call.answer(None, 204)


@routes.add("DELETE", "/templates/{template}")
async def delete(call: Call) -> None:
    """A snapshot; or all builds of a name; or, with a tag, that one name of a build."""
    templates, name = call.services.templates, call.request.path_params["template"]
    found = templates.find(call.key.account, name)
    if found and found.sandbox:
        await templates.delete(call.key, found)
    elif found and ":" in name:
        call.key.require("images")
        names = with_tags(found.name, [name.partition(":")[2]])
        await templates.remove_names(call.key.account, names)
    elif built := [each for each in _family(call, name) if not each.sandbox]:
        for template in built:
            await templates.delete(call.key, template)
    else:
        raise _not_found(name)
    await call.answer(None, 204)
