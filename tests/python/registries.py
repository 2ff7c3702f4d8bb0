"""Registries on the loopback: Debian's docker-registry, and one that a test scripts."""

import base64
import contextlib
import copy
import http.server
import json
import os
import re
import shutil
import ssl
import subprocess
import tempfile
import time
import urllib.parse
from pathlib import Path
from types import SimpleNamespace

import pytest
from origins import Server, running

USER, PASSWORD = "alice", "hunter2:é"
BCRYPT = "$2b$04$zDwPeDQA1TTDDTMvD5CSKuIpeWJNQHWozIbM42TYjxvP1q2o5KEDq"  # of PASSWORD
LOGIN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
REFRESH_TOKEN = "refresh me&more"
NAME = "registry.test"


def tool(name, *arguments, **options):
    """Runs a program that the test needs, and gives its output."""
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *map(str, arguments)], capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def skopeo(*arguments):
    return tool("skopeo", "--insecure-policy", *arguments)


def images_config(*insecure, network=None, **images):
    """A runtime's configuration with no pool, which takes those hosts for plain HTTP."""
    return {
        "pools": {"default": {"min": 0, "max": 0}},
        "images": {"insecure": list(insecure), **images},
        "network": network or {},
    }


def make_certificate(folder):
    """key.pem and cert.pem, for NAME and the loopback. They sign tokens too."""
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={NAME} -keyout key.pem -out cert.pem"
    names = f"subjectAltName=DNS:{NAME},IP:127.0.0.1"
    tool("openssl", *request.split(), "-addext", names, cwd=folder)


@contextlib.contextmanager
def docker_registry(folder, tls=False, auth=None):
    """Gives its "host:port". Those of one folder share their images."""
    if not shutil.which("docker-registry"):
        pytest.skip("docker-registry is not installed")
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "storage")}},
        "http": {"addr": "127.0.0.1:0"},
    }
    if tls:
        config["http"]["tls"] = {"certificate": f"{folder}/cert.pem", "key": f"{folder}/key.pem"}
    if auth:
        config["auth"] = auth
    with tempfile.TemporaryDirectory() as own:
        Path(own, "config.yml").write_text(json.dumps(config))
        log = Path(own, "log")
        with log.open("w") as output:
            server = subprocess.Popen(
                ["docker-registry", "serve", f"{own}/config.yml"],
                stdout=output,
                stderr=output,
                env={"PATH": os.environ["PATH"], "OTEL_TRACES_EXPORTER": "none"},
            )
        try:
            while not (address := re.search(r"listening on (127\.0\.0\.1:\d+)", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.01)
            yield address[1]
        finally:
            server.kill()
            server.wait()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", length=None, **headers):
        """With a `length` past the body's, the connection then breaks."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(length or len(body)))
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = bool(length)
        return True

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        with contextlib.suppress(ConnectionError):
            self.server.state.serve(self)

    do_POST = do_GET


@contextlib.contextmanager
def scripted(layout=None, script=None, tls=None):
    """Serves a layout's first image under any name, unless `script(request)` answers first.

    Gives its `host`, the `script`, which may be replaced, and the `requests` so far. `tls` is the
    folder of a certificate.
    """

    def blob(request):
        wanted = request.path.partition("?")[0].rpartition("/")[2]
        if not wanted.startswith("sha256:"):
            wanted = json.loads((layout / "index.json").read_text())["manifests"][0]["digest"]
        return (layout / "blobs" / wanted.replace(":", "/")).read_bytes()

    def serve(request):
        # A copy, since one handler serves all of a connection's requests.
        state.requests.append(copy.copy(request))
        if not (state.script and state.script(request)):
            request.answer(200, blob(request))

    server = Server(("127.0.0.1", 0), Handler)
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tls / "cert.pem", tls / "key.pem")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    state = server.state = SimpleNamespace(script=script, requests=[], serve=serve, blob=blob)
    with running(server) as port:
        state.host = f"127.0.0.1:{port}"
        yield state


def token_issuer(folder):
    """A script that gives USER a token for any scope, and anyone else one for `public`."""

    def encode(value):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    def issue(request):
        asked = dict(urllib.parse.parse_qsl(request.body or request.path.partition("?")[2]))
        proof = request.headers["Authorization"] or asked.get("refresh_token")
        if proof not in (None, f"Basic {LOGIN}", REFRESH_TOKEN):
            return request.answer(401, {"errors": [{"code": proof, "message": proof}]})
        kind, name, action = asked["scope"].split(":")
        access = [{"type": kind, "name": name, "actions": [action]}]
        now = int(time.time())
        claims = {"iss": "tests", "aud": asked["service"], "nbf": now - 60, "exp": now + 600}
        claims["access"] = access if proof or name == "public" else []
        certificate = "".join((folder / "cert.pem").read_text().splitlines()[1:-1])
        signed = (
            encode({"typ": "JWT", "alg": "RS256", "x5c": [certificate]}) + b"." + encode(claims)
        )
        signature = tool("openssl", "dgst", "-sha256", "-sign", folder / "key.pem", input=signed)
        key = "access_token" if request.body else "token"
        return request.answer(200, {key: (signed + b"." + encode(signature)).decode()})

    return issue


def stored_files(state_dir):
    """The blobs, layers, records and drafts of a state directory."""
    patterns = ("images/blobs/*/*", "images/layers/*/*", "tenants/*/images/*", "scratch/*/image-*")
    return sorted(path for pattern in patterns for path in state_dir.glob(pattern))


def manifest_of(layout):
    digest = json.loads((layout / "index.json").read_text())["manifests"][0]["digest"]
    return json.loads((layout / "blobs" / digest.replace(":", "/")).read_text())
