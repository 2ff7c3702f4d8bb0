"""Starts servers for E2B's client, where it can reach nothing else. The soak uses this too."""

import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from e2b.connection_config import ApiParams

ROOT = Path(__file__).resolve().parents[1]
SERVE = [sys.executable, "-m", "statesandbox.cli", "serve", "--listen", "127.0.0.1:0"]
_VARIABLES = ("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_DOMAIN", "E2B_API_KEY")


def go_offline() -> None:
    """Starts this program again in a network with only a loopback, unless it is in one."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("E2B_"):
            del os.environ[name]
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        os.chdir(ROOT)
        script = 'source scripts/common.sh && source scripts/test.sh && offline "$@"'
        os.execvp("bash", ["bash", "-c", script, "bash", sys.executable, *sys.orig_argv[1:]])


@contextlib.contextmanager
def serving(argv: list[str], log: IO[str] | None = None) -> Iterator[tuple[int, ApiParams]]:
    """Runs a server that prints the four variables. Gives its pid, and the client's options."""
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=log, text=True) as server:
        try:
            assert server.stdout
            printed = dict(server.stdout.readline().strip().partition("=")[::2] for _ in _VARIABLES)
            if "" in printed:
                raise RuntimeError(f"the server did not start: {argv}")
            # So that a call without the options stays here too.
            os.environ.update(printed)
            url, sandbox_url, domain, key = (printed[name] for name in _VARIABLES)
            options = ApiParams(api_url=url, sandbox_url=sandbox_url, domain=domain, api_key=key)
            yield server.pid, options
        finally:
            server.terminate()
    if server.returncode:
        raise RuntimeError(f"the server ended with status {server.returncode}")
