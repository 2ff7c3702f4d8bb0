"""Trees that try to get more from a checkpoint than a command could."""

import socket

import pytest

import statesandbox as ss

DEEP_LINKS = """
import os
for _ in range(1000):
    os.mkdir("d" * 255)
    os.chdir("d" * 255)
open("0", "w").close()
for n in range(1, 1100):
    os.link("0", str(n))
"""


def test_a_small_tree_with_huge_paths_is_refused(sb):
    empty = sb.checkpoint()
    sb.run(["python3", "-c", DEEP_LINKS], check=True)
    with pytest.raises(ss.InvalidArgument, match="256 MiB"):
        sb.checkpoint()
    sb.run("rm -rf d*", check=True)
    assert sb.diff(empty) == []


def test_restore_spares_a_socket_in_a_new_host_directory(rt, tmp_path, monkeypatch):
    sb = rt.sandbox(directory=tmp_path)
    saved = sb.checkpoint()
    sb.run("mkdir run; touch run/log", check=True)
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("run/socket")
        sb.restore(saved, overwrite_host=True)
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["socket"]
