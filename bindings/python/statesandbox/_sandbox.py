"""A sandbox, and the ports that it exposes."""

from __future__ import annotations

import contextlib
import functools
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from . import _json, _native
from ._commands import (
    InterpreterBase,
    ProcessT,
    ShellBase,
    Spawner,
    run_cell,
    run_flags,
    run_to_end,
)
from ._decorators import opener, operation
from ._errors import NotFound, SandboxClosed, SandboxWarning, Unauthenticated
from ._files import FilesBase
from ._native import Command
from ._plans import Plan, block_on, call, call_for_data, finish, progress_listener
from ._values import (
    Cell,
    Change,
    Checkpoint,
    Cmd,
    Data,
    Env,
    Image,
    OnProgress,
    OnText,
    Path,
    Result,
    Size,
    Usage,
    User,
    checkpoint_id,
)

if TYPE_CHECKING:
    import socket

    from typing_extensions import Self

SandboxT = TypeVar("SandboxT", bound="SandboxBase[Any, Any, Any, Any, Any, Any]")
ShellT = TypeVar("ShellT", bound="ShellBase[Any]")
InterpreterT = TypeVar("InterpreterT", bound=InterpreterBase)
FilesT = TypeVar("FilesT", bound="FilesBase[Any, Any]")
ForwardT = TypeVar("ForwardT", bound="ForwardBase")

_LIVE_OPTIONS = ("allow", "secrets", "idle_timeout", "max_lifetime", "metadata")
_OPTIONS = frozenset(_LIVE_OPTIONS).union(
    ("env", "workdir", "user", "memory", "cpus", "processes", "disk", "mounts", "tools"),
    ("host_ports", "image", "directory", "workspace"),
)


def _claim_json(options: dict[str, Any]) -> str:
    return _json.dump(_json.sandbox_options(options)) if options else "{}"


def _why_not_assigned(name: str) -> str:
    if name in _LIVE_OPTIONS:
        return f"cannot assign to {name}: call update({name}=...)"
    return f"{name} is fixed at the claim; update() changes only {', '.join(_LIVE_OPTIONS)}"


def _warnings_of(handle: _native.Sandbox) -> list[str]:
    texts: list[str] = []
    while (text := handle.warning(len(texts))) is not None:
        texts.append(text)
    return texts


