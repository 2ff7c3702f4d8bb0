"""A node's side of a copy: it offers its exports part by part, and imports those of others.

To import something, it exports the most similar thing that it has, and fetches only the parts that
this lacks. The runtime is thus always given a whole export, and checks all of it.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence

from ray.exceptions import RayActorError

import statesandbox as ss
from statesandbox import aio

from ._link import Kind, NodeLost, Offer, batches
from ._portable import Part, PortableCheckpoint, PortableImage
from ._split import key_of, split_checkpoint, split_image

_Fetch = Callable[[Sequence[bytes]], Awaitable[Sequence[bytes]]]

# How many checkpoints, and how many images, are candidates for the most similar: the last used.
_REMEMBERED = 64


@contextlib.contextmanager
def _scratch_path() -> Iterator[str]:
    # /tmp is often in memory; /var/tmp is meant for large files.
    with tempfile.TemporaryDirectory(
        prefix="statesandbox-", dir=os.environ.get("TMPDIR") or "/var/tmp"
    ) as directory:
        yield os.path.join(directory, "export")


class _Export:
    """An open export, and where each of its parts lies."""

    def __init__(self, kind: Kind, path: str) -> None:
        self.file = open(path, "rb")  # noqa: SIM115
        self.keys: list[bytes] = []
        self.places: dict[bytes, tuple[int, int]] = {}  # size and offset
        offset = 0
        for part in (split_image if kind == "images" else split_checkpoint)(self.file):
            self.keys.append(key_of(part))
            self.places[self.keys[-1]] = (len(part), offset)
            offset += len(part)

    def read(self, keys: Sequence[bytes]) -> list[bytes]:
        return [os.pread(self.file.fileno(), *self.places[key]) for key in keys]


def _from_object_store(parts: Sequence[Part]) -> tuple[list[bytes], _Fetch]:
    references = {part.key: part.reference for part in parts}

    async def fetch(keys: Sequence[bytes]) -> Sequence[bytes]:
        return await asyncio.gather(*(references[key] for key in keys))

    return [part.key for part in parts], fetch


def _from_node(offer: Offer) -> tuple[list[bytes], _Fetch]:
    async def fetch(keys: Sequence[bytes]) -> Sequence[bytes]:
        try:
            return list(await offer.request(keys))
        except RayActorError:
            raise NodeLost("the Ray node that had the image was lost") from None

    return offer.keys, fetch


def _passing_name(image: PortableImage) -> str:
    """A name to import it under that no other image has, since its own may have moved on."""
    folder, slash, last = image.name.partition("@")[0].rpartition("/")
    return f"{folder}{slash}{last.partition(':')[0]}:{image.id.replace(':', '-')}"


class Depot:
    """The methods of a node's actor that move checkpoints and images."""

    def __init__(self) -> None:
        self._runtime: aio.Runtime
        self._offers: dict[str, _Export] = {}  # by ticket
        self._stored: dict[str, str] = {}  # a portable checkpoint's id, to its id in this store
        # For each kind and id, the keys of its parts. The last used comes last.
        self._recent: dict[Kind, dict[str, frozenset[bytes]]] = collections.defaultdict(dict)
        self._importing: dict[Kind, asyncio.Lock] = collections.defaultdict(asyncio.Lock)

    def _remember(self, kind: Kind, id: str, keys: frozenset[bytes]) -> None:
        recent = self._recent[kind]
        recent.pop(id, None)
        recent[id] = keys
        if len(recent) > _REMEMBERED:
            del recent[next(iter(recent))]

    async def _export(self, kind: Kind, id: str) -> _Export:
        """The file has no name once this returns, so a later crash leaves nothing behind."""
        with _scratch_path() as path:
            await getattr(self._runtime, kind).export(id, path)
            export = await asyncio.to_thread(_Export, kind, path)
        self._remember(kind, id, frozenset(export.keys))
        return export

    async def offer(self, ticket: str, kind: Kind, id: str) -> list[bytes]:
        if kind == "checkpoints":
            self._stored[id] = id
        self._offers[ticket] = await self._export(kind, id)
        return self._offers[ticket].keys

    async def read_offer(self, ticket: str, keys: Sequence[bytes]) -> list[bytes]:
        return await asyncio.to_thread(self._offers[ticket].read, keys)

    async def withdraw_offer(self, ticket: str) -> None:
        if ticket in self._offers:
            self._offers.pop(ticket).file.close()

    async def _export_most_similar(self, kind: Kind, keys: Sequence[bytes]) -> _Export | None:
        wanted = frozenset(keys)
        common = {id: len(wanted & held) for id, held in self._recent[kind].items()}
        for id in sorted(filter(common.get, common), key=common.__getitem__, reverse=True):
            try:
                return await self._export(kind, id)
            except (ss.NotFound, ss.Corrupt):  # since it was last used
                self._recent[kind].pop(id, None)
        return None

    @contextlib.asynccontextmanager
    async def _assemble(self, kind: Kind, keys: list[bytes], fetch: _Fetch) -> AsyncIterator[str]:
        """Gives the path of a file that consists of the parts with these keys."""
        similar = await self._export_most_similar(kind, keys)
        with _scratch_path() as path:
            with open(path, "wb") as file, similar.file if similar else contextlib.nullcontext():
                for batch in batches(keys):
                    parts: dict[bytes, bytes] = {}
                    if similar and (held := [key for key in batch if key in similar.places]):
                        parts.update(zip(held, await asyncio.to_thread(similar.read, held)))
                    if lacking := [key for key in batch if key not in parts]:
                        parts.update(zip(lacking, await fetch(lacking)))
                    await asyncio.to_thread(file.writelines, [parts[key] for key in batch])
            yield path

    async def stored_as(self, checkpoint: str) -> str | None:
        """A portable checkpoint's id in this store, if it is here."""
        id = self._stored.get(checkpoint)
        if id is not None and (keys := self._recent["checkpoints"].get(id)):
            self._remember("checkpoints", id, keys)
        return id

    async def store(self, checkpoint: PortableCheckpoint) -> str:
        """Imports a checkpoint and its image, unless they are here, and gives its id here."""
        async with self._with_image(checkpoint._image), self._importing["checkpoints"]:
            if checkpoint.id not in self._stored:
                self._stored[checkpoint.id] = (await self._import(checkpoint._parts)).id
            return self._stored[checkpoint.id]

    @contextlib.asynccontextmanager
    async def _with_image(self, image: PortableImage | None) -> AsyncIterator[None]:
        """An image that was lacking ends up unlisted, so it is kept only for its checkpoints."""
        if image is None or await self.find_image(image.id):
            yield
            return
        name = _passing_name(image)
        await self._import_image(name, image.id, *_from_object_store(image.parts))
        try:
            yield
        finally:
            with contextlib.suppress(ss.NotFound):
                await self._runtime.images.delete(name)

    async def _import(self, parts: Sequence[Part]) -> ss.Checkpoint:
        keys, fetch = _from_object_store(parts)
        async with self._assemble("checkpoints", keys, fetch) as path:
            imported = await self._runtime.checkpoints.import_(path)
        self._remember("checkpoints", imported.id, frozenset(keys))
        return imported

    async def adopt(self, parts: Sequence[Part]) -> ss.Checkpoint:
        """Imports a bundle that no node has seen, and says what it holds."""
        imported = await self._import(parts)
        self._stored[imported.id] = imported.id
        return imported

    async def delete(self, checkpoint: str) -> None:
        if (id := self._stored.pop(checkpoint, None)) is not None:
            self._recent["checkpoints"].pop(id, None)
            with contextlib.suppress(ss.NotFound):  # nodes on one machine share a store
                await self._runtime.checkpoints.delete(id)

    async def find_image(self, name: str) -> ss.Image | None:
        try:
            return await self._runtime.images.get(name)
        except ss.NotFound:
            return None

    async def delete_image(self, name: str) -> bool:
        """Whether it had the name."""
        with contextlib.suppress(ss.NotFound):
            await self._runtime.images.delete(name)
            return True
        return False

    async def _import_image(self, name: str, id: str, keys: list[bytes], fetch: _Fetch) -> None:
        async with self._importing["images"]:
            if (present := await self.find_image(name)) and present.id == id:
                return
            async with self._assemble("images", keys, fetch) as path:
                await self._runtime.images.import_(path, name)
            self._remember("images", id, frozenset(keys))

    async def copy_image(self, image: ss.Image, offer: Offer) -> None:
        await self._import_image(image.name, image.id, *_from_node(offer))

    async def adopt_image(self, parts: Sequence[Part], name: str) -> ss.Image:
        """Imports an archive of any format that the runtime reads."""
        async with self._assemble("images", *_from_object_store(parts)) as path:
            return await self._runtime.images.import_(path, name)
