"""Every public operation, tried by every kind of caller that must not get through."""

import contextlib
import re
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from image_fixtures import busybox_layer, write_image
from registries import images_config, scripted

import statesandbox as ss
from statesandbox._plans import block_on, call

SOURCE = Path(__file__).resolve().parents[2] / "src" / "runtime"
SCOPES = {"run", "files", "checkpoints", "network", "host", "audit", "images"}
WITH_SECRET = {"allow": ["example.com"], "secrets": {"KEY": ss.Secret("v", ["example.com"])}}


def by_name(method, **arguments):
    """A call that a Python client has no attribute for, but that the C ABI lets it try."""
    return lambda h: block_on(call(h.client._handle, method, arguments))


def on_sandbox(method, **arguments):
    return lambda h: block_on(call(h.sb._handle, method, arguments))


def connect_to_nothing(h):
    with contextlib.suppress(ConnectionRefusedError):
        h.sb.connect(9)


# The operation, then after a space any option that needs more: its scopes, and a way to call it.
OPERATIONS = {
    "claim": ("run", lambda h: h.client.sandbox()),
    "claim allow": ("run network", lambda h: h.client.sandbox(allow=["example.com"])),
    "claim checkpoint": ("run checkpoints", lambda h: h.client.sandbox(checkpoint=h.cp)),
    "claim directory": ("run host", lambda h: h.client.sandbox(directory=h.host)),
    "claim image": ("run", lambda h: h.client.sandbox(image="own")),
    "claim mounts": ("run host", lambda h: h.client.sandbox(mounts=[ss.Mount(h.host, "/m")])),
    "claim tools": ("run host", lambda h: h.client.sandbox(tools=["bash"])),
    "claim host_ports": ("run host", lambda h: h.client.sandbox(host_ports=[9])),
    "claim secrets": ("run network", lambda h: h.client.sandbox(**WITH_SECRET)),
    "get": ("", lambda h: h.client.get(h.sb.id)),
    "sandboxes": ("", lambda h: h.client.sandboxes()),
    "identity": ("", lambda h: h.client.identity()),
    "info": ("", on_sandbox("info")),
    "run": ("run", lambda h: h.sb.run("true")),
    "spawn": ("run", lambda h: h.sb.spawn("true")),
    "run_code": ("run", lambda h: h.sb.run_code("1")),
    "interrupt": ("run", lambda h: h.sb.interrupt()),
    "update": ("run", lambda h: h.sb.update(metadata={"a": "b"})),
    "update allow": ("run network", lambda h: h.in_image.update(allow=["example.com"])),
    "update secrets": ("run network", lambda h: h.in_image.update(secrets=WITH_SECRET["secrets"])),
    "pause": ("run", lambda h: h.sb.pause()),
    "resume": ("run", lambda h: h.sb.resume()),
    "usage": ("run", lambda h: h.sb.usage()),
    "processes": ("run", on_sandbox("processes")),
    "process.get": ("run", lambda h: h.sb.process(h.process.id)),
    "process.follow": ("run", lambda h: h.process.follow()),
    "process.write": ("run", lambda h: h.process.write("a\n")),
    "process.expect": ("run", lambda h: h.process.expect("a")),
    "process.read": ("run", lambda h: h.process.read(30)),
    "follower.read": ("run", lambda h: h.follower.read(30)),
    "follower.close": ("run", lambda h: h.follower.close()),
    "process.resize": ("run", lambda h: h.process.resize(10, 10)),
    "process.signal": ("run", lambda h: h.process.signal(18)),
    "process.close_stdin": ("run", lambda h: h.process.close_stdin()),
    "process.kill": ("run", lambda h: h.process.kill()),
    "process.wait": ("run", lambda h: h.process.wait(30)),
    "session.open": ("run", lambda h: h.sb.shell()),
    "session.run": ("run", lambda h: h.shell.run("true")),
    "session.spawn": ("run", lambda h: h.shell.spawn("true")),
    "session.interrupt": ("run", lambda h: h.shell.interrupt()),
    "session.close": ("run", lambda h: h.shell.close()),
    "files.watch": ("files", lambda h: h.sb.files.watch(".")),
    "files.write": ("files", lambda h: h.sb.files.write("f", "x")),
    "files.write writer": ("files", lambda h: h.sb.files.writer("w").close()),
    "watch.read": ("files", on_sandbox("watch.read", id="w1", timeout=30)),
    "watch.close": ("files", on_sandbox("watch.close", id="w1")),
    "files.read": ("files", lambda h: h.sb.files.read("f")),
    "files.list": ("files", lambda h: h.sb.files.list()),
    "files.stat": ("files", lambda h: h.sb.files.stat("f")),
    "files.exists": ("files", lambda h: h.sb.files.exists("f")),
    "files.download": ("files host", lambda h: h.sb.files.download("f", h.host / "f")),
    "files.upload": ("files host", lambda h: h.sb.files.upload(h.host / "f", "g")),
    "files.link": ("files", lambda h: h.sb.files.link("l", "f")),
    "files.metadata": ("files", lambda h: h.sb.files.metadata("f")),
    "files.set_metadata": ("files", lambda h: h.sb.files.set_metadata("f", mode=0o600)),
    "files.mkdir": ("files", lambda h: h.sb.files.mkdir("d")),
    "files.rename": ("files", lambda h: h.sb.files.rename("f", "d/f")),
    "files.remove": ("files", lambda h: h.sb.files.remove("d/f")),
    "connect": ("run", connect_to_nothing),
    "expose": ("host", lambda h: setattr(h, "port", h.sb.expose(8000).port)),
    "unexpose": ("host", lambda h: on_sandbox("unexpose", port=h.port)(h)),
    "checkpoint": ("checkpoints", lambda h: h.sb.checkpoint()),
    "diff": ("checkpoints", lambda h: h.sb.diff(h.cp)),
    "patch": ("checkpoints files", lambda h: h.sb.patch(h.cp)),
    "restore": ("checkpoints", lambda h: h.sb.restore(h.cp)),
    "fork": ("checkpoints run", lambda h: h.sb.fork()),
    "fork mounts": ("checkpoints run host", lambda h: h.sb.fork(mounts=[ss.Mount(h.host, "/m")])),
    "fork allow": ("checkpoints run network", lambda h: h.sb.fork(allow=["example.com"])),
    "commit": ("images", lambda h: h.in_image.commit("committed")),
    "checkpoints.list": ("checkpoints", lambda h: h.client.checkpoints.list()),
    "checkpoints.get": ("checkpoints", lambda h: h.client.checkpoints.get(h.cp)),
    "checkpoints.diff": ("checkpoints", lambda h: h.client.checkpoints.diff(h.cp, h.cp)),
    "checkpoints.patch": ("checkpoints files", lambda h: h.client.checkpoints.patch(h.cp, h.cp)),
    "checkpoints.read": ("checkpoints files", lambda h: h.client.checkpoints.read(h.cp, "saved")),
    "checkpoints.export": ("checkpoints host", lambda h: h.client.checkpoints.export(h.cp, h.file)),
    "checkpoints.import": ("checkpoints host", lambda h: h.client.checkpoints.import_(h.file)),
    "checkpoints.verify": ("checkpoints", lambda h: h.client.checkpoints.verify()),
    "checkpoints.delete": ("checkpoints", lambda h: h.client.checkpoints.delete(h.cp)),
    "checkpoints.gc": ("checkpoints", lambda h: h.client.checkpoints.gc()),
    "images.pull": ("run", lambda h: h.client.images.pull(f"{h.registry}/app")),
    "images.create": ("images", lambda h: h.client.images.create("empty")),
    "images.list": ("run", lambda h: h.client.images.list()),
    "images.get": ("run", lambda h: h.client.images.get("own")),
    "images.export": ("images host", lambda h: h.client.images.export("own", h.file)),
    "images.import": ("images host", lambda h: h.client.images.import_(h.file, "again")),
    "images.delete": ("images", lambda h: h.client.images.delete("own")),
    "images.gc": ("images", lambda h: h.client.images.gc()),
    "workspaces.list": ("files", lambda h: h.client.workspaces.list()),
    "workspaces.delete": ("files", lambda h: h.client.workspaces.delete("kept")),
    "audit.events": ("audit", lambda h: h.client.audit.events()),
    "close": ("run", lambda h: h.sb.close()),
    "wait_ready": ("operator", by_name("wait_ready")),
    "doctor": ("operator", by_name("doctor")),
    "stats": ("operator", by_name("stats")),
    "metrics": ("operator", by_name("metrics")),
    "policy.check": ("operator", by_name("policy.check", cmd="true")),
    "audit.verify": ("operator", by_name("audit.verify")),
    "pools.add": ("operator", by_name("pools.add", name="p", min=0)),
    "pools.list": ("operator", by_name("pools.list")),
    "pools.remove": ("operator", by_name("pools.remove", name="default")),
    "tenants.create": ("operator", by_name("tenants.create", name="t")),
    "tenants.update": ("operator", by_name("tenants.update", name="acme", sandboxes=None)),
    "tenants.list": ("operator", by_name("tenants.list")),
    "tenants.delete": ("operator", by_name("tenants.delete", name="acme")),
    "tokens.issue": ("operator", by_name("tokens.issue", tenant="acme")),
    "tokens.revoke": ("operator", by_name("tokens.revoke", token="t")),
}


