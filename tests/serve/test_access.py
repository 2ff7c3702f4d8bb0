"""Who may do what: every route against every wrong credential, and a tenant's limits."""

import concurrent.futures
import contextlib
import json
import re
import sqlite3
import struct

import e2b
import httpx
import pytest
from e2b import Sandbox, Template
from servers import ALL_SCOPES, Server, eventually

from statesandbox.serve.routes import ROUTES

ANYONE, OPERATOR, KEY, OWNED, INSIDE = "anyone", "operator", "key", "owned", "inside"
TICKET = "ticket"
OWN = "/statesandbox/v1"
PROCESS, FILES = "/process.Process/", "/filesystem.Filesystem/"

# With KEY another tenant is served, but sees nothing of the owner's. With OWNED it gets 404.
TABLE = {
    ("GET", "/health"): ANYONE,
    ("GET", OWN + "/openapi.json"): ANYONE,
    ("GET", "/metrics"): OPERATOR,
    ("POST", "/sandboxes"): KEY,
    ("POST", "/v2/sandboxes"): KEY,
    ("GET", "/sandboxes"): KEY,
    ("GET", "/v2/sandboxes"): KEY,
    ("GET", "/snapshots"): KEY,
    ("GET", OWN + "/checkpoints"): KEY,
    ("GET", "/sandboxes/{id}"): OWNED,
    ("DELETE", "/sandboxes/{id}"): OWNED,
    ("POST", "/sandboxes/{id}/connect"): OWNED,
    ("POST", "/v2/sandboxes/{id}/connect"): OWNED,
    ("POST", "/sandboxes/{id}/timeout"): OWNED,
    ("POST", "/sandboxes/{id}/pause"): OWNED,
    ("PUT", "/sandboxes/{id}/paused-retention"): OWNED,
    ("PUT", "/sandboxes/{id}/network"): OWNED,
    ("POST", "/sandboxes/{id}/fork"): OWNED,
    ("GET", "/sandboxes/{id}/metrics"): OWNED,
    ("POST", "/sandboxes/{id}/snapshots"): OWNED,
    ("POST", "/v3/templates"): KEY,
    ("GET", "/templates"): KEY,
    ("GET", "/v2/templates"): KEY,
    ("GET", "/templates/{template}/files/{hash}"): KEY,
    ("PUT", "/templates/uploads/{ticket}"): TICKET,
    ("POST", "/v2/templates/{template}/builds/{build}"): OWNED,
    ("GET", "/templates/{template}/builds/{build}/status"): OWNED,
    ("GET", "/templates/{template}/builds/{build}/logs"): OWNED,
    ("GET", "/templates/aliases/{name}"): OWNED,
    ("GET", "/v2/templates/{template}"): OWNED,
    ("GET", "/templates/{template}/builds"): OWNED,
    ("GET", "/templates/{template}/tags"): OWNED,
    ("POST", "/templates/tags"): OWNED,
    ("DELETE", "/templates/tags"): OWNED,
    ("DELETE", "/templates/{template}"): OWNED,
    ("POST", OWN + "/sandboxes/{id}/checkpoints"): OWNED,
    ("POST", OWN + "/sandboxes/{id}/restore"): OWNED,
    ("POST", OWN + "/sandboxes/{id}/diff"): OWNED,
    ("POST", OWN + "/sandboxes/{id}/patch"): OWNED,
    ("DELETE", OWN + "/checkpoints/{checkpoint}"): OWNED,
    ("GET", "/files"): INSIDE,
    ("POST", "/files"): INSIDE,
    ("POST", "/execute"): INSIDE,
    ("POST", "/contexts"): INSIDE,
    ("GET", "/contexts"): INSIDE,
    ("DELETE", "/contexts/{context}"): INSIDE,
    ("POST", "/contexts/{context}/restart"): INSIDE,
    **{
        ("POST", PROCESS + name): INSIDE
        for name in (
            "Start",
            "Connect",
            "List",
            "Update",
            "SendInput",
            "StreamInput",
            "SendSignal",
            "CloseStdin",
        )
    },
    **{
        ("POST", FILES + name): INSIDE
        for name in (
            "Stat",
            "MakeDir",
            "Move",
            "Remove",
            "ListDir",
            "WatchDir",
            "CreateWatcher",
            "GetWatcherEvents",
            "RemoveWatcher",
        )
    },
}


