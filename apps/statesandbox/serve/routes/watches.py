"""Changes in a directory, as a stream or by polling."""

from __future__ import annotations

import contextlib
import posixpath

import statesandbox as ss
from statesandbox import aio

from .. import access, rpc
from ..call import Call
from ..errors import Refusal
from ..routing import Routes
from ..templates import new_id
from ..wire import Message
from .filesystem import AtPath, follow_links, locate

routes = Routes(access.access_token, "files")

_MOST_EVENTS = 10_000
_TYPES = {
    "added": "EVENT_TYPE_CREATE",
    "modified": "EVENT_TYPE_WRITE",
    "deleted": "EVENT_TYPE_REMOVE",
}


class _Watch(AtPath):
    recursive: bool = False


class _Watcher(Message):
    watcher_id: str


async def _open(call: Call, wanted: _Watch) -> tuple[aio.Watch, str]:
    path, user = await locate(call, wanted.path)
    path, found = await follow_links(call, path, user)
    if found.type != "directory":
        raise Refusal(400, f"{path!r} is not a directory")
    try:
        return await call.sandbox.files.watch(path, wanted.recursive, user=user), path
    except ss.Busy as error:
        raise Refusal(429, str(error)) from None


def _event(change: ss.Change, top: str) -> dict[str, str]:
    return {"name": posixpath.relpath(change.path, top), "type": _TYPES[change.kind]}


@routes.add("POST", "/filesystem.Filesystem/WatchDir")
async def stream_changes(call: Call) -> None:
    watch, top = await _open(call, await rpc.only_message(call, _Watch))
    async with watch, rpc.deadline(call), rpc.kept_alive(call, {"keepalive": {}}):
        await rpc.send(call, {"start": {}})
        async for change in watch:
            await rpc.send(call, {"filesystem": _event(change, top)})
    await rpc.end(call)


@routes.add("POST", "/filesystem.Filesystem/CreateWatcher")
async def create_watcher(call: Call) -> None:
    id = new_id()
    call.boot.watchers[id] = await _open(call, await call.read(_Watch))
    await call.answer({"watcherId": id})


async def _named_watcher(call: Call) -> str:
    id = (await call.read(_Watcher)).watcher_id
    if id not in call.boot.watchers:
        raise Refusal(404, f"watcher with id {id[:64]!r} not found")
    return id


@routes.add("POST", "/filesystem.Filesystem/GetWatcherEvents")
async def take_changes(call: Call) -> None:
    watch, top = call.boot.watchers[await _named_watcher(call)]
    events: list[dict[str, str]] = []
    # A watch whose directory has gone says so again at the next call.
    with contextlib.suppress(TimeoutError):
        try:
            while len(events) < _MOST_EVENTS:
                events.append(_event(await watch.read(0), top))
        except ss.NotFound:
            if not events:
                raise
    await call.answer({"events": events})


@routes.add("POST", "/filesystem.Filesystem/RemoveWatcher")
async def remove_watcher(call: Call) -> None:
    watch, _ = call.boot.watchers.pop(await _named_watcher(call))
    await watch.close()
    await call.answer({})