def needing(scope):
    return [name for name, (scopes, _) in OPERATIONS.items() if scope in scopes.split()]


def outcomes(handles, names):
    """Calls each, in the table's order, and gives the class of what it raised, or None."""
    found = {}
    for name in names:
        try:
            OPERATIONS[name][1](handles)
            found[name] = None
        except ss.SandboxError as error:
            found[name] = ss.NotFound if isinstance(error, ss.NotFound) else type(error)
    return found


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    layout = write_image(tmp_path_factory.mktemp("image") / "app", [busybox_layer()])
    with scripted(layout) as server:
        server.layout = layout
        yield server


@pytest.fixture
def rt(make_runtime, registry):
    return make_runtime(images_config(registry.host))


@pytest.fixture
def handles_of(rt, registry, tmp_path):
    """`handles_of(token)` gives that token's handles on things that the tenant acme has."""
    rt.tenants.create("acme", allow=["example.com"], images=[f"{registry.host}/*"])
    owner = rt.client(rt.tokens.issue("acme", SCOPES))
    owner.sandbox(workspace="kept").close()
    owner.images.import_(registry.layout, "own")
    sb, in_image = owner.sandbox(), owner.sandbox(image="own")
    sb.files.write("saved", "")
    things = {"cp": sb.checkpoint(), "host": tmp_path, "file": tmp_path / "exported", "port": 1}
    things["registry"] = registry.host

    def make(token, can_run=True):
        client = rt.client(token)
        handles = SimpleNamespace(client=client, sb=client.get(sb.id), **things)
        handles.in_image = client.get(in_image.id)
        if can_run:
            handles.process = handles.sb.spawn("cat", pty=(24, 80))
            handles.follower = handles.process.follow()
            handles.shell = handles.sb.shell()
        return handles

    return make


