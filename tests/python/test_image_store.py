"""Import, export, gc, and whose images are whose."""

import bz2
import gzip
import hashlib
import json
import lzma
import os
import random
import shutil
import stat
import tarfile

import pytest
from hosts import on_every_host
from image_fixtures import ARCHITECTURE, directory, file, hard_link, layer, symlink, write_image
from registries import images_config, manifest_of, skopeo, stored_files, tool

import statesandbox as ss

LOWER = layer(
    directory("etc"),
    file("etc/gone", "1"),
    file("etc/kept", "2", 0o4755, owner=(33, 34)),
    directory("locked", 0o000, owner=(5, 5)),
    file("locked/old", "3"),
)
UPPER = layer(
    file("etc/.wh.gone"),
    file("locked/.wh..wh..opq"),
    file("locked/é" + "x" * 120, "4"),
    symlink("link", "etc/kept"),
)


@pytest.fixture
def rt(make_runtime):
    return make_runtime(images_config())


@pytest.fixture
def layout(tmp_path):
    return write_image(tmp_path / "layout", [LOWER, UPPER], Env=["A=b"], Entrypoint=["e"])


@pytest.fixture
def make_tar(tmp_path):
    """`make_tar(seed)` is a root with 100 kB of its own."""

    def make(seed):
        (tmp_path / f"{seed}.tar").write_bytes(
            layer(file("f", random.Random(seed).randbytes(100_000)))
        )
        return tmp_path / f"{seed}.tar"

    return make


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def old_docker_save(path, images, **more):
    """As Docker wrote it before version 25. `images` maps each name to its layers."""
    entries, listed = [], []
    for number, (name, layers) in enumerate(images.items()):
        rootfs = {"type": "layers", "diff_ids": [digest_of(tar) for tar in layers]}
        config = {"architecture": ARCHITECTURE, "config": {"User": name}, "rootfs": rootfs, **more}
        paths = [f"{number}-{at}/layer.tar" for at in range(len(layers))]
        for at, tar in enumerate(layers):
            first = layers.index(tar)
            entries.append(
                file(paths[at], tar) if first == at else symlink(paths[at], f"../{paths[first]}")
            )
        entries.append(file(f"{number}.json", json.dumps(config)))
        listed.append({"Config": f"{number}.json", "RepoTags": [name], "Layers": paths})
    path.write_bytes(layer(*entries, file("manifest.json", json.dumps(listed))))
    return path


def test_every_form_of_one_image_is_imported_as_that_image(rt, layout, tmp_path):
    image = rt.images.import_(layout, "app")
    assert (image.name, image.env, image.entrypoint) == ("app:latest", {"A": "b"}, ["e"])
    assert (image.id, image.size) == (manifest_of(layout)["config"]["digest"], len(LOWER + UPPER))

    # Docker 25 and later add their own list to a layout, and may leave its index empty.
    new = shutil.copytree(layout, tmp_path / "new")
    blobs = [manifest_of(new)["config"], *manifest_of(new)["layers"]]
    config, *layers = ("blobs/" + blob["digest"].replace(":", "/") for blob in blobs)
    (new / "manifest.json").write_text(
        json.dumps([{"Config": config, "RepoTags": None, "Layers": layers}])
    )
    (new / "index.json").write_text('{"manifests": null}')
    forms = [shutil.make_archive(new, "tar", new)]
    forms += [shutil.make_archive(layout, kind, layout) for kind in ("gztar", "xztar")]
    for kind in ("oci-archive", "docker-archive"):
        skopeo("copy", f"oci:{layout}", f"{kind}:{tmp_path / kind}")
        forms.append(tmp_path / kind)
    for path in forms:
        found = rt.images.import_(path, "again")
        assert (found.env, found.entrypoint) == (image.env, image.entrypoint), path
    assert [each.name for each in rt.images.list()] == ["again:latest", "app:latest"]
    assert rt.images.get("docker.io/library/app") == image


