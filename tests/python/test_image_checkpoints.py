"""Checkpoints, forks and commits of a root, against a listing that is made inside the sandbox."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest
import root_edits
from hosts import HOSTS, on_every_host, on_hosts, on_one_host
from image_fixtures import busybox_layer, directory, file, hard_link, layer, symlink, write_image

import statesandbox as ss

IMAGE = "edited:0"
# The host's Python, so that the image can be small.
PYTHON = "/usr/bin/python3"
WITH_PYTHON = {"mounts": [ss.Mount("/usr", "/usr")]}
SEEDS = range(int(os.environ.get("SBX_TEST_SEEDS", "2")))
ROUNDS = 4


@pytest.fixture(scope="module")
def layout(image_folder, need):
    """Under /t_*: three levels, with owners, attributes, and hard links across directories."""
    need("python3")
    entries = [symlink("lib", "usr/lib"), symlink("lib64", "usr/lib64")]
    for top in ("t_a", "t_b", "t_c"):
        entries += [
            directory(top),
            directory(f"{top}/a", owner=(33, 33), attributes={"user.x": "directory"}),
            directory(f"{top}/a/a", 0o2775, owner=(0, 50)),
            directory(f"{top}/b"),
            file(f"{top}/a/a/a", "deep", owner=(1000, 1000)),
            file(f"{top}/a/b", top, 0o4755),
            file(f"{top}/b/a", "note", attributes={"user.y": "file"}),
            file(f"{top}/c", "link"),
            symlink(f"{top}/d", "a/b"),
        ]
    links = {"t_a/b/c": "t_b/c", "t_c/a/c": "t_b/c", "t_b/a/a/c": "t_a/c", "t_c/e": "t_c/c"}
    entries += [hard_link(name, target) for name, target in links.items()]
    above = layer(directory("t_a"), directory("t_a/b"), file("t_a/b/.wh.a"), file("t_a/e", "new"))
    return write_image(image_folder / "edited", [busybox_layer(), layer(*entries), above])


def begin(host, layout, **options):
    rt = host.runtime()
    rt.images.import_(layout, IMAGE)
    return rt, rt.sandbox(image=IMAGE, **WITH_PYTHON, **options)


def out(sb, command):
    result = sb.run(command)
    assert result.ok, f"{result.stdout}{result.stderr}"
    return result.stdout


def edit(sb, seed, count, has_users=False):
    source = Path(root_edits.__file__).read_text()
    return json.loads(out(sb, [PYTHON, "-ISc", source, json.dumps([seed, count, has_users])]))


def listing(sb):
    return edit(sb, 0, 0)[1]


def without(entries, *keys):
    return {
        path: {key: value for key, value in entry.items() if key not in keys}
        for path, entry in entries.items()
    }


def assert_same(found, wanted, what):
    differing = sorted(x for x in {*found, *wanted} if found.get(x) != wanted.get(x))
    lines = [f"{x}\n  found  {found.get(x)}\n  wanted {wanted.get(x)}" for x in differing[:5]]
    assert not differing, "\n".join([what, *lines])


def changes(before, after):
    before, after = without(before, "mtime", "inode"), without(after, "mtime", "inode")
    return [
        (path, "added" if path not in before else "modified" if path in after else "deleted")
        for path in sorted({*before, *after})
        if before.get(path) != after.get(path)
    ]


def edit_at_random(host, rt, seed):
    """Each round goes on in one of the ways to get the same files. Gives the kinds of edit made."""
    chance, made = random.Random(seed), set()
    sb = rt.sandbox(image=IMAGE, **WITH_PYTHON)
    if seed % 2:  # enough entries for the upper layer to be watched
        out(sb, "mkdir /t_bulk; cd /t_bulk; touch $(seq 130)")
    history = [(sb.checkpoint(), listing(sb))]
    for number in range(ROUNDS):
        where = f"seed {seed}, round {number}"
        kinds, now = edit(sb, where, 12, host.has_users)
        made.update(kinds)
        earlier, then = chance.choice(history)
        copies = {}
        # Whichever comes first finds renamed directories and hard links as the edits left them.
        for way in chance.sample(["diff", "checkpoint", "fork", "commit"], 4):
            if way == "diff":
                assert sb.diff(earlier) == changes(then, now), where
            elif way == "checkpoint":
                saved = sb.checkpoint()
                copies[way] = rt.sandbox(checkpoint=saved, **WITH_PYTHON)
            elif way == "fork":
                copies[way] = sb.fork()
            else:
                copies[way] = rt.sandbox(image=sb.commit(f"edited:{seed}-{number}"), **WITH_PYTHON)
        assert rt.checkpoints.diff(earlier, saved) == changes(then, now), where
        history.append((saved, now))
        copies["original"] = sb
        for way, copy in copies.items():
            assert_same(listing(copy), now, f"{where}: {way}")
            assert way == "commit" or copy.checkpoint().digest == saved.digest, f"{where}: {way}"

        way = chance.choice(["original", "original", "restore", "fork", "checkpoint", "commit"])
        sb = copies.pop(way, None) or copies.pop("original")
        for copy in copies.values():
            copy.close()
        if way == "restore":
            sb.restore(earlier)
            assert_same(listing(sb), then, f"{where}: restore")
        elif way == "commit":
            history = [(sb.checkpoint(), now)]
    for saved, then in history:
        sb.restore(saved)
        assert_same(listing(sb), then, f"seed {seed}: last restores")
    sb.close()
    return made


@on_every_host
def test_every_way_to_copy_a_root_is_exact_after_random_edits(host, layout):
    rt = host.runtime()
    rt.images.import_(layout, IMAGE)
    made = set().union(*(edit_at_random(host, rt, seed) for seed in SEEDS))
    assert sorted(made) == root_edits.EDITS
    assert rt.checkpoints.verify() == []


@on_every_host
def test_a_chain_of_forks_is_exact_however_long(host, layout):
    rt, sb = begin(host, layout)
    start, first = sb.checkpoint(), listing(sb)
    for depth in range(24):
        _, now = edit(sb, depth, 2, host.has_users)
        with sb as parent:
            sb = parent.fork()
        assert_same(listing(sb), now, f"depth {depth}")
    assert sb.diff(start) == changes(first, now)
    assert_same(listing(rt.sandbox(checkpoint=sb.checkpoint(), **WITH_PYTHON)), now, "checkpoint")


def lower_layers(sb):
    options = out(sb, "grep ' / overlay ' /proc/mounts")
    return options.count(":") + 1


def install(sb):
    """Enough files that a few edits are a small part of them, with some that hide the image's."""
    # A directory of more than one block would not always come out at the same size.
    out(sb, "for n in $(seq 11); do mkdir -p /many/$n; cd /many/$n; touch $(seq 100); done")
    out(sb, "cd /many; echo linked >a; ln a b")
    out(sb, "mkdir -p /t_d/a/b /t_d/c; echo own | tee /t_d/a/a /t_d/b /t_a/a/b; rm -r /t_b/b")


