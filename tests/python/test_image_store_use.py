"""The store under sandboxes: unpacking on demand, commit, and what gc must keep."""

import shutil
import subprocess

import pytest
from hosts import on_every_host
from image_fixtures import busybox_layer, directory, file, layer, symlink, write_image
from registries import images_config, stored_files

import statesandbox as ss


@pytest.fixture
def rt(make_runtime, busybox_image):
    runtime = make_runtime(images_config())
    runtime.images.import_(busybox_image, "base:1")
    return runtime


@on_every_host
def test_128_layers_stack_as_their_tars_say(host):
    lower = layer(
        directory(".", 0o751),
        *map(file, ("d/gone", "d/opaque/old", "d/again/old", "d/turns/old", "d/real/kept")),
        symlink("d/link", "real"),
    )
    upper = layer(
        *map(file, ("d/.wh.gone", "d/opaque/new", "d/opaque/.wh..wh..opq", "d/.wh.again")),
        *map(file, ("d/again/new", "d/turns", "d/link/through")),
    )
    counting = [layer(file("count", str(n))) for n in range(4, 129)]
    rt = host.runtime()
    rt.images.import_(write_image("deep", [busybox_layer(), lower, upper, *counting]), "deep")
    sb = rt.sandbox(image="deep")
    found = sb.run("cat /count; echo; stat -c %a /; cd /d; find . ! -type d | sort").stdout.split()
    files = "./again/new ./link ./opaque/new ./real/kept ./real/through ./turns"
    assert found == ["128", "751", *files.split()]
    with pytest.raises(ss.InvalidArgument, match="128 layers"):
        sb.commit("deeper")


def test_layers_are_unpacked_again_from_their_blobs(rt, state_dir):
    shutil.rmtree(state_dir / "images/layers")
    blob = max(state_dir.glob("images/blobs/*/*"), key=lambda path: path.stat().st_size)
    whole = blob.read_bytes()
    blob.write_bytes(whole.replace(b"/home/app", b"/home/bad"))
    with pytest.raises(ss.Corrupt, match="wrong digest"):
        rt.sandbox(image="base:1", pull="never")
    blob.write_bytes(whole)
    assert rt.sandbox(image="base:1", pull="never").run("id -u app").stdout == "1000\n"


def test_gc_keeps_what_another_process_or_a_checkpoint_needs(rt, host_python):
    rt.tenants.create("acme", images=["base"])
    token = rt.tokens.issue("acme", ["run", "checkpoints"])
    code = f"""
        with ss.Runtime(config={images_config()}) as rt:
            sb = rt.client({token!r}).sandbox(image="base:1", pull="never")
            input("claimed\\n")
            print(sb.checkpoint().id)
    """
    child = host_python(code, stdin=subprocess.PIPE)
    assert child.stdout.readline() == "claimed\n"
    rt.images.delete("base:1")
    assert rt.images.gc() == 0
    saved = child.communicate("\n")[0].strip()
    assert rt.images.gc() == 0
    with rt.client(token).sandbox(checkpoint=saved, pull="never") as sb:
        assert sb.run("id -u app").stdout == "1000\n"

    rt.tenants.update("acme", images=[])
    with pytest.raises(ss.SandboxError, match="base:1"):
        rt.client(token).sandbox(checkpoint=saved, pull="never")
    rt.tenants.delete("acme")
    assert rt.images.gc() == 0


def test_gc_takes_an_image_once_its_last_sandbox_and_checkpoint_have_gone(
    rt, state_dir, eventually
):
    with rt.sandbox(image="base:1") as sb:
        saved = sb.checkpoint()
    rt.sandbox(checkpoint=saved).close()
    rt.images.delete("base:1")
    rt.checkpoints.delete(saved)
    eventually(rt.images.gc, 5)
    assert stored_files(state_dir) == []


def test_a_commit_is_the_tenants_own_and_only_its_layer_is_charged(rt, state_dir):
    rt.tenants.create("acme", images=["base"], storage=150_000)
    acme = rt.client(rt.tokens.issue("acme", ["run", "images"]))
    sb = acme.sandbox(image="base:1")
    sb.run("head -c 100000 /dev/urandom >/first; rm /etc/shadow", check=True)
    made = sb.commit("mine:1")
    assert made.cmd == ["sh"] and made.created > 1_700_000_000
    assert acme.images.list() == [rt.images.get("base:1"), made] and len(rt.images.list()) == 1

    sb = acme.sandbox(image="mine:1")
    assert sb.run("wc -c </first; ls /etc/shadow").stdout == "100000\n"
    sb.commit("mine:2")
    before = stored_files(state_dir)
    for change, error, expected in [
        ("cp /first /bad", ss.QuotaExceeded, "storage"),
        ("rm /bad; truncate -s 40G /bad", ss.InvalidArgument, "max_layer_size"),
        ("rm /bad; touch /etc/.wh.passwd", ss.InvalidArgument, r"/etc/\.wh\.passwd.*rename it"),
    ]:
        sb.run(change, check=True)
        with pytest.raises(error, match=expected):
            sb.commit("mine:3")
    assert stored_files(state_dir) == before


def test_only_its_owners_checkpoints_keep_a_tenants_image(rt, busybox_image, state_dir, eventually):
    rt.tenants.create("acme")
    acme = rt.client(rt.tokens.issue("acme", ["run", "images", "host", "checkpoints"]))
    acme.images.import_(busybox_image, "same:1")
    with rt.sandbox(image="base:1") as sb:
        sb.checkpoint()
    acme.images.delete("same:1")
    eventually(lambda: acme.images.gc() == 0 and not any(state_dir.glob("tenants/acme/images/*")))

    acme.images.import_(busybox_image, "same:1")
    with acme.sandbox(image="same:1") as sb:
        saved = sb.checkpoint()
    for client, name in ((acme, "same:1"), (rt, "base:1")):
        client.images.delete(name)
    rt.images.gc()
    assert acme.sandbox(checkpoint=saved, pull="never").run("id -u app").stdout == "1000\n"


@on_every_host
def test_a_commit_keeps_the_mode_and_owner_of_the_root(host):
    rt = host.runtime()
    rt.images.import_(write_image("base", [busybox_layer()]), "base")
    sb = rt.sandbox(image="base")
    changed = sb.run("chmod 1775 / && chown 7:8 / && stat -c %a:%u:%g /", check=True).stdout
    sb.commit("changed")
    assert rt.sandbox(image="changed").run("stat -c %a:%u:%g /").stdout == changed
