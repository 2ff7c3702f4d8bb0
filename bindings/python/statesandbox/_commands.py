"""Commands, processes, shells and interpreters."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from . import _native
from ._decorators import opener, operation
from ._errors import CommandFailed, InvalidArgument, NotFound
from ._native import Command, Event, Op
from ._plans import Listener, Plan, block_on, call, finish
from ._values import Cell, Chunk, Cmd, Data, Env, OnText, Path, Result, Size, User

ProcessT = TypeVar("ProcessT", bound="ProcessBase[Any]")
FollowerT = TypeVar("FollowerT", bound="FollowerBase")
ResultT = TypeVar("ResultT", bound=Result)


def run_flags(on_stdout: OnText | None, on_stderr: OnText | None, merge_stderr: bool) -> int:
    flags = _native.MERGE_STDERR if merge_stderr else 0
    if on_stdout is not None:
        flags |= _stream_flag(on_stdout, "on_stdout", _native.STREAM_STDOUT)
    if on_stderr is not None:
        flags |= _stream_flag(on_stderr, "on_stderr", _native.STREAM_STDERR)
    return flags


def _stream_flag(callback: object, name: str, flag: int) -> int:
    if not callable(callback):
        raise InvalidArgument(f"{name}: expected a function, not {type(callback).__name__}")
    return flag


def _output_listener(on_stdout: OnText | None, on_stderr: OnText | None) -> Listener:
    def listen(event: Event) -> object:
        callback = on_stdout if event.stream == _native.STDOUT else on_stderr
        if event.kind != _native.EVENT_OUTPUT or callback is None:
            return None
        return callback(event.data.decode("utf-8", "replace"))

    return listen


def run_to_end(
    op: Op, kind: type[ResultT], on_stdout: OnText | None, on_stderr: OnText | None, check: bool
) -> Plan[ResultT]:
    streams = on_stdout is not None or on_stderr is not None
    listener = _output_listener(on_stdout, on_stderr) if streams else None
    result = kind((yield from finish(op, listener)))
    if check and not result.ok:
        raise CommandFailed(result)
    return result


class Spawner(Generic[ProcessT]):
    """What a sandbox and a shell share."""

    _process_type: type[ProcessT]
    _handle: Any
    _sandbox: _native.Sandbox

    @opener
    def spawn(
        self,
        cmd: Cmd,
        cwd: Path | None = None,
        env: Env | None = None,
        timeout: float | None = None,
        max_output: Size = "10M",
        merge_stderr: bool = False,
        stdin: bool = False,
        pty: tuple[int, int] | None = None,
        overflow: str = "drop",
        *,
        user: User = None,
    ) -> Plan[ProcessT]:
        """Starts a command in the background; on a terminal if `pty` gives (rows, cols).

        Past `max_output` unread bytes the oldest go, or with `overflow="block"` the writer waits.
        """
        if overflow not in ("drop", "block"):
            raise InvalidArgument(f'overflow: expected "drop" or "block", not {overflow!r}')
        flags = (
            (_native.MERGE_STDERR if merge_stderr else 0)
            | (_native.OPEN_STDIN if stdin else 0)
            | (_native.BLOCK_WRITER if overflow == "block" else 0)
        )
        op = self._handle.spawn(
            Command("cmd", cmd, cwd, env, None, timeout, max_output, flags, pty, user)
        )
        event = yield from finish(op, salvage=lambda event: event.take_process().kill())
        return self._process_type(event.take_process(), self._sandbox)


def _re2(pattern: str | re.Pattern[str]) -> object:
    if not isinstance(pattern, re.Pattern):
        return pattern
    if pattern.flags & re.VERBOSE or not isinstance(pattern.pattern, str):
        raise InvalidArgument("pattern: a compiled pattern must be of text, and not verbose")
    known = ((re.IGNORECASE, "i"), (re.MULTILINE, "m"), (re.DOTALL, "s"))
    flags = "".join(letter for flag, letter in known if pattern.flags & flag)
    return f"(?{flags}){pattern.pattern}" if flags else pattern.pattern


def _chunk(event: Event) -> Chunk | None:
    if not event.stream:
        return None
    return Chunk(
        "stdout" if event.stream == _native.STDOUT else "stderr", event.data, event.skipped
    )


class Reader:
    """What a process and its followers share."""

    def __init__(self, handle: _native.Process | _native.Follower) -> None:
        self._handle = handle
        # What interrupted reads had already taken.
        self._unread: collections.deque[Chunk | None] = collections.deque()

    @operation
    def read(self, timeout: float | None = None) -> Plan[Chunk | None]:
        """The next piece of output, or None at the end. Raises TimeoutError."""
        if self._unread:
            return self._unread.popleft()
        op = self._handle.read(timeout)
        return _chunk((yield from finish(op, salvage=lambda e: self._unread.append(_chunk(e)))))


class FollowerBase(Reader):
    _handle: _native.Follower

    def _leave(self) -> Plan[None]:
        self._unread.clear()
        yield from finish(self._handle.close())

    @operation
    def close(self) -> Plan[None]:
        """Drops what is unread, and ends a loop over it. May be repeated."""
        return self._leave()


class ProcessBase(Reader, Generic[FollowerT]):
    _follower_type: type[FollowerT]
    _handle: _native.Process

    def __init__(
        self,
        handle: _native.Process,
        sandbox: _native.Sandbox,
        listing: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(handle)
        self._sandbox = sandbox
        self._listing = listing
        self.id = handle.id()
        # As the sandbox numbers it: it means nothing on the host.
        self.pid = handle.pid()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def _look_up(self) -> dict[str, Any]:
        listings: list[dict[str, Any]] = block_on(call(self._sandbox, "processes"))
        for listing in listings:
            if listing["id"] == self.id:
                self._listing = listing
                return listing
        raise NotFound(f"the sandbox no longer lists process {self.id}")

    @property
    def command(self) -> Any:
        """The script or argv that it was started with."""
        return (self._listing or self._look_up())["command"]

    @property
    def pty(self) -> bool:
        return bool((self._listing or self._look_up())["pty"])

    @property
    def started(self) -> float:
        """Seconds since the epoch."""
        return float((self._listing or self._look_up())["started"])

    @property
    def running(self) -> bool:
        try:
            return self._sandbox.close_reason() is None and bool(self._look_up()["running"])
        except NotFound:
            return False

    @operation
    def write(self, data: Data) -> Plan[None]:
        """Returns once stdin, or the terminal, has taken every byte."""
        yield from finish(self._handle.write(data))

    @operation
    def close_stdin(self) -> Plan[None]:
        """Ends stdin. On a terminal, repeats Ctrl-D until the command ends or more is written."""
        yield from finish(self._handle.close_stdin())

    @operation
    def resize(self, rows: int, cols: int) -> Plan[None]:
        yield from finish(self._handle.resize(rows, cols))

    @operation
    def signal(self, n: int) -> Plan[None]:
        """Signals the command's process group."""
        yield from finish(self._handle.signal(n))

    @operation
    def kill(self) -> Plan[None]:
        """Ends the command and all its descendants."""
        yield from finish(self._handle.kill())

    @opener
    def follow(self, max_output: Size = "10M") -> Plan[FollowerT]:
        """One more reader of the output, from now on. It takes nothing from the others.

        It never slows the process: past `max_output` unread bytes the oldest go.
        """
        op = self._handle.follow(max_output)
        event = yield from finish(op, salvage=lambda e: e.take_follower().close())
        return self._follower_type(event.take_follower())

    @operation
    def expect(self, pattern: str | re.Pattern[str], timeout: float | None = 10) -> Plan[str]:
        """The text up to the end of an RE2 pattern's first match.

        Raises TimeoutError, or NotFound if the output ends first.
        """
        event = yield from finish(self._handle.expect(_re2(pattern), timeout))
        return event.data.decode()

    @operation
    def wait(self, timeout: float | None = None) -> Plan[Result]:
        """Drains what is unread, and gives the whole result. A TimeoutError kills nothing."""
        return Result((yield from finish(self._handle.wait(timeout))))

    @operation
    def poll(self) -> Plan[Result | None]:
        """The result, or None while the command runs."""
        try:
            return Result((yield from finish(self._handle.wait(0))))
        except TimeoutError:
            return None

    def _leave(self) -> Plan[None]:
        if self._sandbox.close_reason() is None:
            yield from finish(self._handle.kill())


