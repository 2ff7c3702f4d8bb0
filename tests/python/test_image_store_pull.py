"""Pulls from a real registry, and from one that misbehaves."""

import asyncio
import contextlib
import json
import os
import random
import select
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from image_fixtures import file, layer, write_image
from origins import tcp_server
from registries import (
    BCRYPT,
    LOGIN,
    NAME,
    PASSWORD,
    REFRESH_TOKEN,
    USER,
    docker_registry,
    images_config,
    make_certificate,
    manifest_of,
    scripted,
    skopeo,
    stored_files,
    token_issuer,
)

import statesandbox as ss
from statesandbox import aio

LARGE = random.Random(1).randbytes(300_000)


@pytest.fixture(autouse=True)
def docker_config(tmp_path, monkeypatch):
    """The path of this test's config.json, so that the user's own is never read."""
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    return tmp_path / "config.json"


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    layers = [layer(file("lower", "1")), layer(file("large", LARGE))]
    return write_image(tmp_path_factory.mktemp("layout") / "app", layers, User="app", Cmd=["sh"])


@pytest.fixture(scope="module")
def real(tmp_path_factory, layout):
    """docker-registry four times over. Each has `private:1` and `public:1`."""
    folder = tmp_path_factory.mktemp("registry")
    make_certificate(folder)
    (folder / "htpasswd").write_text(f"{USER}:{BCRYPT}\n")
    with contextlib.ExitStack() as stack:
        issuer = stack.enter_context(scripted(script=token_issuer(folder), tls=folder))
        token = {"realm": f"https://{issuer.host}/token", "service": NAME, "issuer": "tests"}
        kinds = {
            "plain": {},
            "tls": {"tls": True},
            "basic": {"auth": {"htpasswd": {"realm": "r", "path": f"{folder}/htpasswd"}}},
            "token": {
                "tls": True,
                "auth": {"token": {**token, "rootcertbundle": f"{folder}/cert.pem"}},
            },
        }
        hosts = {k: stack.enter_context(docker_registry(folder, **v)) for k, v in kinds.items()}
        for name in ("private:1", "public:1"):
            push(layout, f"{hosts['plain']}/{name}")
        ca_file = str(folder / "cert.pem")
        config = images_config(hosts["plain"], hosts["basic"], network={"ca_file": ca_file})
        yield SimpleNamespace(**hosts, ca_file=ca_file, config=config)


def push(layout, name, *options):
    skopeo("copy", "--dest-tls-verify=false", *options, f"oci:{layout}", f"docker://{name}")


@pytest.fixture
def server(layout):
    with scripted(layout) as started:
        started.name = f"{started.host}/app:1"
        started.large = manifest_of(layout)["layers"][1]["digest"]
        yield started


@pytest.fixture
def rt(make_runtime, server):
    return make_runtime(images_config(server.host))


def asked_for(server, digest):
    return [request for request in server.requests if digest in request.path]


@pytest.mark.parametrize(
    ("options", "layer_type"),
    [
        ([], "tar+gzip"),
        (["--format=v2s2"], "tar.gzip"),
        (["--dest-compress-format=zstd"], "tar+zstd"),
    ],
)
def test_each_format_is_pulled_by_tag_and_digest(
    make_runtime, real, state_dir, tmp_path, options, layer_type
):
    repository = f"{real.plain}/{layer_type.replace('+', '-')}"
    layout = write_image(tmp_path / "image", [layer(file("f", layer_type))], WorkingDir="/w")
    push(layout, repository, *options)
    inspect = ["inspect", "--tls-verify=false", f"docker://{repository}"]
    (listed,) = json.loads(skopeo(*inspect, "--raw"))["layers"]
    assert listed["mediaType"].endswith(layer_type)

    rt = make_runtime(real.config)
    image = rt.images.pull(repository)
    assert (image.name, image.workdir, image.size) == (f"{repository}:latest", "/w", listed["size"])
    assert (image.digest, image.created) == (json.loads(skopeo(*inspect))["Digest"], 1_700_000_000)
    assert [path.read_text() for path in state_dir.glob("images/layers/*/*/f")] == [layer_type]
    assert rt.images.pull(f"{repository}@{image.digest}").id == image.id
    with pytest.raises(ss.NotFound, match=r":absent.*404 MANIFEST_UNKNOWN"):
        rt.images.pull(f"{repository}:absent")


