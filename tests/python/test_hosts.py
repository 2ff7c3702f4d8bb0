"""hosts.py itself: a test on a host runs as that host's user, and can fail."""

import os
import subprocess

import pytest
from hosts import HOSTS, on_every_host


@on_every_host
def test_each_host_has_the_ids_that_its_name_says(host):
    assert (os.geteuid() == 0) == (host.name == "R")
    assert host.folder.stat().st_uid == os.geteuid()
    if host.name != "R":
        argv = ["unshare", "--map-auto", "--map-root-user", "install", "-d", "-o", "33", "owned"]
        assert subprocess.run(argv, check=False).returncode == (0 if host.has_users else 1)
    assert host.runtime().sandbox().run("whoami").stdout == "agent\n"


def add_one(host, number):
    assert number < 10
    return number + 1


@pytest.mark.parametrize("host", HOSTS[-1:], indirect=True)
def test_results_and_failures_come_back(host):
    assert host.call(add_one, 1) == 2
    with pytest.raises(pytest.fail.Exception, match="assert 12 < 10"):
        host.call(add_one, 12)
    assert host.script("print(ss.Sandbox().run('whoami').stdout, end='')") == "agent\n"
    with pytest.raises(pytest.fail.Exception, match="ZeroDivisionError"):
        host.script("1 / 0")
