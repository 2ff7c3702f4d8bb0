"""Real clients send a secret to port 443, with no setting of their own.

test_secrets.py runs this file in namespaces of its own: see private_host.py.
"""

import os
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest
from cell_fixtures import PYTHONS
from guarded_origin import Guard
from image_fixtures import apt_source, made
from origins import NAME, add_npm_package, add_wheel, make_site, proxy_server, web_server
from private_host import private_host  # noqa: F401

import statesandbox as ss

pytestmark = pytest.mark.usefixtures("private_host")

URL = f"https://{NAME}"
PYTHON = PYTHONS / "3.14"

GO = """
package main

import ("io"; "net/http"; "os")

func main() {
    request, _ := http.NewRequest("GET", os.Args[1], nil)
    request.SetBasicAuth("me", os.Getenv("TOKEN"))
    reply, err := http.DefaultClient.Do(request)
    if err != nil { panic(err) }
    io.Copy(os.Stdout, reply.Body)
}
"""

# Each script, and what it prints. $1 is a name that no other run has.
CLIENTS = {
    "curl": (f'curl -sS -H "Authorization: Bearer $TOKEN" {URL}/hello', "hello"),
    "curl, with no variables": (f'env -i curl -sS -u "me:$TOKEN" {URL}/hello', "hello"),
    "wget": (f'wget -qO- --user me --password "$TOKEN" {URL}/hello', "hello"),
    "git": (
        f"""git clone -q https://me:$TOKEN@{NAME}/git/repo/.git clone && cd clone && cat hello
        head -c 2M /dev/urandom >large && git add large
        git -c user.name=test -c user.email=test@example.com commit -qm large
        git push -q origin HEAD:refs/heads/$1 && git ls-remote origin $1 | wc -l""",
        "hello1\n",
    ),
    "pip": (
        f"""{PYTHON}/bin/python -m pip install -q -t site \
            -i https://me:$TOKEN@{NAME}/simple greeting
        PYTHONPATH=site {PYTHON}/bin/python -c 'import greeting'""",
        "from the index\n",
    ),
    "npm": (
        f"""echo '//{NAME}/:_authToken=${{TOKEN}}' >.npmrc
        npm install --silent --no-audit --registry {URL} greeting; node -e 'require("greeting")'""",
        "from the registry\n",
    ),
    "python, and a streamed reply": (
        f"""{PYTHON}/bin/python -c 'if True:
        import os, urllib.request as u
        headers = {{"X-Api-Key": os.environ["TOKEN"]}}
        stream = u.urlopen(u.Request("{URL}/stream", headers=headers))
        print(stream.readline())
        u.urlopen(u.Request("{URL}/release", headers=headers))
        print(stream.read())'""",
        "b'first\\n'\nb'second\\n'\n",
    ),
    "node, and a WebSocket": (
        f"""node --no-warnings --experimental-websocket --input-type=module -e '
        const reply = await fetch("{URL}/hello", {{headers: {{"x-api-key": process.env.TOKEN}}}});
        console.log(await reply.text());
        const socket = new WebSocket("wss://{NAME}/socket", process.env.TOKEN);
        socket.onopen = () => socket.send(process.env.TOKEN);
        socket.onmessage = (event) => console.log(event.data === process.env.TOKEN)'""",
        "hello\ntrue\n",
    ),
    "go": (f"/opt/go/client {URL}/hello", "hello"),
}


@pytest.fixture(scope="module")
def site(private_host, tmp_path_factory, need):  # noqa: F811
    need("git", "openssl", "curl", "wget", "node", "npm")
    site = make_site(tmp_path_factory.mktemp("site"))
    add_wheel(site)
    add_npm_package(site, URL)
    guard = Guard()
    with web_server(site, tls=True, port=443, handler=guard.handler):
        yield site, guard


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Mounts of the clients that neither the system nor the apt repository has."""
    if not shutil.which("go") or not PYTHON.exists():
        pytest.skip("needs Go, and the Python that `./dev test python` installs")
    if subprocess.run(["node", "--experimental-websocket", "-e", "0"], check=False).returncode != 0:
        pytest.skip("needs a Node with WebSockets, which 20.10 added")
    folder = tmp_path_factory.mktemp("go")
    (folder / "client.go").write_text(GO)
    build = ["go", "build", "-gcflags=all=-N -l", "client.go"]
    subprocess.run(build, cwd=folder, env={**os.environ, "CGO_ENABLED": "0"}, check=True)
    return [ss.Mount(folder, "/opt/go"), ss.Mount(PYTHON, PYTHON)]


def try_clients(sb, guard):
    for client, (script, printed) in CLIENTS.items():
        guard.seen.clear()
        result = sb.run(["bash", "-ec", script, client, secrets.token_hex(4)])
        assert (result.stdout, result.denied) == (printed, []), (client, result.stderr)
        assert guard.token in guard.seen[-1]
        assert "sbx_secret" not in "".join(guard.seen)


@pytest.mark.parametrize("way", ["direct", "proxy"])
def test_clients_authenticate(make_runtime, site, programs, way):
    folder, guard = site
    heads = []
    with proxy_server(heads) as port:
        network = {"ca_file": folder / "cert.pem", "upstream_proxy": f"http://127.0.0.1:{port}"}
        if way == "direct":
            network["hosts"] = {NAME: "127.0.0.1"}
        token = {"TOKEN": ss.Secret(guard.token, [NAME])}
        sb = make_runtime({"network": network}).sandbox(
            allow=[NAME], secrets=token, mounts=programs
        )
        try_clients(sb, guard)
    assert bool(heads) == (way == "proxy")
    assert guard.token.encode() not in b"".join(heads)


def test_in_an_image_apt_and_nginx_share_port_80_and_clients_authenticate(
    make_runtime, site, programs, debian_image
):
    folder, guard = site
    hosts = {NAME: "127.0.0.1", "apt.test": "127.0.0.1"}
    rt = make_runtime({"network": {"ca_file": folder / "cert.pem", "hosts": hosts}})
    rt.images.import_(debian_image, "debian:test")
    node, npm = (Path(shutil.which(name)).resolve() for name in ("node", "npm"))
    mounts = [ss.Mount(node, "/usr/local/bin/node"), ss.Mount(npm.parents[1], "/opt/npm")]
    sb = rt.sandbox(
        image="debian:test",
        pull="never",
        allow=list(hosts),
        secrets={"TOKEN": ss.Secret(guard.token, [NAME])},
        mounts=[*programs, *mounts],
    )
    with web_server(made("apt"), port=80):
        sb.files.write("/etc/apt/sources.list", apt_source(80, "apt.test"))
        sb.run("apt-get update && apt-get install -y nginx && service nginx start", check=True)
        # ca-certificates makes the system's bundle anew.
        sb.run("apt-get update && apt-get install -y ca-certificates curl git wget", check=True)
    assert "Welcome to nginx" in sb.run("curl -sS localhost").stdout
    sb.run("ln -s /opt/npm/bin/npm-cli.js /usr/local/bin/npm", check=True)
    try_clients(sb, guard)