def test_tls_is_checked_and_plain_http_must_be_listed(make_runtime, real, monkeypatch):
    rt = make_runtime(images_config())
    with pytest.raises(ss.SandboxError, match="ca_file"):
        rt.images.pull(f"{real.tls}/public:1")
    with pytest.raises(ss.SandboxError, match="`insecure`"):
        rt.images.pull(f"{real.plain}/public:1")
    assert make_runtime(real.config).images.pull(f"{real.tls}/public:1").user == "app"
    monkeypatch.setenv("SSL_CERT_FILE", real.ca_file)
    assert rt.images.pull(f"{real.tls}/public:1").user == "app"


@pytest.mark.parametrize("kind", ["basic", "token"])
def test_credentials_are_needed_and_never_shown(make_runtime, real, state_dir, kind):
    rt = make_runtime(real.config)
    name = f"{getattr(real, kind)}/private:1"
    with pytest.raises(ss.Unauthenticated, match="no credentials"):
        rt.images.pull(name)
    with pytest.raises(ss.Unauthenticated, match="given as `auth`") as refused:
        rt.images.pull(name, auth=(USER, PASSWORD + "!"))
    with pytest.raises(ss.InvalidArgument, match="auth") as malformed:
        rt.images.pull(name, auth={"username": USER, "password": [PASSWORD]})
    image = rt.images.pull(name, auth=(USER, PASSWORD))

    pulls = rt.audit.events(action="images.pull")
    assert [event.outcome for event in pulls] == ["error", "error", "ok"]
    assert pulls[-1].detail == {"name": name, "digest": image.digest}
    written = [
        path.read_text()
        for path in (*state_dir.glob("audit/*"), *state_dir.glob("tenants/*/images/*"))
    ]
    everything = "".join([*written, str(refused.value), str(malformed.value)])
    assert "hunter2" not in everything and LOGIN[:12] not in everything


def test_a_public_image_needs_only_an_anonymous_token(make_runtime, real, docker_config):
    docker_config.write_text('{"credsStore": "absent"}')
    rt = make_runtime(real.config)
    assert rt.images.pull(f"{real.token}/public:1").cmd == ["sh"]
    with pytest.raises(ss.Unauthenticated, match=r"docker-credential-absent.* not on the PATH"):
        rt.images.pull(f"{real.token}/private:1")


def test_dockers_configuration_gives_credentials(make_runtime, real, docker_config, monkeypatch):
    answers = {"login": (USER, PASSWORD), "refresh": ("<token>", REFRESH_TOKEN)}
    for name, (user, secret) in answers.items():
        helper = docker_config.with_name(f"docker-credential-{name}")
        answer = json.dumps({"Username": user, "Secret": secret})
        helper.write_text(
            f'#!/bin/sh\n[ "$1 $(cat)" = "get {real.token}" ] && printf %s \'{answer}\'\n'
        )
        helper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{docker_config.parent}:{os.environ['PATH']}")
    rt = make_runtime(real.config)
    name = f"{real.token}/private:1"
    for config in [
        {"auths": {real.token: {"auth": LOGIN}}},
        {"auths": {f"https://{real.token}/v1/": {"username": USER, "password": PASSWORD}}},
        {"auths": {real.token: {"auth": "MDAwOg==", "identitytoken": REFRESH_TOKEN}}},
        {"auths": {real.token: {}}, "credsStore": "login"},
        {"credsStore": "absent", "credHelpers": {real.token: "refresh"}},
    ]:
        docker_config.write_text(json.dumps(config, indent=1), "utf-8-sig")
        assert rt.images.pull(name).name == name
    docker_config.write_text(json.dumps({"auths": {real.basic: {"auth": LOGIN}}}))
    with pytest.raises(ss.Unauthenticated, match="gives none for it"):
        rt.images.pull(name)
    docker_config.write_text('{"auths": {"a": {"password": "hunter2\n')
    with pytest.raises(ss.InvalidArgument, match=r"config\.json") as broken:
        rt.images.pull(name)
    assert "hunter2" not in str(broken.value)


def test_a_mirror_is_asked_instead_with_its_own_credentials(make_runtime, server, docker_config):
    server.script = lambda r: (
        not r.headers["Authorization"] and r.answer(401, WWW_Authenticate="Basic")
    )
    docker_config.write_text(json.dumps({"auths": {server.host: {"auth": LOGIN}}}))
    config = images_config(server.host, mirrors={"docker.io": f"{server.host}/hub"})
    # Were the mirror passed over, the pull would still stay on the loopback.
    config["network"]["upstream_proxy"] = f"http://{server.host}"
    assert make_runtime(config).images.pull("python:3", auth=("bob", "hub")).name == "python:3"
    assert server.requests[0].path == "/v2/hub/library/python/manifests/3"
    assert {r.headers["Authorization"] for r in server.requests} == {None, f"Basic {LOGIN}"}


