"""The archives that clients upload for COPY steps. They are never unpacked on the host."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import hashlib
import re
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from .errors import Refusal
from .keys import Account, Key

_MOST_BYTES = 4 << 30  # of one account
_MOST = 1000  # of one account's archives, and of its tickets
_TICKET_LIFE = 3600
_LONGEST_TRANSFER = 3600
_KEPT_UNUSED = 86400
_PIECE = 1 << 20


def disk_floor(config: Mapping[str, Any]) -> int:
    """In bytes, from a configuration that the library has accepted."""
    given = str(config.get("disk_floor", "256M")).lower()
    size = re.match(r"\s*([\d.]+)\s*([kmgtp]?)", given)
    return int(float(size[1]) * 1024 ** " kmgtp".index(size[2] or " ")) if size else 0


@dataclasses.dataclass(eq=False)
class Upload:
    path: Path
    size: int
    hash: str | None = None  # none until it is whole, and once another has replaced it
    holders: int = 0
    used: float = dataclasses.field(default_factory=time.monotonic)

    @contextlib.contextmanager
    def hold(self) -> Iterator[Upload]:
        """Keeps the file for the length of the block."""
        self.holders += 1
        try:
            yield self
        finally:
            self.holders -= 1
            self.used = time.monotonic()


@dataclasses.dataclass
class Ticket:
    """Lets its bearer upload one archive as `key`."""

    key: Key
    hash: str
    expires: float


class Uploads:
    """Every account's. A hash is only a name that the client chose. None survives a restart."""

    def __init__(self, folder: Path, floor: int) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        self.folder = folder
        self._floor = floor
        self._by_account: dict[Account, list[Upload]] = {}
        self._tickets: dict[Account, dict[str, Ticket]] = {}

    def folder_of(self, account: Account) -> Path:
        folder = self.folder / hashlib.sha256(account.id.encode()).hexdigest()
        folder.mkdir(exist_ok=True)
        return folder

    def find(self, account: Account, hash: str) -> Upload | None:
        for upload in self._by_account.get(account, ()):
            if upload.hash == hash:
                upload.used = time.monotonic()
                return upload
        return None

    def issue(self, key: Key, hash: str) -> str:
        own, secret = self._tickets.setdefault(key.account, {}), secrets.token_hex(32)
        if len(own) >= _MOST:
            del own[next(iter(own))]
        own[secret] = Ticket(key, hash, time.monotonic() + _TICKET_LIFE)
        return secret

    async def redeem(self, secret: str) -> Ticket:
        for own in self._tickets.values():
            if (ticket := own.pop(secret, None)) and time.monotonic() < ticket.expires:
                await ticket.key.verify()
                return ticket
        raise Refusal(401, "the upload URL is unknown, expired or used: ask for another")

    async def store(self, ticket: Ticket, size: int, pieces: AsyncIterator[bytes]) -> None:
        """`pieces` come to `size` bytes. An earlier archive of that hash stays until then."""
        account = ticket.key.account
        most = min(_MOST_BYTES, (await account.settings()).get("storage") or _MOST_BYTES)
        if size > most:
            raise Refusal(413, f"the archive is over {most:,} bytes, which is this tenant's limit")
        self._check_disk(size)
        doomed = self._make_room(account, size, most)
        upload = Upload(self.folder_of(account) / secrets.token_hex(16), size)
        self._by_account.setdefault(account, []).append(upload)
        try:
            with upload.hold():
                await _unlink(doomed)
                async with asyncio.timeout(_LONGEST_TRANSFER):
                    await self._receive(upload.path, pieces)
                if earlier := self.find(account, ticket.hash):
                    earlier.hash = None
                upload.hash = ticket.hash
        except TimeoutError:
            raise Refusal(408, f"the upload took over {_LONGEST_TRANSFER} s") from None
        finally:
            await self.sweep()

    async def sweep(self) -> None:
        """Removes what is broken off, replaced or long unused."""
        now, doomed = time.monotonic(), []
        for uploads in self._by_account.values():
            for each in list(uploads):
                if not each.holders and (not each.hash or now > each.used + _KEPT_UNUSED):
                    uploads.remove(each)
                    doomed.append(each)
        await _unlink(doomed)

    def _make_room(self, account: Account, size: int, most: int) -> list[Upload]:
        """Forgets the archives that were used longest ago, and gives them."""
        own = self._by_account.get(account, [])
        doomed: list[Upload] = []
        idle = sorted((each for each in own if not each.holders), key=lambda each: -each.used)
        excess = size + sum(each.size for each in own) - most
        while excess > 0 or len(own) - len(doomed) >= _MOST:
            if not idle:
                raise Refusal(429, "this tenant's builds and uploads take all its room for uploads")
            doomed.append(idle.pop())
            excess -= doomed[-1].size
        for each in doomed:
            own.remove(each)
        return doomed

    async def _receive(self, path: Path, pieces: AsyncIterator[bytes]) -> None:
        with await asyncio.to_thread(lambda: path.open("xb")) as file:
            pending = bytearray()
            async for piece in pieces:
                pending += piece
                if len(pending) >= _PIECE:
                    await asyncio.to_thread(self._write, file, pending)
                    pending = bytearray()
            await asyncio.to_thread(self._write, file, pending)

    def _write(self, file: BinaryIO, data: bytearray) -> None:
        self._check_disk(len(data))
        file.write(data)
        file.flush()

    def _check_disk(self, size: int) -> None:
        if shutil.disk_usage(self.folder).free - size < self._floor:
            raise Refusal(507, "the upload would leave the host less disk than `disk_floor`")


async def _unlink(uploads: list[Upload]) -> None:
    def unlink() -> None:
        for upload in uploads:
            upload.path.unlink(missing_ok=True)

    if uploads:
        await asyncio.shield(asyncio.to_thread(unlink))
