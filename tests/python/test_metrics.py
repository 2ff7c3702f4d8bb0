"""Pools under contention and failure, and the metrics that show it."""

import re
import shutil
import subprocess
import sys
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

import pytest

import statesandbox as ss

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "metrics"


def value(rt, name, **labels):
    """The sum of the matching series; of a histogram, its count."""
    series = [each for each in rt.stats()[name] if labels.items() <= each["labels"].items()]
    return sum(each.get("count", each.get("value")) for each in series)


def promtool(*arguments, text=None):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed; Debian has it in the package prometheus")
    done = subprocess.run(
        ["promtool", *arguments], input=text, text=True, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def client_of(rt, name, **settings):
    rt.tenants.create(name, **settings)
    return rt.client(rt.tokens.issue(name))


def test_a_flood_delays_another_tenant_by_one_turn(make_runtime, eventually):
    rt = make_runtime({"pools": {"default": {"min": 0, "max": 0, "limit": 1}}})
    flooder, other = client_of(rt, "flooder"), client_of(rt, "other")
    holder = flooder.sandbox()
    with ThreadPoolExecutor(9) as threads:
        queued = {threads.submit(flooder.sandbox, wait=120) for _ in range(8)}
        eventually(lambda: value(rt, "pool_waiting") == 8)
        queued.add(threads.submit(other.sandbox, wait=120))
        eventually(lambda: value(rt, "pool_waiting") == 9)
        assert value(rt, "pool_saturation_ratio") == 1
        served = []
        while queued:
            holder.close()
            [granted], queued = wait(queued, return_when=FIRST_COMPLETED)
            holder = granted.result()
            served.append(holder.tenant)
    assert served.index("other") <= 1


def test_a_claim_that_waits_in_vain_is_busy_and_keeps_no_quota(make_runtime):
    rt = make_runtime({"pools": {"default": {"min": 0, "max": 0, "limit": 1}}})
    client = client_of(rt, "acme", sandboxes=1)
    with rt.sandbox(), pytest.raises(ss.Busy):
        client.sandbox(wait=0.05)
    assert client.sandbox().run("true").ok
    assert [e.outcome for e in rt.audit.events(tenant="acme", action="claim")] == ["error", "ok"]


def test_a_pool_grows_with_demand_up_to_its_max(make_runtime, eventually):
    rt = make_runtime({"pools": {"default": {"min": 1, "max": 4}}})
    rt.wait_ready(60)
    with ThreadPoolExecutor(12) as threads:
        list(threads.map(lambda _: rt.sandbox(), range(12)))
    eventually(lambda: value(rt, "pool_ready") == value(rt, "pool_target"))
    assert 1 < value(rt, "pool_ready") <= 4
    assert value(rt, "pool_depletions_total") >= 1
    assert value(rt, "pool_hits_total") + value(rt, "pool_misses_total") == 12


def test_old_members_are_replaced(make_runtime, eventually):
    rt = make_runtime({"pools": {"default": {"min": 1, "max": 1, "max_age": 0.05}}})
    eventually(lambda: value(rt, "pool_recycles_total", reason="aged") >= 2)
    assert rt.sandbox().run("true").ok


def test_a_failing_pool_says_why_and_recovers(rt, eventually, tmp_path):
    source = tmp_path / "data"
    source.mkdir()
    rt.pools.add("data", min=1, max=1, max_age=0.05, mounts=[ss.Mount(source, "/data")])
    eventually(lambda: value(rt, "pool_recycles_total", pool="data"))
    source.rmdir()
    eventually(lambda: value(rt, "pool_healthy", pool="data") == 0)
    assert value(rt, "pool_failures_total", pool="data") >= 1
    assert "data" in next(pool.problem for pool in rt.pools.list() if pool.name == "data")
    assert rt.sandbox().run("true").ok
    source.mkdir()
    eventually(lambda: value(rt, "pool_healthy", pool="data") == 1)
    assert rt.sandbox(pool="data").run("test -d /data").ok


@pytest.fixture
def worked(make_runtime):
    """A runtime after a known workload, with one sandbox still running."""
    pools = {
        "default": {"min": 3, "max": 3, "limit": 10},
        "cold": {"min": 0, "max": 0, "limit": 10},
    }
    rules = [{"name": 'odd "name"\n\\', "program": "wc"}]
    rt = make_runtime({"region": "north", "pools": pools, "policy": {"rules": rules}})
    rt.wait_ready(60)
    client = client_of(rt, "acme", sandboxes=1, tier="gold")
    sb = client.sandbox()
    for _ in range(5):
        sb.run("true")
    sb.run("sleep 60", timeout=0.05)
    sb.run("echo 'open")
    sb.spawn("true").wait()
    for refused in (client.sandbox, sb.checkpoint, lambda: sb.run("wc"), lambda: rt.client("x")):
        with pytest.raises(ss.SandboxError):
            refused()
    rt.sandbox().close()
    with rt.sandbox(pool="cold") as cold:
        cold.run("head -c 100K /dev/urandom > f")
        cold.restore(cold.checkpoint())
    return rt


def test_the_counts_match_a_known_workload(worked):
    [checkpoint] = worked.checkpoints.list()
    events = len(worked.audit.events())
    for expected, name, labels in [
        (2, "pool_hits_total", {"pool": "default", "region": "north"}),
        (0, "pool_misses_total", {"pool": "default"}),
        (1, "pool_misses_total", {"pool": "cold"}),
        (2, "allocation_seconds", {"start": "warm"}),
        (1, "allocation_seconds", {"start": "cold"}),
        (2, "first_command_seconds", {}),
        (9, "command_overhead_seconds", {}),
        (7, "commands_total", {"kind": "run", "reason": "exited"}),
        (1, "commands_total", {"kind": "run", "reason": "timeout"}),
        (1, "commands_total", {"kind": "spawn"}),
        (1, "policy_triggers_total", {"rule": "unparsed", "action": "warn"}),
        (1, "policy_triggers_total", {"action": "deny"}),
        *[(1, "blocked_total", {"reason": r}) for r in ("quota", "forbidden", "unauthenticated")],
        (4, "blocked_total", {}),
        (2, "sandboxes_closed_total", {"reason": "requested"}),
        (1, "sandboxes", {"tier": "gold"}),
        (0, "sandboxes", {"tier": "standard"}),
        (0.1, "pool_saturation_ratio", {"pool": "default"}),
        (0.05, "saturation_ratio", {"tier": "gold", "resource": "pools"}),
        (1, "saturation_ratio", {"tier": "gold", "resource": "sandboxes"}),
        (checkpoint.bytes_added, "checkpoint_bytes_total", {}),
        (2, "checkpoint_seconds", {}),
        (events, "audit_events_total", {}),
    ]:
        assert value(worked, name, **labels) == expected, (name, labels)
    text = worked.metrics()
    assert 'statesandbox_commands_total{region="north",kind="run",reason="exited"} 7\n' in text
    assert "acme" not in text


def test_promtool_accepts_the_metrics(worked):
    promtool("check", "metrics", text=worked.metrics())


def test_the_example_serves_what_its_alerts_need():
    served = subprocess.check_output([sys.executable, EXAMPLE / "serve.py"], text=True)
    names = set(re.findall(r"statesandbox_\w+", (EXAMPLE / "alerts.yml").read_text()))
    assert names
    assert names <= set(re.findall(r"^statesandbox_\w+", served, re.MULTILINE))
    promtool("check", "rules", EXAMPLE / "alerts.yml")
