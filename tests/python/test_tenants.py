"""Tenants, tokens and quotas, through real sandboxes."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import statesandbox as ss

EVERY_SCOPE = ["run", "files", "checkpoints", "network", "host", "audit"]


def client_of(rt, name="acme", scopes=EVERY_SCOPE, **quotas):
    rt.tenants.create(name, **quotas)
    return rt.client(rt.tokens.issue(name, scopes))


def usage(rt, name="acme"):
    return next(tenant for tenant in rt.tenants.list() if tenant.name == name).usage


def attempts(action, count):
    """What `count` racing calls return, and the refusals that they raise."""
    with ThreadPoolExecutor(count) as threads:
        futures = [threads.submit(action) for _ in range(count)]
    refusals = [f.exception() for f in futures if isinstance(f.exception(), ss.QuotaExceeded)]
    return [f.result() for f in futures if f.exception() not in refusals], refusals


def test_a_single_user_needs_no_setup(sb, state_dir):
    assert sb.run("true").ok
    assert sb.tenant == "default"
    assert not (state_dir / "control.db").exists()


def test_tenants_are_stored_and_updated_key_by_key(make_runtime):
    rt = make_runtime()
    made = rt.tenants.create("acme", memory="1G", tier="gold")
    assert (made.sandboxes, made.commands, made.memory, made.pools) == (20, 50, 2**30, ["default"])
    rt.tenants.update("acme", sandboxes=None)
    rt.close()
    [stored] = make_runtime().tenants.list()
    assert (stored.name, stored.sandboxes, stored.memory, stored.tier) == (
        "acme",
        None,
        2**30,
        "gold",
    )


@pytest.mark.parametrize(
    "bad", [{"sandboxes": 0}, {"memory": "lots"}, {"sandbox": 3}, {"allow": ["http://a/b"]}]
)
def test_bad_settings_change_nothing(rt, bad):
    before = rt.tenants.create("acme")
    with pytest.raises(ss.InvalidArgument):
        rt.tenants.update("acme", commands=1, **bad)
    with pytest.raises(ss.InvalidArgument):
        rt.tenants.create("other", **bad)
    assert rt.tenants.list() == [before]


def test_the_sandbox_quota_is_exact_under_concurrency(rt):
    client = client_of(rt, sandboxes=3)
    granted, refused = attempts(client.sandbox, 12)
    assert (len(granted), len(refused)) == (3, 9)
    assert refused[0].quota == "sandboxes"
    assert "3 of 3" in str(refused[0])
    granted[0].close()
    assert client.sandbox().run("true").ok


def test_the_command_quota_is_exact_under_concurrency(rt):
    sb = client_of(rt, commands=2).sandbox()
    granted, refused = attempts(lambda: sb.spawn("sleep 300"), 8)
    assert (len(granted), len(refused)) == (2, 6)
    assert refused[0].quota == "commands"
    granted[0].kill()
    assert sb.run("true").ok


def test_a_command_gives_its_quota_back_on_every_way_out(rt, eventually):
    client = client_of(rt, commands=1)
    sb = client.sandbox()
    for _ in range(50):
        assert sb.run(["true"]).ok
    assert sb.run("sleep 300", timeout=0.05).reason == "timeout"
    with pytest.raises(FileNotFoundError):
        sb.run(["no-such-program"])
    with pytest.raises(FileNotFoundError):
        sb.spawn("true", cwd="/no/such/directory")
    with pytest.raises(ss.PolicyDenied):
        sb.run(["xmrig"])
    assert sb.spawn("true").wait().ok
    with pytest.raises(ZeroDivisionError):
        sb.run("echo a; sleep 300", on_stdout=lambda text: 1 / 0)
    eventually(lambda: usage(rt)["commands"] == 0)
    sb.spawn("true")  # and nobody waits for it
    eventually(lambda: usage(rt)["commands"] == 0)
    sb.spawn("sleep 300")
    sb.close()
    assert client.sandbox().run("true").ok


def test_steps_and_cells_count_as_commands(rt):
    sb = client_of(rt, commands=1).sandbox()
    shell = sb.shell()
    assert shell.run("true").ok
    assert sb.run_code("1").value == "1"
    shell.spawn("sleep 300")
    for step in (shell.run, shell.spawn, sb.run_code):
        with pytest.raises(ss.QuotaExceeded):
            step("true")


def test_a_sandbox_gives_its_quota_back_on_every_way_out(rt, eventually, tmp_path):
    client = client_of(rt, sandboxes=1, memory="2G")
    with pytest.raises(ss.SandboxError) as failure:
        client.sandbox(directory=tmp_path / "missing")
    assert not isinstance(failure.value, ss.QuotaExceeded)
    for _ in range(10):
        client.sandbox().close()
    for option in ("idle_timeout", "max_lifetime"):
        sb = client.sandbox(**{option: 0.05})
        eventually(lambda sb=sb: sb.state == "closed" and usage(rt)["sandboxes"] == 0)
    assert usage(rt)["memory"] == 0


def test_the_memory_quota_sums_the_limits(rt):
    client = client_of(rt, memory="1G")
    client.sandbox(memory="768M")
    for memory in ("512M", None):
        with pytest.raises(ss.QuotaExceeded, match="768 MiB of 1 GiB") as refusal:
            client.sandbox(memory=memory)
        assert refusal.value.quota == "memory"
    assert client.sandbox(memory="256M").run("true").ok


def test_the_command_rate_is_limited(rt):
    sb = client_of(rt, commands_per_second=0.001).sandbox()
    assert sb.run("true").ok
    with pytest.raises(ss.QuotaExceeded, match="try again") as refusal:
        sb.run("true")
    assert refusal.value.quota == "commands_per_second"


def test_the_storage_quota_bounds_checkpoints(rt):
    client = client_of(rt, storage="1M")
    sb = client.sandbox()
    sb.run("head -c 600K /dev/urandom > a", check=True)
    first = sb.checkpoint()
    sb.run("head -c 600K /dev/urandom > a", check=True)
    with pytest.raises(ss.QuotaExceeded) as refusal:
        sb.checkpoint()
    assert refusal.value.quota == "storage"
    assert client.checkpoints.list() == [first]
    client.checkpoints.delete(first)
    client.checkpoints.gc()
    assert sb.checkpoint()


def test_a_fork_counts_as_a_sandbox(rt):
    sb = client_of(rt, sandboxes=2).sandbox()
    assert sb.fork().tenant == "acme"
    with pytest.raises(ss.QuotaExceeded):
        sb.fork()


def test_a_tenant_stays_within_its_pools_and_names(rt):
    rt.pools.add("big", min=0, max=0, labels=["python"])
    rt.pools.add("small", min=0, max=0, labels=["python"])
    client = client_of(rt, pools=["small"], allow=["*.example.com"])
    assert client.sandbox(pool_labels=["python"], allow=["a.example.com"]).pool == "small"
    for options in ({}, {"pool": "big"}, {"pool": "small", "allow": ["example.org"]}):
        with pytest.raises(ss.Forbidden):
            client.sandbox(**options)


def test_a_pools_own_mounts_need_no_scope(rt, tmp_path):
    (tmp_path / "f").write_text("shared")
    tmp_path.chmod(0o755)
    rt.pools.add("data", min=0, max=0, mounts=[{"source": str(tmp_path), "target": "/data"}])
    client = client_of(rt, scopes=["run"], pools=["data"])
    assert client.sandbox(pool="data").run("cat /data/f").stdout == "shared"


def test_revoking_closes_that_tokens_sandboxes_only(rt):
    rt.tenants.create("acme")
    token = rt.tokens.issue("acme")
    sb = rt.client(token).sandbox()
    other = rt.client(rt.tokens.issue("acme")).sandbox()
    assert sb.spawn("echo up; sleep 300").expect("up")
    rt.tokens.revoke(token)
    assert (sb.state, sb.close_reason) == ("closed", "revoked")
    assert other.run("true").ok
    assert [each.id for each in rt.sandboxes()] == [other.id]


def test_another_process_can_revoke(rt, host_python, eventually):
    rt.tenants.create("acme")
    token = rt.tokens.issue("acme")
    sb = rt.client(token).sandbox()
    assert host_python(f"ss.Runtime().tokens.revoke({token!r})").wait(60) == 0
    eventually(lambda: sb.close_reason == "revoked")
    with pytest.raises(ss.Unauthenticated):
        sb.run("true")


def test_a_claim_that_is_revoked_in_the_queue_gets_no_sandbox(make_runtime, eventually):
    rt = make_runtime({"pools": {"default": {"min": 0, "max": 0, "limit": 1}}})
    rt.tenants.create("acme")
    token = rt.tokens.issue("acme")
    holder = rt.sandbox()
    with ThreadPoolExecutor(1) as threads:
        queued = threads.submit(rt.client(token).sandbox)
        eventually(lambda: rt.stats()["pool_waiting"][0]["value"] == 1)
        rt.tokens.revoke(token)
        holder.close()
        assert isinstance(queued.exception(), ss.Unauthenticated)
    eventually(lambda: usage(rt)["sandboxes"] == 0)
    assert rt.sandboxes() == []


def test_a_token_expires(rt):
    rt.tenants.create("acme")
    token = rt.tokens.issue("acme", ttl=0.001)
    time.sleep(0.002)
    with pytest.raises(ss.Unauthenticated, match="expired"):
        rt.client(token)


def test_a_deleted_tenants_data_is_kept_but_not_inherited(rt, state_dir):
    sb = client_of(rt).sandbox(workspace="w")
    sb.files.write("secret", "old")
    sb.checkpoint()
    rt.tenants.delete("acme")
    assert sb.close_reason == "revoked"
    namesake = client_of(rt)
    assert namesake.checkpoints.list() == []
    assert namesake.workspaces.list() == []
    assert namesake.audit.events(sandbox=sb.id) == []
    assert not namesake.sandbox(workspace="w").files.exists("secret")
    assert [p.read_text() for p in (state_dir / "deleted-tenants").rglob("secret")] == ["old"]


def test_copying_a_host_directory_needs_the_host_scope(rt, tmp_path):
    sb = rt.sandbox(directory=tmp_path)
    saved = sb.checkpoint()
    limited = rt.client(rt.tokens.issue("default", scopes=["run", "checkpoints"])).get(sb.id)
    assert limited.run("true").ok
    for call in (limited.checkpoint, limited.fork, lambda: limited.diff(saved)):
        with pytest.raises(ss.Forbidden):
            call()


def test_a_token_of_the_default_tenant_gets_only_web_ports(rt):
    client = rt.client(rt.tokens.issue("default", scopes=["run", "network"]))
    client.sandbox(allow=["example.com"]).close()
    with pytest.raises(ss.Forbidden):
        client.sandbox(allow=["example.com:5432"])


def test_a_token_may_be_spelt_as_e2bs_clients_want_it(rt):
    rt.tenants.create("acme")
    token = rt.tokens.issue("acme")
    key = token.replace("sbx_", "e2b_")
    rt.client(key).sandbox().run(f"echo {key}")
    assert rt.audit.events(action="run")[-1].detail["command"] == "echo [token]"
    rt.tokens.revoke(key)
    with pytest.raises(ss.Unauthenticated):
        rt.client(token)
