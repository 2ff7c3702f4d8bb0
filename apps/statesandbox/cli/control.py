"""`statesandbox tenant`, `statesandbox token` and `statesandbox audit`."""

from __future__ import annotations

import sys
import time
from datetime import datetime
from typing import Any

import click

from .base import Group, connect, duration, flag_group, given, json_option, limit, operate
from .display import Columns, as_size, as_text, as_time, print_records, report_problems

_TENANT: Columns = {
    "name": as_text,
    "tier": as_text,
    "sandboxes": as_text,
    "commands": as_text,
    "memory": as_size,
    "storage": as_size,
    "pools": as_text,
    "allow": as_text,
    "images": as_text,
}

# A table has only those of these that some tenant sets, since all would not fit a terminal.
_BOUNDS: Columns = {
    "max_memory": as_size,
    "max_cpus": as_text,
    "max_processes": as_text,
    "max_disk": as_size,
    "workspaces": as_text,
    "workspace_storage": as_size,
}

_EVENT: Columns = {
    "seq": as_text,
    "time": as_time,
    "tenant": as_text,
    "sandbox": as_text,
    "action": as_text,
    "outcome": as_text,
    "detail": as_text,
}

_quota_flags = flag_group(
    click.option("--sandboxes", metavar="N", type=limit, help="Sandboxes at once, or none."),
    click.option("--commands", metavar="N", type=limit, help="Commands at once, or none."),
    click.option("--commands-per-second", metavar="N", type=limit, help="A rate, or none."),
    click.option("--memory", metavar="SIZE", type=limit, help="Total memory, or none."),
    click.option("--storage", metavar="SIZE", type=limit, help="Total storage, or none."),
    click.option("--max-memory", metavar="SIZE", type=limit, help="For one sandbox, or none."),
    click.option("--max-cpus", metavar="N", type=limit, help="For one sandbox, or none."),
    click.option("--max-processes", metavar="N", type=limit, help="For one sandbox, or none."),
    click.option("--max-disk", metavar="SIZE", type=limit, help="For one sandbox, or none."),
    click.option("--workspaces", metavar="N", type=limit, help="Named workspaces, or none."),
    click.option("--workspace-storage", metavar="SIZE", type=limit, help="Their size, or none."),
    click.option("--allow", metavar="HOST", multiple=True, help="A name that it may ask for."),
    click.option("--no-network", is_flag=True, help="Empty its --allow list."),
    click.option("--pool", "pools", metavar="NAME", multiple=True, help="A pool that it may use."),
    click.option(
        "--image",
        "images",
        metavar="PATTERN",
        multiple=True,
        help="The operator's images that it may use.",
    ),
    click.option("--no-images", is_flag=True, help="Empty its --image list."),
    click.option("--tier", metavar="NAME", help="Its tier."),
)


def _quotas(flags: dict[str, Any]) -> dict[str, Any]:
    quotas = given(flags)
    if quotas.pop("no_network", False):
        if "allow" in quotas:
            raise click.UsageError("--no-network and --allow contradict each other")
        quotas["allow"] = []
    if quotas.pop("no_images", False):
        if "images" in quotas:
            raise click.UsageError("--no-images and --image contradict each other")
        quotas["images"] = []
    return quotas


def instant(text: str) -> float:
    """Seconds since the epoch, from an age such as "2h" or an ISO 8601 time."""
    try:
        age = duration(text)
    except ValueError:
        try:
            return datetime.fromisoformat(text).timestamp()
        except ValueError:
            raise ValueError(f"{text!r} is neither an age such as 2h nor an ISO time") from None
    return 0.0 if age is None else time.time() - age


@click.group(
    cls=Group,
    examples="""
        statesandbox tenant create acme --sandboxes 5 --memory 8G
        statesandbox tenant list
    """,
)
def tenant() -> None:
    """Manage tenants and their quotas."""