def test_the_table_has_every_route():
    assert sorted(TABLE) == sorted((route.method, route.path) for route in ROUTES)


def test_the_openapi_file_has_every_route_of_our_own(server):
    paths = httpx.get(server.url + OWN + "/openapi.json").json()["paths"]
    described = {
        (method.upper(), path) for path in paths for method in paths[path] if method != "parameters"
    }
    assert described == {each for each in TABLE if each[1].startswith(OWN)} | {
        ("GET", "/health"),
        ("GET", "/metrics"),
    }


class Cast:
    """An owner's things, and everyone's credentials for them."""

    def __init__(self, server):
        self.client = httpx.Client(base_url=server.url, timeout=30)
        owner, revoked = server.new_key("owner"), server.new_key("owner")
        # Not even the scope `host` may help another tenant.
        other = server.new_key("other", [*ALL_SCOPES, "host"])
        self.sandbox = Sandbox.create(**server.options(owner))
        id = self.sandbox.sandbox_id
        saved = server.request("POST", f"{OWN}/sandboxes/{id}/checkpoints", owner).json()
        self.snapshot = self.sandbox.create_snapshot().snapshot_id
        built = Template.build(Template().from_template("base"), "owned", **server.options(owner))
        # The URL is this route's credential, and the revoked key's is the one that is tried.
        upload = server.request("GET", "/templates/owned/files/a", revoked).json()["url"]
        self.names = {
            "id": id,
            "template": built.template_id,
            "build": built.build_id,
            "name": "owned",
            "hash": "a",
            "ticket": upload.rpartition("/")[2],
            "checkpoint": saved["id"],
            "context": "python",
        }
        self.credentials = {
            "none": {},
            "wrong": self.headers("e2b_" + "0" * 64, "0" * 64, "0" * 64),
            "revoked": self.of(revoked, Sandbox.connect(id, **server.options(revoked))),
            "other": self.of(other, Sandbox.create(**server.options(other))),
            "owner": self.of(owner, self.sandbox),
        }
        assert self.ask("GET", "/contexts", "revoked").status_code == 200
        with server.operator() as runtime:
            runtime.tokens.revoke(revoked)
        eventually(lambda: self.ask("GET", "/sandboxes", "revoked").status_code == 401)

    @staticmethod
    def headers(key, access, traffic):
        return {
            "X-API-Key": key,
            "Authorization": f"Bearer {key}",
            "X-Access-Token": access,
            "E2B-Traffic-Access-Token": traffic,
        }

    def of(self, key, sandbox):
        return self.headers(key, sandbox._envd_access_token, sandbox.traffic_access_token)

    def ask(self, method, path, who, inside=True):
        headers = {
            **self.credentials[who],
            **({"E2b-Sandbox-Id": self.names["id"]} if inside else {}),
        }
        url = path.format(**self.names)
        return self.client.request(method, url, headers=headers, json=self.body(path))

    def body(self, path):
        """One that is valid, where another would be refused before its owner is asked for."""
        if path == "/templates/tags":
            return {"target": "owned", "name": "owned", "tags": ["default"]}
        return {"name": "theirs", "fromTemplate": "base"} if "/templates" in path else None


@pytest.fixture(scope="module")
def cast(shared_server):
    made = Cast(shared_server)
    yield made
    assert made.sandbox.is_running()