def test_a_tar_of_a_root_has_one_id_however_it_is_compressed(rt, tmp_path, state_dir):
    root = layer(file("manifest.json", '{"of": "an app"}'), file("a", "1"), hard_link("b", "a"))
    ids = set()
    for compress in (bytes, gzip.compress, lzma.compress, bz2.compress):
        (tmp_path / "root").write_bytes(compress(root))
        ids.add(rt.images.import_(tmp_path / "root", "root:1").id)
    assert len(ids) == 1
    assert [path.stat().st_nlink for path in state_dir.glob("images/layers/*/*/b")] == [2]


def test_one_of_several_images_is_picked_by_name_or_tag(rt, layout, tmp_path):
    saved = old_docker_save(tmp_path / "saved", {"a:1": [LOWER], "b:1": [UPPER, LOWER, UPPER]})
    assert rt.images.import_(saved, "docker.io/library/b:1").user == "b:1"
    with pytest.raises(ss.InvalidArgument, match=r'several images.*"a:1", "b:1"'):
        rt.images.import_(saved, "c:1")
    tool("umoci", "config", "--image", layout, "--tag", "second", "--config.user", "two")
    assert rt.images.import_(layout, "any:second").user == "two"
    assert rt.images.import_(layout, "any").user == ""


def test_what_is_no_good_image_is_refused_and_leaves_nothing(
    make_runtime, layout, tmp_path, state_dir
):
    def saved(name, *layers, **more):
        return old_docker_save(tmp_path / name, {"a:1": list(layers)}, **more)

    def written(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    os.mkfifo(tmp_path / "fifo")
    blob = layout / "blobs" / digest_of(UPPER).replace(":", "/")
    blob.write_bytes(UPPER.replace(b"4\0", b"5\0"))
    other_ids = {"diff_ids": [digest_of(UPPER)]}
    bomb = tarfile.TarInfo("zeros")
    bomb.size = 2 << 30
    many = layer(*(file(str(n)) for n in range(11)))
    rt = make_runtime(images_config(max_layer_entries=10))
    for path, error, expected in [
        (tmp_path / "absent", ss.NotFound, "absent"),
        (tmp_path, ss.InvalidArgument, "not an OCI layout"),
        (tmp_path / "fifo", ss.InvalidArgument, "regular file"),
        (written("empty", b""), ss.InvalidArgument, "empty"),
        (written("text", b"FROM debian\n" * 100), ss.Corrupt, "not a whole tar"),
        (written("cut", LOWER[:1536]), ss.Corrupt, "cut short"),
        (written("cut.gz", gzip.compress(LOWER)[:-30]), ss.Corrupt, "decompressed"),
        (layout, ss.Corrupt, f"{digest_of(UPPER)} has the wrong digest"),
        (saved("ids", gzip.compress(LOWER), rootfs=other_ids), ss.Corrupt, "diff id"),
        (saved("cpu", LOWER, architecture="s390x"), ss.Unsupported, "s390x"),
        (saved("deep", *[UPPER] * 129), ss.InvalidArgument, "129 layers"),
        (saved("many", LOWER, many), ss.InvalidArgument, "max_layer_entries"),
        (
            saved("bomb", gzip.compress(bomb.tobuf() + bytes(9 << 20))),
            ss.InvalidArgument,
            "expansion",
        ),
        (saved("out", LOWER, layer(file("../x"))), ss.InvalidArgument, r'layer sha256:.*"\.\./x"'),
    ]:
        with pytest.raises(error, match=expected):
            rt.images.import_(path, "bad")
    with pytest.raises(ss.InvalidArgument, match="not an image's name"):
        rt.images.import_(layout, "../bad")
    assert stored_files(state_dir) == []


def sparse_file(size, pieces=1):
    """All hole, in GNU's format 1.0, whose map comes before the data."""
    listed = f"{pieces}\n" + "0\n0\n" * pieces
    entry, data = file("sparse", listed + "\0" * (-len(listed) % 512))
    keys = {"major": "1", "minor": "0", "name": "sparse", "realsize": str(size)}
    entry.pax_headers = {f"GNU.sparse.{key}": value for key, value in keys.items()}
    return entry, data


def test_only_one_compression_is_undone(rt, tmp_path):
    twice = gzip.compress(gzip.compress(LOWER))
    (tmp_path / "root").write_bytes(twice)
    rootfs = {"diff_ids": [digest_of(LOWER)]}
    saved = old_docker_save(tmp_path / "saved", {"a:1": [twice]}, rootfs=rootfs)
    for path in (tmp_path / "root", saved):
        with pytest.raises(ss.Corrupt, match="not a whole tar"):
            rt.images.import_(path, "bad")


def test_a_compressed_layer_may_be_empty(rt, tmp_path):
    rootfs = {"diff_ids": [digest_of(b"")]}
    saved = old_docker_save(tmp_path / "saved", {"a:1": [gzip.compress(b"")]}, rootfs=rootfs)
    assert rt.images.import_(saved, "a:1").user == "a:1"


def test_a_header_is_limited_and_a_file_is_not(rt, tmp_path):
    long_map = layer(sparse_file(1, pieces=17 << 18))
    long_name = b"\x1f\x8b\x08\x08" + bytes(6) + b"n" * (17 << 20) + b"\0"
    for data in (long_map, long_name + gzip.compress(LOWER)[10:]):
        (tmp_path / "root").write_bytes(data)
        with pytest.raises(ss.InvalidArgument, match="header is larger than 16 MiB"):
            rt.images.import_(tmp_path / "root", "bad")
    large = layer(file("large", bytes(17 << 20)), file(".wh..wh.passed", bytes(17 << 20)))
    (tmp_path / "root").write_bytes(gzip.compress(large, 0))
    rt.images.import_(tmp_path / "root", "good")


def test_a_hard_link_counts_as_the_file_that_it_copies_up(make_runtime, tmp_path):
    rt = make_runtime(images_config(max_layer_size="250K"))
    lower = layer(file("0", bytes(100_000)), *(hard_link(name, "0") for name in "12345"))
    once = layer(*(hard_link(name, "1") for name in "abcde"))
    rt.images.import_(write_image(tmp_path / "good", [lower, once]), "good")
    # A whiteout beneath a name does not make that name the layer's own.
    each = layer(*(file(f"{n}/.wh.x") for n in "123"), *(hard_link(f"to{n}", n) for n in "123"))
    with pytest.raises(ss.InvalidArgument, match=r"to3.*max_layer_size"):
        rt.images.import_(write_image(tmp_path / "bad", [lower, each]), "bad")


def test_all_layers_share_one_limit_of_expansion(rt, tmp_path):
    holes = layer(sparse_file(600 << 20))
    with pytest.raises(ss.InvalidArgument, match="expansion"):
        rt.images.import_(write_image(tmp_path / "bad", [holes] * 2), "bad")
    rt.images.import_(write_image(tmp_path / "good", [holes]), "good")


def test_directories_that_a_layer_copies_up_count_towards_expansion(rt, tmp_path):
    deep = "d/" * 500
    # All but about 2,500 blocks of the allowance are gone.
    lower = layer(sparse_file((1 << 30) - (10 << 20)), file(deep + "0"), symlink("near", deep))
    layers = [gzip.compress(x) for x in (lower, *(layer(file(f"near/{n}")) for n in range(1, 9)))]

    def saved(name, count):
        rootfs = {"diff_ids": [digest_of(gzip.decompress(x)) for x in layers[:count]]}
        return old_docker_save(tmp_path / name, {"a:1": layers[:count]}, rootfs=rootfs)

    with pytest.raises(ss.InvalidArgument, match="expansion"):
        rt.images.import_(saved("bad", 9), "bad")
    rt.images.import_(saved("good", 2), "good")


def test_a_folders_links_do_not_lead_out_of_it(rt, layout, tmp_path):
    blob = layout / "blobs" / digest_of(UPPER).replace(":", "/")
    shutil.copy(blob.rename(tmp_path / "moved"), layout / "inside")
    for target in (tmp_path / "moved", "../../../moved"):
        blob.symlink_to(target)
        with pytest.raises(ss.NotFound, match="has no file"):
            rt.images.import_(layout, "app")
        blob.unlink()
    blob.symlink_to("../../inside")
    rt.images.import_(layout, "app")


@on_every_host
def test_layers_are_unpacked_as_overlays_and_collected(host):
    rt = host.runtime()
    with pytest.raises(ss.InvalidArgument):
        rt.images.import_(write_image("bad", [LOWER, UPPER, layer(file(".wh.."))]), "bad")
    assert stored_files(host.state_dir) == []

    rt.images.import_(write_image("good", [LOWER, UPPER]), "app")
    (whiteout,) = (x for x in host.state_dir.glob("images/layers/*/*/etc/gone") if not x.is_file())
    assert stat.S_ISCHR(whiteout.stat().st_mode)
    (kept,) = host.state_dir.glob("images/layers/*/*/etc/kept")
    assert kept.stat().st_mode == stat.S_IFREG | 0o4755
    assert kept.stat().st_gid - kept.stat().st_uid == host.has_users
    rt.images.delete("app")
    assert rt.images.gc() > len(LOWER + UPPER)
    assert stored_files(host.state_dir) == []


def test_an_export_is_read_by_umoci_and_skopeo(rt, layout, tmp_path):
    # Docker's media types, in a layout.
    skopeo("copy", "--format=v2s2", f"oci:{layout}", f"dir:{tmp_path}/docker")
    manifest = (tmp_path / "docker/manifest.json").read_bytes()
    shutil.copytree(tmp_path / "docker", layout / "blobs/sha256", dirs_exist_ok=True)
    (layout / "blobs" / digest_of(manifest).replace(":", "/")).write_bytes(manifest)
    originals = [rt.images.import_(layout, "oci:1")]
    entry = {"digest": digest_of(manifest), "size": len(manifest)}
    (layout / "index.json").write_text(json.dumps({"manifests": [entry]}))
    originals.append(rt.images.import_(layout, "docker:1"))

    for image, keeps_digest in zip(originals, (True, False)):
        archive, folder = tmp_path / "out.tar", tmp_path / image.id[7:20] / str(keeps_digest)
        rt.images.export(image.name, archive)
        again = rt.images.import_(archive, "again")
        assert again.id == image.id and (again.digest == image.digest) == keeps_digest
        skopeo("copy", f"oci-archive:{archive}", f"dir:{tmp_path}/copied")
        folder.mkdir(parents=True)
        tool("tar", "-xf", archive, "-C", folder)
        tool("umoci", "raw", "unpack", "--rootless", "--image", f"{folder}:1", folder / "root")
        assert os.listdir(folder / "root/etc") == ["kept"]
        (folder / "root/locked").chmod(0o700)
    with pytest.raises(ss.NotFound):
        rt.images.export("absent", archive)
    assert rt.images.import_(archive, "again") == again


def test_gc_frees_only_what_no_name_needs(rt, layout, make_tar, tmp_path, state_dir):
    rt.images.import_(write_image(tmp_path / "base", [LOWER]), "base")
    of_base = stored_files(state_dir)
    rt.images.import_(layout, "app")
    assert len(list(state_dir.glob("images/layers/*/*"))) == 2
    assert rt.images.gc() == 0

    rt.images.import_(make_tar(1), "app")
    assert len(UPPER) < rt.images.gc() < 100_000
    rt.images.delete("app")
    for call in (rt.images.get, rt.images.delete):
        with pytest.raises(ss.NotFound, match="app:latest"):
            call("app")
    assert rt.images.gc() > 200_000
    assert stored_files(state_dir) == of_base
    actions = {event.action for event in rt.audit.events(action="images") if event.outcome == "ok"}
    assert actions == {"images.import", "images.delete", "images.gc"}


def test_a_store_that_is_open_to_others_or_newer_is_refused(rt, layout, state_dir):
    rt.images.import_(layout, "app")
    (state_dir / "images").chmod(0o755)
    with pytest.raises(ss.InvalidArgument, match="mode 700"):
        rt.images.import_(layout, "app")
    (state_dir / "images").chmod(0o700)
    (record,) = state_dir.glob("tenants/default/images/*")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 2}))
    before = stored_files(state_dir)
    for call in (rt.images.list, rt.images.gc):
        with pytest.raises(ss.Unsupported, match="version 2"):
            call()
    assert stored_files(state_dir) == before