def test_the_upstream_proxy_and_pinned_names_are_obeyed(make_runtime, real):
    port = int(real.tls.partition(":")[2])
    asked = []

    def tunnel(client):
        asked.append(client.recv(4096).decode())
        with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([client, far], [], [])[0][0]).recv(65536):
                (far if ready is client else client).sendall(data)

    with tcp_server(tunnel) as proxy:
        network = {"ca_file": real.ca_file, "upstream_proxy": f"http://u:p%40@127.0.0.1:{proxy}"}
        make_runtime(images_config(network=network)).images.pull(f"{NAME}:{port}/public:1")
        assert asked[0].startswith(f"CONNECT {NAME}:{port} ")
        assert "Proxy-Authorization: Basic dTpwQA==" in asked[0]
        asked.clear()
        network["hosts"] = {NAME: "127.0.0.1"}
        make_runtime(images_config(network=network)).images.pull(f"{NAME}:{port}/private:1")
        assert asked == []


def test_credentials_follow_a_redirect_only_to_the_same_origin(make_runtime, rt, server, layout):
    with scripted(layout) as storage:

        def script(request):
            if not request.headers["Authorization"]:
                return request.answer(401, WWW_Authenticate='Basic realm="r"')
            if request.path.startswith("/v2/"):
                return request.answer(302, Location=f"/moved{request.path}")
            if server.large in request.path:
                return request.answer(307, Location=f"http://{storage.host}{request.path}?sig=s3")

        server.script = script
        with pytest.raises(ss.InvalidArgument, match=f"{storage.host}.*plain HTTP") as refused:
            rt.images.pull(server.name, auth=(USER, PASSWORD))
        assert "sig=" not in str(refused.value) and storage.requests == []

        # Nor is the other host's own challenge answered.
        rt = make_runtime(images_config(server.host, storage.host))
        storage.script = lambda r: r.answer(
            401, WWW_Authenticate=f'Bearer realm="http://{storage.host}"'
        )
        with pytest.raises(ss.Unauthenticated, match=storage.host):
            rt.images.pull(server.name, auth=(USER, PASSWORD))
        storage.script = None
        rt.images.pull(server.name, auth=(USER, PASSWORD))
        assert [request.headers["Authorization"] for request in storage.requests] == [None, None]


def test_a_realm_or_redirect_that_is_not_allowed_is_refused(rt, server, tmp_path):
    with scripted() as other:
        for status, headers, expected in [
            (401, {"WWW_Authenticate": f'Bearer realm="http://{other.host}/"'}, "plain HTTP"),
            (401, {"WWW_Authenticate": "Bearer"}, "not a URL"),
            (302, {"Location": f"file://{tmp_path}/config.json"}, "scheme"),
            (302, {"Location": "/again"}, "too many redirects"),
        ]:
            server.script = lambda request, s=status, h=headers: request.answer(s, **h)
            with pytest.raises(ss.SandboxError, match=expected):
                rt.images.pull(server.name, auth=(USER, PASSWORD))
        assert other.requests == []


def test_a_token_that_runs_out_is_replaced(rt, server):
    issued = []

    def script(request):
        if request.path.startswith("/token"):
            issued.append(f"t{len(issued)}")
            return request.answer(200, {"token": issued[-1]})
        good = ["Bearer t1"] if server.large in request.path else ["Bearer t0", "Bearer t1"]
        if request.headers["Authorization"] not in good:
            return request.answer(
                401, WWW_Authenticate=f'Bearer realm="http://{server.host}/token"'
            )

    server.script = script
    rt.images.pull(server.name)
    assert issued == ["t0", "t1"]


@pytest.mark.parametrize("resumes", [True, False])
def test_a_busy_registry_and_a_broken_connection_are_tried_again(rt, server, resumes):
    def script(request):
        data, tries = server.blob(request), len(asked_for(server, request.path))
        if tries == 1 and "/manifests/" in request.path:
            return request.answer(429 if resumes else 503)
        if server.large in request.path and tries == 1:
            return request.answer(200, data[:100_000], length=len(data))
        if server.large in request.path and resumes:
            return request.answer(206, data[100_000:])

    server.script = script
    seen = []
    image = rt.images.pull(server.name, on_progress=seen.append)
    assert [r.headers["Range"] for r in asked_for(server, server.large)] == [None, "bytes=100000-"]
    assert (seen[-1].phase, seen[-1].done, seen[-1].total) == (
        "pull",
        2 * image.size,
        2 * image.size,
    )


