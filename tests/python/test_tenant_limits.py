"""A tenant's bounds on its sandboxes and workspaces, and its turn at long work."""

import asyncio
import fcntl
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hosts import on_every_host
from offline import COMMAND, child_environment

import statesandbox as ss

SCOPES = ["run", "files", "checkpoints"]
BOUNDS = {"max_memory": "256M", "max_cpus": 0.5, "max_processes": 40, "max_disk": "20M"}
LOWERED = {"memory": 256 << 20, "cpus": 0.5, "processes": 40, "disk": 20 << 20}
RELEASED_STATE = Path(__file__).parents[1] / "store/fixtures/v1/state"


def tenant(rt, **settings):
    rt.tenants.create("acme", **settings)
    return rt.client(rt.tokens.issue("acme", SCOPES))


def limits_of(sb):
    return {key: sb.options[key] for key in LOWERED}


def refusal(call, **options):
    with pytest.raises(ss.QuotaExceeded) as refused:
        call(**options)
    return refused.value.quota


def test_a_pools_larger_limits_are_lowered_on_every_way_to_a_sandbox(rt):
    acme = tenant(rt, **BOUNDS)
    sb = acme.sandbox()
    started = acme.sandbox(checkpoint=sb.checkpoint())
    for each in (sb, sb.fork(), rt.get(sb.id).fork(), started):
        assert limits_of(each) == LOWERED
        assert each.run("echo $GOMEMLIMIT").stdout == "192MiB\n"
    assert sb.run("head -c 60M /dev/zero >big; sleep 30").reason == "disk_full"
    assert acme.sandbox(memory="64M", disk="20M").options["memory"] == 64 << 20
    assert rt.sandbox().options["memory"] == 2 << 30


def test_asking_for_more_or_for_no_limit_is_refused(rt):
    acme = tenant(rt, **BOUNDS)
    sb = acme.sandbox()
    saved = sb.checkpoint()
    for key, most in LOWERED.items():
        for value in (most + 1, None, "none"):
            assert refusal(acme.sandbox, **{key: value}) == f"max_{key}"
            assert refusal(acme.sandbox, checkpoint=saved, **{key: value}) == f"max_{key}"
            assert refusal(sb.fork, **{key: value}) == f"max_{key}"
    assert len(acme.sandboxes()) == rt.tenants.list()[0].usage["sandboxes"] == 1
    assert sum(event.outcome == "denied" for event in rt.audit.events(tenant="acme")) == 36


def test_the_memory_quota_counts_the_lowered_limit(rt):
    acme = tenant(rt, memory="512M", max_memory="256M")
    assert [acme.sandbox().options["memory"] for _ in range(2)] == [256 << 20] * 2
    assert refusal(acme.sandbox) == "memory"


def test_a_fork_meets_the_bounds_of_the_day(rt):
    acme = tenant(rt)
    asked, unasked = acme.sandbox(memory="1G"), acme.sandbox()
    rt.tenants.update("acme", max_memory="256M")
    assert refusal(asked.fork) == "max_memory"
    assert asked.fork(memory="128M").options["memory"] == 128 << 20
    assert unasked.fork().options["memory"] == 256 << 20


def test_an_images_sandbox_is_bounded_too(make_runtime, busybox_image):
    rt = make_runtime({"pools": {"default": {"min": 0}}})
    rt.images.import_(busybox_image, "box:1")
    rt.pools.add("box", image="box:1", min=1)
    acme = tenant(rt, pools=["box"], **BOUNDS)
    sb = acme.sandbox(pool="box")
    assert limits_of(sb) == limits_of(sb.fork()) == LOWERED


@pytest.mark.parametrize(
    "setting", [{"max_memory": "1M"}, {"max_cpus": 0.001}, {"max_disk": "1K"}, {"workspaces": -1}]
)
def test_a_bound_that_nothing_could_meet_is_named(rt, setting):
    rt.tenants.create("acme")
    with pytest.raises(ss.InvalidArgument, match=f"^{next(iter(setting))}: "):
        rt.tenants.update("acme", **setting)


