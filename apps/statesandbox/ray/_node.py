"""The actor that holds one node's runtime."""

from __future__ import annotations

import contextlib
import operator
import uuid
from typing import Any

import statesandbox as ss
from statesandbox import aio

from ._depot import Depot


class Node(Depot):
    """Callers name sandboxes and shells by the ids that it gave them."""

    def __init__(self) -> None:
        super().__init__()
        self._shells: dict[str, dict[str, aio.Shell]] = {}  # by sandbox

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