def test_tries_come_to_an_end(make_runtime, server):
    rt = make_runtime(images_config(server.host, stall_timeout=0.05))
    server.script = lambda request: request.answer(429, Retry_After="3600")
    with pytest.raises(ss.Busy, match="429"):
        rt.images.pull(server.name)
    server.script = lambda request: not request.rfile.read(1)
    with pytest.raises(TimeoutError, match="stalled"):
        rt.images.pull(server.name)
    assert len(server.requests) == 1 + 5


def test_wrong_bytes_are_refused_and_leave_nothing(rt, server, layout, state_dir):
    config = manifest_of(layout)["config"]["digest"]
    for digest, change, expected in [
        (server.large, lambda data: data.replace(LARGE[:8], b"tampered"), "wrong digest"),
        (server.large, lambda data: data + bytes(1 << 20), "wrong size"),
        (server.large, lambda data: data[:-512], "wrong size"),
        (config, lambda data: data.replace(b'"app"', b'"bad"'), "wrong digest"),
    ]:
        server.script = lambda r, d=digest, c=change: (
            d in r.path and r.answer(200, c(server.blob(r)))
        )
        with pytest.raises(ss.Corrupt, match=f"{digest} has the {expected}"):
            rt.images.pull(server.name)
    server.script = lambda request: request.answer(200, manifest_of(layout) | {"another": 1})
    with pytest.raises(ss.Corrupt, match="wrong digest"):
        rt.images.pull(f"{server.host}/app@{config}")
    server.script = lambda request: request.answer(200, b" " * (5 << 20))
    with pytest.raises(ss.InvalidArgument, match="manifest is larger than 4 MiB"):
        rt.images.pull(server.name)
    assert stored_files(state_dir) == []


def test_an_index_gives_this_platform(rt, server, layout):
    (ours,) = json.loads((layout / "index.json").read_text())["manifests"]
    config = manifest_of(layout)["config"]["digest"].replace(":", "/")
    platform = json.loads((layout / "blobs" / config).read_text())
    entries = [
        {**ours, "digest": server.large, "platform": {"os": "linux", "architecture": "s390x"}}
    ]
    index = {"schemaVersion": 2, "manifests": entries}
    server.script = lambda request: request.path.endswith("/1") and request.answer(200, index)
    with pytest.raises(ss.Unsupported, match="linux/s390x"):
        rt.images.pull(server.name)
    entries.append({**ours, "platform": {key: platform[key] for key in ("os", "architecture")}})
    assert rt.images.pull(server.name).digest == ours["digest"]


def test_a_layer_too_large_for_the_limit_or_the_disk_is_not_fetched(make_runtime, server):
    with pytest.raises(ss.InvalidArgument, match=f"{server.large[:19]}.*max_layer_size"):
        make_runtime(images_config(server.host, max_layer_size="100K")).images.pull(server.name)
    with pytest.raises(ss.SandboxError, match="disk_floor"):
        make_runtime({**images_config(server.host), "disk_floor": 1 << 50}).images.pull(server.name)
    assert asked_for(server, server.large) == []


def test_layers_come_side_by_side_and_only_once(rt, server, layout):
    layers = [entry["digest"] for entry in manifest_of(layout)["layers"]]
    both = threading.Barrier(2, timeout=20)
    server.script = lambda r: r.path.endswith(tuple(layers)) and both.wait() < 0
    rt.images.pull(server.name)
    rt.images.pull(server.name.rpartition(":")[0] + ":2")
    assert [len(asked_for(server, digest)) for digest in layers] == [1, 1]
    # Another repository need only offer them.
    server.script = lambda r: r.path.endswith(tuple(layers)) and r.answer(200, b"not read")
    assert rt.images.pull(f"{server.host}/another:2").user == "app"


def stall_halfway(server):
    """The large layer stops until its client goes."""

    def script(request):
        if server.large in request.path:
            request.answer(200, server.blob(request)[:1000], length=len(server.blob(request)))
            return not request.rfile.read(1)

    server.script = script


