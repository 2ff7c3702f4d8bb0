"""The flags that describe a sandbox, shared by `run`, `shell` and `mcp`."""

from __future__ import annotations

import contextlib
import os
from typing import Any, NamedTuple

import click

import statesandbox as ss

from .base import flag_group, given, limit
from .display import OnProgress, note, progress


def variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if equals:
        return name, value
    if name not in os.environ:
        raise ValueError(f"{name!r} is not set here: write NAME=VALUE")
    return name, os.environ[name]


def host_directory(text: str) -> str:
    # Checked as typed: resolved first, the "" of an unset variable would be the current directory.
    if not os.path.isdir(text):
        raise ValueError(f"{text!r} is not a directory")
    return os.path.realpath(text)


def mount(text: str) -> ss.Mount:
    parts = text.split(":")
    mode = parts.pop() if len(parts) > 1 and parts[-1] in ("ro", "rw") else "ro"
    if len(parts) > 2 or not all(parts):
        raise ValueError(f"{text!r} is not SOURCE[:TARGET][:rw]")
    source = os.path.abspath(parts[0])
    return ss.Mount(source, parts[1] if len(parts) == 2 else source, writable=mode == "rw")


def secret(text: str) -> tuple[str, list[str]]:
    # Nothing that was typed is repeated, in case the value was.
    name, _, hosts = text.partition("=")
    if not hosts:
        raise ValueError("write NAME=HOST[,HOST], and put the value in the variable NAME")
    if name not in os.environ:
        raise ValueError("the variable that it names is not set here")
    return name, hosts.split(",")


class Published(NamedTuple):
    port: int
    host_port: int | None


def published(text: str) -> Published:
    parts = text.split(":")
    if len(parts) > 2 or not all(part.isdecimal() and 0 < int(part) < 65536 for part in parts):
        raise ValueError(f"{text!r} is not [HOST_PORT:]PORT")
    return Published(int(parts[-1]), int(parts[0]) if len(parts) == 2 else None)


# Those of the flags below that `image build` takes too.
pull_flag = click.option(
    "--pull",
    type=click.Choice(["missing", "always", "never"]),
    help="When to fetch the image. Default: missing.",
)
allow_flag = click.option(
    "-a",
    "--allow",
    metavar="HOST[:PORT]",
    multiple=True,
    help="Allow a network name, or '*.domain'. Default: no network.",
)
host_port_flag = click.option(
    "--host-port",
    "host_ports",
    metavar="PORT",
    type=int,
    multiple=True,
    help="Reach this loopback port of the host, as host.internal.",
)
secret_flag = click.option(
    "--secret",
    "secrets",
    metavar="NAME=HOST[,HOST]",
    type=secret,
    multiple=True,
    help="Let it send your variable NAME to these allowed hosts, but not read it.",
)
limit_flags = flag_group(
    click.option("--memory", metavar="SIZE", type=limit, help="Memory limit: 512M, 4G or none."),
    click.option("--cpus", metavar="N", type=limit, help="CPU limit."),
    click.option("--processes", metavar="N", type=limit, help="Limit on processes and threads."),
    click.option("--disk", metavar="SIZE", type=limit, help="Disk limit."),
    click.option("--pool", metavar="NAME", help="A pool of the configuration."),
)

sandbox_flags = flag_group(
    click.option("--image", metavar="NAME", help="Run in this container image."),
    click.option("-u", "--user", metavar="USER[:GROUP]", help="Run as this user of the image."),
    pull_flag,
    click.option(
        "-d",
        "--directory",
        metavar="DIR",
        type=host_directory,
        help="Work in this host directory, in place.",
    ),
    click.option("-w", "--workspace", metavar="NAME", help="Keep the files under this name."),
    click.option("--checkpoint", metavar="ID", help="Start from this checkpoint's files."),
    click.option("--workdir", metavar="PATH", help="Where the workspace appears inside."),
    click.option(
        "-m",
        "--mount",
        "mounts",
        metavar="SOURCE[:TARGET][:rw]",
        type=mount,
        multiple=True,
        help="Show a host path, read-only unless :rw.",
    ),
    click.option(
        "--tool",
        "tools",
        metavar="NAME",
        multiple=True,
        help="Use the host's own python, node, ...",
    ),
    click.option(
        "-e",
        "--env",
        metavar="NAME[=VALUE]",
        type=variable,
        multiple=True,
        help="Set a variable; a bare NAME copies yours.",
    ),
    allow_flag,
    host_port_flag,
    click.option(
        "--publish",
        metavar="[HOST_PORT:]PORT",
        type=published,
        multiple=True,
        help="Open PORT on the host's loopback. Default HOST_PORT: any free one.",
    ),
    secret_flag,
    limit_flags,
)


def claim_options(flags: dict[str, Any]) -> dict[str, Any]:
    options = given(flags)
    if "env" in options:
        options["env"] = dict(options["env"])
    options.pop("publish", None)
    hosts: dict[str, list[str]] = {}
    for name, more in options.pop("secrets", ()):
        hosts.setdefault(name, []).extend(more)
    if hosts:
        options["secrets"] = {name: ss.Secret(os.environ[name], hosts[name]) for name in hosts}
    return options


def claim_progress(flags: dict[str, Any]) -> contextlib.AbstractContextManager[OnProgress | None]:
    """A bar that appears only if the claim has long work to do, such as a pull."""
    return progress(flags["image"] or "Starting", at_once=False)


def print_warnings(texts: list[str]) -> None:
    for text in texts:
        note(f"warning: {text}")


def print_published(wanted: Published, url: str) -> None:
    note(f"port {wanted.port} is at {url}")
