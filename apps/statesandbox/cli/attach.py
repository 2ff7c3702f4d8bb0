"""Joins this process's streams, terminal and signals to a command in a sandbox."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import stat
import termios
import threading
import tty
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import statesandbox as ss

STDIN, STDOUT, STDERR = 0, 1, 2
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def in_foreground() -> bool:
    """Whether stdin is a terminal that we may read without being stopped."""
    try:
        return os.tcgetpgrp(STDIN) == os.getpgrp()
    except OSError:
        return os.isatty(STDIN)  # a terminal that does not control us has no job control


def _has_input() -> bool:
    """False where the command should see /dev/null: some programs treat a pipe differently."""
    if os.isatty(STDIN):
        return in_foreground()
    try:
        status = os.fstat(STDIN)
    except OSError:
        return False
    return not (stat.S_ISCHR(status.st_mode) and status.st_rdev == os.stat(os.devnull).st_rdev)


def _window() -> tuple[int, int]:
    for descriptor in (STDOUT, STDIN, STDERR):
        with contextlib.suppress(OSError):
            columns, rows = os.get_terminal_size(descriptor)
            if rows and columns:
                return rows, columns
    return 24, 80


@contextlib.contextmanager
def _raw_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(STDIN)
    tty.setraw(STDIN, termios.TCSADRAIN)  # the default would discard what was typed ahead
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):  # the terminal may have hung up
            termios.tcsetattr(STDIN, termios.TCSADRAIN, saved)


@contextlib.contextmanager
def _handling(handlers: Mapping[signal.Signals, Callable[[int, Any], None]]) -> Iterator[None]:
    # What nohup or a shell's `&` made us ignore stays ignored.
    wanted = [number for number in handlers if signal.getsignal(number) != signal.SIG_IGN]
    saved = {number: signal.signal(number, handlers[number]) for number in wanted}
    try:
        yield
    finally:
        for number, handler in saved.items():
            signal.signal(number, handler)


def _signal_handlers(
    process: ss.Process, terminal: bool
) -> dict[signal.Signals, Callable[[int, Any], None]]:
    asked = False

    def stop(number: int, _frame: Any) -> None:
        nonlocal asked
        insist, asked = asked, True
        with contextlib.suppress(ss.SandboxError):  # it has just ended
            if insist or number == signal.SIGHUP:
                process.kill()
            else:
                process.signal(number)

    def resize(_number: int, _frame: Any) -> None:
        with contextlib.suppress(ss.SandboxError):
            process.resize(*_window())

    handlers: dict[signal.Signals, Callable[[int, Any], None]] = dict.fromkeys(_STOP_SIGNALS, stop)
    if terminal:
        handlers[signal.SIGWINCH] = resize
    return handlers


@contextlib.contextmanager
def _feeding(process: ss.Process) -> Iterator[None]:
    """Copies stdin to the command, on a thread that ends with the block."""
    finished, finish = os.pipe()

    def feed() -> None:
        # A command may exit, or close its stdin, without reading all of it.
        with contextlib.suppress(ss.SandboxError, OSError):
            try:
                while finished not in select.select([STDIN, finished], [], [])[0]:
                    data = os.read(STDIN, 1 << 18)
                    if not data:
                        break
                    process.write(data)
            finally:
                process.close_stdin()

    # Blocked here, signals reach the main thread and cut its wait short.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    threading.Thread(target=feed, name="stdin", daemon=True).start()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        yield
    finally:
        os.close(finish)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # whoever shares the descriptor made it non-blocking
            select.select([], [descriptor], [])


def attach(
    sandbox: ss.Sandbox, command: str | list[str], *, terminal: bool, timeout: float | None
) -> ss.Result:
    """Runs `command` as if it were this process, and gives its result."""
    has_input = _has_input()
    process = sandbox.spawn(
        command,
        timeout=timeout,
        overflow="block",
        stdin=has_input and not terminal,
        pty=_window() if terminal else None,
    )
    with contextlib.ExitStack() as stack:
        stack.enter_context(_handling(_signal_handlers(process, terminal)))
        if terminal and in_foreground():
            stack.enter_context(_raw_terminal())
        if has_input:
            stack.enter_context(_feeding(process))
        elif terminal:
            process.close_stdin()
        for chunk in process:
            _write_all(STDERR if chunk.stream == "stderr" else STDOUT, chunk.data)
        return process.wait()
