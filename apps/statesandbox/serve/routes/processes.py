"""Commands and terminals: the service `process.Process`."""

from __future__ import annotations

import contextlib
import functools
import signal
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

import pydantic

import statesandbox as ss
from statesandbox import aio

from .. import access, rpc
from ..call import Call
from ..commands import MOST_UNREAD, Command
from ..errors import Refusal
from ..hosted import Boot
from ..routing import Routes
from ..tasks import start
from ..templates import login_script
from ..wire import Bytes, Message, encoded

routes = Routes(access.access_token, "run")

_KEEPALIVE: dict[str, Any] = {"event": {"keepalive": {}}}
_Cells = Annotated[int, pydantic.Field(ge=0, le=0xFFFF)]


class _Config(Message):
    cmd: str
    args: list[str] = []
    envs: dict[str, str] = {}
    cwd: str | None = None


class _Size(Message):
    rows: _Cells = 0
    cols: _Cells = 0


class _Pty(Message):
    size: _Size = _Size()

    def rows_and_columns(self) -> tuple[int, int]:
        return self.size.rows or 24, self.size.cols or 80


class _Start(Message):
    process: _Config
    pty: _Pty | None = None
    tag: str | None = pydantic.Field(None, max_length=1024)
    stdin: bool = True


class _Selector(Message):
    pid: int | None = None
    tag: str | None = None


class _About(Message):
    process: _Selector


@routes.add("POST", "/process.Process/Start")
async def start_process(call: Call) -> None:
    wanted, user = await rpc.only_message(call, _Start), rpc.user_of(call)
    config = wanted.process
    cwd = await call.boot.users.resolve(config.cwd or "", user)
    try:
        process = await call.sandbox.spawn(
            await _argv(call, config),
            cwd=cwd,
            env=config.envs,
            timeout=rpc.timeout_of(call),
            max_output="256K",
            overflow="block",
            stdin=wanted.stdin and not wanted.pty,
            pty=wanted.pty.rows_and_columns() if wanted.pty else None,
            user=user,
        )
    except FileNotFoundError as error:
        # To a client, "not found" here would mean that the process or the sandbox is gone.
        raise Refusal(400, str(error)) from None
    listing = {"config": config.model_dump(exclude_none=True), "pid": process.pid}
    command = Command(
        process, listing | ({"tag": wanted.tag} if wanted.tag else {}), bool(wanted.pty)
    )
    call.boot.commands[process.id] = command
    start(_supervise(call.boot, command))
    try:
        await _stream(call, command, command.read)
    finally:
        command.leave()


async def _argv(call: Call, config: _Config) -> list[str]:
    """Clients run a script in a login shell, where Debian's /etc/profile would replace the PATH."""
    is_script = config.cmd == "/bin/bash" and config.args[:-1] == ["-l", "-c"]
    # The client's own variables stay out of the script, which the audit log has.
    is_clients = "PATH" in config.envs or "PATH" in call.hosted.about.origin.env
    if is_script and not is_clients and (path := await call.boot.own_path(call.sandbox)):
        return [config.cmd, "-l", "-c", login_script(config.args[-1], {"PATH": path})]
    return [config.cmd, *config.args]


async def _supervise(boot: Boot, command: Command) -> None:
    try:
        await command.pump(boot.sandbox)
    finally:
        del boot.commands[command.process.id]


@routes.add("POST", "/process.Process/Connect")
async def follow(call: Call) -> None:
    command, process = await _find(call, (await rpc.only_message(call, _About)).process)
    call.cleanup.enter_context(call.key.account.followers.hold())
    async with rpc.deadline(call), process.follow(MOST_UNREAD) as follower:
        await _stream(call, command, functools.partial(command.read_as, follower))


