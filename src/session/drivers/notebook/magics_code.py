"""Magics that run Python: timed, profiled, captured, or from a file."""

from __future__ import annotations

import ast
import cProfile
import itertools
import json
import linecache
import os
import pstats
import re
import resource
import runpy
import statistics
import sys
import tempfile
import time
import timeit
import types
from collections.abc import Callable
from typing import Any

from . import UsageError, caller, callers_variables, interpreter
from .forms import add_output
from .magics import options

names = vars(interpreter.main)
_parts = itertools.count(1)


def place(code: str) -> tuple[str, str]:
    """The text to compile, and its name. The body of a cell keeps the cell's line numbers."""
    name = f"<cell {interpreter.cells}>"
    lines, count = linecache.getlines(name), code.count("\n")
    if count and "".join(lines[-count:]) == code:
        return "\n" * (len(lines) - count) + code, name
    name = f"<cell {interpreter.cells}, part {next(_parts)}>"
    interpreter.remember(code, name)
    return code, name


def evaluate(code: str) -> object:
    """Runs code among the variables of whatever called the magic."""
    frame = caller()
    local = None if frame.f_locals is frame.f_globals else dict(frame.f_locals)
    return interpreter.evaluate(*place(code), local)


def take_options(line: str, switches: str, valued: str) -> tuple[dict[str, str], str]:
    """The options before a statement, which must not be split into words itself."""
    found: dict[str, str] = {}
    while option := re.match(rf"-(?:([{switches}]+)|([{valued}])\s*(\S+))(?:\s+|$)", line):
        found.update(dict.fromkeys(option[1], "") if option[1] else {option[2]: option[3]})
        line = line[option.end() :]
    return found, line


def duration(seconds: float) -> str:
    if seconds >= 60:
        return f"{int(seconds // 60)}min {int(seconds % 60)}s"
    for unit, size in (("s", 1), ("ms", 1e-3), ("μs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def time_once(line: str, body: str | None = None) -> object:
    """%time STATEMENT, or %%time: runs it once, and prints how long that took."""
    if body is not None and line and not line.startswith("#"):
        raise UsageError("%%time takes its code on the lines below it")
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF)
    value = evaluate(line if body is None else body)
    report_time(began, before)
    return value


def report_time(began: float, before: resource.struct_rusage) -> None:
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF)
    user, system = after.ru_utime - before.ru_utime, after.ru_stime - before.ru_stime
    total = duration(user + system)
    print(f"CPU times: user {duration(user)}, sys: {duration(system)}, total: {total}")
    print(f"Wall time: {duration(wall)}")


class TimeitResult:
    """What `%timeit -o` gives. The times are in seconds for one loop, but for `all_runs`."""

    def __init__(self, loops: int, all_runs: list[float]) -> None:
        self.loops, self.repeat, self.all_runs = loops, len(all_runs), all_runs
        self.timings = [seconds / loops for seconds in all_runs]
        self.best, self.worst = min(self.timings), max(self.timings)
        self.average, self.stdev = statistics.mean(self.timings), statistics.pstdev(self.timings)

    def __str__(self) -> str:
        runs = f"{self.repeat} run{'s' * (self.repeat != 1)}"
        loops = f"{self.loops:,} loop{'s' * (self.loops != 1)}"
        spread = f"{duration(self.average)} ± {duration(self.stdev)}"
        return f"{spread} per loop (mean ± std. dev. of {runs}, {loops} each)"

    def __repr__(self) -> str:
        return f"<TimeitResult : {self}>"


def time_repeatedly(line: str, body: str | None = None) -> TimeitResult | None:
    """%timeit [-n LOOPS] [-r RUNS] [-q] [-o] STATEMENT, or %%timeit [OPTIONS] [SET-UP]."""
    flags, line = take_options(line, "qotc", "nrp")
    setup, statement = ("", line) if body is None else (line, body)
    counts = [flags.get(flag, "1") for flag in "nr"]
    if not statement.strip() or not all(count.isdecimal() and int(count) for count in counts):
        raise UsageError("write `%timeit [-n LOOPS] [-r RUNS] STATEMENT`, with counts above 0")
    # timeit's own template takes text, which would lose notebook syntax and line numbers.
    template: Any = ast.parse(
        "def timed(_loops, _clock):\n _began = _clock()\n for _loop in _loops: pass\n"
        " return _clock() - _began"
    )
    function = template.body[0]
    source, name = place(statement)
    function.body[1].body += interpreter.parse(source, name).body
    function.body[:0] = interpreter.parse(setup, name).body
    scope = callers_variables()
    exec(compile(template, name, "exec", dont_inherit=True), scope, made := {})  # type: ignore[var-annotated]
    timer: Any = timeit.Timer(timer=time.process_time if "c" in flags else time.perf_counter)
    timer.inner = made["timed"]
    loops = int(flags["n"]) if "n" in flags else timer.autorange()[0]
    result = TimeitResult(loops, timer.repeat(int(flags.get("r", 7)), loops))
    if "q" not in flags:
        print(result)
    return result if "o" in flags else None


