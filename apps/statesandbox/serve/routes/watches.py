"""Changes in a directory, as a stream or by polling."""

from __future__ import annotations

import contextlib
import posixpath

import statesandbox as ss

from .. import access, rpc
from ..call import Call
from ..errors import Refusal
from ..routing import Routes
from ..templates import new_id
from ..watchers import Watcher
from ..wire import Message
from .filesystem import AtPath, Describer, follow_links, locate

routes = Routes(access.access_token, "files")

_TYPES = {
    "added": "EVENT_TYPE_CREATE",
    "modified": "EVENT_TYPE_WRITE",
    "deleted": "EVENT_TYPE_REMOVE",
}


class _Watch(AtPath):
    recursive: bool = False
    include_entry: bool = False


class _Watcher(Message):
    watcher_id: str


async def _open(call: Call, wanted: _Watch) -> Watcher:
    path, user = await locate(call, wanted.path)
    path, found = await follow_links(call, path, user)
    if found.type != "directory":
        raise Refusal(400, f"{path!r} is not a directory")
    try:
        watch = await call.sandbox.files.watch(path, wanted.recursive, user=user)
    except ss.Busy as error:
        raise Refusal(429, str(error)) from None
    return Watcher(watch, path, user, wanted.include_entry)


async def _event(call: Call, watcher: Watcher, change: ss.Change) -> dict[str, object]:
    event: dict[str, object] = {
        "name": posixpath.relpath(change.path, watcher.top),
        "type": _TYPES[change.kind],
    }
    if watcher.has_entries and change.kind != "deleted":
        with contextlib.suppress(OSError):
            event["entry"] = await Describer(call, watcher.user)(change.path)
    return event


@routes.add("POST", "/filesystem.Filesystem/WatchDir")
async def stream_changes(call: Call) -> None:
    watcher = await _open(call, await rpc.only_message(call, _Watch))
    async with watcher.watch, rpc.deadline(call), rpc.kept_alive(call, {"keepalive": {}}):
        await rpc.send(call, {"start": {}})
        async for change in watcher.watch:
            await rpc.send(call, {"filesystem": await _event(call, watcher, change)})
    await rpc.end(call)


@routes.add("POST", "/filesystem.Filesystem/CreateWatcher")
async def create_watcher(call: Call) -> None:
    id = new_id()
    call.boot.watchers[id] = await _open(call, await call.read(_Watch))
    call.boot.watchers[id].collect()
    await call.answer({"watcherId": id})


async def _named_watcher(call: Call) -> str:
    id = (await call.read(_Watcher)).watcher_id
    if id not in call.boot.watchers:
        raise Refusal(404, f"watcher with id {id[:64]!r} not found")
    return id


@routes.add("POST", "/filesystem.Filesystem/GetWatcherEvents")
async def take_changes(call: Call) -> None:
    watcher = call.boot.watchers[await _named_watcher(call)]
    events = []
    for change in await watcher.take():
        events.append(await _event(call, watcher, change))
        call.cleanup.enter_context(call.key.account.bodies.hold(3 * len(str(events[-1]))))
    await call.answer({"events": events})


@routes.add("POST", "/filesystem.Filesystem/RemoveWatcher")
async def remove_watcher(call: Call) -> None:
    await call.boot.watchers.pop(await _named_watcher(call)).watch.close()
    await call.answer({})
