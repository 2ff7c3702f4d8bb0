"""`statesandbox serve`."""

from __future__ import annotations

import logging
import sys
from typing import Any

import click

import statesandbox as ss

from .base import FAILED, Command, require_operator, runtime_options
from .display import note


@click.command(
    cls=Command,
    examples="""
        statesandbox serve
        statesandbox serve --listen 0.0.0.0:443 --tls-cert cert.pem --tls-key key.pem
        statesandbox serve --behind-proxy --url https://sandboxes.example.com
    """,
)
@click.option(
    "--listen",
    metavar="HOST:PORT",
    default="127.0.0.1:7070",
    show_default=True,
    help="The address. Port 0 takes any that is free.",
)
@click.option("--tls-cert", metavar="FILE", help="The certificate and its chain, in PEM.")
@click.option("--tls-key", metavar="FILE", help="Its private key, in PEM.")
@click.option(
    "--behind-proxy", is_flag=True, help="A proxy in front has TLS, and adds X-Forwarded-For."
)
@click.option("--url", metavar="URL", help="How clients reach it. Default: from --listen.")
@click.option("--domain", metavar="NAME[:PORT]", help="The domain of previews. Default: the URL's.")
@click.option(
    "--local-key/--no-local-key",
    default=True,
    help="Make the tenant `local`, and print its key. On by default.",
)
def serve(**flags: Any) -> int:
    """Serve E2B's API, so that its clients can use sandboxes on this machine.

    It prints the variables that a client needs. SIGTERM or Ctrl-C saves every sandbox's files.
    """
    import asyncio

    require_operator()
    if sys.version_info < (3, 11):
        raise ss.Unsupported("the server needs Python 3.11 or later")
    try:
        from statesandbox import serve as server
    except ModuleNotFoundError as error:
        note(str(error))
        return FAILED

    def print_variables(variables: dict[str, str]) -> None:
        click.echo("\n".join(f"{name}={value}" for name, value in variables.items()))

    logging.basicConfig(format="statesandbox: %(message)s")
    options = runtime_options()
    config = options["config"] if isinstance(options["config"], str) else None
    work = server.serve(server.Settings(**flags), print_variables, options["state_dir"], config)
    return 0 if asyncio.run(work) else FAILED
