"""Runs the test files of js/, where E2B's JavaScript clients drive one server side by side."""

import os
import subprocess
from pathlib import Path

import pytest
from guarded_origin import Guard
from origins import NAME, make_site, web_server
from servers import Server

PACKAGE = Path(__file__).with_name("js")


def test_the_javascript_clients(folder, tmp_path):
    if not (PACKAGE / "node_modules/.installed").exists():
        pytest.skip("needs Node, and the clients that `./dev test serve` installs")
    site, guard = make_site(tmp_path), Guard()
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
        argv = ["node", "--test", "--test-concurrency=3", "--test-reporter=spec"]
        # Less than the client's patience with a request, so that a timeout it ignores is a failure.
        argv += ["--test-timeout=55000", *PACKAGE.glob("*.test.mjs")]
        subprocess.run(argv, env=os.environ | variables, check=True)
        assert server.stop() == 0
        assert server.log == ""
