"""A process's pid, and the further readers of its output."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from hosts import NO_POOL

import statesandbox as ss

LINES = "".join(f"{n}\n" for n in range(1, 200_001)).encode()


def all_of(reader):
    return b"".join(chunk.data for chunk in reader)


@pytest.mark.parametrize("way", ["script", "argv", "terminal", "shell"])
def test_the_pid_is_the_one_inside(sb, way):
    script = "echo $$; exec sleep 60"
    spawner = sb.shell() if way == "shell" else sb
    command = ["sh", "-c", script] if way == "argv" else script
    process = spawner.spawn(command, pty=(24, 80) if way == "terminal" else None)
    assert int(process.expect(r"\d+\s")) == process.pid
    sb.run(f"kill {process.pid}", check=True)
    assert process.wait().signal == 15


def test_every_reader_gets_all_of_both_streams(sb):
    process = sb.spawn("read; seq 200000; echo oops >&2", stdin=True)
    readers = [process, process.follow(), sb.process(process.id).follow(None)]
    with ThreadPoolExecutor(3) as threads:
        results = threads.map(list, readers)
        process.write("\n")
        for chunks in results:
            assert all_of(c for c in chunks if c.stream == "stdout") == LINES
            assert all_of(c for c in chunks if c.stream == "stderr") == b"oops\n"


def test_a_follower_that_lags_loses_the_oldest_and_holds_up_nobody(sb):
    process = sb.spawn("read; seq 200000", stdin=True, overflow="block", max_output=1024)
    follower = process.follow("1K")
    process.write("\n")
    assert all_of(process) == LINES
    assert process.wait().ok
    chunks = list(follower)
    assert (all_of(chunks), chunks[0].skipped) == (LINES[-1024:], len(LINES) - 1024)


def test_a_waiting_follower_does_not_make_a_blocked_process_drop_output(sb):
    process = sb.spawn("read; seq 200000", stdin=True, overflow="block", max_output=1024)
    follower = process.follow()
    process.write("\n")
    seen = follower.read().data
    with pytest.raises(TimeoutError):
        while True:
            seen += follower.read(0.2).data
    assert all_of(process) == LINES == seen + all_of(follower)


def test_closing_or_dropping_a_follower_frees_its_place(sb, eventually):
    def follow():
        try:
            return process.follow()
        except ss.Busy as error:
            assert "at most 16 followers" in str(error)

    process = sb.spawn("sleep 60")
    followers = [follow() for _ in range(16)]
    assert all(followers) and not follow()
    followers[0].close()
    last = follow()
    assert last and not follow()
    del last
    eventually(follow)


def test_a_follower_outlasts_the_listing_of_its_process(sb):
    process = sb.spawn("read; echo kept", stdin=True)
    follower = process.follow()
    process.write("\n")
    process.wait()
    for _ in range(20):
        sb.spawn("true").wait()
    assert process.id not in [listed.id for listed in sb.processes()]
    assert (all_of(follower), process.follow().read()) == (b"kept\n", None)


@pytest.mark.parametrize("size", [0, -1, "lots", 1.5, True])
def test_a_bad_size_is_refused(sb, size):
    with pytest.raises(ss.InvalidArgument, match="max_output"):
        sb.spawn("true").follow(size)


def test_a_pending_read_is_cancelled_closed_or_ends_with_the_sandbox(state_dir):
    async def pending(follower):
        task = asyncio.ensure_future(follower.read())
        await asyncio.sleep(0)
        return task

    async def main():
        async with ss.aio.Runtime(state_dir, NO_POOL) as rt, rt.sandbox() as sb:
            process = await sb.spawn("cat", stdin=True)
            await sb.pause()
            async with process.follow() as follower:
                cancelled = await pending(follower)
                await sb.resume()
                await process.write("a")
                if cancelled.cancel():
                    await asyncio.wait([cancelled])
                chunk = await (follower.read() if cancelled.cancelled() else cancelled)
                assert chunk.data == b"a"
                closed = await pending(follower)
            assert await closed is None
            async with process.follow() as follower:
                orphan = await pending(follower)
                await sb.close()
                with pytest.raises(ss.SandboxClosed):
                    await orphan

    asyncio.run(main())