async def _stream(
    call: Call, command: Command, read: Callable[[], Awaitable[ss.Chunk | None]]
) -> None:
    async with rpc.kept_alive(call, _KEEPALIVE):
        await rpc.send(call, {"event": {"start": {"pid": command.process.pid}}})
        while chunk := await read():
            stream = "pty" if command.has_terminal else chunk.stream
            await rpc.send(call, {"event": {"data": {stream: encoded(chunk.data)}}})
        result = await command.outcome()
    if call.boot.sandbox.close_reason:
        raise Refusal(502, "the sandbox has ended")
    if result.reason == "timeout":
        raise Refusal(408, "the command's time is up")
    await rpc.end(call, last={"event": {"end": _ending(result)}})


def _ending(result: ss.Result) -> dict[str, object]:
    status = f"exit status {result.exit_code}"
    if result.signal:
        status = f"signal: {(signal.strsignal(result.signal) or str(result.signal)).lower()}"
    if result.reason in ("out_of_memory", "disk_full"):
        status += f" ({result.reason.replace('_', ' ')})"
    code = -1 if result.signal else result.exit_code
    ending = {"exitCode": code, "exited": not result.signal, "status": status}
    return ending | ({"error": status} if code else {})


async def _find(call: Call, wanted: _Selector) -> tuple[Command, aio.Process]:
    """With a handle that acts as this call's key."""
    name, value = ("pid", wanted.pid) if wanted.tag is None else ("tag", wanted.tag)
    for command in reversed(list(call.boot.commands.values())):
        if command.listing.get(name) == value and await command.is_running():
            return command, await call.sandbox.process(command.process.id)
    raise Refusal(404, f"process with {name} {str(value)[:100]} not found")


@routes.add("POST", "/process.Process/List")
async def list_processes(call: Call) -> None:
    await call.read(Message)
    commands = list(call.boot.commands.values())
    await call.answer({"processes": [one.listing for one in commands if await one.is_running()]})


class _Update(_About):
    pty: _Pty | None = None


@routes.add("POST", "/process.Process/Update")
async def resize(call: Call) -> None:
    wanted = await call.read(_Update)
    _, process = await _find(call, wanted.process)
    if wanted.pty:
        await process.resize(*wanted.pty.rows_and_columns())
    await call.answer({})


class _Input(Message):
    stdin: Bytes = b""
    pty: Bytes = b""


class _SendInput(_About):
    input: _Input = _Input()


@routes.add("POST", "/process.Process/SendInput")
async def send_input(call: Call) -> None:
    wanted = await call.read(_SendInput)
    _, process = await _find(call, wanted.process)
    async with rpc.deadline(call), call.while_connected():
        await process.write(wanted.input.stdin + wanted.input.pty)
    await call.answer({})


class _Data(Message):
    input: _Input = _Input()


class _StreamInput(Message):
    start: _About | None = None
    data: _Data | None = None


@routes.add("POST", "/process.Process/StreamInput")
async def stream_input(call: Call) -> None:
    process = None
    stream = rpc.messages(call, _StreamInput, patient=True)
    async with rpc.deadline(call), contextlib.aclosing(stream):
        async for message in stream:
            if message.start:
                _, process = await _find(call, message.start.process)
            elif message.data and process:
                await process.write(message.data.input.stdin + message.data.input.pty)
            elif message.data:
                raise Refusal(400, "the stream must start by naming a process")
    await rpc.end(call, last={})


class _SendSignal(_About):
    signal: Literal["SIGNAL_SIGKILL", "SIGNAL_SIGTERM", 9, 15]


@routes.add("POST", "/process.Process/SendSignal")
async def send_signal(call: Call) -> None:
    wanted = await call.read(_SendSignal)
    _, process = await _find(call, wanted.process)
    is_kill = wanted.signal in ("SIGNAL_SIGKILL", 9)
    await (process.kill() if is_kill else process.signal(signal.SIGTERM))
    await call.answer({})


@routes.add("POST", "/process.Process/CloseStdin")
async def close_stdin(call: Call) -> None:
    _, process = await _find(call, (await call.read(_About)).process)
    await process.close_stdin()
    await call.answer({})
