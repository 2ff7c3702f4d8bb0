"""The warm pool, as a caller sees it."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import statesandbox as ss

pytestmark = pytest.mark.isolation


def pool(**config):
    return {"pools": {"default": config}}


@pytest.fixture
def daemons(descendants):
    """The daemons of the sandboxes that this test has started."""
    earlier = descendants()
    return lambda: [
        pid for pid, inner in descendants().items() if inner == 1 and pid not in earlier
    ]


def test_pool_refills_behind_each_claim(rt):
    for _ in range(5):
        rt.wait_ready(30)
        assert rt.sandbox().warm


def test_miss_starts_a_sandbox_cold(make_runtime):
    sb = make_runtime(pool(min=0, max=0)).sandbox()
    assert not sb.warm
    assert sb.run("echo cold").stdout == "cold\n"


def test_sandbox_serves_one_claim(rt):
    places = "/workspace/left ~/left /tmp/left /var/tmp/left /dev/shm/left"
    ids = set()
    for _ in range(6):
        with rt.sandbox() as sb:
            ids.add(sb.id)
            assert sb.run(f"ls {places}; grep -lx sleep /proc/*/comm").stdout == ""
            sb.run(f"touch {places} && (setsid sleep 300 &)", check=True)
    assert len(ids) == 6


def test_pool_never_hands_out_a_dead_member(make_runtime, daemons):
    rt = make_runtime(pool(min=2, max=2))
    rt.wait_ready(30)
    assert len(daemons()) == 2
    os.kill(min(daemons()), signal.SIGKILL)
    with ThreadPoolExecutor(8) as threads:
        claimed = list(threads.map(lambda _: rt.sandbox(), range(8)))
    for sb in claimed:
        sb.files.write("id", sb.id)
    assert len({sb.run("cat id", check=True).stdout for sb in claimed}) == 8


@pytest.mark.parametrize("options", [{}, {"memory": "1G"}], ids=["plain", "furnished"])
def test_a_member_killed_just_before_the_claim_is_passed_over(make_runtime, daemons, options):
    rt = make_runtime(pool(min=1, max=1))
    for _ in range(25):
        rt.wait_ready(30)
        for daemon in daemons():
            with contextlib.suppress(ProcessLookupError):
                os.kill(daemon, signal.SIGKILL)
        with rt.sandbox(**options) as sb:
            assert sb.run(["echo", "alive"]).stdout == "alive\n"


def test_dead_sandbox_does_not_look_like_a_failed_command(make_runtime, daemons):
    sb = make_runtime(pool(min=0, max=0)).sandbox()
    assert sb.run("true").ok
    [daemon] = daemons()
    os.kill(daemon, signal.SIGKILL)
    with pytest.raises(ss.SandboxClosed):
        sb.run("true")
    assert (sb.state, sb.close_reason) == ("closed", "crashed")


def test_claim_past_the_limit_waits_and_then_is_busy(make_runtime):
    rt = make_runtime(pool(min=0, max=0, limit=1))
    first = rt.sandbox()
    with pytest.raises(ss.Busy):
        rt.sandbox(wait=0.05)
    with ThreadPoolExecutor(1) as threads:
        queued = threads.submit(rt.sandbox)
        first.close()
        assert queued.result(30).run("true").ok


def test_pools_are_added_chosen_and_removed(rt):
    rt.pools.add("extra", min=1, max=1, labels=["a", "b"], env={"POOL": "extra"})
    assert sorted(listed.name for listed in rt.pools.list()) == ["default", "extra"]
    sb = rt.sandbox(pool_labels=["b"])
    assert (sb.pool, sb.run("echo $POOL").stdout) == ("extra", "extra\n")
    rt.pools.remove("extra")
    assert sb.run("true").ok
    with pytest.raises(ss.NotFound, match="extra"):
        rt.sandbox(pool="extra")


def test_sandbox_outlives_its_handles(rt):
    id = rt.sandbox(env={"A": "1"}).id
    assert rt.get(id).run("echo $A").stdout == "1\n"
    rt.get(id).close()
    assert rt.sandboxes() == []


def test_scratch_workspace_is_deleted_at_close(rt, state_dir, eventually):
    def left():
        return [folder for folder, _, names in os.walk(state_dir) if "needle" in names]

    with rt.sandbox() as sb:
        sb.run("touch needle; mkdir -p a/b; chmod 0 a/b a", check=True)
        assert left()
    eventually(lambda: not left())