def client_of(rt, name, **settings):
    rt.tenants.create(name, **settings)
    return rt.client(rt.tokens.issue(name, ["run", "files", "checkpoints", "images", "host"]))


def test_a_tenant_sees_its_own_images_and_the_operators_that_match(rt, make_tar, tmp_path):
    shared = rt.images.import_(make_tar(1), "python:3")
    rt.images.import_(make_tar(1), "secret:1")
    acme, rival = client_of(rt, "acme", images=["python:*"]), client_of(rt, "rival", images=["*"])
    assert acme.images.list() == [shared] == [acme.images.get("python:3")]
    for name in ("secret:1", "absent:1"):
        with pytest.raises(ss.Forbidden, match="`images`"):
            acme.images.export(name, tmp_path / "out")
    with pytest.raises(ss.NotFound):
        acme.images.delete("python:3")

    own = [acme.images.import_(make_tar(2), name) for name in ("mine:1", "python:3")]
    assert acme.images.list() == own and acme.images.get("python:3") == own[1] != shared
    assert rival.images.list() == rt.images.list() and rt.images.get("python:3") == shared
    with pytest.raises(ss.NotFound):
        rival.images.get("mine:1")
    acme.images.delete("python:3")
    assert acme.images.get("python:3") == shared
    with pytest.raises(ss.InvalidArgument, match=r"images: .*not a pattern"):
        rt.tenants.update("acme", images=["Python"])

    rt.tenants.delete("acme")
    assert rt.images.gc() == 0
    assert client_of(rt, "acme").images.list() == []