@pytest.mark.parametrize(("route", "kind"), TABLE.items(), ids=[" ".join(each) for each in TABLE])
def test_a_route_is_closed_to_wrong_credentials(cast, route, kind):
    replies = {
        who: cast.ask(*route, who, kind == INSIDE) for who in ("none", "wrong", "revoked", "other")
    }
    other = replies.pop("other")
    assert [each.status_code for each in replies.values()] == [200 if kind == ANYONE else 401] * 3
    if kind in (KEY, ANYONE):
        assert other.status_code not in (401, 403, 500, 501)
        owners = [cast.snapshot, *(cast.names[name] for name in ("id", "template", "checkpoint"))]
        assert not any(each in other.text for each in owners)
    else:
        assert other.status_code == (404 if kind == OWNED else 401)
    if kind == INSIDE and route[0] != "DELETE":
        assert cast.ask(*route, "owner").status_code not in (401, 403, 500, 501, 502)


def test_a_sandboxs_health_is_its_owners_alone(cast):
    statuses = [cast.ask("GET", "/health", who).status_code for who in cast.credentials]
    assert statuses == [401, 401, 401, 401, 204]


def test_another_tenant_cannot_start_from_the_owners_files(server, cast):
    other = cast.credentials["other"]["X-API-Key"]
    for name in (cast.snapshot, "owned", cast.names["template"], cast.names["checkpoint"]):
        with pytest.raises(e2b.SandboxException, match="404"):
            Sandbox.create(name, api_key=other)
    theirs = Sandbox.create(api_key=other).sandbox_id
    since = {"checkpoint": cast.names["checkpoint"]}
    assert (
        server.request("POST", f"{OWN}/sandboxes/{theirs}/restore", other, json=since).status_code
        == 404
    )


def test_the_operator_has_metrics(server):
    Sandbox.create().pause()
    key = (server.state_dir / "serve/metrics-key").read_text().strip()
    text = httpx.get(server.url + "/metrics", headers={"Authorization": f"Bearer {key}"}).text
    assert 'statesandbox_served_sandboxes{state="paused"} 1\n' in text
    assert re.search(r"(?m)^statesandbox_pool_hits_total", text)
    assert httpx.get(server.url + "/health").json() == {"ok": True}


def test_nothing_that_a_client_sends_reaches_the_host(server, folder):
    (folder / "private").write_text("the host's")
    key = server.new_key("trusted", [*ALL_SCOPES, "host"])
    mount = {"source": str(folder), "target": "/host"}
    asked = {
        "directory": str(folder),
        "mounts": [mount],
        "host_ports": [server.port],
        "tools": ["go"],
    }
    made = server.request("POST", "/v2/sandboxes", key, json={**asked, "origin": asked}).json()
    with server.operator() as runtime:
        [claim] = eventually(lambda: runtime.audit.events(tenant="trusted", action="claim"))
    assert claim.detail["metadata"] == {"e2b.id": made["sandboxID"]}
    assert not any(claim.detail.get(name) for name in asked)
    with pytest.raises(e2b.FileNotFoundException):
        Sandbox.connect(made["sandboxID"], api_key=key).files.read(str(folder / "private"))
    assert (
        server.request("POST", "/v2/sandboxes", key, json={"templateID": str(folder)}).status_code
        == 404
    )


def test_scopes_quotas_policy_and_audit_apply(server):
    full = server.new_key("limited", sandboxes=1)
    sandbox = Sandbox.create(api_key=full)
    with pytest.raises(e2b.RateLimitException, match="sandboxes"):
        Sandbox.create(api_key=full)
    with pytest.raises(e2b.SandboxException, match="miner"):
        sandbox.commands.run("xmrig --help")
    sandbox.commands.run(f"echo {full}")
    narrow = Sandbox.connect(sandbox.sandbox_id, api_key=server.new_key("limited", ["run"]))
    for call in (lambda: narrow.files.read(".bashrc"), narrow.fork, narrow.create_snapshot):
        with pytest.raises(e2b.SandboxException, match="scope"):
            call()
    assert narrow.commands.run("pwd", user="root").stdout == "/root\n"
    with server.operator() as runtime:
        events = eventually(
            lambda: (found := runtime.audit.events("limited", action="spawn"))[2:] and found
        )
    assert events[0].outcome == "denied"
    assert "echo [token]" in json.dumps(events[1].detail)