@on_every_host
def test_a_root_that_is_written_as_a_difference_is_exact_after_random_edits(host, layout):
    rt, installer = begin(host, layout)
    install(installer)
    start = installer.checkpoint()
    sb = rt.sandbox(checkpoint=start, **WITH_PYTHON)
    whole, stacked = lower_layers(sb), 0
    for seed in range(3 * len(SEEDS)):
        _, now = edit(sb, seed, 3, host.has_users)
        saved = sb.checkpoint()
        sb.restore(saved)
        assert_same(listing(sb), now, f"seed {seed}")
        assert sb.checkpoint().digest == saved.digest, f"seed {seed}"
        stacked += lower_layers(sb) - whole
    assert stacked > 0


@on_one_host
def test_a_large_directory_counts_in_full_beneath_a_difference(host, layout):
    _, parent = begin(host, layout)
    out(parent, "mkdir /big; cd /big; printf '%0200d ' $(seq 2500) | xargs touch")
    with parent.fork() as first:
        whole, used = lower_layers(first), first.usage().disk
    out(parent, "touch /big/new")
    with parent.fork() as child:
        assert lower_layers(child) == whole + 1
        assert child.usage().disk >= used


@on_one_host
@pytest.mark.parametrize(
    ("script", "stacks"),
    [
        ("echo new >/t_d/b; rm -r /t_d/a /t_c/b; chmod 700 /t_d/c; mkdir -p /t_e/a", True),
        ("rm -r /t_d/a /t_d/b; touch /t_d/a; mkdir /t_d/b", True),
        ("mkdir /t_b/b", False),  # which the base deletes from the image
        ("echo more >>/many/a", False),  # a hard link
        ("rm -r /many/[1-4]", False),  # too much
    ],
)
def test_a_root_lies_on_an_earlier_one_only_if_that_shows_the_same(host, layout, script, stacks):
    rt, parent = begin(host, layout)
    install(parent)
    with parent.fork() as first:
        whole = lower_layers(first)
    out(parent, script)
    saved, now = parent.checkpoint(), listing(parent)
    used = []
    # The second has no earlier root to lie on.
    for layers in (whole + stacks, whole):
        with parent.fork() as child:
            assert lower_layers(child) == layers
            assert_same(listing(child), now, "fork")
            assert child.checkpoint().digest == saved.digest
            used.append(child.usage().disk)
            out(child, "rm -r /t_d /many/5/22")
            child.restore(saved, paths=["/t_d", "/many/5/22"])
            assert child.diff(saved) == []
        rt.checkpoints.gc()
    assert used[0] == used[1]


