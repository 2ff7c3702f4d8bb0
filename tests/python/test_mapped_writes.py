"""Writes through a shared mapping, which may move no time and raise no event."""

import contextlib

from disks import mounted, runtime_on_tmpfs, tmpfs
from hosts import on_hosts

# It reads before it writes, so tmpfs maps the page writable and never hears of the write.
BUMP = "import mmap; f = open('f', 'r+b'); m = mmap.mmap(f.fileno(), 1); m[0] += 1; m.close()"
BULK = "mkdir bulk; cd bulk; touch $(seq 130)"
QUEUE = """
import mmap, os, socket, sys
ours, theirs = socket.socketpair()
def park(fd):
    socket.send_fds(ours, [b"x"], [fd])
    os.close(fd)
    print(flush=True)
park(os.open("f", os.O_RDWR))
for line in sys.stdin:
    (fd,) = socket.recv_fds(theirs, 1, 1)[1]
    with mmap.mmap(fd, 1) as view:
        view[0] += 1
    park(fd)
"""


def settle(sb):
    """Lets the file's times grow old enough to be trusted, and has them looked at."""
    sb.run("sleep 0.02", check=True)
    return sb.checkpoint()


def check_writes_are_seen(rt, sb, bump=None, restores=True):
    """`f` holds "0". Each kind of call is the first to look after one of the writes."""
    bump = bump or (lambda: sb.run(["python3", "-ISc", BUMP], check=True))
    settle(sb)
    before = settle(sb)
    bump()
    assert [(path[-2:], kind) for path, kind in sb.diff(before)] == [("/f", "modified")]
    bump()
    saved = sb.checkpoint()
    with rt.sandbox(checkpoint=saved) as copy:
        assert copy.files.read_text("f") == "2"
    bump()
    with sb.fork(copy_on_write=True) as copy:
        assert copy.files.read_text("f") == "3"
    if restores:
        saved = settle(sb)
        bump()
        sb.restore(saved, overwrite_host=True)
        assert sb.files.read_text("f") == "3"


def start(rt, script="", **options):
    sb = rt.sandbox(**options)
    sb.run(f"printf 0 >f; {script}", check=True)
    return sb


@on_hosts("R")
def test_on_tmpfs_with_few_files_and_with_many(host):
    with runtime_on_tmpfs(host) as rt:
        for script in ("", BULK):
            check_writes_are_seen(rt, start(rt, script))
        shared = start(rt, checkpoint=rt.sandbox().checkpoint(), copy_on_write=True)
        check_writes_are_seen(rt, shared)


@on_hosts("R")
def test_in_a_host_directory_on_tmpfs(host):
    with tmpfs(host.folder / "project") as project:
        rt = host.runtime({"disk_floor": "1M"})
        check_writes_are_seen(rt, start(rt, directory=project))


@on_hosts("R")
def test_on_an_overlay_of_tmpfs(host):
    with contextlib.ExitStack() as stack:
        base = stack.enter_context(tmpfs(host.folder / "base"))
        for name in ("lower", "upper", "work"):
            (base / name).mkdir(0o700)
        layers = ",".join(f"{name}dir={base / name}" for name in ("lower", "upper", "work"))
        stack.enter_context(mounted(host.state_dir, "-t", "overlay", "-o", layers, "overlay"))
        with host.runtime({"disk_floor": "1M"}) as rt:
            for script in ("", BULK):
                sb = start(rt, script)
                settle(sb)
                before = settle(sb)
                sb.run(["python3", "-ISc", BUMP], check=True)
                assert sb.diff(before) == [("/workspace/f", "modified")]


@on_hosts("R")
def test_in_an_images_root_on_tmpfs(host, python_image):
    with runtime_on_tmpfs(host, 1024) as rt:
        rt.images.import_(python_image, "python")
        for script in ("", BULK):
            check_writes_are_seen(rt, start(rt, script, image="python"))


def check_a_queued_descriptor_is_seen(rt):
    sb = start(rt, BULK)
    writer = sb.spawn(["python3", "-ISc", QUEUE], stdin=True)
    assert writer.read(timeout=30)

    def bump():
        writer.write("\n")
        assert writer.read(timeout=30)

    check_writes_are_seen(rt, sb, bump, restores=False)


def test_through_a_descriptor_that_waits_in_a_sockets_queue(rt):
    check_a_queued_descriptor_is_seen(rt)


@on_hosts("R")
def test_through_a_descriptor_that_waits_in_a_sockets_queue_on_tmpfs(host):
    with runtime_on_tmpfs(host) as rt:
        check_a_queued_descriptor_is_seen(rt)
