"""Files and directories, but for their content: the service `filesystem.Filesystem`."""

from __future__ import annotations

import contextlib
import posixpath
import stat

import pydantic

import statesandbox as ss

from .. import access, rpc
from ..call import Call
from ..errors import Refusal
from ..routing import Routes
from ..users import read_table
from ..wire import METADATA_PREFIX, Message, instant

routes = Routes(access.access_token, "files")

_MOST_ENTRIES = 100_000
_MOST_LINKS = 40
_FORMATS = {
    "directory": stat.S_IFDIR,
    "symlink": stat.S_IFLNK,
    "fifo": stat.S_IFIFO,
    "socket": stat.S_IFSOCK,
    "file": stat.S_IFREG,
}


class AtPath(Message):
    path: str = ""


async def locate(call: Call, path: str) -> tuple[str, str | None]:
    """The absolute path, and the user to act as."""
    user = rpc.user_of(call)
    return await call.boot.users.resolve(path, user), user


async def follow_links(call: Call, path: str, user: str | None) -> tuple[str, ss.Metadata]:
    for _ in range(_MOST_LINKS):
        found = await call.sandbox.files.metadata(path, user=user)
        if found.target is None:
            return path, found
        path = posixpath.join(posixpath.dirname(path), found.target)
    raise Refusal(400, f"{path[:300]!r}: too many levels of symbolic links")


class Describer:
    """Describes entries, with their owners' names."""

    def __init__(self, call: Call, user: str | None) -> None:
        self._call = call
        self._user = user
        self._names: dict[str, dict[str, str]] = {}

    async def _name(self, table: str, id: int) -> str:
        if table not in self._names:
            rows = await read_table(self._call.sandbox, table)
            self._names[table] = {row[2]: row[0][:256] for row in reversed(rows)}
        return self._names[table].get(str(id), str(id))

    async def __call__(self, path: str) -> dict[str, object]:
        """A link has the type of what it leads to."""
        own = led_to = await self._call.sandbox.files.metadata(path, user=self._user)
        link: dict[str, object] = {}
        if own.target is not None:
            target = own.target
            with contextlib.suppress(OSError, Refusal):
                target, led_to = await follow_links(self._call, path, self._user)
            link = {"symlinkTarget": posixpath.normpath(target), "isSymlink": True}
        return link | {
            "name": posixpath.basename(path) or "/",
            "path": path,
            "type": "FILE_TYPE_DIRECTORY" if led_to.type == "directory" else "FILE_TYPE_FILE",
            "size": str(own.size),
            "mode": led_to.mode & 0o777,
            "permissions": stat.filemode(_FORMATS.get(own.type, stat.S_IFCHR) | own.mode),
            "owner": await self._name("/etc/passwd", own.uid),
            "group": await self._name("/etc/group", own.gid),
            "modifiedTime": instant(own.mtime),
            "metadata": {
                name.removeprefix(METADATA_PREFIX): value
                for name, value in led_to.attributes.items()
                if name.startswith(METADATA_PREFIX)
            },
        }


@routes.add("POST", "/filesystem.Filesystem/Stat")
async def describe(call: Call) -> None:
    path, user = await locate(call, (await call.read(AtPath)).path)
    try:
        await call.answer({"entry": await Describer(call, user)(path)})
    except NotADirectoryError as error:
        raise Refusal(404, str(error)) from None


@routes.add("POST", "/filesystem.Filesystem/MakeDir")
async def make_directory(call: Call) -> None:
    await access.end_at_pause(call)
    path, user = await locate(call, (await call.read(AtPath)).path)
    with contextlib.suppress(FileNotFoundError):
        _, found = await follow_links(call, path, user)
        if found.type == "directory":
            raise Refusal(409, f"the directory {path!r} exists already")
        raise Refusal(400, f"{path!r} exists, and is not a directory")
    try:
        await call.sandbox.files.mkdir(path, user=user)
    except PermissionError:
        if not await call.boot.users.make_as_root(call.sandbox, path, user, is_file=False):
            raise
    await call.answer({"entry": await Describer(call, user)(path)})


class _Move(Message):
    source: str = pydantic.Field(min_length=1)
    destination: str = pydantic.Field(min_length=1)


@routes.add("POST", "/filesystem.Filesystem/Move")
async def move(call: Call) -> None:
    await access.end_at_pause(call)
    wanted, files = await call.read(_Move), call.sandbox.files
    source, user = await locate(call, wanted.source)
    destination, _ = await locate(call, wanted.destination)
    await files.stat(source, user=user)
    await files.mkdir(posixpath.dirname(destination), user=user)
    await files.rename(source, destination, user=user)
    await call.answer({"entry": await Describer(call, user)(destination)})


class _Remove(Message):
    # An empty one would be the whole workdir.
    path: str = pydantic.Field(min_length=1)


@routes.add("POST", "/filesystem.Filesystem/Remove")
async def remove(call: Call) -> None:
    await access.end_at_pause(call)
    path, user = await locate(call, (await call.read(_Remove)).path)
    with contextlib.suppress(FileNotFoundError):
        await call.sandbox.files.remove(path, recursive=True, user=user)
    await call.answer({})


class _List(AtPath):
    depth: int = pydantic.Field(0, ge=0)


@routes.add("POST", "/filesystem.Filesystem/ListDir")
async def list_directory(call: Call) -> None:
    wanted = await call.read(_List)
    top, user = await locate(call, wanted.path)
    describe = Describer(call, user)
    entries: list[dict[str, object]] = []

    async def walk(directory: str, depth: int) -> None:
        found = await call.sandbox.files.list(directory, user=user)
        if len(entries) + len(found) > _MOST_ENTRIES:
            raise Refusal(400, f"{top!r} has over {_MOST_ENTRIES:,} entries: list less of it")
        for each in found:
            path = posixpath.join(directory, each.name)
            # It may have gone since, or be closed to this user.
            with contextlib.suppress(FileNotFoundError, PermissionError):
                entries.append(await describe(path))
                call.cleanup.enter_context(call.key.account.bodies.hold(3 * len(str(entries[-1]))))
                if each.type == "directory" and depth > 1:
                    await walk(path, depth - 1)

    async with rpc.deadline(call), call.while_connected():
        await walk(top, min(wanted.depth, 200))
    await call.answer({"entries": entries})
