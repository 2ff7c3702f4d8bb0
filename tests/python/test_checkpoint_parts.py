"""Parts of a checkpoint: `read`, `include` and `restore(paths=)`."""

import errno
import os

import pytest
from hosts import on_every_host
from image_fixtures import busybox_layer, directory, file, layer, symlink, write_image

import statesandbox as ss

CACHES = "mkdir -p ~/.cache/{go,pip} && echo 1 | tee ~/.cache/{go,pip}/f"


def out(sb, script):
    return sb.run(script, check=True).stdout


def cached(sb):
    return out(sb, "cd ~/.cache 2>/dev/null && grep -r . | sort; true").split()


def test_read_gives_what_a_start_from_the_checkpoint_would(rt, sb):
    large = os.urandom(1 << 21) + bytes(1 << 20) + b"end"
    sb.files.write("d/large", large)
    sb.files.write(b"\xff", "odd")
    out(sb, "echo h >~/h; touch empty; ln -s ~ home; ln -s ../home/h d/link; ln -s loop loop")
    out(sb, "ln -s /etc/passwd outside; mkfifo pipe; truncate -s 300M huge")
    saved = sb.checkpoint()
    sb.close()
    read = rt.checkpoints.read
    assert read(saved, "d/large") == read(saved.id, "/workspace/d/../d/./large") == large
    assert read(saved, "~/h") == read(saved, "d/link") == b"h\n"
    assert (read(saved, "empty"), read(saved, b"\xff")) == (b"", b"odd")
    refused = {"absent": errno.ENOENT, "outside": errno.ENOENT, "d": errno.EISDIR}
    refused |= {"/": errno.EISDIR, "empty/f": errno.ENOTDIR, "loop": errno.ELOOP}
    for path, number in {**refused, "pipe": errno.ENXIO}.items():
        with pytest.raises(OSError) as refusal:
            read(saved, path)
        assert refusal.value.errno == number, path
    with pytest.raises(ss.InvalidArgument, match="download"):
        read(saved, "huge")


def test_an_included_cache_comes_back_in_every_way(rt, sb, tmp_path):
    out(sb, CACHES)
    plain, saved = sb.checkpoint(), sb.checkpoint(include=["~/.cache"])
    assert sb.checkpoint().digest == plain.digest != saved.digest
    assert sb.diff(saved) == sb.diff(plain) == rt.checkpoints.diff(plain, saved) == []
    rt.checkpoints.export(saved, tmp_path / "bundle")
    imported = rt.checkpoints.import_(tmp_path / "bundle")
    for shared in (False, True):
        with sb.fork(include=["~/.cache"], copy_on_write=shared) as child:
            assert cached(child) == ["go/f:1", "pip/f:1"]
        with rt.sandbox(checkpoint=imported, copy_on_write=shared) as later:
            assert cached(later) == ["go/f:1", "pip/f:1"]
        assert cached(sb.fork(copy_on_write=shared)) == []
        assert cached(rt.sandbox(checkpoint=plain, copy_on_write=shared)) == []

    inode = out(sb, "stat -c '%i %z' ~/.cache/go/f; echo 2 | tee ~/.cache/{pip/f,new} >/dev/null")
    assert [change.kind for change in sb.diff(saved)] == ["added", "modified"]
    sb.restore(saved)
    assert cached(sb) == ["go/f:1", "pip/f:1"]
    assert out(sb, "stat -c '%i %z' ~/.cache/go/f") == inode
    sb.restore(plain)
    assert cached(sb) == []


def test_a_spare_home_keeps_no_included_cache(rt, state_dir):
    with rt.sandbox() as sb:
        out(sb, f"{CACHES}; cd; touch $(seq 200)")
        plain = sb.checkpoint()
        sb.checkpoint(include=["~/.cache"])
    assert list(state_dir.glob("scratch/*/spare-*/200"))
    assert cached(rt.sandbox(checkpoint=plain)) == []
    assert not list(state_dir.glob("scratch/*/spare-*/200"))


def test_a_part_of_the_cache_is_included_alone(rt, sb):
    out(sb, CACHES)
    saved = sb.checkpoint(include=["/home/agent/.cache/go", "already/saved"])
    assert sb.diff(saved) == rt.checkpoints.diff(sb.checkpoint(), saved) == []
    sb.restore(saved, paths=["~"])
    assert cached(sb.fork(include=["~/.cache/pip"])) == ["pip/f:1"]
    sb.restore(saved)
    assert cached(sb) == ["go/f:1"]


@pytest.mark.parametrize("paths", [["/tmp"], ["/usr/lib"], [""], "~/.cache", ["a" * 5000]])
def test_a_path_that_no_checkpoint_holds_is_refused(sb, paths):
    saved = sb.checkpoint()
    for call in (sb.checkpoint, sb.fork):
        with pytest.raises(ss.InvalidArgument, match="include"):
            call(include=paths)
    with pytest.raises(ss.InvalidArgument, match="paths"):
        sb.restore(saved, paths=paths)