def profile(line: str, body: str = "") -> pstats.Stats | None:
    """%prun [-s KEY] [-l LINES] [-q] [-r] STATEMENT, or %%prun: prints where the time went."""
    flags, line = take_options(line, "qr", "sl")
    profiler = cProfile.Profile()
    source, name = place(f"{line}\n{body}" if line else body)
    code = compile(interpreter.parse(source, name), name, "exec", dont_inherit=True)
    profiler.runctx(code, names, caller().f_locals)  # type: ignore[arg-type]
    stats = pstats.Stats(profiler).sort_stats(flags.get("s", "tottime"))
    limit = flags.get("l", "")
    if "q" not in flags:
        stats.print_stats(int(limit) if limit.isdecimal() else limit)
    return stats if "r" in flags else None


class CapturedIO:
    """What `%%capture NAME` leaves in NAME."""

    def __init__(self) -> None:
        self.stdout = self.stderr = ""
        self.outputs: list[CapturedOutput] = []

    def __str__(self) -> str:
        return self.stdout

    def show(self) -> None:
        sys.stdout.write(self.stdout)
        sys.stderr.write(self.stderr)
        for output in self.outputs:
            add_output(output.data)

    __call__ = show


class CapturedOutput:
    def __init__(self, frames: list[tuple[bytes, str]]) -> None:
        self.data = dict(text.split("\n", 1) for _, text in frames)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return self.data


def capture(line: str, body: str) -> object:
    """%%capture [--no-stdout] [--no-stderr] [--no-display] [NAME]: keeps the output back."""
    words = line.partition("#")[0].split()
    ordered = " ".join(sorted(words, key=lambda word: not word.startswith("-")))
    flags, words = options("%%capture", ordered, "", "no-stdout", "no-stderr", "no-display")
    captured, first = CapturedIO(), len(interpreter.outputs)
    # At the descriptors, so that native code and child processes are captured too.
    diverted = {}
    interpreter.flush()
    for fd, stream in ((1, "stdout"), (2, "stderr")):
        if f"--no-{stream}" not in flags:
            diverted[stream] = fd, os.dup(fd), tempfile.TemporaryFile()  # noqa: SIM115
            os.dup2(diverted[stream][2].fileno(), fd)
    try:
        value = evaluate(body)
        if "--no-display" in flags:
            return value
        if value is not None:
            interpreter.display(value)
        interpreter.show_figures()
        return None
    finally:
        interpreter.flush()
        for stream, (fd, saved, file) in diverted.items():
            os.dup2(saved, fd)
            os.close(saved)
            with file:
                file.seek(0)
                setattr(captured, stream, file.read().decode(errors="replace"))
        if "--no-display" not in flags:
            captured.outputs = [CapturedOutput(frames) for frames in interpreter.outputs[first:]]
            del interpreter.outputs[first:]
        if words:
            names[words[0]] = captured


def run(line: str) -> None:
    """%run [-i] [-n] [-t] [-m] FILE [ARGUMENTS]: runs a script, and keeps its variables."""
    flags, words = options("%run", line, "intme")
    if not words:
        raise UsageError("write `%run FILE [ARGUMENTS]`, or `%run -m MODULE`")
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF)
    argv, sys.argv = sys.argv, words
    try:
        if "-m" in flags:
            keep(runpy.run_module(words[0], run_name="__main__", alter_sys=True))
        else:
            run_file(os.path.expanduser(words[0]), flags)
    except SystemExit as stop:
        # It would end the interpreter.
        if stop.code and "-e" not in flags:
            raise RuntimeError(f"{words[0]} exited with {stop.code!r}") from None
    finally:
        sys.argv = argv
    if "-t" in flags:
        report_time(began, before)


def run_file(path: str, flags: dict[str, str]) -> None:
    if not os.path.isfile(path) and os.path.isfile(f"{path}.py"):
        path += ".py"
    with open(path, "rb") as file:
        text = file.read()
    if path.endswith(".ipynb"):
        for cell in json.loads(text)["cells"]:
            if cell["cell_type"] == "code":
                evaluate("".join(cell["source"]))
        return
    if path.endswith(".ipy"):
        evaluate(text.decode())
        return
    path = os.path.abspath(path)
    folder, stem = os.path.split(os.path.splitext(path)[0])
    code = compile(text, path, "exec", dont_inherit=True)
    linecache.checkcache(path)
    interpreter.history.append((path, text.decode(errors="replace")))
    script = types.ModuleType(stem if "-n" in flags else "__main__")
    script = interpreter.main if "-i" in flags else script
    script.__file__ = path
    sys.modules["__main__"] = script
    sys.path.insert(0, folder)
    try:
        exec(code, vars(script))
    finally:
        sys.modules["__main__"] = interpreter.main
        if folder in sys.path:
            sys.path.remove(folder)
        keep(vars(script))
        names.pop("__file__", None)


def keep(variables: dict[str, Any]) -> None:
    names.update({key: value for key, value in variables.items() if not key.startswith("__")})


MAGICS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("%time", "%%time"), time_once),
    **dict.fromkeys(("%timeit", "%%timeit"), time_repeatedly),
    **dict.fromkeys(("%prun", "%%prun"), profile),
    "%%capture": capture,
    "%run": run,
}
