"""Runtimes, the clients that tokens give, and the process's default runtime."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import os
from collections.abc import Mapping
from typing import Any, Generic

from . import _json, _native
from ._decorators import opener, operation
from ._errors import NotFound, SandboxClosed
from ._plans import Plan, call
from ._sandbox import SandboxT, claim
from ._values import Config, Identity, OnProgress, Path


def open_runtime(state_dir: Path | None, config: Config) -> _native.Runtime:
    return _native.Runtime(state_dir, *_json.split_config(config))


def doctor(state_dir: Path | None = None, config: Config = None) -> dict[str, Any]:
    """Tries each isolation layer on this host, even one where no runtime can open."""
    event = _native.doctor(state_dir, *_json.split_config(config))
    event.check()
    report: dict[str, Any] = _json.load(event.json)
    return report


class _Default:
    """The runtime behind a bare `Sandbox()`: opened at first use, and anew after a fork."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = _thread.allocate_lock()
        self._runtime: _native.Runtime | None = None

    def get(self) -> _native.Runtime:
        with self._lock:
            if self._runtime is None:
                self._runtime = open_runtime(None, None)
            return self._runtime

    def close(self) -> None:
        runtime, self._runtime = self._runtime, None
        if runtime is not None:
            runtime.close()


default = _Default()
os.register_at_fork(after_in_child=default.forget)
atexit.register(default.close)


class ClientBase(Generic[SandboxT]):
    _sandbox_type: type[SandboxT]
    _handle: _native.Runtime

    @opener
    def sandbox(
        self, /, *, on_progress: OnProgress | None = None, **options: Any
    ) -> Plan[SandboxT]:
        """Claims a sandbox: a warm one where the pool has one, else a cold one.

        `on_progress` follows the pull of an `image` that is not yet in the store.
        """
        return self._sandbox_type._of((yield from claim(self._handle, options, on_progress)))

    @operation
    def sandboxes(self, metadata: Mapping[str, Any] | None = None) -> Plan[list[SandboxT]]:
        """The open sandboxes, or those whose metadata has all of these entries."""
        found = []
        for listing in (yield from call(self._handle, "sandboxes", {"metadata": metadata})):
            # It may have closed since it was listed.
            with contextlib.suppress(NotFound, SandboxClosed):
                found.append(self._sandbox_type._of(self._handle.get(listing["id"]), listing))
        return found

    @operation
    def identity(self) -> Plan[Identity]:
        """Its tenant and scopes. Raises Unauthenticated if the token is no longer valid."""
        return Identity((yield from call(self._handle, "identity")))

    def get(self, id: str) -> SandboxT:
        """A running sandbox, by its id."""
        return self._sandbox_type._of(self._handle.get(id))


class RuntimeBase(ClientBase[SandboxT]):
    @operation
    def wait_ready(self, timeout: float | None = 10) -> Plan[None]:
        """Waits until every pool holds its minimum. Raises TimeoutError."""
        yield from call(self._handle, "wait_ready", {"timeout": timeout})

    @operation
    def metrics(self) -> Plan[str]:
        """Prometheus text."""
        return call(self._handle, "metrics")

    @operation
    def stats(self) -> Plan[dict[str, Any]]:
        return call(self._handle, "stats")

    @operation
    def doctor(self) -> Plan[dict[str, Any]]:
        """Says of each layer whether it is "hard", "watched" or "off" on this host."""
        return call(self._handle, "doctor")