def _callers_level() -> int:
    """The `stacklevel`, for this function's caller, of the nearest frame outside this package."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    return level


def _close_unwanted(event: _native.Event) -> _native.Op:
    return event.take_sandbox().close()


def _receive(event: _native.Event) -> Plan[_native.Sandbox]:
    """Takes the sandbox that a claim or a fork has made, and raises its warnings."""
    handle = event.take_sandbox()
    try:
        for text in _warnings_of(handle):
            warnings.warn(text, SandboxWarning, stacklevel=_callers_level())
    except SandboxWarning:
        # A filter has made it an error, so nobody will get the sandbox.
        yield from finish(handle.close())
        raise
    return handle


def claim(
    runtime: _native.Runtime, options: dict[str, Any], on_progress: OnProgress | None
) -> Plan[_native.Sandbox]:
    op = runtime.claim(_claim_json(options))
    event = yield from finish(op, progress_listener(on_progress), _close_unwanted)
    return (yield from _receive(event))


def changes(listing: list[dict[str, str]]) -> list[Change]:
    return [Change(change["path"], change["kind"]) for change in listing]


class ForwardBase:
    def __init__(self, sandbox: _native.Sandbox, port: int, url: str) -> None:
        self._sandbox = sandbox
        self._open = True
        self.port = port
        self.url = url

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.url}>"

    def _leave(self) -> Plan[None]:
        # Only once: by a second time the port's number could be another forward's.
        if self._open and self._sandbox.close_reason() is None:
            self._open = False
            yield from call(self._sandbox, "unexpose", {"port": self.port})

    @operation
    def close(self) -> Plan[None]:
        yield from self._leave()


class SandboxBase(
    Spawner[ProcessT], Generic[SandboxT, ProcessT, ShellT, InterpreterT, FilesT, ForwardT]
):
    _shell_type: type[ShellT]
    _interpreter_type: type[InterpreterT]
    _files_type: type[FilesT]
    _forward_type: type[ForwardT]
    _sockets_block: bool

    _handle: _native.Sandbox
    _listing: dict[str, Any] | None = None

    @classmethod
    def _of(cls, handle: _native.Sandbox, listing: dict[str, Any] | None = None) -> Self:
        self = cls.__new__(cls)
        self._adopt(handle)
        self._listing = listing
        return self

    def _adopt(self, handle: _native.Sandbox) -> None:
        self._handle = self._sandbox = handle

    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            # It would seem to work, and leave the network open. A subclass may use the others.
            if name in (
                _OPTIONS if type(self).__module__.split(".")[0] == __package__ else _LIVE_OPTIONS
            ):
                raise AttributeError(_why_not_assigned(name))
            super().__setattr__(name, value)

    def __repr__(self) -> str:
        about = f"{self.id} {self.state}" if "_handle" in vars(self) else "unclaimed"
        return f"<{type(self).__name__} {about}>"

    @property
    def id(self) -> str:
        return self._handle.id()

    @property
    def warm(self) -> bool:
        """Whether it came from the pool."""
        return self._handle.warm()

    @property
    def warnings(self) -> list[str]:
        """What the claim saw that will not work, each with its cure."""
        return _warnings_of(self._handle)

    @property
    def state(self) -> str:
        """One of "running", "paused" and "closed"."""
        if self._handle.paused():
            return "paused"
        return "running" if self._handle.close_reason() is None else "closed"

    @property
    def close_reason(self) -> str | None:
        """None while it runs; then "requested", "idle", "lifetime", "revoked" or "crashed"."""
        return self._handle.close_reason()

    def _about(self, key: str) -> Any:
        if self._listing is None:
            self._listing = block_on(call(self._handle, "info"))
        return self._listing[key]

    def _latest(self, key: str) -> Any:
        """What an update can change, through any handle. Or else what was last known of it."""
        with contextlib.suppress(SandboxClosed, Unauthenticated):
            self._listing = block_on(call(self._handle, "info"))
        return self._about(key)

    @property
    def pool(self) -> str:
        return str(self._about("pool"))

    @property
    def tenant(self) -> str:
        return str(self._about("tenant"))

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(self._latest("metadata") or {})

    @property
    def options(self) -> dict[str, Any]:
        """Its image, user, workdir, mounts, network and limits, with the defaults filled in."""
        return dict(self._latest("options"))

    @property
    def created(self) -> float:
        """Seconds since the epoch."""
        return float(self._about("created"))

    @functools.cached_property
    def files(self) -> FilesT:
        return self._files_type(self._handle)

    @operation
    def run(
        self,
        cmd: Cmd,
        cwd: Path | None = None,
        env: Env | None = None,
        input: Data | None = None,
        timeout: float | None = 120,
        max_output: Size = "10M",
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        merge_stderr: bool = False,
        check: bool = False,
        *,
        user: User = None,
    ) -> Plan[Result]:
        """Runs a bash script (a string) or an argv (a list) to its end.

        Whatever the command does is a result. Interrupting or cancelling the call kills it.
        """
        flags = run_flags(on_stdout, on_stderr, merge_stderr)
        op = self._handle.run(
            Command("cmd", cmd, cwd, env, input, timeout, max_output, flags, None, user)
        )
        return run_to_end(op, Result, on_stdout, on_stderr, check)

    def _find_process(self, id: str, listing: dict[str, Any] | None = None) -> Plan[ProcessT]:
        event = yield from finish(self._handle.process(id))
        return self._process_type(event.take_process(), self._handle, listing)

    @operation
    def process(self, id: str) -> Plan[ProcessT]:
        """Finds a spawned process again."""
        return self._find_process(id)

    @operation
    def processes(self) -> Plan[list[ProcessT]]:
        """The spawned processes."""
        found = []
        for listing in (yield from call(self._handle, "processes")):
            with contextlib.suppress(NotFound):
                found.append((yield from self._find_process(listing["id"], listing)))
        return found

    def _open_session(self, kind: str, user: User) -> Plan[_native.Session]:
        op = self._handle.session(kind, user)
        return (yield from finish(op, salvage=lambda e: e.take_session().close())).take_session()

    @opener
    def shell(self, *, user: User = None) -> Plan[ShellT]:
        """A new shell, whose directory, variables and functions last from step to step."""
        return self._shell_type((yield from self._open_session("shell", user)), self._handle)

    @opener
    def interpreter(self, language: str = "python", *, user: User = None) -> Plan[InterpreterT]:
        """A new "python" or "javascript" interpreter, apart from the one behind `run_code`."""
        session = yield from self._open_session(language, user)
        return self._interpreter_type(session, self._handle)

    @operation
    def run_code(
        self,
        code: str,
        language: str = "python",
        timeout: float | None = 120,
        *,
        input: Data | None = None,
        max_output: Size = "10M",
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        merge_stderr: bool = False,
        check: bool = False,
    ) -> Plan[Cell]:
        """Runs a cell in the sandbox's default interpreter for the language."""
        start = functools.partial(self._handle.run_code, language)
        return run_cell(
            start, code, input, timeout, max_output, on_stdout, on_stderr, merge_stderr, check
        )

    @operation
    def interrupt(self, language: str = "python") -> Plan[None]:
        """Interrupts the cell that `run_code` is running, and keeps the interpreter's state."""
        yield from call(self._handle, "interrupt", {"language": language})

    @operation
    def update(self, /, **options: Any) -> Plan[None]:
        """Replaces any of allow, secrets, idle_timeout, max_lifetime and metadata: all, or none.

        When it returns, a name that is no longer allowed has no connection left. A shell or an
        interpreter that is running does not get the variables of a new secret.
        """
        yield from call(self._handle, "update", options)

    @operation
    def pause(self) -> Plan[None]:
        """Stops every process, and the clock of every timeout. Commands raise Busy meanwhile."""
        yield from call(self._handle, "pause")

    @operation
    def resume(self) -> Plan[None]:
        yield from call(self._handle, "resume")

    @operation
    def usage(self) -> Plan[Usage]:
        return Usage((yield from call(self._handle, "usage")))

    @operation
    def connect(self, port: int) -> Plan[socket.socket]:
        """A stream socket to `port` on the loopback inside. Under asyncio it is non-blocking.

        Raises ConnectionRefusedError if nothing listens there.
        """
        import socket  # slow to import, and few programs need it

        event = yield from finish(self._handle.call("connect", _json.dump({"port": port})))
        connected = socket.socket(fileno=event.take_socket())
        if not self._sockets_block:
            connected.setblocking(False)
        return connected

    @opener
    def expose(self, port: int, host_port: int | None = None) -> Plan[ForwardT]:
        """Leads `host_port` on the host's loopback, or any that is free, to `port` inside."""

        def close_unwanted(event: _native.Event) -> _native.Op:
            unwanted = {"port": _json.load(event.json)["port"]}
            return self._handle.call("unexpose", _json.dump(unwanted))

        op = self._handle.call("expose", _json.dump({"port": port, "host_port": host_port}))
        forward = _json.load((yield from finish(op, salvage=close_unwanted)).json)
        return self._forward_type(self._handle, forward["port"], forward["url"])

    @operation
    def checkpoint(
        self,
        label: str | None = None,
        exclude: Iterable[str] = (),
        *,
        include: Iterable[Path] = (),
        on_progress: OnProgress | None = None,
    ) -> Plan[Checkpoint]:
        """Saves the workspace and the home, or in an image every change to the root.

        `exclude` leaves out what its gitignore-style patterns match. `include` adds "~/.cache", or
        paths in it.
        """
        arguments = {"label": label, "exclude": exclude, "include": include}
        return Checkpoint((yield from call(self._handle, "checkpoint", arguments, on_progress)))

    @operation
    def restore(
        self,
        checkpoint: Checkpoint | str,
        touch: bool = False,
        overwrite_host: bool = False,
        *,
        paths: Iterable[Path] | None = None,
        on_progress: OnProgress | None = None,
    ) -> Plan[Checkpoint | None]:
        """Ends the running processes, and puts the files back in place.

        With `paths` it puts back only those, and ends no process.

        On a host `directory` it needs `overwrite_host`, and returns a checkpoint of what was there.
        """
        arguments = {
            "checkpoint": checkpoint_id(checkpoint),
            "touch": touch,
            "overwrite_host": overwrite_host,
            "paths": paths,
        }
        replaced = yield from call(self._handle, "restore", arguments, on_progress)
        return Checkpoint(replaced) if replaced else None

    @operation
    def diff(
        self, checkpoint: Checkpoint | str, *, on_progress: OnProgress | None = None
    ) -> Plan[list[Change]]:
        """What has changed since the checkpoint."""
        arguments = {"checkpoint": checkpoint_id(checkpoint)}
        return changes((yield from call(self._handle, "diff", arguments, on_progress)))

    @operation
    def patch(
        self,
        checkpoint: Checkpoint | str,
        exclude: Iterable[str] = (),
        *,
        on_progress: OnProgress | None = None,
    ) -> Plan[str]:
        """The workdir's changes since the checkpoint, for `git apply`. It obeys .gitignore."""
        arguments = {"checkpoint": checkpoint_id(checkpoint), "exclude": exclude}
        return (yield from call_for_data(self._handle, "patch", arguments, on_progress)).decode()

    @operation
    def commit(
        self,
        name: str,
        *,
        config: Mapping[str, Any] | None = None,
        comment: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> Plan[Image]:
        """Stores this sandbox's image, plus one layer of its changes, as the image `name`.

        Each key of `config`, such as "Cmd", replaces that of `Image.config`; None removes it.
        """
        arguments = {"name": name, "config": config, "comment": comment}
        return Image((yield from call(self._handle, "commit", arguments, on_progress)))

    @opener
    def fork(self, /, *, on_progress: OnProgress | None = None, **options: Any) -> Plan[SandboxT]:
        """A new sandbox with a scratch copy of the present files.

        `home=False` gives it a clean home, and `include` is as for `checkpoint`.
        """
        op = self._handle.call("fork", _claim_json(options))
        event = yield from finish(op, progress_listener(on_progress), _close_unwanted)
        child: Any = self._of((yield from _receive(event)))
        return child  # type: ignore[no-any-return]

    def _leave(self) -> Plan[None]:
        yield from finish(self._handle.close())

    @operation
    def close(self) -> Plan[None]:
        """Ends every process, and deletes a scratch workspace. May be repeated."""
        return self._leave()
