"""An image that borrows the host's programs."""

import pytest
from hosts import NO_POOL
from image_fixtures import layer, symlink, write_image

import statesandbox as ss

NAME = "localhost/host:1"
LINKS = layer(*(symlink(name, f"usr/{name}") for name in ("bin", "lib", "lib64")))
LENDING = {**NO_POOL, "images": {"host_image": NAME}}


@pytest.fixture
def borrower(tmp_path):
    return write_image(tmp_path / "image", [LINKS], Labels={"statesandbox.host-programs": ""})


def test_any_tenant_gets_the_programs_as_a_sandbox_with_no_image_does(make_runtime, borrower):
    rt = make_runtime(LENDING)
    rt.images.import_(borrower, NAME)
    rt.images.import_(borrower, "localhost/host:2")
    rt.tenants.create("acme")
    client = rt.client(rt.tokens.issue("acme", ["run", "checkpoints", "images"]))
    sb = client.sandbox(image=NAME)
    # Root inside is not their owner, so it reads nothing there that other users cannot.
    assert sb.run("id -u; stat -c %u /usr/bin/env").stdout == "0\n65534\n"
    assert "Read-only" in sb.run("echo kept >/f; touch /usr/new").stderr
    saved = sb.checkpoint()
    sb.restore(saved)
    for copy in (
        sb,
        sb.fork(),
        client.sandbox(checkpoint=saved),
        client.sandbox(image=sb.commit("mine")),
    ):
        assert copy.run("cat /f").stdout == "kept\n"
    with pytest.raises(ss.Forbidden):
        client.sandbox(image="localhost/host:2")


def test_a_label_alone_borrows_nothing(make_runtime, borrower):
    rt = make_runtime(NO_POOL)
    with pytest.warns(ss.SandboxWarning, match="host_image"):
        sb = rt.sandbox(image=rt.images.import_(borrower, NAME))
    assert not sb.files.exists("/usr")


def test_an_image_with_no_label_keeps_its_own_programs(make_runtime, busybox_image):
    rt = make_runtime(LENDING)
    assert not rt.sandbox(image=rt.images.import_(busybox_image, NAME)).files.exists("/usr/lib")
