"""`files.watch`."""

import asyncio
import concurrent.futures
import os

import pytest
from hosts import on_every_host

import statesandbox as ss
from statesandbox import aio

as_user_too = pytest.mark.isolation


def so_far(watch):
    changes = []
    while True:
        try:
            change = watch.read(0)
        except TimeoutError:
            return changes
        changes.append(f"{change.kind} {change.path.removeprefix('/workspace/')}")


@as_user_too
def test_each_kind_of_change_is_told_in_order(sb):
    sb.run("mkdir sub", check=True)
    with sb.files.watch(".") as watch:
        assert so_far(watch) == []
        sb.run("echo 1 >a; echo 2 >>a; mv a b; chmod +x b; rm b; touch sub/unseen", check=True)
        sb.files.mkdir(b"odd\n\xff")
        assert so_far(watch) == [
            *("added a", "modified a", "deleted a", "added b", "modified b", "deleted b"),
            "added " + os.fsdecode(b"odd\n\xff"),
        ]
    with pytest.raises(ss.SandboxClosed, match="the watch is closed"):
        watch.read(0)


@as_user_too
def test_a_recursive_watch_follows_new_and_moved_directories_and_no_link(sb):
    sb.run("mkdir -p old/deep /tmp/out; ln -s /tmp/out link", check=True)
    watch = sb.files.watch("/workspace", recursive=True)

    def after(script):
        sb.run(script, check=True)
        return so_far(watch)

    assert after("mkdir old/deep/a /tmp/out/unseen") == ["added old/deep/a"]
    assert after("mkdir -p x/y; : >x/y/z") == ["added x", "added x/y", "added x/y/z"]
    assert after("mv x w") == ["deleted x", "added w", "added w/y", "added w/y/z"]
    assert after("echo >>w/y/z") == ["modified w/y/z"]
    inner = sb.files.watch("w", recursive=True)
    sb.run("mv w/y y; echo >>y/z", check=True)
    assert so_far(inner) == ["deleted w/y"]


def test_one_file_is_followed_through_its_replacement(sb):
    sb.files.write("notes", "1")
    watch = sb.files.watch("notes")
    sb.run("touch other; sed -i s/1/2/ notes; echo >>notes; rm notes", check=True)
    assert so_far(watch) == ["added notes", "modified notes", "deleted notes"]


def test_a_loop_ends_with_its_watch_and_fails_with_its_sandbox(sb):
    closed, orphaned = sb.files.watch("."), sb.files.watch(".")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        loops = [threads.submit(list, watch) for watch in (closed, orphaned)]
        closed.close()
        assert loops[0].result(30) == []
        sb.close()
        assert isinstance(loops[1].exception(30), ss.SandboxClosed)
    orphaned.close()


def test_a_cancelled_read_loses_nothing(state_dir):
    async def scenario():
        async with aio.Runtime(state_dir) as rt, rt.sandbox() as sb, sb.files.watch(".") as watch:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(watch.read(), 0.05)
            await sb.files.mkdir("new")
            async for change in watch:
                return change

    assert asyncio.run(scenario()) == ss.Change("/workspace/new", "added")


def test_it_says_when_it_can_follow_no_longer(sb):
    sb.run("mkdir gone flooded; touch flooded/{a,b}", check=True)
    gone, flooded = sb.files.watch("gone"), sb.files.watch("flooded")
    with open("/proc/sys/fs/inotify/max_queued_events") as setting:
        most = min(int(setting.read()), 100_000)
    flood = f"import os\nfor i in range({most + 10}): os.utime('flooded/' + 'ab'[i % 2])"
    sb.run(["python3", "-c", flood], check=True)
    sb.files.remove("gone")
    assert gone.read(30) == ("/workspace/gone", "deleted")
    with pytest.raises(ss.NotFound, match="watch it again"):
        gone.read(30)
    with pytest.raises(ss.Busy, match="some are lost"):
        so_far(flooded)


def test_a_tree_cannot_be_made_to_be_walked_again_and_again(sb):
    changes = sb.files.watch(".", recursive=True)
    code = """if True:
        import os
        for _ in range(150): os.mkdir("x"); os.rename("x", "d")
        for i in range(400): os.mkdir(f"d/{i}")
    """
    sb.run(["python3", "-c", code], check=True)
    with pytest.raises(ss.Busy, match="some are lost"):
        so_far(changes)


def test_a_tenant_leaves_watches_for_the_others(rt):
    with open("/proc/sys/fs/inotify/max_user_instances") as setting:
        share = -(-(int(setting.read()) // 2) // 2)
    if share > 256:
        pytest.skip("this machine has more inotify instances than the test may take")
    rt.tenants.create("greedy")
    client = rt.client(rt.tokens.issue("greedy"))
    sandboxes = [client.sandbox() for _ in range(share // 16 + 1)]
    watches = [sandboxes[i // 16].files.watch(".") for i in range(share)]
    with pytest.raises(ss.Busy, match="max_user_instances"):
        sandboxes[-1].files.watch(".")
    rt.sandbox().files.watch(".")
    watches[0].close()
    sandboxes[-1].files.watch(".")


def test_bad_paths_and_too_many_watches_are_refused(sb):
    with pytest.raises(FileNotFoundError):
        sb.files.watch("missing")
    with pytest.raises(PermissionError):
        sb.files.watch("/proc/1")
    before = len(os.listdir("/proc/self/fd"))
    watches = [sb.files.watch(".") for _ in range(16)]
    with pytest.raises(ss.Busy, match="at most 16 watches"):
        sb.files.watch(".")
    for watch in watches:
        watch.close()
    assert len(os.listdir("/proc/self/fd")) < before + 16
    sb.files.watch(".")


@on_every_host
def test_in_an_image_it_sees_the_root_as_its_user_does(host, busybox_image):
    rt = host.runtime()
    rt.images.import_(busybox_image, "busybox:test")
    sb = rt.sandbox(image="busybox:test", pull="never")
    saved = sb.checkpoint()
    sb.run("mkdir -m 700 ~/private", user="app", check=True)
    everything = sb.files.watch("/", recursive=True)
    home = sb.files.watch("~/private", user="app")
    sb.run("mkdir ~/private/new", user="app", check=True)
    sb.run("echo >>/etc/passwd", check=True)
    assert so_far(home) == ["added /home/app/private/new"]
    assert so_far(everything) == ["added /home/app/private/new", "modified /etc/passwd"]
    if host.name != "U":
        with pytest.raises(PermissionError):
            sb.files.watch("/home/app/private", user="nobody")
    sb.restore(saved)
    with pytest.raises(ss.NotFound, match="watch it again"):
        everything.read(30)
