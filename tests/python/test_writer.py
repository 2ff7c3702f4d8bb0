"""`files.writer`: one write, whose bytes come in pieces."""

import asyncio
import os

import pytest
from disks import MB, no_space, runtime_on_tmpfs
from hosts import NO_POOL, on_hosts

import statesandbox as ss

TREE = """
    mkdir -p dir sealed; echo old | tee plain twin sealed/open locked >/dev/null
    chmod 640 plain; chmod 444 locked; chmod 555 sealed; ln twin other; mkfifo fifo
    ln -s plain link; ln -s made/later dangling; ln -s loop loop
"""
PATHS = (
    "new a/b/new plain twin link dangling sealed/open ~/new /tmp/new sealed/new sealed/a/b locked "
    "dir new/ dir/.. fifo loop plain/below /usr/new /etc/passwd /proc/self/comm /dev/null"
)
LISTING = "find . ~ /tmp -printf '%p %y %m %U:%G %n %l\\n' -type f -exec cat {} ';' | sort"


def spools(state_dir):
    return list(state_dir.glob("scratch/*/*/spool-*"))


def errno_of(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except OSError as error:
        return error.errno
    return None


def check_like_write(whole, pieces, path, mode, user=None):
    """A failure must come as the writer opens, and be the one that `write` gives."""
    wanted = errno_of(whole.files.write, path, "new text\n", mode, user=user)
    if wanted is not None:
        assert errno_of(pieces.files.writer, path, mode, user=user) == wanted, path
        return
    with pieces.files.writer(path, mode, user=user) as writer:
        for piece in ("new", b"", memoryview(b" text\n")):
            writer.write(piece)


@pytest.mark.parametrize("mode", [None, 0o751])
def test_the_result_is_that_of_one_write(rt, mode):
    whole, pieces = rt.sandbox(), rt.sandbox()
    for sb in (whole, pieces):
        sb.run(TREE, check=True)
    for path in [*PATHS.split(), "n" * 300, b"\xff"]:
        check_like_write(whole, pieces, path, mode)
    assert pieces.run(LISTING).stdout == whole.run(LISTING).stdout
    assert pieces.files.read("other") == b"new text\n"


@on_hosts("R", "S", "U")
def test_in_an_image_it_has_the_users_rights(host, busybox_image):
    rt = host.runtime()
    image = rt.images.import_(busybox_image, "test:1")
    whole, pieces = (rt.sandbox(image=image, pull="never") for _ in range(2))
    for sb in (whole, pieces):
        sb.files.write("/tmp/shared", "old", 0o666)
    for user in ("app", "root"):
        for path in ("~/a/b", "/tmp/shared", "/etc/shadow", "/etc/new", "/root/a/b"):
            check_like_write(whole, pieces, path, None, user)
        listing = "find /home /root /tmp /etc -exec stat -c '%n %a %u:%g' {} + | sort"
        assert pieces.run(listing, check=True).stdout == whole.run(listing).stdout
    with pytest.raises(ss.InvalidArgument, match="nobody-here"):
        pieces.files.writer("f", user="nobody-here")
    if host.has_users:
        with pytest.raises(PermissionError):
            pieces.files.writer("/tmp/shared", 0o600, user="app")
    assert pieces.files.read("/tmp/shared") == b"new text\n"


def test_a_large_file_is_one_event_and_can_be_run_at_once(rt, sb, state_dir):
    data = b"#!/bin/sh\necho ran; exit\n" + os.urandom(20 * MB)
    with sb.files.writer("big", 0o755) as writer:
        for start in range(0, len(data), 700_001):
            writer.write(data[start : start + 700_001])
        assert len(spools(state_dir)) == 1
    assert sb.run("./big").stdout == "ran\n"
    assert sb.files.read("big") == data and spools(state_dir) == []
    [event] = rt.audit.events(action="files.write")
    assert (event.outcome, event.detail) == ("ok", {"path": "/workspace/big", "size": len(data)})


def test_an_exception_or_a_dropped_writer_leaves_no_trace(sb, state_dir, eventually):
    sb.files.write("f", "old")
    with sb.files.watch(".", recursive=True) as watch:
        for path in ("f", "a/b"):
            with pytest.raises(KeyError), sb.files.writer(path, 0o600) as writer:
                writer.write("new")
                raise KeyError
        with sb.files.writer("f") as writer:
            writer.abort()
        assert spools(state_dir) == []
        sb.files.writer("f").write("new")
        eventually(lambda: spools(state_dir) == [])
        sb.files.mkdir("last")
        assert watch.read(30).path == "/workspace/last"
    assert (sb.files.read("f"), sb.files.stat("f").mode) == (b"old", 0o644)


def test_held_bytes_count_once_and_a_failed_piece_ends_the_writer(rt, state_dir):
    sb = rt.sandbox(disk="8M")
    sb.files.write("f", "old")
    first, second = sb.files.writer("first"), sb.files.writer("f")
    first.write(bytes(6 * MB))
    assert sb.usage().disk >= 6 * MB
    second.write("part")
    with no_space("disk limit"):
        sb.files.write("g", bytes(3 * MB))
    for call in (lambda: second.write(bytes(3 * MB)), lambda: second.write("x"), second.close):
        with no_space("disk limit"):
            call()
    first.close()
    assert (sb.files.read("f"), sb.files.stat("first").size) == (b"old", 6 * MB)
    assert spools(state_dir) == []
    events = rt.audit.events(action="files.write")
    assert [e.outcome for e in events if e.detail["path"] == "/workspace/f"] == ["ok", "error"]


@on_hosts("R")
def test_it_keeps_the_floor_and_needs_room_for_only_one_copy(host):
    with runtime_on_tmpfs(host, 64) as rt:
        sb = rt.sandbox()
        with no_space(), sb.files.writer("f") as writer:
            for _ in range(56):
                writer.write(bytes(MB))
        with sb.files.writer("f") as writer:
            for _ in range(40):
                writer.write(bytes(MB))
        assert sb.files.stat("f").size == 40 * MB


def test_rights_are_checked_again_at_the_close(sb):
    sb.files.write("f", "old")
    writer = sb.files.writer("f")
    writer.write("new")
    sb.files.set_metadata("f", mode=0o444)
    with pytest.raises(PermissionError):
        writer.close()
    assert sb.files.read("f") == b"old"


def test_open_writers_are_bounded_and_hold_no_descriptor(make_runtime):
    sb = make_runtime(NO_POOL).sandbox()
    before = len(os.listdir("/proc/self/fd"))
    writers = [sb.files.writer(f"f{n}") for n in range(64)]
    assert len(os.listdir("/proc/self/fd")) < before + 16
    with pytest.raises(ss.Busy, match="at most 64"):
        sb.files.writer("more")
    writers[0].close()
    writers[1].abort()
    writers += [sb.files.writer("more") for _ in range(2)]
    assert [(entry.name, entry.size) for entry in sb.files.list()] == [("f0", 0)]


@pytest.mark.parametrize(
    "arguments", [("",), ("a\0b",), (None,), ("f", -1), ("f", 0o10000), ("f", "644")]
)
def test_bad_arguments_are_refused(sb, arguments):
    with pytest.raises(ss.InvalidArgument):
        sb.files.writer(*arguments)


def test_it_outlasts_a_bad_piece_a_pause_and_a_restore_but_not_its_sandbox(rt, state_dir):
    sb = rt.sandbox(workspace="kept")
    with sb.files.writer("f") as writer:
        writer.write("one")
        with pytest.raises(ss.InvalidArgument):
            writer.write(5)
        saved = sb.checkpoint()
        assert rt.checkpoints.diff(saved, rt.sandbox().checkpoint()) == []
        sb.restore(saved)
        sb.pause()
        writer.write("two")
    with pytest.raises(ss.SandboxClosed), sb.files.writer("f") as writer:
        writer.write("lost")
        sb.close()
    writer.abort()
    assert rt.sandbox(workspace="kept").files.read("f") == b"onetwo"
    assert spools(state_dir) == []


def test_a_task_that_is_cancelled_at_any_moment_leaves_the_old_file_or_the_new(
    state_dir, eventually
):
    async def upload(sb):
        async with sb.files.writer("f") as writer:
            await asyncio.gather(*(writer.write(piece) for piece in "new"))

    async def main():
        async with ss.aio.Runtime(state_dir, NO_POOL) as rt, rt.sandbox() as sb:
            seen = []
            while b"new" not in seen:
                await sb.files.write("f", "old")
                task = asyncio.ensure_future(upload(sb))
                for _ in range(len(seen) ** 2 // 8):
                    await asyncio.sleep(0)
                task.cancel()
                await asyncio.wait([task])
                assert task.cancelled() or task.result() is None
                seen.append(await sb.files.read("f"))
                eventually(lambda: spools(state_dir) == [])
            assert set(seen) == {b"old", b"new"}

    asyncio.run(main())
