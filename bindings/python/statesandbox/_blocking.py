"""The blocking classes. Their methods are written in their bases, which `aio` shares."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _commands, _files, _native, _runtime, _sandbox, _services
from ._plans import Blocking, Plan, block_on
from ._values import Change, Chunk, Config, OnProgress, Path

if TYPE_CHECKING:
    from typing_extensions import Self


class _Scoped(Blocking):
    _leave: Callable[..., Plan[None]]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        block_on(self._leave())


class _Output(_commands.Reader, _Scoped):
    def __iter__(self) -> Iterator[Chunk]:
        while (chunk := self.read()) is not None:
            yield chunk


class Follower(_commands.FollowerBase, _Output):
    """One more reader of a process. Iterating gives its output, until either ends."""


class Process(_commands.ProcessBase[Follower], _Output):
    """A command in the background. Iterating gives its output; leaving a `with` kills it."""

    _follower_type = Follower


class Shell(_commands.ShellBase[Process], _Scoped):
    """A bash whose directory, variables and functions last from step to step."""

    _process_type = Process


class Interpreter(_commands.InterpreterBase, _Scoped):
    """A Python or JavaScript interpreter whose variables last from cell to cell."""


class Watch(_files.WatchBase, _Scoped):
    """The changes at a path. Iterating gives them until it is closed, as leaving a `with` does."""

    def __iter__(self) -> Iterator[Change]:
        while (change := block_on(self._next())) is not None:
            yield change


class Writer(_files.WriterBase, Blocking):
    """A file in the making. Leaving a `with` closes it, or through an exception aborts it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        block_on(self._leave(kind is not None))


class Files(_files.FilesBase[Watch, Writer], Blocking):
    """A sandbox's files. Relative paths start at the workspace, and `~` is the home."""

    _watch_type = Watch
    _writer_type = Writer


class Forward(_sandbox.ForwardBase, _Scoped):
    """A `port` on the host's loopback that leads into a sandbox."""


class Sandbox(
    _sandbox.SandboxBase["Sandbox", Process, Shell, Interpreter, Files, Forward], _Scoped
):
    """An isolated Linux environment. Calling the class claims one from the default runtime."""

    _process_type = Process
    _shell_type = Shell
    _interpreter_type = Interpreter
    _files_type = Files
    _forward_type = Forward
    _sockets_block = True

    def __init__(self, *, on_progress: OnProgress | None = None, **options: Any) -> None:
        self._adopt(block_on(_sandbox.claim(_runtime.default.get(), options, on_progress)))


class Pools(_services.PoolsBase, Blocking):
    """A runtime's warm pools."""


class Checkpoints(_services.CheckpointsBase, Blocking):
    """A tenant's checkpoints."""


class Images(_services.ImagesBase, Blocking):
    """The images that a tenant may use."""


class Workspaces(_services.WorkspacesBase, Blocking):
    """A tenant's persistent workspaces."""


class Tenants(_services.TenantsBase, Blocking):
    """The tenants and their quotas."""


class Tokens(_services.TokensBase, Blocking):
    """The tokens that stand for tenants."""


class Policy(_services.PolicyBase, Blocking):
    """The rules on commands."""


class Audit(_services.AuditBase, Blocking):
    """The audit log."""


class Client(_runtime.ClientBase[Sandbox], Blocking):
    """A runtime as one token may use it."""

    _sandbox_type = Sandbox

    def __init__(self, handle: _native.Runtime) -> None:
        self._handle = handle
        self.checkpoints = Checkpoints(handle)
        self.images = Images(handle)
        self.workspaces = Workspaces(handle)
        self.audit = Audit(handle)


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

    def close(self) -> None:
        """Closes every sandbox, and waits until they are gone. May be repeated."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
