"""The driver of a Python interpreter. protocol.hpp describes the channel and its frames.

It needs only the standard library of Python 3.8. Its arguments name the modules to preload. The
host's command line has taken the working directory off `sys.path`, so that until the first cell
no file there can stand in for a module.

This file is compiled at every start, so it holds only what a plain cell needs. The rest is in
notebook/, whose modules arrive as text and are compiled when a cell first has a use for them.
"""

from __future__ import annotations
import __future__

import ast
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

# From the host's command line: a module's name, its text, the next one's name, and so on.
NOTEBOOK_SOURCES: list[bytes] = globals()["NOTEBOOK_SOURCES"]
NOTEBOOK = "_statesandbox"  # the name under which notebook/ is imported
# Libraries that have to be adapted to cells, each with the function in notebook/ that does it.
ADAPTERS = {
    "IPython": "ipython.adapt_package",
    "IPython.core.display": "ipython.adapt_display",
    "IPython.core.display_functions": "ipython.adapt_display",
    "PIL.Image": "viewers.adapt_pillow",
    "altair": "viewers.adapt_altair",
    "bokeh.io.output": "viewers.adapt_bokeh_output",
    "bokeh.io.showing": "viewers.adapt_bokeh_show",
    "cv2": "viewers.adapt_opencv",
    "folium": "viewers.adapt_folium",
    "matplotlib.figure": "figures.adapt_figure",
    "matplotlib.pyplot": "figures.adapt_pyplot",
    "matplotlib_inline.backend_inline": "figures.adapt_inline_backend",
    "multiprocessing": "workers.adapt_package",
    "multiprocessing.spawn": "workers.adapt_spawn",
    "plotly.basedatatypes": "viewers.adapt_plotly_figure",
    "plotly.io._renderers": "viewers.adapt_plotly_show",
}
COROUTINE_FLAG = 0x80  # inspect.CO_COROUTINE
FUTURE_FLAGS = __future__.annotations.compiler_flag
PLAIN_TYPES = (bool, int, float, str, bytes, tuple, list, dict, set)  # they have no rich forms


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


