"""Hundreds of commands in one sandbox. What they cost is in bench/suites/growth.py."""

import asyncio
import resource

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


def test_five_hundred_commands_at_once_all_run(state_dir, many_descriptors):
    async def main():
        async with ss.aio.Runtime(state_dir, {"pools": {"default": {"min": 0}}}) as rt:
            sb = await rt.sandbox(processes=4 * COUNT, memory=None)
            results = await asyncio.gather(*(sb.run(["echo", str(n)]) for n in range(COUNT)))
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
