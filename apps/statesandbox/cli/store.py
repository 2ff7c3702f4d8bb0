"""`statesandbox checkpoint` and `statesandbox workspace`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import click

import statesandbox as ss

from .base import Group, connect, json_option
from .claim import host_directory
from .display import (
    Columns,
    as_size,
    as_text,
    as_time,
    note,
    print_freed,
    print_json,
    print_records,
    printable,
    progress,
    report_problems,
)

_CHECKPOINT: Columns = {
    "id": as_text,
    "created": as_time,
    "files": as_text,
    "size": as_size,
    "label": as_text,
}

_WORKSPACE: Columns = {
    "name": as_text,
    "created": as_time,
    "busy": lambda busy: "yes" if busy else "no",
}

_workspace_flag = click.option("-w", "--workspace", metavar="NAME", help="A persistent workspace.")
_directory_flag = click.option(
    "-d",
    "--directory",
    metavar="DIR",
    type=host_directory,
    help="A host directory.",
)


@contextlib.contextmanager
def _holding(
    runtime: ss.Client, workspace: str | None, directory: str | None
) -> Iterator[ss.Sandbox]:
    """A sandbox that has the files, and runs nothing."""
    places = {"workspace": workspace, "directory": directory}
    options: dict[str, Any] = {name: place for name, place in places.items() if place is not None}
    if not options:
        raise click.UsageError("give --workspace or --directory")
    with runtime.sandbox(disk=None, **options) as sandbox:
        yield sandbox


def _check_exists(runtime: ss.Client, workspace: str | None) -> None:
    # A claim would create it, and a mistyped name would pass for an empty workspace.
    if workspace is not None and all(row.name != workspace for row in runtime.workspaces.list()):
        raise ss.NotFound(f'there is no workspace "{workspace}"')


def _print_new(checkpoint: ss.Checkpoint, as_json: bool) -> None:
    if as_json:
        print_json(checkpoint)
    else:
        click.echo(checkpoint.id)


def _print_patch(patch: str, as_json: bool) -> None:
    if as_json:
        print_json({"patch": patch})
    elif sys.stdout.isatty():
        # A sandbox wrote these lines, and its control characters must not reach a terminal.
        for line in patch.split("\n")[:-1]:
            click.echo(printable(line.expandtabs()))
    else:
        click.echo(patch.encode(), nl=False)


@click.group(
    cls=Group,
    examples="""
        id=$(statesandbox checkpoint create --workspace app --label 'tests pass')
        statesandbox checkpoint diff "$id" --workspace app
        statesandbox checkpoint restore "$id" --workspace app
    """,
)
def checkpoint() -> None:
    """Save, compare, restore and move files."""


@checkpoint.command(
    examples="""
        statesandbox checkpoint create -w app --label 'tests pass'
        statesandbox checkpoint create -d . --exclude node_modules/
    """
)
@_workspace_flag
@_directory_flag
@click.option("--label", help="A note of your own.")
@click.option("--exclude", metavar="PATTERN", multiple=True, help="Leave out, as in .gitignore.")
@click.option("--include", metavar="PATH", multiple=True, help="Add '~/.cache', or a part of it.")
@json_option
def create(
    workspace: str | None,
    directory: str | None,
    label: str | None,
    exclude: tuple[str, ...],
    include: tuple[str, ...],
    as_json: bool,
) -> None:
    """Save a workspace or a directory, and print the id."""
    with connect() as runtime:
        _check_exists(runtime, workspace)
        with _holding(runtime, workspace, directory) as sandbox, progress("Saving") as advance:
            saved = sandbox.checkpoint(label, exclude, include=include, on_progress=advance)
    _print_new(saved, as_json)


@checkpoint.command("list", examples="statesandbox checkpoint list --json")
@json_option
def list_checkpoints(as_json: bool) -> None:
    """List the checkpoints."""
    with connect() as runtime:
        print_records(runtime.checkpoints.list(), _CHECKPOINT, as_json, wrap=["label"])


@checkpoint.command(
    examples="""
        statesandbox checkpoint diff "$old" "$new"
        statesandbox checkpoint diff "$old" --workspace app
        statesandbox checkpoint diff "$old" --workspace app --patch | git apply
    """
)
@click.argument("old")
@click.argument("new", required=False)
@_workspace_flag
@_directory_flag
@click.option("--patch", is_flag=True, help="Print the workdir's changes, for `git apply`.")
@json_option
def diff(
    old: str,
    new: str | None,
    workspace: str | None,
    directory: str | None,
    patch: bool,
    as_json: bool,
) -> None:
    """List what changed from OLD to NEW, or to the present files."""
    if (new is None) == (workspace is None and directory is None):
        raise click.UsageError("compare OLD with NEW, or else with --workspace or --directory")
    with connect() as runtime:
        if new is not None:
            changes = (runtime.checkpoints.patch if patch else runtime.checkpoints.diff)(old, new)
        else:
            _check_exists(runtime, workspace)
            with _holding(runtime, workspace, directory) as sandbox:
                changes = sandbox.patch(old) if patch else sandbox.diff(old)
    if isinstance(changes, str):
        _print_patch(changes, as_json)
        return
    rows = [change._asdict() for change in changes]
    print_records(rows, {"kind": as_text, "path": as_text}, as_json, wrap=["path"])


@checkpoint.command(
    examples="""
        statesandbox checkpoint restore "$id" -w app
        statesandbox checkpoint restore "$id" -d . --overwrite-host
    """
)
@click.argument("checkpoint_id", metavar="ID")
@_workspace_flag
@_directory_flag
@click.option("--overwrite-host", is_flag=True, help="Needed with --directory.")
@click.option("--touch", is_flag=True, help="Give rewritten files the present time.")
@click.option("--path", "paths", metavar="PATH", multiple=True, help="Put back only this.")
def restore(
    checkpoint_id: str,
    workspace: str | None,
    directory: str | None,
    overwrite_host: bool,
    touch: bool,
    paths: tuple[str, ...],
) -> None:
    """Put a checkpoint's files in a workspace or a directory.

    Files that it lacks are removed. A directory is first saved as another checkpoint.
    """
    if directory is not None and not overwrite_host:
        raise click.UsageError("this replaces the directory's files: add --overwrite-host")
    with connect() as runtime:
        saved = runtime.checkpoints.get(checkpoint_id)  # before the claim makes a new workspace
        with _holding(runtime, workspace, directory) as sandbox, progress("Restoring") as advance:
            replaced = sandbox.restore(
                saved, touch, overwrite_host, paths=paths or None, on_progress=advance
            )
    if replaced is not None:
        note(f"the files that were there are kept as checkpoint {replaced.id}")


@checkpoint.command("delete", examples='statesandbox checkpoint delete "$id"')
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
def delete_checkpoints(ids: tuple[str, ...]) -> None:
    """Delete checkpoints; `gc` then frees their space."""
    with connect() as runtime:
        for checkpoint_id in ids:
            runtime.checkpoints.delete(checkpoint_id)


@checkpoint.command(examples='statesandbox checkpoint export "$id" app.checkpoint')
@click.argument("checkpoint_id", metavar="ID")
@click.argument("file", type=click.Path(dir_okay=False, resolve_path=True))
def export(checkpoint_id: str, file: str) -> None:
    """Write a checkpoint to one file."""
    with connect() as runtime, progress("Exporting") as advance:
        runtime.checkpoints.export(checkpoint_id, file, on_progress=advance)


@checkpoint.command("import", examples="statesandbox checkpoint import app.checkpoint")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, resolve_path=True))
@json_option
def import_(file: str, as_json: bool) -> None:
    """Read an exported checkpoint, and print its id."""
    with connect() as runtime, progress("Importing") as advance:
        imported = runtime.checkpoints.import_(file, on_progress=advance)
    _print_new(imported, as_json)


@checkpoint.command(examples="statesandbox checkpoint verify")
@json_option
def verify(as_json: bool) -> int:
    """Check every stored byte; exit with 1 on damage."""
    with connect() as runtime, progress("Verifying") as advance:
        problems = runtime.checkpoints.verify(on_progress=advance)
    return report_problems(problems, "The store", as_json)


@checkpoint.command(examples="statesandbox checkpoint gc")
@json_option
def gc(as_json: bool) -> None:
    """Free the space that no checkpoint uses."""
    with connect() as runtime, progress("Collecting") as advance:
        freed = runtime.checkpoints.gc(on_progress=advance)
    print_freed(freed, as_json)


@click.group(
    cls=Group,
    examples="""
        statesandbox run --workspace app 'echo kept >note'
        statesandbox workspace list
    """,
)
def workspace() -> None:
    """List and delete persistent workspaces."""


@workspace.command("list", examples="statesandbox workspace list --json")
@json_option
def list_workspaces(as_json: bool) -> None:
    """List the workspaces."""
    with connect() as runtime:
        print_records(runtime.workspaces.list(), _WORKSPACE, as_json)


@workspace.command("delete", examples="statesandbox workspace delete app")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
def delete_workspaces(names: tuple[str, ...]) -> None:
    """Delete workspaces and their files. Checkpoints stay."""
    with connect() as runtime:
        for name in names:
            runtime.workspaces.delete(name)