@tenant.command(examples="statesandbox tenant create acme --sandboxes 5 --allow example.com")
@click.argument("name")
@_quota_flags
def create(name: str, **flags: Any) -> None:
    """Create a tenant."""
    with operate() as runtime:
        runtime.tenants.create(name, **_quotas(flags))


@tenant.command(examples="statesandbox tenant update acme --storage 50G --memory none")
@click.argument("name")
@_quota_flags
def update(name: str, **flags: Any) -> None:
    """Change the given quotas. A list replaces the old one."""
    quotas = _quotas(flags)
    if not quotas:
        raise click.UsageError("give a quota to change")
    with operate() as runtime:
        runtime.tenants.update(name, **quotas)


@tenant.command("list", examples="statesandbox tenant list --json")
@json_option
def list_tenants(as_json: bool) -> None:
    """List the tenants."""
    with operate() as runtime:
        tenants = runtime.tenants.list()
    bounds = {key: show for key, show in _BOUNDS.items() if any(each[key] for each in tenants)}
    print_records(tenants, {**_TENANT, **bounds}, as_json, wrap=["pools", "allow", "images"])


@tenant.command(examples="statesandbox tenant delete acme")
@click.argument("name")
def delete(name: str) -> None:
    """Delete a tenant."""
    with operate() as runtime:
        runtime.tenants.delete(name)


@click.group(
    cls=Group,
    examples="""
        token=$(statesandbox token issue acme --ttl 1h)
        STATESANDBOX_TOKEN=$token statesandbox run whoami
    """,
)
def token() -> None:
    """Issue and revoke tenants' tokens."""


@token.command(examples="statesandbox token issue acme --scope run --scope checkpoints --ttl 7d")
@click.argument("name", metavar="TENANT")
@click.option(
    "--scope",
    "scopes",
    metavar="NAME",
    multiple=True,
    help="run, files, checkpoints, images, network, host or audit. Default: run and files.",
)
@click.option("--ttl", metavar="TIME", type=duration, help="Its life, or none. Default: 1d.")
@click.option("--e2b", is_flag=True, help="Spell it as a key for E2B's clients.")
def issue(name: str, e2b: bool, **flags: Any) -> None:
    """Print a new token. It cannot be shown again."""
    with operate() as runtime:
        text = runtime.tokens.issue(name, **given(flags))
    click.echo(text.replace("sbx_", "e2b_") if e2b else text)


@token.command(examples='echo "$token" | statesandbox token revoke -')
@click.argument("text", metavar="TOKEN")
def revoke(text: str) -> None:
    """Revoke a token. With "-" it is read from stdin, where `ps` cannot see it."""
    with operate() as runtime:
        runtime.tokens.revoke(sys.stdin.readline().strip() if text == "-" else text)


@click.group(
    cls=Group,
    examples="""
        statesandbox audit list --tenant acme --since 2h
        statesandbox audit verify
    """,
)
def audit() -> None:
    """Read and check the audit log."""


@audit.command("list", examples="statesandbox audit list --since 2h --json")
@click.option("--tenant", metavar="NAME", help="Only this tenant's.")
@click.option("--sandbox", metavar="ID", help="Only this sandbox's.")
@click.option("--action", metavar="NAME", help="Only this action.")
@click.option("--since", metavar="WHEN", type=instant, help="An age such as 2h, or an ISO time.")
@click.option("--after", metavar="SEQ", type=int, help="Only those after this event.")
@click.option("--limit", metavar="N", type=limit, help="Only the first N, or none.")
@json_option
def list_events(as_json: bool, **filters: Any) -> None:
    """List events, oldest first."""
    with connect() as runtime:
        print_records(runtime.audit.events(**given(filters)), _EVENT, as_json, wrap=["detail"])


@audit.command(examples="statesandbox audit verify")
@json_option
def verify(as_json: bool) -> int:
    """Check the log's hash chain; exit with 1 on damage."""
    with connect() as runtime:
        return report_problems(runtime.audit.verify(), "The audit log", as_json)
