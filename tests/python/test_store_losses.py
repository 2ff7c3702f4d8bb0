"""What is kept when a catalogue or a record is lost, and what is left when an export is killed."""

import contextlib
import ctypes
import os
import re
import shutil

import pytest
from hosts import NO_POOL
from image_fixtures import file, layer, write_image
from registries import stored_files

import statesandbox as ss


def test_an_image_outlives_the_catalogue_whose_checkpoint_names_it(
    make_runtime, state_dir, busybox_image
):
    catalogue = state_dir / "tenants/default/store/catalogue.db"
    with make_runtime(NO_POOL) as rt:
        rt.images.import_(busybox_image, "base")
        rt.sandbox().checkpoint()
    older = catalogue.read_bytes()
    with make_runtime(NO_POOL) as rt:
        saved = rt.sandbox(image="base").checkpoint()
        rt.images.delete("base")
    newest = catalogue.read_bytes()

    for lost in (b"", older):
        catalogue.write_bytes(lost)
        with make_runtime(NO_POOL) as rt:
            for call in (rt.images.gc, rt.checkpoints.gc, rt.checkpoints.verify):
                with pytest.raises(ss.Corrupt, match="put back its newest"):
                    call()
    catalogue.write_bytes(newest)
    assert make_runtime(NO_POOL).sandbox(checkpoint=saved, pull="never").run("true").ok


def test_an_image_whose_record_is_lost_stays_while_it_is_needed(
    rt, state_dir, busybox_image, tmp_path, eventually
):
    rt.images.import_(busybox_image, "base")
    sb = rt.sandbox(image="base")
    shutil.move(state_dir / "tenants/default/images", tmp_path / "records")
    whole = stored_files(state_dir)
    assert rt.images.gc() == 0
    saved = sb.checkpoint()
    sb.close()
    assert rt.images.gc() == 0
    assert stored_files(state_dir) == whole
    rt.checkpoints.delete(saved)
    eventually(rt.images.gc, 5)
    assert stored_files(state_dir) == []


@contextlib.contextmanager
def names_made_in(folder):
    """Gives a function that lists every name which has been made there so far, even in passing."""
    libc, in_create = ctypes.CDLL(None), 0x100
    with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(folder), in_create) > 0
        yield lambda: re.findall(rb"[.\w-]{3,}", events.read(4096) or b"")


def test_an_export_or_download_has_no_name_that_a_kill_could_leave(rt, sb, tmp_path):
    rt.images.import_(write_image(tmp_path / "image", [layer(file("a"))]), "small")
    sb.files.write("file", "content")
    saved = sb.checkpoint()
    with names_made_in(tmp_path) as names:
        for name, write in {
            "bundle": lambda path: rt.checkpoints.export(saved, path),
            "archive": lambda path: rt.images.export("small", path),
            "download": lambda path: sb.files.download("file", path),
        }.items():
            write(tmp_path / name)
            assert names() == [name.encode()]
            whole = (tmp_path / name).read_bytes()
            (tmp_path / name).write_text("older")
            write(tmp_path / name)
            assert (tmp_path / name).read_bytes() == whole
            names()
    assert sorted(os.listdir(tmp_path)) == ["archive", "bundle", "download", "image"]
