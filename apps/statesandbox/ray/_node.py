"""The actor that holds one node's runtime."""

from __future__ import annotations

import asyncio
import contextlib
import operator
import os
import tempfile
import uuid
from collections.abc import Iterator
from typing import IO, Any

import statesandbox as ss
from statesandbox import aio

# A checkpoint travels in pieces, so that no process holds the whole of it.
PIECE = 16 << 20


@contextlib.contextmanager
def _scratch_path() -> Iterator[str]:
    # /tmp is often in memory; /var/tmp is meant for large files.
    with tempfile.TemporaryDirectory(
        prefix="statesandbox-", dir=os.environ.get("TMPDIR") or "/var/tmp"
    ) as directory:
        yield os.path.join(directory, "checkpoint")


class Node:
    """Callers name sandboxes, shells and exports by the ids that it gave them."""

    def __init__(self) -> None:
        self._runtime: aio.Runtime
        self._shells: dict[str, dict[str, aio.Shell]] = {}  # by sandbox
        self._exports: dict[str, IO[bytes]] = {}
        self._stored: dict[str, str] = {}  # a portable checkpoint's id, to its id in this store
        self._importing = asyncio.Lock()

    async def open(self, state_dir: str | None, config: Any) -> None:
        """Apart from __init__, whose exceptions reach the caller only as an actor's death."""
        self._runtime = aio.Runtime(state_dir, config)

    async def close(self) -> None:
        await self._runtime.close()

    def _sandbox(self, sandbox: str) -> aio.Sandbox:
        try:
            return self._runtime.get(sandbox)
        except ss.NotFound:
            self._shells.pop(sandbox, None)
            raise ss.SandboxClosed(f"sandbox {sandbox} is closed") from None

    async def claim(self, options: dict[str, Any]) -> str:
        return (await self._runtime.sandbox(**options)).id

    async def fork(self, sandbox: str, options: dict[str, Any]) -> str:
        return (await self._sandbox(sandbox).fork(**options)).id

    async def release(self, sandbox: str) -> None:
        self._shells.pop(sandbox, None)
        with contextlib.suppress(ss.SandboxClosed):
            await self._sandbox(sandbox).close()

    async def call(self, sandbox: str, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
        return await operator.attrgetter(method)(self._sandbox(sandbox))(*args, **kwargs)

    async def open_shell(self, sandbox: str, user: str | int | None) -> str:
        # A sandbox whose caller died closes by itself, and is never released.
        for known in list(self._shells):
            with contextlib.suppress(ss.SandboxClosed):
                self._sandbox(known)
        shell, key = await self._sandbox(sandbox).shell(user=user), uuid.uuid4().hex
        self._shells.setdefault(sandbox, {})[key] = shell
        return key

    async def call_shell(
        self, sandbox: str, key: str, method: str, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        shells = self._shells.get(sandbox, {})
        if method == "close":
            return await shells.pop(key).close() if key in shells else None
        if key not in shells:
            raise ss.SandboxClosed("the shell is closed")
        return await getattr(shells[key], method)(*args, **kwargs)

    async def start_export(self, checkpoint: str) -> int:
        """Gives the number of pieces. The file has no name, so a crash leaves nothing behind."""
        self._stored[checkpoint] = checkpoint
        with _scratch_path() as path:
            await self._runtime.checkpoints.export(checkpoint, path)
            self._exports[checkpoint] = open(path, "rb")  # noqa: SIM115
            return -(-os.path.getsize(path) // PIECE)

    async def read_export(self, checkpoint: str, index: int) -> bytes:
        descriptor = self._exports[checkpoint].fileno()
        return await asyncio.to_thread(os.pread, descriptor, PIECE, index * PIECE)

    async def end_export(self, checkpoint: str) -> None:
        if checkpoint in self._exports:
            self._exports.pop(checkpoint).close()

    async def store(self, checkpoint: str, pieces: list[Any]) -> str:
        """Imports a checkpoint unless it is here already, and gives its id in this store."""
        if checkpoint not in self._stored:
            async with self._importing:
                if checkpoint not in self._stored:
                    self._stored[checkpoint] = (await self._import(pieces)).id
        return self._stored[checkpoint]

    async def _import(self, pieces: list[Any]) -> ss.Checkpoint:
        with _scratch_path() as path:
            with open(path, "wb") as archive:
                for piece in pieces:
                    await asyncio.to_thread(archive.write, await piece)
            return await self._runtime.checkpoints.import_(path)

    async def adopt(self, pieces: list[Any]) -> ss.Checkpoint:
        """Imports an archive that no node has seen, and says what it holds."""
        imported = await self._import(pieces)
        self._stored[imported.id] = imported.id
        return imported

    async def delete(self, checkpoint: str) -> None:
        if checkpoint in self._stored:
            with contextlib.suppress(ss.NotFound):  # nodes on one machine share a store
                await self._runtime.checkpoints.delete(self._stored.pop(checkpoint))