def test_the_first_releases_tenants_have_no_bounds_until_given_some(make_runtime, state_dir):
    shutil.copy(RELEASED_STATE / "control.db", state_dir)
    rt = make_runtime()
    [acme] = rt.tenants.list()
    assert [acme[key] for key in [*BOUNDS, "workspaces", "workspace_storage"]] == [None] * 6
    rt.tenants.update("acme", workspaces=3)
    assert dict(make_runtime().tenants.list()[0]) == {**acme, "workspaces": 3}


def test_racing_runtimes_make_no_more_workspaces_than_the_quota(make_runtime):
    rt = make_runtime()
    acme = tenant(rt, workspaces=2)
    clients = [acme, make_runtime().client(rt.tokens.issue("acme", SCOPES))]
    with ThreadPoolExecutor(8) as threads:
        claims = [threads.submit(clients[n % 2].sandbox, workspace=f"w{n}") for n in range(8)]
    assert [each.exception().quota for each in claims if each.exception()] == ["workspaces"] * 6
    assert len(acme.workspaces.list()) == 2


def test_racing_starts_fill_no_more_workspaces_than_there_is_room_for(rt):
    acme = tenant(rt, workspace_storage="5M")
    sb = acme.sandbox()
    sb.run("head -c 2M /dev/urandom >f", check=True)
    saved = sb.checkpoint()
    with ThreadPoolExecutor(8) as threads:
        for n in range(8):
            threads.submit(acme.sandbox, workspace=f"w{n}", checkpoint=saved)
    assert len(acme.workspaces.list()) == 2


@on_every_host
def test_a_start_that_is_too_large_for_a_workspace_leaves_nothing(host, busybox_image):
    rt = host.runtime()
    rt.images.import_(busybox_image, "base")
    acme = tenant(rt, workspace_storage="1M", images=["*"])
    (host.folder / "tiny").mkdir()
    for n in range(400):
        (host.folder / "tiny" / str(n)).write_text("x")
    with rt.sandbox(image="base", workspace="large") as sb:
        sb.files.upload(host.folder / "tiny", "tiny")
        sb.run("chown -R 33:33 tiny", check=True)
        rt.checkpoints.export(sb.checkpoint(), host.folder / "bundle")
    saved = rt.client(rt.tokens.issue("acme", ["checkpoints", "host"])).checkpoints.import_(
        host.folder / "bundle"
    )
    assert refusal(acme.sandbox, workspace="w", checkpoint=saved) == "workspace_storage"
    assert not list(host.state_dir.glob("scratch/*/new-*"))


def test_only_a_new_workspace_is_refused_at_the_quota(rt):
    acme = tenant(rt, workspaces=1)
    acme.sandbox(workspace="a").close()
    sb = acme.sandbox(workspace="a")
    assert refusal(acme.sandbox, workspace="b") == "workspaces"
    assert refusal(acme.sandbox, workspace="b", checkpoint=sb.checkpoint()) == "workspaces"
    assert refusal(sb.fork, workspace="b") == "workspaces"
    denied = [e.detail["cause"] for e in rt.audit.events(tenant="acme") if e.outcome == "denied"]
    assert denied == ["workspaces"] * 3
    sb.close()
    acme.workspaces.delete("a")
    acme.sandbox(workspace="b")


def test_a_workspace_gets_only_the_room_that_the_others_leave(rt):
    acme = tenant(rt, workspace_storage="10M")
    with acme.sandbox(workspace="a") as sb:
        sb.run("mkdir d; head -c 6M /dev/urandom >d/f; chmod 0 d", check=True)
    with acme.sandbox(workspace="b", disk=None) as sb:
        assert 3 << 20 < sb.options["disk"] < 4 << 20
        assert sb.run("head -c 8M /dev/urandom >f; sleep 30").reason == "disk_full"
    assert refusal(acme.sandbox, workspace="c") == "workspace_storage"
    assert acme.sandbox().run("head -c 12M /dev/zero >f").ok

    # Past the quota, a workspace still opens, so that it can be emptied.
    with acme.sandbox(workspace="b") as sb:
        assert sb.files.stat("f").size > 3 << 20
        assert sb.run("sleep 0.1; rm f").ok
    assert acme.sandbox(workspace="c").run("head -c 1M /dev/urandom >f").ok


