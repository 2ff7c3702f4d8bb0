"""The driver of a Python interpreter. protocol.hpp describes the channel and its frames.

It needs only the standard library of Python 3.8. Its arguments name the modules to preload. The
host's command line has taken the working directory off `sys.path`, so that until the first cell
no file there can stand in for a module.
"""

from __future__ import annotations
import __future__

import ast
import binascii
import builtins
import importlib
import importlib.machinery
import io
import linecache
import os
import signal
import site
import sys
import traceback
import types

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    import asyncio
    from collections.abc import Callable, Coroutine
    from typing import Any

DRIVER_FILE = sys._getframe().f_code.co_filename
FIGURE_BACKEND = "_statesandbox_figures"
COROUTINE_FLAG = 0x80  # inspect.CO_COROUTINE
FUTURE_FLAGS = __future__.annotations.compiler_flag
REPR_METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/json": "_repr_json_",
}


class Channel:
    """The private line to the host, kept clear of the descriptors that cells use."""

    def __init__(self) -> None:
        spares = [os.dup(3) for _ in range(37)]
        self._fd = spares.pop()
        for fd in [3, *spares]:
            os.close(fd)
        self._frames = [b"\0"]

    def receive(self) -> list[str]:
        """The next request's words; none once the host has gone."""
        self.send(b"R", read_file("/proc/loadavg").split()[-1].decode())
        return os.read(self._fd, 256).decode().split()

    def add(self, kind: bytes, text: str = "") -> None:
        data = text.encode("utf-8", "backslashreplace").replace(b"\0", b"\xc0\x80")
        self._frames.append(kind + data + b"\0")

    def send(self, kind: bytes, text: str = "") -> None:
        self.add(kind, text)
        frames, self._frames = self._frames, []
        unsent = memoryview(b"".join(frames))
        while unsent:
            unsent = unsent[os.write(self._fd, unsent) :]


class FigureBackend:
    """Makes matplotlib draw off screen, with a `show` that hands the figures to the cell.

    It is an import hook, so that nothing is imported early and child processes inherit nothing.
    """

    def __init__(self, show: Callable[[], None]) -> None:
        self._show = show

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name == FIGURE_BACKEND:
            return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]
        if name == "matplotlib.pyplot":
            settings = getattr(sys.modules.get("matplotlib"), "rcParams", None)
            if settings is not None and "MPLBACKEND" not in os.environ:
                settings["backend"] = f"module://{FIGURE_BACKEND}"
        return None

    def create_module(self, _spec: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        agg = importlib.import_module("matplotlib.backends.backend_agg")
        vars(module).update(FigureCanvas=agg.FigureCanvasAgg, show=lambda *_, **__: self._show())


def rich_forms(value: Any) -> dict[str, Any]:
    """What `value` offers through the methods that notebooks call, by MIME type."""
    figures = sys.modules.get("matplotlib.figure")
    if figures and isinstance(value, figures.Figure):
        picture = io.BytesIO()
        value.savefig(picture, format="png", bbox_inches="tight")
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(value)
        return {"image/png": picture.getvalue()}

    def offered(method: str, **arguments: None) -> Any:
        # Asking the type passes over classes, and objects that answer to every name.
        if not hasattr(type(value), method):
            return None
        try:
            form = getattr(value, method)(**arguments)
        except Exception as error:
            print(f"{type(value).__name__}.{method} failed: {error!r}", file=sys.stderr)
            return None
        return form[0] if isinstance(form, tuple) and form else form  # (data, metadata)

    bundle = offered("_repr_mimebundle_", include=None, exclude=None)
    forms = dict(bundle) if isinstance(bundle, dict) else {}
    for mime, method in REPR_METHODS.items():
        if mime not in forms:
            forms[mime] = offered(method)
    return {mime: form for mime, form in forms.items() if form is not None}


def flush_streams(flush_c: Callable[[None], object] | None) -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            stream.flush()  # type: ignore[union-attr]
        except Exception:  # a cell may close or replace any of them
            continue
    if flush_c:
        flush_c(None)


def c_flusher() -> Callable[[None], object] | None:
    """The C library's `fflush`: native code buffers what it prints to a pipe."""
    try:
        return importlib.import_module("ctypes").CDLL(None).fflush  # type: ignore[no-any-return]
    except (ImportError, OSError, AttributeError):
        return None


def point(fd: int, opened: int) -> None:
    """Moves `opened` to `fd`."""
    if opened == fd:
        os.set_inheritable(fd, True)
    else:
        os.dup2(opened, fd)
        os.close(opened)


def open_streams(paths: list[str]) -> None:
    for fd, path in enumerate(paths):
        point(fd, os.open(path, os.O_WRONLY if fd else os.O_RDONLY))


def text_stream(fd: int) -> io.TextIOWrapper:
    errors = "backslashreplace" if fd == 2 else "surrogateescape"
    mode = "w" if fd else "r"
    return open(fd, mode, 1, encoding="utf-8", errors=errors, closefd=False)  # type: ignore[return-value]


def read_file(path: str) -> bytes:
    fd = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(fd, 65536), b""))
    finally:
        os.close(fd)


