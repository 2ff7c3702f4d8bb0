"""The claim options `env`, `directory`, `workdir`, `mounts`, `tools` and `metadata`."""

import os
import subprocess
import sys

import pytest

import statesandbox as ss

pytestmark = pytest.mark.isolation


def test_environment_is_clean_and_layered(make_runtime, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "1")
    rt = make_runtime({"pools": {"default": {"min": 1, "env": dict.fromkeys("ABC", "pool")}}})
    sb = rt.sandbox(env={"B": "claim", "C": "claim", "ODD": "a=b\n$c 'é"})
    listing = sb.run(["env", "-0"], env={"C": "command", "EMPTY": ""}).stdout.split("\0")[:-1]
    env = dict(entry.split("=", 1) for entry in listing)
    assert len(env) == len(listing), "no name is there twice"
    assert [env[name] for name in "ABC"] == ["pool", "claim", "command"]
    assert (env["ODD"], env["EMPTY"]) == ("a=b\n$c 'é", "")
    assert (env["HOME"], env["USER"], env["LANG"]) == ("/home/agent", "agent", "C.UTF-8")
    assert "HOST_ONLY" not in env
    assert sb.run("echo $C").stdout == "claim\n"


def test_options_keep_the_warm_hit(rt, tmp_path):
    rt.wait_ready(30)
    sb = rt.sandbox(
        env={"A": "1"},
        directory=tmp_path,
        workdir="/srv/project",
        mounts=[ss.Mount(tmp_path, "/data")],
        memory="256M",
    )
    assert sb.warm
    assert sb.run("touch f; echo $A $PWD /data/*").stdout == "1 /srv/project /data/f\n"


def test_directory_is_used_in_place_and_outlives_the_sandbox(rt, tmp_path):
    tmp_path.chmod(0o700)
    (tmp_path / "old").write_text("host\n")
    with rt.sandbox(directory=tmp_path) as sb:
        sb.run("echo inside >>old; mkdir d; echo new >d/new", check=True)
        sb.files.write("api", "")
        (tmp_path / "late").write_text("late")
        assert sb.files.read_text("late") == "late"
    rt.close()
    assert (tmp_path / "old").read_text() == "host\ninside\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["api", "d", "late", "old"]
    assert {path.stat().st_uid for path in tmp_path.rglob("*")} == {os.getuid()}


def test_relative_directory_starts_at_the_hosts_present_one(rt, tmp_path, monkeypatch):
    (tmp_path / "marker").touch()
    monkeypatch.chdir(tmp_path)
    assert rt.sandbox(directory=".").files.exists("marker")


def test_directory_gets_no_litter(rt, tmp_path, need):
    need("git")

    def git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True)

    (tmp_path / "tracked").write_text("x")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "First")
    with rt.sandbox(directory=tmp_path) as sb:
        assert sb.run("git status --porcelain --ignored", check=True).stdout == ""
        assert git("status", "--porcelain", "--ignored") == ""
    assert sorted(os.listdir(tmp_path)) == [".git", "tracked"]


def test_project_keeps_its_host_path(rt, tmp_path):
    sb = rt.sandbox(directory=tmp_path, workdir=tmp_path)
    sb.files.write("f", "x")
    assert sb.run("pwd -P; ls").stdout == f"{tmp_path}\nf\n"
    assert (tmp_path / "f").read_text() == "x"


@pytest.mark.parametrize("workdir", ["/app", "/home/someone/project", "/home/agent/project"])
def test_workdir_moves_a_scratch_workspace(rt, workdir):
    sb = rt.sandbox(workdir=workdir)
    sb.files.write("f", "x")
    assert sb.run(f"pwd; mkdir d; mv f d; cat {workdir}/d/f").stdout == f"{workdir}\nx"


def test_mounts_are_read_only_unless_writable(rt, tmp_path):
    for name in ("ro", "rw"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "f").write_text(name)
    mounts = [
        ss.Mount(tmp_path / "ro", "/data/ro"),
        ss.Mount(tmp_path / "rw", "/data/rw", writable=True),
        {"source": tmp_path / "ro/f", "target": "/opt/one-file"},
    ]
    sb = rt.sandbox(mounts=mounts)
    assert sb.run("cat /data/ro/f /data/rw/f /opt/one-file").stdout == "rorwro"
    for target in ("/data/ro/f", "/data/ro/new", "/opt/one-file"):
        assert "Read-only" in sb.run(f"echo x >{target}").stderr
    sb.run("echo x >/data/rw/new", check=True)
    assert (tmp_path / "rw/new").read_text() == "x\n"
    assert not rt.sandbox().files.exists("/data/ro")


def test_closing_never_deletes_through_a_mount_in_the_workspace(rt, tmp_path):
    (tmp_path / "precious").write_text("x")
    with rt.sandbox(mounts=[ss.Mount(tmp_path, "/workspace/data", writable=True)]) as sb:
        assert sb.files.exists("data/precious")
    rt.close()
    assert (tmp_path / "precious").read_text() == "x"


def test_python_tool_is_this_interpreter_with_its_packages(rt):
    sb = rt.sandbox(tools=["python"])
    code = "import sys, pytest; print(sys.hexversion, sys.prefix, pytest.__file__, sep='\\n')"
    lines = sb.run(["python", "-c", code], check=True).stdout.splitlines()
    assert lines == [str(sys.hexversion), sys.prefix, pytest.__file__]
    flags = sb.run(["python", "-c", "import os, pytest; print(os.statvfs(pytest.__file__).f_flag)"])
    assert int(flags.stdout) & os.ST_RDONLY


def test_tool_is_found_on_the_hosts_path(rt, tmp_path, monkeypatch):
    program = tmp_path / "kit/bin/greet"
    program.parent.mkdir(parents=True)
    program.write_text('#!/bin/sh\ncat "$(dirname "$0")/../lib/greeting"\n')
    program.chmod(0o755)
    (tmp_path / "kit/lib").mkdir()
    (tmp_path / "kit/lib/greeting").write_text("hello")
    (tmp_path / "private").touch()
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    sb = rt.sandbox(tools=["greet"])
    assert sb.run("greet").stdout == "hello"
    assert not sb.files.exists(tmp_path / "private")


def test_metadata_is_shown_in_listings(rt):
    sb = rt.sandbox(metadata={"base64": "not bytes"})
    [listed] = rt.sandboxes()
    assert (listed.id, listed.pool, listed.tenant) == (sb.id, "default", "default")
    assert listed.metadata == sb.metadata == rt.get(sb.id).metadata == {"base64": "not bytes"}


def test_options_are_reported_with_the_pools_defaults(make_runtime, tmp_path):
    pool = {"min": 0, "disk": "1G", "mounts": [{"source": tmp_path, "target": "/data"}]}
    rt = make_runtime({"pools": {"default": pool}})
    sb = rt.sandbox(directory=tmp_path, memory=None, allow=["example.test"])
    assert sb.options == rt.sandboxes()[0].options
    assert sb.options == {
        "workdir": "/workspace",
        "image": None,
        "user": "agent",
        "in_host_directory": True,
        "mounts": [{"target": "/data", "writable": False}],
        "allow": ["example.test"],
        "host_ports": [],
        "secrets": {},
        "idle_timeout": None,
        "max_lifetime": None,
        "memory": None,
        "cpus": None,
        "processes": 512,
        "disk": 1 << 30,
    }