def test_a_tenant_with_no_caps_is_held_to_its_pools_limits(server):
    with pytest.raises(e2b.SandboxException, match=r"400: memory.*2048 MB"):
        Sandbox.create(memory_mb=2049)
    capped = server.new_key("capped", max_memory="3G")
    assert Sandbox.create(memory_mb=3072, api_key=capped).get_info().memory_mb == 3072
    with pytest.raises(e2b.RateLimitException, match="max_memory"):
        Sandbox.create(memory_mb=3073, api_key=capped)


def frame(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def test_revoking_a_key_ends_its_streams_and_its_sandboxes(server):
    stays, goes = server.new_key("revoking"), server.new_key("revoking")
    shared = Sandbox.create(api_key=stays)
    created, resumed = Sandbox.create(api_key=goes), Sandbox.create(api_key=stays)
    resumed.pause(keep_memory=False)
    Sandbox.connect(resumed.sandbox_id, api_key=goes)
    guest = Sandbox.connect(shared.sandbox_id, api_key=goes)
    command = guest.commands.run("read; head -c 9000000 /dev/zero", background=True, stdin=True)
    url = guest.download_url(".bashrc")
    headers = {
        "E2b-Sandbox-Id": shared.sandbox_id,
        "X-Access-Token": guest._envd_access_token,
        "Content-Type": "application/connect+json",
    }
    with (
        httpx.stream(
            "POST", server.url + FILES + "WatchDir", headers=headers, content=frame({}), timeout=20
        ) as watch,
        concurrent.futures.ThreadPoolExecutor() as pool,
        server.operator() as runtime,
    ):
        waiting = pool.submit(command.wait)
        runtime.tokens.revoke(goes)
        assert isinstance(waiting.exception(20), e2b.AuthenticationException)
        assert b'"code":"unauthenticated"' in watch.read()
    assert httpx.get(url).status_code == 401
    eventually(lambda: resumed.get_info().state == e2b.SandboxState.PAUSED)
    eventually(lambda: not Sandbox.kill(created.sandbox_id, api_key=stays))
    # The command is the sandbox's, and the other key's client can still see it through.
    shared.commands.send_stdin(command.pid, "\n")
    eventually(lambda: not shared.commands.list())


def test_a_tenant_that_is_made_again_inherits_nothing(server):
    old = Sandbox.create(api_key=server.new_key("reborn"))
    snapshot = old.create_snapshot("kept")
    old.pause(keep_memory=False)
    with server.operator() as runtime:
        runtime.tenants.delete("reborn")
    key = server.new_key("reborn")
    assert (
        Sandbox.list(api_key=key).next_items()
        == Sandbox.list_snapshots(api_key=key).next_items()
        == []
    )
    with pytest.raises(e2b.SandboxException, match="404"):
        Sandbox.create(snapshot.snapshot_id, api_key=key)


def test_a_key_that_is_revoked_before_its_body_arrives_does_nothing(server):
    stays, goes = server.new_key("late"), server.new_key("late")
    sandbox = Sandbox.create(api_key=stays)

    def body():
        yield b'{"timeout":'
        with server.operator() as runtime:
            runtime.tokens.revoke(goes)
        eventually(lambda: server.request("GET", "/sandboxes", goes).status_code == 401)
        yield b"0}"

    path = f"/sandboxes/{sandbox.sandbox_id}/timeout"
    assert server.request("POST", path, goes, content=body()).status_code == 401
    assert sandbox.is_running()


def test_a_time_when_keys_cannot_be_checked_loses_no_sandbox(folder):
    with (
        Server(folder) as server,
        contextlib.closing(sqlite3.connect(server.state_dir / "control.db")) as db,
    ):
        sandbox = Sandbox.create(**server.options())
        db.execute("ALTER TABLE tokens RENAME TO aside")
        eventually(lambda: server.request("GET", "/sandboxes").status_code == 503)
        db.execute("ALTER TABLE aside RENAME TO tokens")
        eventually(lambda: server.request("GET", "/sandboxes").status_code == 200)
        assert sandbox.commands.run("echo alive").stdout == "alive\n"
