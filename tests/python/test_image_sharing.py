"""The layers that forks and checkpoints share, and the mounts that lie on an image's root."""

import os
import signal
import time
from pathlib import Path

import pytest
from hosts import NO_POOL, on_every_host, on_hosts, on_one_host
from image_fixtures import busybox_layer, directory, file, layer, write_image

import statesandbox as ss

MEGABYTE = 1 << 20


def runtime_with(host, *entries, **config):
    rt = host.runtime(NO_POOL)
    rt.images.import_(write_image("layout", [busybox_layer(), layer(*entries)], **config), "test")
    return rt


def fill(path, megabytes):
    return f"head -c {megabytes * MEGABYTE} /dev/urandom > {path}"


@on_one_host
def test_an_images_workdir_cannot_lie_in_the_kernels_file_systems(host):
    rt = runtime_with(host, WorkingDir="/tmp/../proc//1")
    with pytest.raises(ss.InvalidArgument, match='WorkingDir "/proc/1"'):
        rt.sandbox(image="test", workspace="w")
    assert rt.sandbox(image="test", workdir="/").run("pwd").stdout == "/\n"


@on_one_host
def test_a_workdir_of_the_root_makes_way_for_a_workspace(host):
    rt = runtime_with(host, WorkingDir="/")
    assert rt.sandbox(image="test").run("pwd").stdout == "/\n"
    assert rt.sandbox(image="test", workspace="w").run("pwd").stdout == "/workspace\n"


@on_hosts("R", "S")
def test_a_new_workspace_belongs_to_the_images_user(host):
    sb = runtime_with(host, User="app").sandbox(image="test", workspace="w")
    assert sb.run("touch f && stat -c %U . f", check=True).stdout == "app\napp\n"


@on_one_host
def test_a_workspace_never_hides_the_files_that_it_should_start_with(host):
    rt = runtime_with(host)
    sb = rt.sandbox(image="test")
    saved = sb.checkpoint()
    covered = rt.sandbox(image="test", workspace="first")
    for attempt in (
        lambda: sb.fork(workspace="w"),
        lambda: rt.sandbox(checkpoint=saved, workspace="w"),
        lambda: covered.restore(saved),
    ):
        with pytest.raises(ss.InvalidArgument, match="would hide"):
            attempt()
    covered.files.write("f", "kept")
    assert covered.fork(workspace="w").files.read("f") == b"kept"
    assert rt.sandbox(checkpoint=covered.checkpoint()).files.read("f") == b"kept"


@on_every_host
def test_shared_files_count_against_the_disk_limit(host):
    rt = runtime_with(host)
    parent = rt.sandbox(image="test", disk="8M")
    parent.run(fill("/a", 5), check=True)
    saved = rt.sandbox(checkpoint=parent.checkpoint(), disk="8M")
    for child in (parent.fork(), saved):
        child.files.write("small", bytes(MEGABYTE))
        with pytest.raises(OSError, match="disk limit"):
            child.files.write("large", bytes(5 * MEGABYTE))


@on_one_host
def test_files_that_forks_replace_do_not_pile_up(host):
    sb = runtime_with(host).sandbox(image="test", disk="64M")
    for _ in range(8):
        sb.run(fill("/a", 10), check=True)
        with sb:
            sb = sb.fork()
    sb.files.write("/b", bytes(10 * MEGABYTE))


@on_every_host
def test_a_close_deletes_every_file_before_it_returns_and_follows_no_link(host):
    rt = runtime_with(host)
    Path("kept").mkdir()
    Path("kept/file").touch()
    for script in ("true", "mkdir $(seq 100)", "chown -R app . && chmod 0 b ."):
        with rt.sandbox(image="test") as sb:
            made = f"mkdir -p a/b; cd a; touch needle b/needle; ln -s {host.folder}/kept link"
            sb.run(f"{made}; {script}", check=True)
            assert list(host.state_dir.glob("scratch/*/sb-*/*/upper/workspace/a"))
        assert not [names for _, _, names in os.walk(host.state_dir) if "needle" in names]
        deadline = time.monotonic() + 30
        while list(host.state_dir.glob("scratch/*/sb-*")):
            assert time.monotonic() < deadline
            time.sleep(0.01)
    assert Path("kept/file").exists()


@on_hosts("R")
def test_a_checkpoint_copies_a_renamed_directory_only_within_the_limit(host):
    rt = runtime_with(host, directory("big"), file("big/f", os.urandom(4 * MEGABYTE)))
    small, large = (rt.sandbox(image="test", disk=size) for size in ("2M", "8M"))
    for sb in (small, large):
        sb.files.rename("/big", "/moved")
    assert large.checkpoint().size == 4 * MEGABYTE
    with pytest.raises(OSError, match="disk limit"):
        small.checkpoint()


@on_one_host
def test_a_shared_workspace_runs_no_set_id_program(host):
    sb = host.runtime(NO_POOL).sandbox().fork(copy_on_write=True)
    assert "nosuid" in sb.run("grep ' /workspace overlay ' /proc/mounts").stdout


@on_one_host
def test_a_pools_own_copy_of_its_checkpoint_goes_when_a_claim_replaces_it(host):
    rt = host.runtime(NO_POOL)
    source = rt.sandbox()
    empty = source.checkpoint()
    source.run(fill("a", 5), check=True)
    rt.pools.add("filled", checkpoint=source.checkpoint().id, min=0, disk="8M")
    assert rt.sandbox(pool="filled").files.exists("a")
    sb = rt.sandbox(pool="filled", checkpoint=empty, copy_on_write=True)
    assert sb.run(fill("b", 6)).ok


@on_one_host
def test_a_tenant_compares_its_checkpoints_of_a_pools_image(host):
    rt = runtime_with(host)
    rt.pools.add("boxes", image="test", min=0)
    rt.tenants.create("acme", pools=["boxes"])
    client = rt.client(rt.tokens.issue("acme", ["run", "files", "checkpoints"]))
    sb = client.sandbox(pool="boxes")
    before = sb.checkpoint()
    sb.files.remove("/etc/shadow")
    after = sb.checkpoint()
    assert client.checkpoints.diff(before, after) == [ss.Change("/etc/shadow", "deleted")]
    # As after a restart, when nobody has yet used the pool.
    rt.pools.add("unused", image="test", min=0)
    rt.tenants.update("acme", pools=["unused"])
    assert client.checkpoints.diff(before, after) == [ss.Change("/etc/shadow", "deleted")]
    rt.tenants.update("acme", pools=[])
    with pytest.raises(ss.Forbidden):
        client.checkpoints.diff(before, after)


def launchers():
    children = "".join(path.read_text() for path in Path("/proc/self/task").glob("*/children"))
    return [
        int(pid)
        for pid in children.split()
        if Path(f"/proc/{pid}/comm").read_text() == "sbx-launcher\n"
    ]


@on_hosts("S")
def test_limits_see_other_users_after_the_launcher_is_replaced(host):
    rt = runtime_with(host)
    first = rt.sandbox(image="test")
    (launcher,) = launchers()
    os.kill(launcher, signal.SIGKILL)
    deadline = time.monotonic() + 30
    while first.state == "running":
        assert time.monotonic() < deadline
        time.sleep(0.01)
    hoard = f"exec 3>/tmp/f && rm /tmp/f && {fill('&3', 8).replace('> ', '>')} && sleep 20"
    assert rt.sandbox(image="test", disk="4M").run(hoard, user="app").reason == "disk_full"