def test_a_cancelled_pull_ends_at_once_and_leaves_nothing(server, state_dir, eventually):
    stall_halfway(server)

    async def main():
        async with aio.Runtime(state_dir, images_config(server.host)) as rt:
            pull = asyncio.ensure_future(rt.images.pull(server.name))
            await asyncio.to_thread(
                eventually, lambda: list(state_dir.glob("scratch/*/*/*/upper/lower"))
            )
            pull.cancel()
            await asyncio.to_thread(eventually, lambda: not stored_files(state_dir), 5)
            assert await rt.images.list() == []

    asyncio.run(main())


def test_a_killed_pull_leaves_nothing(make_runtime, server, state_dir, host_python, eventually):
    stall_halfway(server)
    config = images_config(server.host)
    child = host_python(f"ss.Runtime(config={config}).images.pull({server.name!r})")
    eventually(lambda: list(state_dir.glob("scratch/*/*/*/upper/lower")))
    child.kill()
    child.wait()
    eventually(lambda: make_runtime(config) and not stored_files(state_dir))
    server.script = None
    assert make_runtime(config).images.pull(server.name).user == "app"


def test_processes_that_pull_at_once_share_one_download(server, host_python, eventually):
    def script(request):
        if server.large in request.path:
            eventually(lambda: len(asked_for(server, "/manifests/")) == 3)
            time.sleep(0.1)

    server.script = script
    code = f"print(ss.Runtime(config={images_config(server.host)}).images.pull({server.name!r}).id)"
    outputs = [child.communicate() for child in [host_python(code) for _ in range(3)]]
    assert outputs == [outputs[0]] * 3 and outputs[0][0].startswith("sha256:")
    assert len(asked_for(server, server.large)) == 1


def test_a_tenant_pulls_only_what_its_patterns_match(rt, server):
    rt.tenants.create("acme", images=[f"{server.host}/app:1*"], storage="1K")
    client = rt.client(rt.tokens.issue("acme", ["run"]))
    with pytest.raises(ss.Forbidden, match="`images`"):
        client.images.pull(f"{server.host}/app:2")
    assert server.requests == []
    assert rt.images.list() == [] and [client.images.pull(server.name)] == rt.images.list()
    events = rt.audit.events(tenant="acme", action="images.pull")
    assert [event.outcome for event in events] == ["denied", "ok"]


def test_a_tenants_pull_does_not_replace_what_the_operator_made(rt, server, busybox_image):
    made = rt.images.import_(busybox_image, server.name)
    rt.tenants.create("acme", images=["*"])
    client = rt.client(rt.tokens.issue("acme", ["run"]))
    assert client.images.pull(server.name) == made and server.requests == []
    assert rt.images.pull(server.name) != made


def tenant_of(rt, name, **settings):
    rt.tenants.create(name, images=["*"], **settings)
    return rt.client(rt.tokens.issue(name, ["run", "images", "host"]))


def test_a_pull_reuses_only_what_its_tenant_can_see(rt, server, layout):
    tenant_of(rt, "acme").images.import_(layout, "mine")
    rival = tenant_of(rt, "rival")
    for withheld in (manifest_of(layout)["config"]["digest"], server.large):
        server.script = lambda request, d=withheld: d in request.path and request.answer(404)
        with pytest.raises(ss.NotFound, match=withheld):
            rival.images.pull(server.name)
    # Nor does it take the operator's, which would then be every tenant's under that name.
    rt.images.import_(layout, "shared")
    for puller in (rt, rival):
        with pytest.raises(ss.NotFound, match=server.large):
            puller.images.pull(server.name)
    assert rival.images.pull(server.name, auth=(USER, PASSWORD)).user == "app"


def test_a_manifest_cannot_borrow_another_repositorys_blobs(rt, server, layout):
    rt.images.pull(f"{server.host}/private:1")
    for withheld in (manifest_of(layout)["config"]["digest"], server.large):
        server.script = lambda request, d=withheld: d in request.path and request.answer(404)
        with pytest.raises(ss.NotFound, match=withheld):
            rt.images.pull(f"{server.host}/public:1")
        assert rt.images.pull(f"{server.host}/private:2").user == "app"
    server.script = None
    assert rt.images.pull(f"{server.host}/public:1").user == "app"


def test_what_a_tenants_own_login_pulls_is_its_own_and_charged(rt, server, tmp_path):
    login = (USER, PASSWORD)
    with pytest.raises(ss.QuotaExceeded):
        tenant_of(rt, "small", storage="100K").images.pull(server.name, auth=login)
    assert asked_for(server, server.large) == []
    acme = tenant_of(rt, "acme", storage="400K")
    assert [acme.images.pull(server.name, auth=login)] == acme.images.list()
    assert rt.images.list() == [] == tenant_of(rt, "rival").images.list()
    with pytest.raises(ss.QuotaExceeded):
        acme.images.import_(write_image(tmp_path / "b", [layer(file("f", LARGE[1:]))]), "other")