class NotebookImporter:
    """The first import hook: it loads notebook/, and watches for the libraries in ADAPTERS."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._sources = dict(zip(NOTEBOOK_SOURCES[::2], NOTEBOOK_SOURCES[1::2]))

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name in ADAPTERS:
            return notebook("adapters").find_spec(name, path, target, ADAPTERS[name])
        package, _, module = name.partition(".")
        if package == NOTEBOOK and (not module or module.encode() in self._sources):
            return importlib.machinery.ModuleSpec(name, self, is_package=not module)  # type: ignore[arg-type]
        return None

    def get_source(self, name: str) -> str:
        return self._sources[(name.partition(".")[2] or "__init__").encode()].decode()

    def create_module(self, _spec: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        if name == NOTEBOOK:
            vars(module).update(interpreter=self._interpreter, load=notebook)
        # A cell's own token.py or random.py must not stand in for the standard library's.
        path, sys.path = sys.path, [entry for entry in sys.path if entry]
        try:
            exec(compile(self.get_source(name), f"<driver {name}>", "exec"), vars(module))
        finally:
            sys.path = path


def notebook(module: str) -> Any:
    return importlib.import_module(f"{NOTEBOOK}.{module}")


def ends_in_semicolon(source: str, last: ast.stmt) -> bool:
    if ";" not in source:
        return False
    line = source.encode().splitlines()[(last.end_lineno or 1) - 1]
    return line[last.end_col_offset :].lstrip().startswith(b";")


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


def limit_files(disk_is_full: bool) -> None:
    import resource

    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0 if disk_is_full else most, most))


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
        self.history: list[tuple[str, str]] = []  # the name and text of all code that was run
        self.outputs: list[list[tuple[bytes, str]]] = []  # the running cell's, each as its frames
        self.before_cell: list[Callable[[], None]] = []
        self.after_cell: list[Callable[[], None]] = []

    def prepare(self, preload: list[str]) -> None:
        """Does all that can be done before anyone waits."""
        open_streams([os.devnull] * 3)
        sys.argv = [""]
        sys.modules["__main__"] = self.main
        sys.meta_path.insert(0, NotebookImporter(self))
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
        if preload:
            notebook("forms")  # a library's values will need it
        # A first cell is several times slower than a second.
        self.evaluate("pass\nNone", "<cell 0>")
        self.history.clear()
        self.renew()

    def serve(self) -> None:
        while request := self.channel.receive():
            first, disk, code_path, *streams = request
            if disk != "-":
                limit_files(disk == "F")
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
            self.flush()
            if os.getpid() != self.pid:
                os._exit(status)  # the cell forked, and this is its child
            open_streams([os.devnull] * 3)
            outputs, self.outputs = self.outputs, []
            for frames in outputs:
                self.channel.add(b"O")
                for frame in frames:
                    self.channel.add(*frame)
            self.channel.send(b"D", str(status))
            self.renew()

    def flush(self) -> None:
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            try:
                stream.flush()  # type: ignore[union-attr]
            except Exception:  # a cell may close or replace any of them
                continue
        if self.flush_c:
            self.flush_c(None)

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
        # Not PathFinder.invalidate_caches, which imports modules that may be half imported now.
        for entry, finder in list(sys.path_importer_cache.items()):
            if finder is None or not os.path.isabs(entry):
                sys.path_importer_cache.pop(entry, None)
            elif hasattr(finder, "invalidate_caches"):
                finder.invalidate_caches()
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
                for hook in self.before_cell:
                    hook()
                source, name = code.decode(), f"<cell {self.cells}>"
                self.remember(source, name)
                self.present(self.evaluate(source, name))
            finally:
                self.running = False
                for hook in self.after_cell:
                    hook()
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

    def remember(self, source: str, name: str) -> None:
        """Keeps code's text as it was typed, for tracebacks and `inspect`."""
        lines = [line.rstrip("\n") + "\n" for line in io.StringIO(source, newline=None)]
        linecache.cache[name] = (len(source), None, lines, name)

    def parse(self, source: str, name: str) -> Any:
        """Notebook syntax is not valid Python, so a plain cell pays nothing for it."""
        # The exceptions: `ls -l` reads as a subtraction, and `cd /tmp` as a division.
        if source[:4].split()[:1] not in (["ls"], ["cd"], ["pwd"]) or "\n" in source.strip():
            try:
                return compile(source, name, "exec", self.flags | ast.PyCF_ONLY_AST, True)
            except SyntaxError:
                pass
        return notebook("syntax").parse(source, name)

    def evaluate(self, source: str, name: str, local: dict[str, Any] | None = None) -> object:
        """Runs a cell, and gives the value of its last expression."""
        tree = self.parse(source, name)
        self.history.append((name, source))
        # Not a builtin, which libraries would take for the sign of a notebook.
        if "get_ipython" in source:
            vars(self.main).setdefault("get_ipython", notebook("shell").get_ipython)
        last = tree.body[-1] if tree.body else None
        has_value = isinstance(last, ast.Expr) and not ends_in_semicolon(source, last)
        last = tree.body.pop() if has_value else None
        parts = [compile(tree, name, "exec", self.flags, True)]
        self.flags |= parts[0].co_flags & FUTURE_FLAGS
        if last:
            parts.append(compile(ast.Expression(last.value), name, "eval", self.flags, True))
        value = None
        for part in parts:
            value = eval(part, vars(self.main), local)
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
            if type(value) not in PLAIN_TYPES:
                notebook("forms").show_value(value)
        self.show_figures()

    def display(self, *values: object, **options: Any) -> Any:
        """Adds each value to the cell's outputs, in the richest forms that it has."""
        return notebook("display").display(*values, **options)

    def show_figures(self) -> None:
        if "matplotlib.pyplot" in sys.modules:
            notebook("figures").show_open_figures()

    def report(self, error: BaseException) -> None:
        vars(sys).update(
            last_type=type(error), last_value=error, last_traceback=error.__traceback__
        )
        summary = traceback.TracebackException.from_exception(error)
        frames = list(summary.stack)
        # The story starts at the cell: what led there is this file's, or asyncio's.
        while frames and not frames[0].filename.startswith("<cell "):
            del frames[0]
        summary.stack[:] = [frame for frame in frames if not frame.filename.startswith("<driver")]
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