@on_hosts("R")
@pytest.mark.parametrize(
    "script",
    [
        "mv /t_b /t_moved",
        "mv /t_b /t_moved; mv /t_moved/a /t_a/b/inner; mv /t_moved /t_b",
        "echo more >>/t_b/c; rm /t_b/c",
        "chmod 600 /t_b/c; mv /t_c/a /t_moved",
    ],
)
def test_what_root_alone_can_move_or_change_through_a_link_is_saved(host, layout, script):
    rt, sb = begin(host, layout)
    inode = out(sb, "stat -c %i /t_b/a/b")
    out(sb, script)
    assert inode in out(sb, "find /t_* -type f | xargs stat -c %i"), "mv copied it"
    now = listing(sb)
    assert_same(listing(rt.sandbox(checkpoint=sb.checkpoint(), **WITH_PYTHON)), now, "checkpoint")
    assert_same(listing(sb), now, "original")


WRITER = """
import mmap, os, sys
opened, mapped = (os.open(path, os.O_RDWR) for path in sys.argv[1:])
view = mmap.mmap(mapped, 4)
for line in sys.stdin:
    view[:] = line[:4].encode()
    os.pwrite(opened, line[:4].encode(), 0)
    print(flush=True)
"""


def check_a_writer_is_seen(rt, sb, paths):
    """A write to a page that is dirty already moves no time, and raises no event."""
    writer = sb.spawn([PYTHON, "-ISc", WRITER, *paths], stdin=True)
    for word in ("once", "more", "last"):
        writer.write(word + "\n")
        assert writer.read(timeout=30)
        out(sb, "sleep 0.02")  # so that the files' times are old enough to be trusted
        for copy in (rt.sandbox(checkpoint=sb.checkpoint()), sb.fork()):
            with copy:
                assert out(copy, ["cat", *paths]) == word * 2


@on_every_host
def test_writes_to_open_and_mapped_files_of_the_image_are_saved(host, layout):
    rt, sb = begin(host, layout)
    out(sb, "mkdir /t_bulk; cd /t_bulk; touch $(seq 130)")
    check_a_writer_is_seen(rt, sb, ["/t_b/b/a", "/t_c/a/a/a"])


@on_every_host
def test_the_roots_own_mode_and_the_files_that_the_library_adds_are_saved(host, layout):
    rt, sb = begin(host, layout)
    start = sb.checkpoint()
    script = "stat -c %a /; tail -n1 /etc/hosts; ls /etc/hostname /tmp/kept 2>/dev/null; true"
    before = out(sb, script)
    out(sb, "chmod 751 /; echo 10.0.0.1 db >>/etc/hosts; rm /etc/hostname; touch /tmp/kept")
    assert sb.diff(start) == [
        ("/etc/hostname", "deleted"),
        ("/etc/hosts", "modified"),
        ("/tmp/kept", "added"),
    ]
    saved = sb.checkpoint()
    copies = [sb.fork(), rt.sandbox(checkpoint=saved), sb]
    sb.restore(start)
    assert out(sb, script) == before
    sb.restore(saved)
    assert [out(copy, script) for copy in copies] == ["751\n10.0.0.1 db\n/tmp/kept\n"] * 3


@on_hosts("R", "S")
def test_a_named_workspace_is_restored_in_place_with_its_owners(host, layout):
    _, sb = begin(host, layout, workspace="kept", workdir="/t_workspace")
    out(sb, "mkdir d; echo x >d/f; chown -R 33:50 d; chmod 4750 d/f")
    saved, then = sb.checkpoint(), listing(sb)
    out(sb, "chown -R 1000 .; touch new /t_new")
    assert sb.diff(saved) == [x for x in changes(then, listing(sb)) if x[0] != "/t_workspace"]
    sb.restore(saved)
    assert_same(listing(sb), then, "restore")
    assert_same(listing(sb.fork()), then, "fork")


