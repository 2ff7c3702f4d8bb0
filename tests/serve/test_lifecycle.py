"""Creating, listing, timing out, pausing and copying sandboxes."""

import concurrent.futures
import time

import e2b
import pytest
from e2b import Sandbox, SandboxQuery, SandboxState
from servers import Server, eventually


def ids(paginator):
    found = []
    while paginator.has_next:
        found += [each.sandbox_id for each in paginator.next_items()]
    return found


def test_listings_filter_and_come_in_pages(server):
    made = [Sandbox.create(metadata={"a&b": "c=%20 é", "n": str(n)}).sandbox_id for n in range(3)]
    Sandbox.create()
    Sandbox.pause(made[0])
    assert ids(Sandbox.list(SandboxQuery(metadata={"a&b": "c=%20 é"}), limit=2)) == made[::-1]
    assert ids(Sandbox.list(SandboxQuery(state=[SandboxState.PAUSED]))) == made[:1]
    assert Sandbox.get_info(made[1]).metadata == {"a&b": "c=%20 é", "n": "1"}


def test_a_sandbox_that_is_gone_is_not_found(server):
    sandbox = Sandbox.create()
    assert sandbox.is_running() and sandbox.kill()
    assert not sandbox.is_running() and not sandbox.kill()
    for call in (sandbox.get_info, sandbox.connect, sandbox.pause, sandbox.fork):
        with pytest.raises(e2b.SandboxNotFoundException):
            call()


def test_a_repeated_create_gives_the_same_sandbox(server):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        made = pool.map(lambda _: Sandbox.create(idempotency_key="once").sandbox_id, range(4))
        assert len(set(made)) == 1
    with pytest.raises(e2b.SandboxException, match="409"):
        Sandbox.create(idempotency_key="once", timeout=5)


def test_a_timeout_kills_or_pauses(server):
    killed = Sandbox.create(timeout=1)
    extended = Sandbox.create(timeout=600)
    paused = Sandbox.create(lifecycle={"on_timeout": "pause"})
    woken = Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    extended.connect(timeout=1)
    for sandbox in (paused, woken):
        sandbox.set_timeout(0)
        eventually(lambda: sandbox.get_info().state == SandboxState.PAUSED)  # noqa: B023
    eventually(lambda: not killed.is_running())
    assert extended.get_info().end_at.timestamp() > time.time() + 500
    with pytest.raises(e2b.TimeoutException, match="paused"):
        paused.files.exists(".")
    assert woken.commands.run("echo awake").stdout == "awake\n"


def test_a_pause_keeps_processes_unless_told_otherwise(server):
    sandbox = Sandbox.create()
    pid = sandbox.commands.run("echo kept >/tmp/f; exec sleep 600", background=True).pid
    eventually(lambda: sandbox.files.exists("/tmp/f") and sandbox.files.read("/tmp/f"))
    assert sandbox.pause() and not sandbox.pause() and not sandbox.is_running()
    assert [each.pid for each in Sandbox.connect(sandbox.sandbox_id).commands.list()] == [pid]
    sandbox.pause(keep_memory=False)
    assert sandbox.connect().commands.list() == []
    assert sandbox.files.read("/tmp/f") == "kept\n"


def test_a_sandbox_that_has_removed_its_user_comes_back_as_root(server):
    sandbox = Sandbox.create()
    sandbox.commands.run("echo kept >/f; sed -i /^user:/d /etc/passwd", user="root")
    sandbox.pause(keep_memory=False)
    assert sandbox.connect().commands.run("id -u; cat /f").stdout == "0\nkept\n"


def test_a_snapshot_does_not_take_a_builds_name(server):
    key = server.new_key("naming")
    e2b.Template.build(e2b.Template().from_template("base"), "built", api_key=key)
    with Sandbox.create(api_key=key) as sandbox, pytest.raises(e2b.SandboxException, match="409"):
        sandbox.create_snapshot("built")
    assert e2b.Template.exists("built", api_key=key)


def test_a_paused_sandbox_goes_after_its_retention_with_its_save(server):
    key = server.new_key("retention")
    sandbox = Sandbox.create(api_key=key)
    for _ in range(2):
        sandbox.connect().pause()
    with server.operator() as runtime:
        saves = runtime.client(key).checkpoints.list
        assert len(saves()) == 1
        sandbox.set_paused_retention(0)
        eventually(lambda: not saves())
    assert ids(Sandbox.list(api_key=key)) == []


def test_a_pause_that_cannot_save_leaves_the_sandbox_running(server):
    sandbox = Sandbox.create(api_key=server.new_key("little-storage", storage="1M"))
    sandbox.commands.run("head -c 3000000 /dev/urandom >f")
    with pytest.raises(e2b.RateLimitException, match="storage"):
        sandbox.pause(keep_memory=False)
    assert sandbox.commands.run("wc -c <f").stdout == "3000000\n"
    sandbox.kill()