def test_the_table_has_every_operation_of_the_core():
    sources = "".join(path.read_text() for path in SOURCE.rglob("*.?pp"))
    declared = set(re.findall(r'\{\s*"([\w.]+)",\s*[\w:]*Scope[\w:]*\s*[,}]', sources))
    assert declared == {name.split()[0] for name in OPERATIONS}


def test_a_token_with_every_scope_can_do_all_but_the_operators_work(rt, handles_of):
    expected = dict.fromkeys(OPERATIONS) | dict.fromkeys(needing("operator"), ss.Forbidden)
    assert outcomes(handles_of(rt.tokens.issue("acme", SCOPES)), OPERATIONS) == expected


@pytest.mark.parametrize("token", ["", None, "guess", "sbx_" + "0" * 64])
def test_without_a_token_there_is_no_handle_to_call_on(rt, token):
    with pytest.raises(
        (ss.Unauthenticated, ss.InvalidArgument) if token is None else ss.Unauthenticated
    ):
        rt.client(token)


def test_identity_needs_no_scope_is_not_logged_and_has_the_logs_token_id(rt):
    rt.tenants.create("acme")
    before = time.time()
    client = rt.client(rt.tokens.issue("acme", [], ttl=100))
    logged = rt.audit.events()
    who = client.identity()
    assert (who.tenant, who.scopes, who.token_id) == ("acme", [], logged[-1].detail["token_id"])
    assert before + 100 <= who.expires <= time.time() + 100
    assert set(rt.identity().scopes) == SCOPES
    assert rt.audit.events() == logged
    assert rt.client(rt.tokens.issue("acme", ttl=None)).identity().expires is None


