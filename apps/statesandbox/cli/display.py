"""Tables, JSON and progress bars. Whatever is shown is text, never markup or terminal escapes.

Rich is imported on use, because `run` draws nothing and should start quickly.
"""

from __future__ import annotations

import contextlib
import functools
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import click

Columns = Mapping[str, Callable[[Any], str]]
OnProgress = Callable[[Any], None]


def printable(text: str) -> str:
    """`text`, with each character that could steer a terminal written as its escape."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def note(message: str) -> None:
    """A line on stderr, apart from the results."""
    click.echo(f"statesandbox: {printable(message)}", err=True)


def as_text(value: Any) -> str:
    if value is None or value in ("", [], (), {}):
        return "-"
    if isinstance(value, (list, tuple)):
        return ", ".join(map(as_text, value))
    if isinstance(value, Mapping):
        return json.dumps(value, ensure_ascii=False)
    return f"{value:g}" if isinstance(value, float) else str(value)


def as_size(size: float | None) -> str:
    if size is None:
        return "-"
    if size < 1024:
        return f"{size:.0f} B"
    for unit in ("KiB", "MiB", "GiB"):
        size /= 1024
        if size < 1024:
            return f"{size:.1f} {unit}"
    return f"{size / 1024:.1f} TiB"


def as_time(instant: float | None) -> str:
    return "-" if instant is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(instant))


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(
    records: Iterable[Mapping[str, Any]], columns: Columns, *, wrap: Iterable[str] = ()
) -> None:
    """A row for each record. Only the `wrap` columns give way to a narrow terminal."""
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = [
        [printable(show(fields.get(name))) for name, show in columns.items()] for fields in records
    ]
    table = Table(box=None, pad_edge=False, header_style="bold")
    needed = 0
    for index, name in enumerate(columns):
        width = max(map(cell_len, [name, *(row[index] for row in rows)]))
        needed += 2 + (min(width, 16) if name in wrap else width)
        table.add_column(name.upper(), overflow="fold", no_wrap=name not in wrap)
    for row in rows:
        table.add_row(*map(Text, row))

    # An id that is cut short cannot be copied, and a pipe wants one line for each record.
    console = Console()
    console.width = max(console.width, needed) if sys.stdout.isatty() else 1 << 20
    with console.capture() as drawn:
        console.print(table)
    for line in drawn.get().splitlines():
        click.echo(line.rstrip())


def print_records(
    records: Iterable[Mapping[str, Any]],
    columns: Columns,
    as_json: bool,
    *,
    wrap: Iterable[str] = (),
) -> None:
    if as_json:
        print_json(list(records))
    else:
        print_table(records, columns, wrap=wrap)


def report_problems(problems: list[str], subject: str, as_json: bool) -> int:
    """Prints the outcome of a verification, and gives its exit status."""
    if as_json:
        print_json(problems)
    else:
        click.echo("\n".join(map(printable, problems)) or f"{subject} is sound.")
    return 1 if problems else 0


def print_freed(size: int, as_json: bool) -> None:
    if as_json:
        print_json({"freed": size})
    else:
        click.echo(f"Freed {as_size(size)}.")


@contextlib.contextmanager
def progress(title: str, *, at_once: bool = True) -> Iterator[OnProgress | None]:
    """An `on_progress` callback that draws a bar on stderr, if that is a terminal.

    Unless `at_once`, nothing is drawn before the first report, which may never come.
    """
    if not (sys.stderr and sys.stderr.isatty()):
        yield None
        return
    with contextlib.ExitStack() as stack:
        bar = functools.cache(lambda: stack.enter_context(_bar(printable(title))))
        if at_once:
            bar()
        yield lambda step: bar()(step)


@contextlib.contextmanager
def _bar(title: str) -> Iterator[OnProgress]:
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(title, total=None)

        def advance(step: Any) -> None:
            description = f"{title}: {printable(step.phase)}"
            bar.update(task, description=description, completed=step.done, total=step.total or None)

        yield advance
