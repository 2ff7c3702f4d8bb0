"""What the host itself writes keeps `disk_floor` and `disk`, and a store can always free itself."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

from disks import MB, ext4, free, leave_free, no_space, resize, runtime_on_tmpfs, tmpfs
from hosts import on_hosts
from image_fixtures import file, layer, write_image


def write_noise(sb, path, megabytes):
    sb.files.write(path, os.urandom(megabytes * MB))


def check_space_returns(host, size):
    deadline = time.monotonic() + 30
    while free(host) < size - MB // 2:
        assert time.monotonic() < deadline, f"{size - free(host)} bytes stayed"
        time.sleep(0.01)


@on_hosts("R")
def test_each_way_of_writing_is_refused_at_the_floor_and_leaves_nothing(host):
    tree, bundle = host.folder / "tree", host.folder / "bundle"
    tree.mkdir()
    for n in range(6):
        (tree / str(n)).write_bytes(os.urandom(MB))
    with runtime_on_tmpfs(host, 128) as rt:
        sb, empty = rt.sandbox(), rt.sandbox()
        write_noise(sb, "a", 6)
        rt.checkpoints.export(exported := sb.checkpoint(), bundle)
        rt.checkpoints.delete(exported)
        rt.checkpoints.gc()
        write_noise(sb, "a", 6)
        saved = sb.checkpoint()
        write_noise(sb, "a", 6)
        calls = [
            sb.fork,
            lambda: sb.fork(copy_on_write=True),
            lambda: rt.sandbox(checkpoint=saved),
            lambda: rt.sandbox(checkpoint=saved, copy_on_write=True),
            lambda: empty.restore(saved),
            sb.checkpoint,
            lambda: rt.checkpoints.import_(bundle),
            lambda: empty.files.upload(tree, "tree"),
            lambda: write_noise(empty, "b", 6),
        ]
        leave_free(host, 20 * MB)
        for call in calls:
            with no_space():
                call()
            check_space_returns(host, 20 * MB)
        assert empty.files.list() == [] and rt.checkpoints.list() == [saved]

        (host.state_dir / "filler").unlink()
        for call in calls:
            call()


@on_hosts("R")
def test_starts_at_the_same_time_keep_the_floor_together(host):
    def start(_):
        try:
            return rt.sandbox(checkpoint=saved)
        except OSError as error:
            assert error.errno == errno.ENOSPC

    with runtime_on_tmpfs(host) as rt, ThreadPoolExecutor(8) as threads:
        sb = rt.sandbox()
        write_noise(sb, "a", 6)
        saved = sb.checkpoint()
        leave_free(host, (16 + 15) * MB)
        assert len([*filter(None, threads.map(start, range(8)))]) == 2
        assert free(host) >= 16 * MB


@on_hosts("R")
def test_idle_caches_are_dropped_before_anything_is_refused(host):
    image = write_image(host.folder / "image", [layer(file("a", os.urandom(2 * MB)))])
    with runtime_on_tmpfs(host, 128) as rt:
        sb = rt.sandbox()
        write_noise(sb, "a", 12)
        saved = sb.checkpoint()
        for call in (
            sb.fork,
            lambda: write_noise(sb, "b", 6),
            lambda: rt.images.import_(image, "small"),
            lambda: sb.run("head -c 6M /dev/zero >c", check=True),
        ):
            (host.state_dir / "filler").unlink(missing_ok=True)
            rt.sandbox(checkpoint=saved, copy_on_write=True).close()
            assert list(host.state_dir.glob("scratch/*/layer-*/a"))
            leave_free(host, 18 * MB)
            call()
            assert not list(host.state_dir.glob("scratch/*/layer-*/a"))


@on_hosts("R")
def test_spares_are_dropped_before_anything_is_refused(host):
    with runtime_on_tmpfs(host, 1100) as rt:
        with rt.sandbox() as sb:
            write_noise(sb, "a", 8)
            sb.checkpoint()
        assert list(host.state_dir.glob("scratch/*/spare-*/a"))
        resize(host, 34)
        write_noise(rt.sandbox(), "b", 6)
        assert not list(host.state_dir.glob("scratch/*/spare-*/a"))


@on_hosts("R")
def test_a_restore_that_frees_space_works_below_the_floor(host, busybox_image):
    with runtime_on_tmpfs(host) as rt:
        rt.images.import_(busybox_image, "base")
        for sb in (rt.sandbox(), rt.sandbox(image="base")):
            (host.state_dir / "filler").unlink(missing_ok=True)
            sb.run("echo kept >~/note", check=True)
            saved = sb.checkpoint()
            sb.run("rm ~/note", check=True)
            write_noise(sb, "large", 4)
            leave_free(host, MB)
            sb.restore(saved)
            assert sb.run("cat ~/note; ls large").stdout == "kept\n"
            check_space_returns(host, 5 * MB)


@on_hosts("R")
def test_a_restore_may_pass_the_floor_while_it_replaces_a_file(host):
    with runtime_on_tmpfs(host) as rt:
        sb = rt.sandbox()
        sb.run("head -c 13M /dev/urandom >f", check=True)
        saved = sb.checkpoint()
        sb.run("head -c 10M /dev/urandom >f", check=True)
        leave_free(host, 21 * MB)
        sb.restore(saved)
        assert sb.files.stat("f").size == 13 * MB


@on_hosts("R")
def test_the_floor_is_not_asked_of_a_directory_on_another_disk(host):
    with runtime_on_tmpfs(host) as rt, tmpfs(host.folder / "small", 8) as small:
        sb = rt.sandbox(directory=small)
        sb.files.write("f", bytes(MB))
        saved = sb.checkpoint()
        sb.files.remove("f")
        sb.restore(saved, overwrite_host=True)
        assert (small / "f").stat().st_size == MB
        leave_free(host, 17 * MB)
        write_noise(sb, "g", 3)


@on_hosts("R")
def test_the_floor_holds_where_the_scratch_folder_is_a_disk_of_its_own(host):
    host.state_dir.mkdir(mode=0o700, exist_ok=True)
    with tmpfs(host.state_dir / "scratch", 20), host.runtime({"disk_floor": "16M"}) as rt:
        sb = rt.sandbox()
        write_noise(sb, "small", 1)
        with no_space():
            write_noise(sb, "large", 6)


@on_hosts("R")
def test_a_restore_that_another_disk_cannot_hold_changes_nothing_there(host):
    rt = host.runtime()
    large = rt.sandbox()
    write_noise(large, "large", 9)
    with tmpfs(host.folder / "small", 8) as small:
        (small / "mine").write_text("kept")
        with no_space("No space"):
            rt.sandbox(directory=small).restore(large.checkpoint(), overwrite_host=True)
        assert os.listdir(small) == ["mine"]


@on_hosts("R")
def test_a_workspace_beside_an_image_may_have_the_space_that_the_root_gives_back(
    host, busybox_image
):
    with runtime_on_tmpfs(host) as rt:
        rt.images.import_(busybox_image, "base")
        sb = rt.sandbox(image="base", workspace="w")
        write_noise(sb, "kept", 2)
        saved = sb.checkpoint()
        sb.files.remove("kept")
        write_noise(sb, "/large", 8)
        leave_free(host, 16 * MB)
        sb.restore(saved)
        assert sb.files.stat("kept").size == 2 * MB and not sb.files.exists("/large")


@on_hosts("R")
def test_delete_and_gc_work_with_no_byte_free(host):
    image = write_image(host.folder / "image", [layer(file("a", os.urandom(MB)))])
    with runtime_on_tmpfs(host) as rt:
        rt.images.import_(image, "small")
        sb = rt.sandbox()
        write_noise(sb, "goes", 4)
        write_noise(sb, "stays", 4)
        sb.run("mkdir many; cd many; seq 3000 | split -l1 -a3", check=True)
        doomed = [sb.checkpoint()]
        for n in range(30):
            sb.files.write("small", os.urandom(3000))
            doomed.append(sb.checkpoint(label=str(n) * 1000))
        sb.run("rm -r goes many", check=True)
        kept, content = sb.checkpoint(), sb.files.read("stays")
        rt.checkpoints.gc()  # which empties SQLite's log, so that the next write needs space

        for checkpoint in doomed:
            leave_free(host, 0)
            rt.checkpoints.delete(checkpoint)
        leave_free(host, 0)
        assert rt.checkpoints.gc() > 4 * MB
        assert free(host) > 4 * MB
        leave_free(host, 0)
        rt.images.delete("small")
        assert rt.images.gc() > MB
        rt.close()

        leave_free(host, 0)
        with host.runtime() as again:
            assert again.checkpoints.verify() == []
            again.checkpoints.export(kept, host.folder / "bundle")
            leave_free(host, 0)
            again.checkpoints.delete(kept)
            assert again.checkpoints.gc() > 4 * MB
    with host.runtime() as elsewhere:
        back = elsewhere.checkpoints.import_(host.folder / "bundle")
        assert elsewhere.sandbox(checkpoint=back).files.read("stays") == content


@on_hosts("R")
def test_a_runtime_opens_on_a_full_disk_to_free_it(host):
    with ext4(host.state_dir):
        with host.runtime({"disk_floor": "1M"}) as rt:
            sb = rt.sandbox()
            write_noise(sb, "a", 4)
            saved = sb.checkpoint()
        with open(host.state_dir / "filler", "wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, free(host))
        with no_space("No space"):
            for n in range(5000):
                (host.state_dir / str(n)).mkdir()
        with host.runtime() as rt:
            rt.checkpoints.delete(saved)
            assert rt.checkpoints.gc() > 4 * MB


def test_uploads_are_held_to_the_disk_that_the_sandbox_has_left(rt, tmp_path):
    for n in range(6):
        (tmp_path / str(n)).write_bytes(bytes([1]) * MB)
    sb = rt.sandbox(disk="10M")
    sb.files.upload(tmp_path, "first")
    sb.files.upload(tmp_path, "first")
    with no_space("disk limit"):
        sb.files.upload(tmp_path, "second")
    assert not sb.files.exists("second")
    sb.files.mkdir("second")
    with no_space("disk limit"):
        sb.files.upload(tmp_path, "second")
    assert len(sb.files.list("second")) == 3


def test_writes_at_the_same_time_are_held_to_the_disk_together(rt):
    data = os.urandom(24 * MB)
    for _ in range(5):
        with rt.sandbox(disk="30M") as sb, ThreadPoolExecutor(4) as threads:
            writes = [threads.submit(sb.files.write, str(n), data) for n in range(4)]
            assert [write.exception() for write in writes].count(None) == 1