@pytest.mark.isolation
@pytest.mark.parametrize("shared", [False, True])
def test_only_the_paths_are_restored_and_processes_run_on(rt, sb, shared):
    out(sb, "mkdir -p src/a deep/er many; echo 1 | tee src/{f,a/g} deep/er/{f,g} other ~/h")
    out(sb, "cd many; touch $(seq 200)")
    saved = sb.checkpoint()
    sb = rt.sandbox(checkpoint=saved, copy_on_write=shared)
    waiting = sb.spawn("cat - f", cwd="src", stdin=True)
    out(sb, "rm -r src/a; mkdir new; echo 2 | tee src/{f,n} deep/er/{f,g} new/n other ~/h /tmp/t")
    out(sb, "chmod 0 src/f; chmod 500 deep/er")
    assert len(sb.diff(saved)) == 11

    sb.restore(saved, paths=[])
    assert len(sb.diff(saved)) == 11
    sb.restore(saved, paths=["src/", "./deep/er/f", "/workspace/new/n", "~/h"])
    left = [change.path.removeprefix("/workspace/") for change in sb.diff(saved)]
    assert left == ["deep/er", "deep/er/g", "new", "other"]
    assert out(sb, "cat /tmp/t; stat -c %a deep/er") == "2\n500\n"
    waiting.close_stdin()
    assert waiting.wait().stdout == "1\n"
    sb.restore(saved, paths=["/"])
    assert sb.diff(saved) == [] and sb.files.exists("~/.bashrc")


def test_a_partial_restore_of_shared_files_frees_nothing_and_brings_back_startup_files(rt, sb):
    out(sb, "head -c 6M /dev/urandom >large")
    first = sb.checkpoint()
    out(sb, "head -c 6M /dev/urandom >large; echo mine >~/.bashrc")
    second = sb.checkpoint()
    shared = rt.sandbox(checkpoint=first, copy_on_write=True, disk="10M")
    shared.restore(second, paths=["~/.bashrc"])
    assert shared.files.read_text("~/.bashrc") == "mine\n"
    shared.files.write("own", os.urandom(6 << 20))
    with pytest.raises(OSError, match="disk limit"):
        shared.restore(second, paths=["large"])


def test_a_partial_restore_that_is_refused_changes_nothing(rt):
    sb = rt.sandbox(disk="10M")
    out(sb, "mkdir d; echo 1 | tee d/f f; head -c 6M /dev/urandom >large")
    saved = sb.checkpoint(exclude=["*.log"])
    out(sb, "mv d elsewhere; ln -s elsewhere d; echo 2 | tee d/f f a.log; mv large moved")
    changes = sb.diff(saved)
    for path, error, words in [
        ("typo", ss.NotFound, "typo"),
        ("a.log", ss.NotFound, "excluded"),
        ("~/typo", ss.NotFound, "typo"),
        ("d/f", ss.InvalidArgument, "in the way"),
        ("large", OSError, "disk limit"),
    ]:
        with pytest.raises(error, match=words):
            sb.restore(saved, paths=["f", path])
        assert sb.diff(saved) == changes


def test_a_host_directory_is_saved_before_some_of_it_is_restored(rt, tmp_path):
    sb = rt.sandbox(directory=tmp_path)
    out(sb, "echo 1 | tee a b")
    saved = sb.checkpoint()
    out(sb, "echo 2 | tee a b")
    with pytest.raises(ss.InvalidArgument, match="overwrite_host"):
        sb.restore(saved, paths=["a"])
    replaced = sb.restore(saved, overwrite_host=True, paths=["a"])
    assert out(sb, "cat a b") == "1\n2\n" and rt.checkpoints.read(replaced, "a") == b"2\n"


@on_every_host
def test_in_an_image_the_parts_come_from_the_checkpoint_or_the_image(host):
    entries = [directory("app"), directory("app/d"), file("app/d/f", "image\n", owner=(33, 33))]
    entries += [file(f"app/{name}", "image\n") for name in ("edited", "removed", "same")]
    layers = [busybox_layer(), layer(*entries, symlink("link", "/app/d"))]
    rt = host.runtime()
    rt.images.import_(write_image(host.folder / "image", layers), "app")
    sb = rt.sandbox(image="app")
    out(sb, "echo saved | tee /app/edited own; rm /app/removed")
    saved = sb.checkpoint(include=["~/.cache", "/tmp"])
    read = rt.checkpoints.read
    assert read(saved, "/link/f") == b"image\n"
    assert read(saved, "/app/edited") == read(saved, "own") == b"saved\n"
    with pytest.raises(FileNotFoundError):
        read(saved, "/app/removed")

    waiting = sb.spawn("cat - /app/d/f", stdin=True)
    same = out(sb, "stat -c %z /app/same")
    out(sb, "rm -r /app/d; echo later | tee /app/edited /app/removed /app/new own")
    sb.restore(saved, paths=["/app"])
    assert sb.diff(saved) == [("/workspace/own", "modified")]
    assert out(sb, "stat -c %z /app/same") == same
    waiting.close_stdin()
    assert waiting.wait().stdout == "image\n"
    with pytest.raises(ss.InvalidArgument, match="absolute"):
        sb.restore(saved, paths=["~/x"])