def test_a_revoked_token_can_do_nothing(rt, handles_of):
    token = rt.tokens.issue("acme", SCOPES)
    handles = handles_of(token)
    rt.tokens.revoke(token)
    assert outcomes(handles, OPERATIONS) == dict.fromkeys(OPERATIONS, ss.Unauthenticated)
    denied = {event.action for event in rt.audit.events(tenant="acme") if event.outcome == "denied"}
    assert denied == {name.split()[0] for name in OPERATIONS}


def test_an_expired_token_can_do_nothing(rt, handles_of):
    # A loaded machine may need a longer life to get the handles in.
    for ttl in (0.5, 3, 20):
        try:
            handles = handles_of(rt.tokens.issue("acme", SCOPES, ttl=ttl))
            break
        except ss.Unauthenticated:
            continue
    time.sleep(ttl)
    assert outcomes(handles, OPERATIONS) == dict.fromkeys(OPERATIONS, ss.Unauthenticated)
    assert handles.sb.state == "running"


@pytest.mark.parametrize("scope", sorted(SCOPES))
def test_a_token_without_the_scope_is_forbidden(rt, handles_of, scope):
    handles = handles_of(rt.tokens.issue("acme", SCOPES - {scope}), can_run=scope != "run")
    names = needing(scope)
    if scope == "run":
        # The only ways to a process or a session are themselves refused.
        ways_in = ("process.get", "session.open")
        behind = ("process.", "follower.", "session.")
        names = [n for n in names if n in ways_in or not n.startswith(behind)]
        handles.process = SimpleNamespace(id="p1")
    assert outcomes(handles, names) == dict.fromkeys(names, ss.Forbidden)


def test_another_tenant_finds_nothing(rt, handles_of):
    theirs = handles_of(rt.tokens.issue("acme", SCOPES))
    rt.tenants.create("rival", images=["*"])
    rival = rt.client(rt.tokens.issue("rival", SCOPES))
    # `get` is the only way to a sandbox's handle, and so to every operation on one.
    handles = SimpleNamespace(**{**vars(theirs), "client": rival})
    by_id = ["get", "claim checkpoint", "workspaces.delete"]
    by_id += [
        f"checkpoints.{method}" for method in ("get", "diff", "patch", "read", "export", "delete")
    ]
    by_id += [f"images.{method}" for method in ("get", "export", "delete")]
    assert outcomes(handles, by_id) == dict.fromkeys(by_id, ss.NotFound)
    for listing in ("sandboxes", "checkpoints.list", "images.list", "workspaces.list"):
        assert OPERATIONS[listing][1](handles) == []
        assert OPERATIONS[listing][1](theirs) != []
    assert {event.tenant for event in rival.audit.events()} == {"rival"}

    handles.sb = rival.sandbox(workspace="kept")
    assert outcomes(handles, ["diff", "restore"]) == {"diff": ss.NotFound, "restore": ss.NotFound}
    assert outcomes(handles, ["process.get"]) == {"process.get": ss.NotFound}
    assert theirs.client.checkpoints.get(theirs.cp) == theirs.cp