@on_one_host
def test_a_checkpoint_goes_only_with_its_own_image(host, layout):
    rt, sb = begin(host, layout)
    out(sb, "touch /t_new")
    others = [rt.sandbox(image=sb.commit("other:1")), rt.sandbox()]
    for other in others:
        for one, another in ((sb, other), (other, sb)):
            for call in (one.restore, one.diff):
                with pytest.raises(ss.InvalidArgument, match="image"):
                    call(another.checkpoint())
        with pytest.raises(ss.InvalidArgument, match="image"):
            rt.checkpoints.diff(sb.checkpoint(), other.checkpoint())


def export_edits(host, layout):
    rt, sb = begin(host, layout)
    _, now = edit(sb, "export", 40, host.has_users)
    saved = sb.checkpoint()
    rt.checkpoints.export(saved.id, "root.bundle")
    return Path("root.bundle").read_bytes(), saved.digest, now


def import_edits(host, layout, bundle):
    rt, _ = begin(host, layout)
    Path("root.bundle").write_bytes(bundle)
    sb = rt.sandbox(checkpoint=rt.checkpoints.import_("root.bundle"), **WITH_PYTHON)
    return sb.checkpoint().digest, listing(sb)


@pytest.mark.parametrize("name", HOSTS)
def test_a_checkpoint_is_the_same_on_every_host(host, host_workers, layout, name):
    bundle, digest, wanted = host.call(export_edits, layout)
    with host_workers[name].host() as other:
        again, found = other.call(import_edits, layout, bundle)
    if other.has_users == host.has_users:
        assert again == digest
    else:
        assert {tuple(entry["owner"]) for entry in found.values()} == {(0, 0)}
        found, wanted = (without(x, "owner", "attributes") for x in (found, wanted))
    assert_same(found, wanted, f"from {host.name} to {name}")


@on_one_host
def test_umoci_unpacks_a_commit_to_the_same_tree(host, layout):
    rt, sb = begin(host, layout)
    edit(sb, "umoci", 40, host.has_users)
    out(sb, "chmod -R u+rX /t_*")  # for an ordinary user to list
    wanted = listing(sb)
    rt.images.export(sb.commit("edited:1").name, "image.tar")
    subprocess.run(["tar", "-xf", "image.tar", "--one-top-level"], check=True)
    (manifest,) = json.loads(Path("image/index.json").read_text())["manifests"]
    tag = manifest["annotations"]["org.opencontainers.image.ref.name"]
    rootless = ["--rootless"] if host.name != "R" else []
    subprocess.run(["umoci", "unpack", *rootless, "--image", f"image:{tag}", "out"], check=True)
    found = root_edits.listing("out/rootfs")
    lost = ("owner", "attributes") if rootless else ()
    assert_same(without(found, *lost), without(wanted, *lost), "umoci")


@on_every_host
def test_copy_on_write_shares_a_workspace_without_an_image(host):
    rt = host.runtime()
    sb = rt.sandbox(workdir="/t_workspace")
    out(sb, "mkdir -p a/b bulk; echo one >a/b/c; echo two >d; ln d e; echo x >~/note")
    out(sb, "cd bulk; touch $(seq 130)")
    start, first = sb.checkpoint(), listing(sb)
    shared = {"copy_on_write": True, "workdir": "/t_workspace"}
    copies = [rt.sandbox(checkpoint=start, **shared), sb.fork(**shared)]
    for copy in copies:
        assert out(copy, "stat -f -c %T .; cat ~/note") == "overlayfs\nx\n"
        assert_same(listing(copy), first, "start")
        assert copy.checkpoint().digest == start.digest
        out(copy, "rm -r a; mkdir -p a/new; echo 3 >bulk/3; rm bulk/4; chmod 600 bulk/5")
        now = listing(copy)
        assert copy.diff(start) == changes(first, now)
        saved = copy.checkpoint()
        assert_same(listing(copy.fork(copy_on_write=True)), now, "fork")
        assert_same(listing(rt.sandbox(checkpoint=saved, workdir="/t_workspace")), now, "plain")
        copy.restore(start)
        assert_same(listing(copy), first, "restore")
    assert_same(listing(sb), first, "original")
    check_a_writer_is_seen(rt, copies[0], ["a/b/c", "d"])