def test_knowing_another_tenants_digests_does_not_give_its_layers(rt, layout):
    client_of(rt, "acme").images.import_(layout, "mine")
    (layout / "blobs" / digest_of(UPPER).replace(":", "/")).write_bytes(bytes(len(UPPER)))
    with pytest.raises(ss.Corrupt, match="wrong digest"):
        client_of(rt, "rival").images.import_(layout, "stolen")


def test_another_tenants_damage_is_spared_and_told_only_to_the_operator(rt, make_tar, state_dir):
    acme, rival = client_of(rt, "acme", storage=180_000), client_of(rt, "rival")
    secret = rival.images.import_(make_tar(1), "secret")
    rt.images.import_(make_tar(2), "shared")
    rt.images.delete("shared")
    (state_dir / "tenants/rival/store").write_text("no store")
    acme.images.import_(make_tar(3), "a")
    acme.images.delete("a")
    assert acme.images.gc() > 0
    before = stored_files(state_dir)
    with pytest.raises(ss.SandboxError, match="rival"):
        rt.images.gc()
    assert stored_files(state_dir) == before

    (record,) = state_dir.glob("tenants/rival/images/*")
    record.write_text("{")
    acme.images.import_(make_tar(3), "a")
    acme.images.delete("a")
    assert acme.images.gc() == 0
    acme.images.import_(make_tar(4), "b")
    assert (state_dir / "images/blobs" / secret.id.replace(":", "/")).exists()


