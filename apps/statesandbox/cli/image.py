"""`statesandbox image`."""

from __future__ import annotations

import importlib
import os
import sys
from types import ModuleType
from typing import Any

import click

import statesandbox as ss

from . import claim
from .base import Group, connect, duration, json_option
from .display import (
    Columns,
    as_size,
    as_text,
    as_time,
    print_freed,
    print_json,
    print_records,
    printable,
    progress,
)

_IMAGE: Columns = {"name": as_text, "created": as_time, "size": as_size, "digest": as_text}


def _print_new(stored: ss.Image, as_json: bool) -> None:
    if as_json:
        print_json(stored)
    else:
        click.echo(printable(stored.name))


def _credentials(username: str | None, password_stdin: bool) -> tuple[str, str] | None:
    """No flag takes the password itself, since `ps` would show it."""
    if username is None and not password_stdin:
        return None
    if username is None or not password_stdin:
        raise click.UsageError("give both --username and --password-stdin, or neither")
    password = sys.stdin.read().rstrip("\r\n")
    if not password:
        raise click.UsageError("--password-stdin found no password on stdin")
    return username, password


@click.group(
    cls=Group,
    examples="""
        statesandbox image pull python:3.12-slim
        statesandbox run --image python:3.12-slim python3 --version
        statesandbox image list
    """,
)
def image() -> None:
    """Pull, build, list, move and delete container images."""


@image.command(
    examples="""
        statesandbox image pull python:3.12-slim
        cat token | statesandbox image pull --username ci --password-stdin example.com/team/app:1
    """
)
@click.argument("name")
@click.option("--username", metavar="NAME", help="Log in to the registry as this user.")
@click.option("--password-stdin", is_flag=True, help="Read that user's password from stdin.")
@json_option
def pull(name: str, username: str | None, password_stdin: bool, as_json: bool) -> None:
    """Fetch an image from its registry, and print its name.

    Without --username, the credentials come from Docker's config.json.
    """
    auth = _credentials(username, password_stdin)
    with connect() as runtime, progress(name) as advance:
        pulled = runtime.images.pull(name, auth, on_progress=advance)
    _print_new(pulled, as_json)


@image.command("import", examples="statesandbox image import app.tar app:1")
@click.argument("path", type=click.Path(exists=True, resolve_path=True))
@click.argument("name")
@json_option
def import_(path: str, name: str, as_json: bool) -> None:
    """Store PATH as the image NAME, and print that name.

    PATH is an OCI layout (a folder or an archive), a `docker save` archive, or a tar of a root.
    """
    with connect() as runtime, progress(name) as advance:
        imported = runtime.images.import_(path, name, on_progress=advance)
    _print_new(imported, as_json)


def _builder() -> ModuleType:
    """Loaded only when it is used, since it is an extra."""
    try:
        return importlib.import_module("statesandbox.build")
    except ImportError as error:
        raise ss.Unsupported(str(error)) from None


def _print_output(text: str) -> None:
    """A Dockerfile's commands must not steer the terminal."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").expandtabs().split("\n")
    click.echo("\n".join(map(printable, lines)), nl=False, err=True)


@image.command(
    examples="""
        statesandbox image build . app:1
        statesandbox image build --allow mirror.example.com --build-arg VERSION=2 -t app:2 ./app
    """
)
@click.argument("context", type=claim.host_directory)
@click.argument("name", required=False)
@click.option("-t", "--tag", metavar="NAME", help="NAME, as `docker build` takes it.")
@click.option(
    "-f",
    "--file",
    "--dockerfile",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False),
    help="The Dockerfile. Default: the one in CONTEXT.",
)
@click.option(
    "--build-arg",
    "args",
    metavar="NAME[=VALUE]",
    type=claim.variable,
    multiple=True,
    help="Give an ARG its value; a bare NAME copies your variable.",
)
@click.option("--target", metavar="STAGE", help="Build this stage. Default: the last.")
@click.option("--no-cache", is_flag=True, help="Run every step anew.")
@click.option("--timeout", metavar="TIME", type=duration, help="Limit on each RUN. Default: none.")
@click.option("-q", "--quiet", is_flag=True, help="Do not show the steps and their output.")
@claim.pull_flag
@claim.allow_flag
@claim.host_port_flag
@claim.secret_flag
@claim.limit_flags
@json_option
def build(
    context: str,
    name: str | None,
    tag: str | None,
    file: str | None,
    args: tuple[tuple[str, str], ...],
    target: str | None,
    no_cache: bool,
    timeout: float | None,
    quiet: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Build the Dockerfile of the directory CONTEXT as the image NAME, and print that name.

    Each step runs in a sandbox, with the limits and the network that these options give.
    """
    if (name is None) == (tag is None):
        raise click.UsageError("name the image once, as NAME or with --tag")
    with connect() as runtime, progress("Pulling", at_once=False) as advance:
        built = _builder().build(
            runtime,
            context,
            name or tag,
            dockerfile=file and os.path.abspath(file),
            args=dict(args),
            target=target,
            on_output=None if quiet else _print_output,
            cache=not no_cache,
            timeout=timeout,
            on_progress=advance,
            **claim.claim_options(flags),
        )
    _print_new(built, as_json)


@image.command("list", examples="statesandbox image list --json")
@json_option
def list_images(as_json: bool) -> None:
    """List the images."""
    with connect() as runtime:
        print_records(runtime.images.list(), _IMAGE, as_json)


@image.command(examples="statesandbox image export app:1 app.tar")
@click.argument("name")
@click.argument("file", type=click.Path(dir_okay=False, resolve_path=True))
def export(name: str, file: str) -> None:
    """Write an image to one file, as an OCI archive."""
    with connect() as runtime, progress(name) as advance:
        runtime.images.export(name, file, on_progress=advance)


@image.command(examples="statesandbox image delete app:1")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
def delete(names: tuple[str, ...]) -> None:
    """Delete images; `gc` then frees their space."""
    with connect() as runtime:
        for name in names:
            runtime.images.delete(name)


@image.command(examples="statesandbox image gc")
@click.option("--build-cache", is_flag=True, help="First delete the checkpoints that builds left.")
@json_option
def gc(build_cache: bool, as_json: bool) -> None:
    """Free the space that no image, checkpoint or sandbox uses."""
    with connect() as runtime, progress("Collecting") as advance:
        freed = 0
        if build_cache:
            _builder().clear_cache(runtime)
            freed = runtime.checkpoints.gc(on_progress=advance)
        freed += runtime.images.gc(on_progress=advance)
    print_freed(freed, as_json)
