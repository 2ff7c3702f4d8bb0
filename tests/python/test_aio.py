"""`statesandbox.aio`."""

import asyncio
import gc
import inspect
import os
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import statesandbox as ss


@pytest.fixture
def on_loop(state_dir):
    """Runs `main(rt)` on a new event loop, with a new runtime."""

    def run(main, **pool):
        async def wrapped():
            config = {"pools": {"default": {"min": 1, "max": 2, **pool}}}
            async with ss.aio.Runtime(state_dir, config) as rt:
                await main(rt)

        asyncio.run(wrapped())

    return run


async def until(condition):
    for _ in range(3000):
        if await condition():
            return
        await asyncio.sleep(0.01)
    pytest.fail("the condition never held")


def count(what):
    return len(os.listdir(f"/proc/self/{what}"))


@pytest.mark.parametrize("name", ss.aio.__all__)
def test_classes_offer_the_same_as_the_blocking_ones(name):
    def surface(cls):
        members = {key: getattr(cls, key) for key in dir(cls) if not key.startswith("_")}
        return {k: inspect.signature(m).parameters for k, m in members.items() if callable(m)}

    assert surface(getattr(ss.aio, name)) == surface(getattr(ss, name)) != {}


def test_sandbox_is_claimed_by_await_or_by_async_with():
    async def main():
        async with ss.aio.Sandbox(env={"A": "1"}) as first:
            assert (await first.run("echo $A")).stdout == "1\n"
        second = await ss.aio.Sandbox()
        assert (first.state, second.state) == ("closed", "running")
        await second.close()
        with pytest.raises(ss.InvalidArgument, match="await"):
            await ss.aio.Sandbox().run("true")

    asyncio.run(main())


def test_opening_calls_can_be_awaited_entered_or_made_tasks(on_loop):
    async def main(rt):
        async with rt.sandbox() as sb, sb.spawn("sleep 300") as p:
            assert await p.poll() is None
            assert (await rt.get(sb.id)).id == rt.get(sb.id).id == sb.id
        assert sb.state == "closed"
        other = await asyncio.create_task(rt.sandbox())
        assert [listed.id for listed in await rt.sandboxes()] == [other.id]

    on_loop(main)


def test_files_processes_and_errors(on_loop):
    async def main(rt):
        sb = await rt.sandbox()
        await sb.files.write("f", "one\n")
        p = await sb.spawn("cat f -", stdin=True)
        await p.write("two\n")
        await p.close_stdin()
        assert b"".join([chunk.data async for chunk in p]) == b"one\ntwo\n"
        with pytest.raises(FileNotFoundError):
            await sb.files.read("absent")
        with pytest.raises(ss.CommandFailed):
            await sb.run("false", check=True)

    on_loop(main)


def test_slow_async_callback_holds_back_only_its_own_command(on_loop):
    async def main(rt):
        sb = await rt.sandbox()
        sizes, finished_early = [], set()

        async def on_stdout(text):
            if sum(sizes) < 32 << 20:
                finished_early.add((await sb.run("[ -e done ]")).ok)
            sizes.append(len(text))

        script = "head -c 64M /dev/zero; touch done"
        assert (await sb.run(script, on_stdout=on_stdout, max_output=10)).ok
        assert finished_early == {False} and sum(sizes) == 64 << 20

    on_loop(main)


@pytest.mark.parametrize("options", [{}, {"on_stdout": len}])
def test_cancelling_a_task_kills_its_command(on_loop, options):
    async def main(rt):
        sb = await rt.sandbox()
        task = asyncio.create_task(sb.run("echo $$ >new; mv new pid; exec sleep 300", **options))
        await until(lambda: sb.files.exists("pid"))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not (await sb.run("[ -e /proc/$(cat pid) ]")).ok

    on_loop(main)


async def cancel_after(turns, coroutine):
    """Its value, or None if the cancellation came first."""
    task = asyncio.ensure_future(coroutine)
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    return None if task.cancelled() else task.result()


def test_cancelled_claims_and_spawns_leave_nothing_running(on_loop):
    async def main(rt):
        sb = await rt.sandbox()
        for turns in range(1, 120, 3):
            if claimed := await cancel_after(turns, rt.sandbox()):
                await claimed.close()
            if spawned := await cancel_after(turns, sb.spawn(["sleep", "300"])):
                await spawned.kill()

        async def nothing_left():
            sleeping = await sb.run("grep -x sleep /proc/*/comm")
            return len(await rt.sandboxes()) == 1 and not sleeping.stdout

        await until(nothing_left)

    on_loop(main)


def test_cancelled_read_loses_no_output(on_loop):
    async def main(rt):
        p = await (await rt.sandbox()).spawn(["cat"], stdin=True)
        for turns in range(1, 60):
            await p.write(str(turns))
            chunk = await cancel_after(turns % 6, p.read()) or await p.read(30)
            assert chunk.data == str(turns).encode()

    on_loop(main)


def test_two_hundred_sandboxes_run_on_a_handful_of_threads(on_loop):
    async def main(rt):
        async def work(n, sb):
            await sb.files.write("n", str(n))
            p = await sb.spawn("cat n -", stdin=True)
            await p.expect(f"^{n}$", timeout=120)
            return p

        sandboxes = await asyncio.gather(*(rt.sandbox(wait=120) for _ in range(200)))
        processes = await asyncio.gather(*(work(n, sb) for n, sb in enumerate(sandboxes)))
        waits = asyncio.gather(*(p.wait() for p in processes))
        assert len(await rt.sandboxes()) == 200
        assert count("task") - threads <= 12
        assert threading.active_count() == python_threads
        await asyncio.gather(*(p.close_stdin() for p in processes))
        assert all(result.ok for result in await waits)

    threads, python_threads = count("task"), threading.active_count()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(4096, hard)), hard))
    try:
        on_loop(main)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_one_sandbox_serves_many_loops_and_each_frees_its_queue(state_dir):
    async def echo(word):
        return (await sb.run(["printf", word])).stdout

    rt = ss.aio.Runtime(state_dir, {"pools": {"default": {"min": 0, "max": 0}}})
    sb = asyncio.run(rt.sandbox())
    words = [str(n) for n in range(40)]
    before = count("fd")
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(asyncio.run, map(echo, words))) == words
    gc.collect()
    assert count("fd") < before + 10
    asyncio.run(rt.close())
    assert sb.state == "closed"
