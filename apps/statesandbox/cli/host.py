"""`statesandbox doctor` and `statesandbox mcp`."""

from __future__ import annotations

import os
from typing import Any

import click

import statesandbox as ss

from .base import FAILED, TOKEN_VARIABLE, Command, json_option, runtime_options
from .claim import claim_options, claim_progress, print_published, print_warnings, sandbox_flags
from .display import as_text, note, print_json, print_table, printable


def _print_images(report: dict[str, Any]) -> None:
    verdict = f"can run, with {report['users']} users" if report["ok"] else "cannot run"
    detail = f": {report['detail']}" if report.get("detail") else "."
    click.echo("\n" + printable(f"Images {verdict}{detail}"))
    if report.get("cure"):
        click.echo(printable(f"For images: {report['cure']}"))


@click.command(
    cls=Command,
    examples="""
        statesandbox doctor
        statesandbox doctor --config production.toml --json
    """,
)
@json_option
def doctor(as_json: bool) -> int:
    """Try each isolation layer, and images, on this host.

    A layer is hard (the kernel enforces it), watched (the runtime does) or off. The exit status
    is 1 if sandboxes cannot run here.
    """
    report = ss.doctor(**runtime_options())
    if as_json:
        print_json(report)
    else:
        layers = [{"layer": name, **layer} for name, layer in report["layers"].items()]
        print_table(layers, dict.fromkeys(("layer", "state", "detail"), as_text), wrap=["detail"])
        cures: dict[str, list[str]] = {}
        for layer in layers:
            if layer.get("cure"):
                cures.setdefault(layer["cure"], []).append(layer["layer"])
        for cure, names in cures.items():
            click.echo("\n" + printable(f"For {', '.join(names)}: {cure}"))
        if withheld := report.get("etc", {}).get("withheld"):
            changed = "These files differ from their packages, so sandboxes do not see them: "
            click.echo("\n" + printable(changed + ", ".join(withheld)))
        if images := report.get("images"):
            _print_images(images)
        click.echo(f"\nSandboxes {'can' if report['ok'] else 'cannot'} run on this host.")
    return 0 if report["ok"] else 1


@click.command(
    cls=Command,
    examples="""
        statesandbox mcp
        statesandbox mcp --image python:3.12-slim
        statesandbox mcp --directory ~/project --tool python --allow example.com
    """,
)
@sandbox_flags
@click.option("--overwrite-host", is_flag=True, help="Let the client restore over --directory.")
def mcp(overwrite_host: bool, **flags: Any) -> int:
    """Serve one sandbox to an MCP client, over stdin and stdout.

    The client gets tools for commands, code, files and checkpoints. It cannot change what these
    flags set.
    """
    import asyncio

    from statesandbox import aio

    try:
        from statesandbox.mcp import server
    except ModuleNotFoundError as error:
        note(str(error))
        return FAILED

    async def serve() -> None:
        token = os.environ.get(TOKEN_VARIABLE)
        async with aio.Runtime(**runtime_options()) as runtime:
            owner = runtime if token is None else runtime.client(token)
            with claim_progress(flags) as advance:
                sandbox = await owner.sandbox(on_progress=advance, **claim_options(flags))
            print_warnings(sandbox.warnings)
            for wanted in flags["publish"]:
                print_published(wanted, (await sandbox.expose(*wanted)).url)
            await server(sandbox, overwrite_host=overwrite_host).run_stdio_async()

    asyncio.run(serve())
    return 0