def test_own_images_and_checkpoints_share_the_storage_quota(rt, make_tar, tmp_path):
    acme = client_of(rt, "acme", storage=180_000)
    acme.images.import_(make_tar(1), "a")
    acme.images.import_(make_tar(1), "same")
    with rt.sandbox() as sb:
        sb.files.write("f", make_tar(2).read_bytes())
        rt.checkpoints.export(sb.checkpoint(), tmp_path / "bundle")
    with pytest.raises(ss.QuotaExceeded):
        acme.checkpoints.import_(tmp_path / "bundle")

    acme.images.delete("a")
    acme.images.delete("same")
    with pytest.raises(ss.QuotaExceeded) as refused:
        acme.images.import_(make_tar(3), "b")
    assert refused.value.quota == "storage"
    assert client_of(rt, "rival").images.gc() == 0 < acme.images.gc()
    acme.checkpoints.import_(tmp_path / "bundle")
    with pytest.raises(ss.QuotaExceeded):
        acme.images.import_(make_tar(3), "b")


def test_the_libraries_are_loaded_only_for_images(host_python, make_tar):
    code = f"""
        maps = lambda: open("/proc/self/maps").read()
        loaded = lambda: [name in maps() for name in ("libarchive", "libcurl")]
        rt = ss.Runtime(config={images_config()})
        print(loaded())
        rt.images.import_({str(make_tar(1))!r}, "a")
        print(loaded())
    """
    assert host_python(code).communicate() == ("[False, False]\n[True, False]\n", "")
