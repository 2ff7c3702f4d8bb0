"""The same objects for asyncio. No thread waits: the loop watches the library's completion queue.

    async with statesandbox.aio.Sandbox() as sb:
        result = await sb.run("echo hello")

Cancelling a task stops the call that it awaits, and kills a command that it runs.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Generator
from typing import TYPE_CHECKING, Any

from . import _commands, _files, _native, _runtime, _sandbox, _services
from ._errors import InvalidArgument, SandboxClosed
from ._loop import Awaiting, await_plan
from ._plans import Plan
from ._values import Change, Chunk, Config, OnProgress, Path

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = [
    "Client",
    "Files",
    "Follower",
    "Forward",
    "Interpreter",
    "Process",
    "Runtime",
    "Sandbox",
    "Shell",
    "Watch",
    "Writer",
]


class _Scoped(Awaiting):
    _leave: Callable[..., Plan[None]]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await await_plan(self._leave())


class _Output(_commands.Reader, _Scoped):
    async def __aiter__(self) -> AsyncIterator[Chunk]:
        while (chunk := await self.read()) is not None:
            yield chunk


class Follower(_commands.FollowerBase, _Output):
    """One more reader of a process. `async for` gives its output, until either ends."""


class Process(_commands.ProcessBase[Follower], _Output):
    """A command in the background. `async for` gives its output; leaving a `with` kills it."""

    _follower_type = Follower


class Shell(_commands.ShellBase[Process], _Scoped):
    """A bash whose directory, variables and functions last from step to step."""

    _process_type = Process


class Interpreter(_commands.InterpreterBase, _Scoped):
    """A Python or JavaScript interpreter whose variables last from cell to cell."""


class Watch(_files.WatchBase, _Scoped):
    """The changes at a path. `async for` gives them until it is closed."""

    async def __aiter__(self) -> AsyncIterator[Change]:
        while (change := await await_plan(self._next())) is not None:
            yield change


class Writer(_files.WriterBase, Awaiting):
    """A file in the making. Leaving a `with` closes it, or through an exception aborts it."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, *exception: object) -> None:
        await await_plan(self._leave(kind is not None))


class Files(_files.FilesBase[Watch, Writer], Awaiting):
    """A sandbox's files. Relative paths start at the workspace, and `~` is the home."""

    _watch_type = Watch
    _writer_type = Writer


class Forward(_sandbox.ForwardBase, _Scoped):
    """A `port` on the host's loopback that leads into a sandbox."""


class _Unclaimed:
    """Stands in for a sandbox's handle until the instance has its own."""

    def __get__(self, sandbox: object, owner: object) -> Any:
        if sandbox is None:
            return self
        raise InvalidArgument("this Sandbox is not claimed yet: use `await` or `async with` on it")


class Sandbox(
    _sandbox.SandboxBase["Sandbox", Process, Shell, Interpreter, Files, Forward], _Scoped
):
    """An isolated Linux environment. `await` or `async with` claims it from the default runtime."""

    _process_type = Process
    _shell_type = Shell
    _interpreter_type = Interpreter
    _files_type = Files
    _forward_type = Forward
    _sockets_block = False
    if not TYPE_CHECKING:
        _handle = _Unclaimed()

    def __init__(self, *, on_progress: OnProgress | None = None, **options: Any) -> None:
        self._options = options
        self._on_progress = on_progress

    async def __aenter__(self) -> Self:
        if "_handle" not in vars(self):
            plan = _sandbox.claim(_runtime.default.get(), self._options, self._on_progress)
            self._adopt(await await_plan(plan))
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()


class Pools(_services.PoolsBase, Awaiting):
    """A runtime's warm pools."""


class Checkpoints(_services.CheckpointsBase, Awaiting):
    """A tenant's checkpoints."""


class Images(_services.ImagesBase, Awaiting):
    """The images that a tenant may use."""


class Workspaces(_services.WorkspacesBase, Awaiting):
    """A tenant's persistent workspaces."""


class Tenants(_services.TenantsBase, Awaiting):
    """The tenants and their quotas."""


class Tokens(_services.TokensBase, Awaiting):
    """The tokens that stand for tenants."""


class Policy(_services.PolicyBase, Awaiting):
    """The rules on commands."""


class Audit(_services.AuditBase, Awaiting):
    """The audit log."""


class Client(_runtime.ClientBase[Sandbox], Awaiting):
    """A runtime as one token may use it. Awaiting it is optional, and gives itself."""

    _sandbox_type = Sandbox

    def __init__(self, handle: _native.Runtime) -> None:
        self._handle = handle
        self.checkpoints = Checkpoints(handle)
        self.images = Images(handle)
        self.workspaces = Workspaces(handle)
        self.audit = Audit(handle)

    def __await__(self) -> Generator[Any, None, Self]:
        return asyncio.sleep(0, self).__await__()


class Runtime(_runtime.RuntimeBase[Sandbox], Client):
    """The operator's handle on pools, sandboxes and stored state.

    `config` is a dict, or the path of a TOML or JSON file.
    """

    def __init__(self, state_dir: Path | None = None, config: Config = None) -> None:
        super().__init__(_runtime.open_runtime(state_dir, config))
        self.pools = Pools(self._handle)
        self.tenants = Tenants(self._handle)
        self.tokens = Tokens(self._handle)
        self.policy = Policy(self._handle)

    def client(self, token: str) -> Client:
        """A handle that acts with the token's tenant and scopes."""
        return Client(self._handle.client(token))

    async def close(self) -> None:
        """Closes every sandbox, and waits until they are gone. May be repeated."""
        try:
            # The library's close blocks, so the slow part of it is awaited first.
            with contextlib.suppress(SandboxClosed):
                await asyncio.gather(*(sandbox.close() for sandbox in await self.sandboxes()))
        finally:
            self._handle.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
