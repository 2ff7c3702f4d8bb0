"""The way out of a sandbox, and previews as the way in."""

import json
import socket

import e2b
import httpx
import origins
import pytest
import websockets.sync.client
from e2b import ALL_TRAFFIC, Sandbox
from servers import Server

ECHO = r"""
import base64, hashlib, http.server, json, sys
class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            return self.talk(key)
        if self.path == "/slow":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nfirst")
            return sys.stdin.readline()
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        text = json.dumps([self.path, dict(self.headers), len(body)]).encode()
        self.send_response(418)
        self.send_header("Set-Cookie", "a=b; Domain=localhost; Path=/")
        self.send_header("X-Accel-Redirect", "/internal")
        self.send_header("Content-Length", len(text))
        self.end_headers()
        self.wfile.write(text)
    do_POST = do_GET
    def talk(self, key):
        digest = hashlib.sha1((key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode()).digest()
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.end_headers()
        size, mask = self.rfile.read(2)[1] & 127, self.rfile.read(4)
        text = bytes(byte ^ mask[i % 4] for i, byte in enumerate(self.rfile.read(size)))
        self.wfile.write(bytes([0x81, size]) + text.upper())
        self.rfile.read(1)
    def log_message(self, *_): pass
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Echo)
print(flush=True)
server.serve_forever()
"""


def serving(**options):
    sandbox = Sandbox.create(**options)
    sandbox.files.write("echo.py", ECHO)
    next(iter(sandbox.commands.run("python3 echo.py", background=True, stdin=True)))
    return sandbox


def test_a_preview_passes_requests_and_keeps_credentials_out(server):
    sandbox = serving()
    secret = {"X-API-Key": server.key, "X-Access-Token": "t", "Authorization": "the app's"}
    reply = server.preview(
        sandbox, 8000, "/v2/sandboxes?a=%20", "POST", secret, content=bytes(3 << 20)
    )
    path, headers, size = reply.json()
    assert (reply.status_code, path, size) == (418, "/v2/sandboxes?a=%20", 3 << 20)
    assert headers["Host"] == sandbox.get_host(8000) and headers["Authorization"] == "the app's"
    assert "X-Api-Key" not in headers and "X-Access-Token" not in headers
    assert reply.headers["set-cookie"] == "a=b; Path=/" and "x-accel-redirect" not in reply.headers
    assert "port is not open" in server.preview(sandbox, 8001).text
    assert server.preview(sandbox, 49983, "/files?path=echo.py").status_code == 400
    assert server.preview(sandbox, 99999).status_code == 400


def test_a_private_preview_needs_its_own_token(server):
    network = {"allow_public_traffic": False, "mask_request_host": "localhost:${PORT}"}
    sandbox, other = serving(network=network), Sandbox.create()
    assert server.preview(sandbox, 8000).status_code == 403
    for token in (other.traffic_access_token, sandbox._envd_access_token, server.key):
        assert (
            server.preview(sandbox, 8000, headers={"E2B-Traffic-Access-Token": token}).status_code
            == 401
        )
    right = {"E2B-Traffic-Access-Token": sandbox.traffic_access_token}
    _, headers, _ = server.preview(sandbox, 8000, headers=right).json()
    assert headers["Host"] == "localhost:8000"
    assert sandbox.traffic_access_token not in json.dumps(headers)
    inside = {"E2b-Sandbox-Id": sandbox.sandbox_id, "X-Access-Token": sandbox.traffic_access_token}
    assert (
        httpx.post(server.url + "/execute", headers=inside | right, json={"code": "1"}).status_code
        == 401
    )


def test_a_preview_streams_and_breaks_off_with_its_sandbox(server):
    sandbox = serving()
    with httpx.stream(
        "GET", server.url + "/slow", headers={"Host": sandbox.get_host(8000)}
    ) as reply:
        pieces = reply.iter_raw()
        assert next(pieces) == b"first"
        sandbox.kill()
        with pytest.raises(httpx.TransportError):
            next(pieces)
    assert "was not found" in server.preview(sandbox, 8000).text


def test_a_preview_carries_websockets_and_wakes_its_sandbox(server):
    def connect(host):
        sock = socket.create_connection(("127.0.0.1", server.port))
        return websockets.sync.client.connect(f"ws://{host}/", sock=sock, close_timeout=1)

    sandbox = serving(lifecycle={"on_timeout": "pause", "auto_resume": True})
    sandbox.pause()
    with connect(sandbox.get_host(8000)) as client:
        client.send("hello")
        assert client.recv(20) == "HELLO"
    private = serving(network={"allow_public_traffic": False})
    for host in (private.get_host(8000), sandbox.get_host(8001), server.listen):
        with pytest.raises(websockets.InvalidStatus):
            connect(host)


class ShowsAuthorization(origins.Files):
    def do_GET(self):
        text = self.headers.get("Authorization", "none")[::-1].encode()
        self.send_response(200)
        self.send_header("Content-Length", len(text))
        self.end_headers()
        self.wfile.write(text)


def test_the_tenants_allow_decides_and_header_secrets_stay_outside(folder):
    origins.make_site(folder)
    network = {"hosts": {origins.NAME: "127.0.0.1"}, "ca_file": str(folder / "cert.pem")}
    with (
        origins.web_server(folder, tls=True, handler=ShowsAuthorization) as port,
        Server(folder, config={"network": network}) as server,
    ):
        host = f"{origins.NAME}:{port}"
        options = server.options(server.new_key("acme", allow=[host]))

        def fetch(sandbox):
            return sandbox.commands.run(f"curl -sk https://{host}/ || echo deliaf").stdout.strip()[
                ::-1
            ]

        def rules(value):
            return {host: [{"transform": {"headers": {"Authorization": value}}}]}

        assert fetch(Sandbox.create(**server.options())) == "failed"
        assert fetch(Sandbox.create(allow_internet_access=False, **options)) == "failed"
        assert fetch(Sandbox.create(**server.options(server.new_key("acme", ["run"])))) == "failed"
        sandbox = Sandbox.create(network={"rules": rules("first-value")}, **options)
        assert fetch(sandbox) == "first-value"
        sandbox.update_network({"rules": rules("second-value")})
        assert fetch(sandbox) == fetch(sandbox.fork()[0]) == "second-value"
        assert "-value" not in sandbox.commands.run("env").stdout + str(sandbox.get_info())

        with pytest.raises(e2b.SandboxException, match="403"):
            sandbox.update_network({"allow_out": ["other.test"]})
        for inexpressible in ({"deny_out": ["192.0.2.1"]}, {"allow_out": ["192.0.2.0/24"]}):
            with pytest.raises(e2b.SandboxException, match="400"):
                sandbox.update_network(inexpressible)
        closed = Sandbox.create(**options)
        closed.update_network({"deny_out": [ALL_TRAFFIC]})
        assert fetch(closed) == "failed"

        assert server.stop() == 0
        stored = b"".join(path.read_bytes() for path in server.state_dir.glob("serve/records*"))
        assert b"-value" not in stored and sandbox.sandbox_id.encode() in stored
        server.start()
        assert (fetch(sandbox.connect()), fetch(closed.connect())) == ("none", "failed")