def find_python() -> str | None:
    paths = (f"{folder}/python3" for folder in os.environ.get("PATH", "").split(":"))
    return next((path for path in paths if os.access(path, os.X_OK)), None)


class Interpreter:
    def __init__(self) -> None:
        self.channel = Channel()
        self.pid = os.getpid()
        self.program = find_python()
        self.main = types.ModuleType("__main__")
        self.cells = 0
        self.flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self.running = False
        self.loop: asyncio.AbstractEventLoop | None = None
        self.flush_c = c_flusher()
        self.user_site = site.getusersitepackages() if site.ENABLE_USER_SITE else None
        self.site_files: set[str] = set()
        self.stdin: io.TextIOWrapper | None = None

    def prepare(self, preload: list[str]) -> None:
        """Does all that can be done before anyone waits."""
        open_streams([os.devnull] * 3)
        sys.argv = [""]
        sys.modules["__main__"] = self.main
        sys.meta_path.insert(0, FigureBackend(self.show_figures))
        vars(builtins)["display"] = self.display
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        if self.user_site in sys.path:
            self.site_files = self.user_site_files()
        for name in preload:
            try:
                importlib.import_module(name)
            except Exception as error:
                self.channel.send(b"F", f"cannot preload {name}: {error}")
                raise SystemExit(1) from None
        # A first cell is several times slower than a second.
        self.evaluate("pass\nNone", "<cell 0>")
        self.renew()

    def serve(self) -> None:
        while request := self.channel.receive():
            first, code_path, *streams = request
            try:
                open_streams(streams)
                code = read_file(code_path)
            except OSError:
                open_streams([os.devnull] * 3)
                self.channel.add(b"L")
                self.channel.send(b"D")
                continue
            if first == "1":
                settings, _, code = code.partition(b"\0\0")
                if not self.settle(*map(os.fsdecode, settings.split(b"\0"))):
                    return
            status = self.run(code)
            flush_streams(self.flush_c)
            if os.getpid() != self.pid:
                os._exit(status)  # the cell forked, and this is its child
            open_streams([os.devnull] * 3)
            self.channel.send(b"D", str(status))
            self.renew()

    def settle(self, cwd: str, *variables: str) -> bool:
        """Takes on the claim's surroundings. False if a fresh start would have differed."""
        for variable in variables:
            name, _, value = variable.partition("=")
            if os.environ.get(name) != value:
                os.environ[name] = value
        try:
            os.chdir(cwd)
        except OSError:
            return False
        if find_python() != self.program or self.shadowed():
            return False
        sys.path.insert(0, "")
        return True

    def shadowed(self) -> bool:
        """Whether the home, attached since the start, holds its own copy of what is loaded."""
        if not self.user_site or self.user_site in sys.path or not os.path.isdir(self.user_site):
            return False
        names = {name.partition(".")[0] for name in os.listdir(self.user_site)}
        return "usercustomize" in names or not names.isdisjoint(sys.modules.keys() - {""})

    def user_site_files(self) -> set[str]:
        return {name for name in os.listdir(self.user_site or ".") if name.endswith(".pth")}

    def notice_installs(self) -> None:
        """Python looks for the user's site directory, and its .pth files, only when it starts."""
        if not self.user_site or not os.access(self.user_site, os.R_OK):
            return
        if self.user_site not in sys.path:
            system = [at for at, entry in enumerate(sys.path) if entry.endswith("-packages")]
            sys.path.insert(min(system, default=len(sys.path)), self.user_site)
            sys.path_importer_cache.pop(self.user_site, None)
        for name in sorted(self.user_site_files() - self.site_files):
            self.site_files.add(name)
            site.addpackage(self.user_site, name, None)

    def find_spec(self, name: str, path: object = None, _target: object = None) -> Any:
        """The import hook of last resort: the cell itself may just have installed the module."""
        if path is not None or not self.running:
            return None
        self.notice_installs()
        importlib.machinery.PathFinder.invalidate_caches()
        return importlib.machinery.PathFinder.find_spec(name)

    def interrupt(self, *_: object) -> None:
        if self.running:
            raise KeyboardInterrupt

    def run(self, code: bytes) -> int:
        self.cells += 1
        try:
            try:
                self.running = True
                self.channel.send(b"S")
                self.notice_installs()
                self.present(self.evaluate(code.decode(), f"<cell {self.cells}>"))
            finally:
                self.running = False
        except SystemExit:
            raise
        except BaseException as error:
            self.report(error)
            self.show_figures()
            return 130 if isinstance(error, KeyboardInterrupt) else 1
        return 0

    def renew(self) -> None:
        """Undoes what the last cell may have done to the next."""
        signal.signal(signal.SIGINT, self.interrupt)
        # A new reader, since the last one may hold input that was meant for its own cell.
        if sys.stdin is sys.__stdin__ or sys.stdin is self.stdin:
            sys.stdin = self.stdin = text_stream(0)
        if getattr(sys.stdout, "closed", False):
            sys.stdout = text_stream(1)
        if getattr(sys.stderr, "closed", False):
            sys.stderr = text_stream(2)

    def evaluate(self, source: str, name: str) -> object:
        """Runs a cell, and gives the value of its last expression."""
        lines = io.StringIO(source, newline=None).readlines()
        linecache.cache[name] = (
            len(source),
            None,
            [line.rstrip("\n") + "\n" for line in lines],
            name,
        )
        tree: Any = compile(source, name, "exec", self.flags | ast.PyCF_ONLY_AST, True)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        parts = [compile(tree, name, "exec", self.flags, True)]
        self.flags |= parts[0].co_flags & FUTURE_FLAGS
        if last:
            parts.append(compile(ast.Expression(last.value), name, "eval", self.flags, True))
        value = None
        for part in parts:
            value = eval(part, vars(self.main))
            if part.co_flags & COROUTINE_FLAG:
                value = self.finish(value)
        return value

    def finish(self, coroutine: Coroutine[Any, Any, object]) -> object:
        """Runs a cell that awaits. One loop serves them all, so tasks and connections last."""
        import asyncio

        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            # Interrupted while it waited: it must not wake up inside a later cell.
            if task.cancel():
                self.loop.run_until_complete(asyncio.wait([task]))

    def present(self, value: object) -> None:
        if value is not None:
            vars(builtins)["_"] = value
            self.channel.add(b"V", repr(value))
            self.add_output(rich_forms(value))
        self.show_figures()

    def display(self, *values: object) -> None:
        """Adds each value to the cell's outputs, in the richest forms that it has."""
        for value in values:
            self.add_output(rich_forms(value) or {"text/plain": repr(value)})

    def add_output(self, forms: dict[str, Any]) -> None:
        if forms:
            self.channel.add(b"O")
        for mime, form in forms.items():
            if isinstance(form, (bytes, bytearray)):
                self.channel.add(
                    b"B", f"{mime}\n{binascii.b2a_base64(form, newline=False).decode()}"
                )
            elif isinstance(form, str):
                encoded = mime in ("image/png", "image/jpeg")  # notebooks take those as base64 text
                self.channel.add(
                    b"B" if encoded else b"P",
                    f"{mime}\n{''.join(form.split()) if encoded else form}",
                )
            else:
                text = importlib.import_module("json").dumps(form, default=repr)
                self.channel.add(b"P", f"{mime}\n{text}")

    def show_figures(self) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        for number in getattr(pyplot, "get_fignums", list)():
            figure = pyplot.figure(number)  # type: ignore[union-attr]
            try:
                self.display(figure)
            except Exception as error:
                print(f"figure {number} cannot be drawn: {error}", file=sys.stderr)
                pyplot.close(figure)  # type: ignore[union-attr]

    def report(self, error: BaseException) -> None:
        vars(sys).update(
            last_type=type(error), last_value=error, last_traceback=error.__traceback__
        )
        summary = traceback.TracebackException.from_exception(error)
        frames = list(summary.stack)
        # The story starts at the cell: what led there is this file's, or asyncio's.
        while frames and not frames[0].filename.startswith("<cell "):
            del frames[0]
        summary.stack[:] = [frame for frame in frames if frame.filename != DRIVER_FILE]
        try:
            message = str(error)
        except Exception:
            message = "<the exception's __str__ failed>"
        self.channel.add(b"N", type(error).__name__)
        self.channel.add(b"M", message)
        self.channel.add(b"T", "".join(summary.format()))


def main() -> None:
    interpreter = Interpreter()
    sys.meta_path.append(interpreter)
    interpreter.prepare(sys.argv[1:])
    interpreter.serve()


main()
