"""E2B's clients dial its hosted service by default, so these tests need `./dev test serve`."""

import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import pytest
from servers import Server

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))

from image_fixtures import busybox_image, debian_image, image_folder, python_image  # noqa: F401


def pytest_configure():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise pytest.UsageError("these tests need a network with only a loopback: ./dev test serve")
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("E2B_", "STATESANDBOX_")):
            del os.environ[name]


def scratch():
    # Not under /tmp, which may be a tmpfs: images need a disk.
    folder = Path(tempfile.mkdtemp(prefix="sbx-serve-", dir=os.environ.get("TMPDIR", "/var/tmp")))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


folder = pytest.fixture(scratch, name="folder")
shared_folder = pytest.fixture(scratch, name="shared_folder", scope="session")


@pytest.fixture(scope="session")
def shared_server(shared_folder):
    with Server(shared_folder) as running:
        yield running
        assert running.stop() == 0


@pytest.fixture
def server(shared_server, monkeypatch):
    """A server with no configuration, and its variables in the environment. It must log nothing."""
    for name, value in shared_server.variables.items():
        monkeypatch.setenv(name, value)
    before = len(shared_server.log)
    yield shared_server
    for sandbox in shared_server.request("GET", "/v2/sandboxes?limit=1000").json():
        shared_server.request("DELETE", f"/sandboxes/{sandbox['sandboxID']}")
    assert shared_server.log[before:] == ""