class SessionBase:
    def __init__(self, handle: _native.Session, sandbox: _native.Sandbox) -> None:
        self._handle = handle
        self._sandbox = sandbox

    @operation
    def interrupt(self) -> Plan[None]:
        """Stops the running step, and keeps the state."""
        yield from finish(self._handle.interrupt())

    def _leave(self) -> Plan[None]:
        if self._sandbox.close_reason() is None:
            yield from finish(self._handle.close())

    @operation
    def close(self) -> Plan[None]:
        yield from self._leave()


class ShellBase(SessionBase, Spawner[ProcessT]):
    @operation
    def run(
        self,
        script: str,
        *,
        input: Data | None = None,
        timeout: float | None = 120,
        max_output: Size = "10M",
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        merge_stderr: bool = False,
        check: bool = False,
    ) -> Plan[Result]:
        """Runs the next step. A timeout interrupts it, and keeps the state."""
        flags = run_flags(on_stdout, on_stderr, merge_stderr)
        command = Command(
            "script", script, None, None, input, timeout, max_output, flags, None, None
        )
        op = self._handle.run(command)
        return (yield from run_to_end(op, Result, on_stdout, on_stderr, check))


def run_cell(
    start: Callable[[Command], Op],
    code: str,
    input: Data | None,
    timeout: float | None,
    max_output: Size,
    on_stdout: OnText | None,
    on_stderr: OnText | None,
    merge_stderr: bool,
    check: bool,
) -> Plan[Cell]:
    flags = run_flags(on_stdout, on_stderr, merge_stderr)
    op = start(Command("code", code, None, None, input, timeout, max_output, flags, None, None))
    return run_to_end(op, Cell, on_stdout, on_stderr, check)


class InterpreterBase(SessionBase):
    @operation
    def run(
        self,
        code: str,
        timeout: float | None = 120,
        *,
        input: Data | None = None,
        max_output: Size = "10M",
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        merge_stderr: bool = False,
        check: bool = False,
    ) -> Plan[Cell]:
        """Runs the next cell. A timeout interrupts it, and keeps the state."""
        start = self._handle.run
        return run_cell(
            start, code, input, timeout, max_output, on_stdout, on_stderr, merge_stderr, check
        )
