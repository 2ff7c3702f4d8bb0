"""Hundreds of commands in one sandbox. What they cost is in bench/suites/growth.py."""

import asyncio
import os
import resource
import signal

import pytest

import statesandbox as ss

pytestmark = pytest.mark.isolation

COUNT = 500


@pytest.fixture
def many_descriptors():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    if before[1] < 8 * COUNT:
        pytest.skip("the hard limit on descriptors is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_five_hundred_commands_at_once_all_run(state_dir, many_descriptors, descendants):
    async def main():
        async with ss.aio.Runtime(state_dir, {"pools": {"default": {"min": 0, "max": 0}}}) as rt:
            others = descendants()
            sb = await rt.sandbox(processes=4 * COUNT, memory=None)
            (daemon,) = (pid for pid, n in descendants().items() if n == 1 and pid not in others)
            # Stopped meanwhile, so that it gets them in one burst however slow this process is.
            os.kill(daemon, signal.SIGSTOP)
            running = asyncio.gather(*(sb.run(["echo", str(n)]) for n in range(COUNT)))
            await asyncio.sleep(0)
            await sb.processes()
            os.kill(daemon, signal.SIGCONT)
            results = await running
            assert [int(result.stdout) for result in results] == list(range(COUNT))

    asyncio.run(main())


def test_kill_ends_one_family_however_it_hides_and_spares_the_others(sb, need):
    need("python3", "pgrep")
    family = """
        setsid sleep {0} &
        (sleep {0} &)
        python3 -c 'import subprocess, threading
threading.Thread(target=subprocess.run, args=(["setsid", "sleep", "{0}"],)).start()' &
        until [ $(pgrep -cfx 'sleep {0}') = 3 ]; do sleep .01; done; echo ready; wait
    """
    families = {seconds: sb.spawn(family.format(seconds)) for seconds in (301, 302, 303)}
    for process in families.values():
        process.expect("ready", 60)
    families[302].kill()
    left = sb.run("pgrep -afx 'sleep 30.' | cut -d' ' -f3 | sort").stdout.split()
    assert left == ["301"] * 3 + ["303"] * 3