def test_a_trickle_comes_to_an_end(make_runtime, server):
    def script(request):
        if server.large in request.path:
            request.answer(200, length=1 << 20)
            for _ in range(50):
                request.wfile.write(bytes(1024))
                time.sleep(0.2)
            return True

    server.script = script
    with pytest.raises(TimeoutError, match="too slow"):
        make_runtime(images_config(server.host, stall_timeout=0.3)).images.pull(server.name)


def test_a_slow_registry_holds_two_of_a_tenants_pulls_and_no_others(
    make_runtime, server, layout, eventually
):
    release = threading.Event()
    server.script = lambda request: server.large in request.path and not release.wait(10)
    with scripted(layout) as honest, ThreadPoolExecutor() as threads:
        rt = make_runtime(images_config(server.host, honest.host))
        acme = tenant_of(rt, "acme")
        slow = [threads.submit(acme.images.pull, server.name) for _ in range(2)]
        eventually(lambda: len(asked_for(server, "/manifests/")) == 2)
        eventually(lambda: asked_for(server, server.large))
        with pytest.raises(ss.Busy, match="2 pulls"):
            acme.images.pull(f"{honest.host}/app:1")
        with pytest.raises(ss.Busy, match="run gc again"):
            acme.images.gc()
        claim = threads.submit(acme.sandbox, image=f"{honest.host}/app:2", user="0")
        image = tenant_of(rt, "rival").images.pull(f"{honest.host}/app:1")
        assert len(asked_for(server, server.large)) == 1 and not any(x.done() for x in slow)
        release.set()
        assert [each.result().id for each in slow] == [image.id] * 2
        assert claim.result().options["image"] == f"{honest.host}/app:2"
        assert acme.images.pull(image.name) == image


def test_an_https_registry_cannot_name_a_plain_token_service(make_runtime, real, server):
    with scripted(tls=Path(real.ca_file).parent) as secure:
        rt = make_runtime(images_config(server.host, network={"ca_file": real.ca_file}))
        secure.script = lambda request: request.answer(
            401, WWW_Authenticate=f'Bearer realm="HTTP://{server.host}/token"'
        )
        with pytest.raises(ss.InvalidArgument, match="token service"):
            rt.images.pull(f"{secure.host}/app:1", auth=(USER, PASSWORD))
    assert server.requests == []


def test_a_tenant_is_told_nothing_of_the_operators_logins(rt, server, docker_config):
    server.script = lambda request: request.answer(401, WWW_Authenticate="Basic")
    acme, messages = tenant_of(rt, "acme"), []
    for text in ("{}", json.dumps({"auths": {server.host: {"auth": LOGIN}}}), "{"):
        docker_config.write_text(text)
        with pytest.raises(ss.Unauthenticated) as refused:
            acme.images.pull(server.name)
        messages.append(str(refused.value))
    assert messages[0] == messages[1] and "config.json" not in "".join(messages)


def test_a_claim_pulls_as_told_and_a_checkpoint_only_its_own_image(
    make_runtime, busybox_image, layout, tmp_path
):
    with scripted(busybox_image) as server, scripted(layout) as moved:
        config, name = images_config(server.host, moved.host), f"{server.host}/busybox:1"
        rt = make_runtime(config)
        with pytest.raises(ss.NotFound, match="pull it or import it"):
            rt.sandbox(image=name, pull="never")
        for pull, asked in [("missing", 1), ("missing", 1), ("never", 1), ("always", 2)]:
            sb = rt.sandbox(image=name, pull=pull)
            assert len(asked_for(server, "/manifests/")) == asked
        assert len(rt.audit.events(action="images.pull")) == 2
        sb.run("echo saved >/note", check=True)
        rt.checkpoints.export(sb.checkpoint(), tmp_path / "bundle")

        with ss.Runtime(tmp_path / "elsewhere", config) as other:
            saved = other.checkpoints.import_(tmp_path / "bundle")
            server.script = lambda request: request.answer(200, moved.blob(request))
            with pytest.raises(ss.NotFound, match="now leads to another image"):
                other.sandbox(checkpoint=saved)
            assert other.images.list() == []
            server.script = None
            assert other.sandbox(checkpoint=saved).run("cat /note").stdout == "saved\n"