def test_forks_and_snapshots_have_the_files_and_variables(server):
    parent = Sandbox.create(envs={"A": "a"})
    parent.commands.run("echo 1 >f; sudo sh -c 'echo 2 >/etc/g'")
    snapshot = parent.create_snapshot("Mine")
    copies = [*parent.fork(count=2), Sandbox.create(snapshot.snapshot_id), Sandbox.create("mine")]
    parent.kill()
    for copy in copies:
        assert copy.commands.run("cat f /etc/g; echo $A; echo x >f").stdout == "1\n2\na\n"
    assert [each.names for each in Sandbox.list_snapshots(name="mine").next_items()] == [
        ["mine:default"]
    ]
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not Sandbox.delete_snapshot(snapshot.snapshot_id)
    copies[-1].pause(keep_memory=False)
    assert copies[-1].connect().files.read("/etc/g") == "2\n"
    with pytest.raises(e2b.SandboxException, match="404: template 'mine' not found"):
        Sandbox.create("mine")


def test_metrics_are_the_sandboxs_own(server):
    sandbox = Sandbox.create(memory_mb=256, cpu_count=1)
    holder = "python3 -uc 'x = b\"x\" * 50_000_000; print(); input()'"
    next(
        iter(
            sandbox.commands.run(
                f"head -c 5000000 /dev/urandom >f; {holder}", background=True, stdin=True
            )
        )
    )
    [sample] = sandbox.get_metrics()
    assert (sample.mem_total, sample.cpu_count) == (256 << 20, 1)
    assert 50e6 < sample.mem_used < 100e6 and 5e6 < sample.disk_used < 6e6


def test_a_template_may_be_a_pool_or_an_image(folder, python_image):
    pools = {"pools": {"tiny": {"min": 0, "memory": "128M", "env": {"POOL": "tiny"}}}}
    with Server(folder, config=pools) as server:
        with server.operator() as runtime:
            plain = runtime.sandbox(image=runtime.images.import_(python_image, "plain"))
            plain.commit("mine:1", config={"Env": ["PATH=/opt/it's:/usr/bin"]})
        pooled = Sandbox.create("tiny", **server.options())
        assert pooled.commands.run("echo $POOL", user="user").stdout == "tiny\n"
        imaged = Sandbox.create("mine:1", **server.options())
        assert imaged.commands.run("echo $PATH").stdout.startswith("/opt/it's:")
        imaged.files.write("f.py", "import os; print(os.getuid(), os.access('/usr', os.W_OK))")
        for sandbox in (pooled, imaged):
            sandbox.files.write("kept", "yes")
            sandbox.pause(keep_memory=False)
            assert sandbox.connect().files.read("kept") == "yes"
        assert imaged.commands.run("python f.py").stdout == "0 True\n"
        acme = server.options(server.new_key("acme"))
        with pytest.raises(e2b.SandboxException, match="403"):
            Sandbox.create("tiny", **acme)
        with pytest.raises(e2b.SandboxException, match="404"):
            Sandbox.create("mine:1", **acme)


def test_what_is_lacking_says_so(server):
    for call in (
        lambda: Sandbox.create(volume_mounts={"/v": "v"}),
        lambda: Sandbox.create(network={"dns_servers": ["192.0.2.1"]}),
        lambda: Sandbox.create().connect(on_resume={"memory_mb": 64}),
        e2b.Volume.list,
    ):
        with pytest.raises(Exception, match=r"501: .* is not supported"):
            call()


def test_our_own_routes_checkpoint_patch_and_restore(server):
    sandbox = Sandbox.create()
    own = f"/statesandbox/v1/sandboxes/{sandbox.sandbox_id}"
    sandbox.files.write("f", "one\n")
    saved = server.request("POST", own + "/checkpoints", json={"label": "start"}).json()
    since = {"checkpoint": saved["id"]}
    forged = {"label": "statesandbox build 1"}
    assert server.request("POST", own + "/checkpoints", json=forged).status_code == 400
    sandbox.files.write("f", "two\n")
    assert server.request("POST", own + "/patch", json=since).text.endswith("-one\n+two\n")
    changes = server.request("POST", own + "/diff", json=since).json()
    assert changes == [{"path": "/home/user/f", "kind": "modified"}]
    assert server.request("POST", own + "/restore", json=since).status_code == 204
    assert sandbox.commands.run("cat f").stdout == "one\n"

    sandbox.pause()
    assert server.request("GET", "/statesandbox/v1/checkpoints").json() == [saved]
    with server.operator() as runtime:
        save = runtime.client(server.key).checkpoints.list()[-1]
    assert server.request("DELETE", f"/statesandbox/v1/checkpoints/{save.id}").status_code == 409
    assert (
        server.request("DELETE", f"/statesandbox/v1/checkpoints/{saved['id']}").status_code == 204
    )
    assert server.request("POST", own + "/diff", json=since).status_code == 404
