"""Runs each test file of js/, where E2B's JavaScript clients drive one server."""

import os
import subprocess
from pathlib import Path

import pytest
from servers import Server

PACKAGE = Path(__file__).with_name("js")


@pytest.fixture(scope="module")
def node_server(shared_folder):
    """The server, and the variables that the test files read."""
    # conftest.py puts these on the path.
    from guarded_origin import Guard
    from origins import NAME, make_site, web_server

    if not (PACKAGE / "node_modules/.installed").exists():
        missing = pytest.fail if os.environ.get("SBX_REQUIRE_TESTS") else pytest.skip
        missing("needs Node, and the clients that `./dev test serve` installs")
    folder = shared_folder / "javascript"
    (folder / "site").mkdir(parents=True)
    site, guard = make_site(folder / "site"), Guard()
    config = {"network": {"hosts": {NAME: "127.0.0.1"}, "ca_file": str(site / "cert.pem")}}
    with (
        web_server(site, tls=True, handler=guard.handler) as port,
        Server(folder, config=config) as server,
    ):
        origin = f"{NAME}:{port}"
        variables = server.variables | {
            "E2B_API_KEY": server.new_key("team", allow=[origin], images=["*"]),
            "KEY_FOR_ONE_SANDBOX": server.new_key("small", sandboxes=1),
            "ORIGIN": origin,
            "ORIGIN_TOKEN": guard.token,
            "ORIGIN_CERTIFICATE": (site / "cert.pem").read_text(),
        }
        yield server, variables


@pytest.mark.parametrize("file", sorted(path.name for path in PACKAGE.glob("*.test.mjs")))
def test_the_javascript_clients(node_server, file):
    server, variables = node_server
    before = len(server.log)
    argv = ["node", "--test-reporter=spec", file]
    subprocess.run(argv, cwd=PACKAGE, env=os.environ | variables, timeout=150, check=True)
    assert server.log[before:] == ""