def test_workspaces_that_are_open_together_share_the_room(rt):
    acme = tenant(rt, workspace_storage="10M")
    a, b = acme.sandbox(workspace="a"), acme.sandbox(workspace="b")
    a.run("head -c 9M /dev/urandom >f", check=True)
    assert b.run("head -c 2M /dev/urandom >f; sleep 30").reason == "disk_full"
    with pytest.raises(OSError, match="disk limit"):
        b.files.write("g", bytes(2 << 20))
    a.close()
    acme.workspaces.delete("a")
    assert b.run("head -c 6M /dev/urandom >f").ok


@pytest.mark.parametrize("flood", ["starts", "checkpoints", "verify"])
def test_one_tenants_stuck_work_does_not_hold_up_anothers(state_dir, tmp_path, flood):
    async def main():
        async with ss.aio.Runtime(state_dir, {"pools": {"default": {"min": 0}}}) as rt:
            clients = []
            for name in ("busy", "quiet"):
                await rt.tenants.create(name)
                clients.append(rt.client(await rt.tokens.issue(name, [*SCOPES, "host", "audit"])))
            busy, quiet = clients
            many = [await busy.sandbox() for _ in range(10 if flood == "checkpoints" else 1)]
            saved, sb = await many[0].checkpoint(), await quiet.sandbox()
            calls = {
                "starts": lambda: [busy.sandbox(checkpoint=saved) for _ in range(16)],
                "checkpoints": lambda: [each.checkpoint() for each in many],
                "verify": lambda: [busy.checkpoints.verify() for _ in range(16)],
            }

            async def quiet_work():
                await quiet.sandbox(checkpoint=await sb.checkpoint())
                await sb.files.download(".", tmp_path / "out")
                await quiet.audit.events()

            # As if another process were collecting that store: each call holds its worker.
            with open(state_dir / "tenants/busy/store/gate") as gate:
                fcntl.flock(gate, fcntl.LOCK_EX)
                stuck = list(map(asyncio.ensure_future, calls[flood]()))
                await asyncio.sleep(0)  # each task starts its call
                await asyncio.wait_for(quiet_work(), 30)
                assert not any(task.done() for task in stuck)
            await asyncio.gather(*stuck)

    asyncio.run(main())


def test_the_log_can_be_followed_while_other_runtimes_write(make_runtime):
    rt, other = make_runtime(), make_runtime()
    seen = []
    for n in range(3):
        for writer, name in ((other, f"a{n}"), (rt, f"b{n}"), (rt, f"c{n}")):
            writer.tenants.create(name)
        other.audit.verify()  # which writes out its events
        while page := rt.audit.events(after=seen[-1].seq if seen else 0, limit=2):
            assert len(page) <= 2
            seen += page
    assert len(seen) == 9 and seen == rt.audit.events()
    for bad in ({"after": -1}, {"after": "1"}, {"limit": 0}):
        with pytest.raises(ss.InvalidArgument, match=next(iter(bad))):
            rt.audit.events(**bad)


def test_the_command_sets_the_bounds_and_pages_the_log(state_dir):
    def cli(line):
        env = child_environment(state_dir)
        return subprocess.check_output([*COMMAND, *line.split()], env=env, text=True)

    cli("tenant create a --max-memory 1G --max-cpus 1.5 --max-processes 9 --max-disk 2G")
    cli("tenant update a --workspaces 3 --workspace-storage 4G --max-disk none")
    heading, row = cli("tenant list").splitlines()
    assert heading.split()[-2:] == ["WORKSPACES", "WORKSPACE_STORAGE"] and "MAX_DISK" not in heading
    assert row.split()[-7:] == ["1.0", "GiB", "1.5", "9", "3", "4.0", "GiB"]
    [event] = json.loads(cli("audit list --after 1 --limit 1 --json"))
    assert event["action"] == "tenants.update"
