"""Bad and excessive requests. Each flood is small, and harmless if its bound fails."""

import contextlib
import select
import socket
import ssl
import struct

import httpx
import pytest
import websockets.sync.client
from e2b import Sandbox
from registries import make_certificate
from servers import Server


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"{", "JSON"),
        (b"[]", "object"),
        (b'{"timeout": -1}', "timeout"),
        (b'{"timeout": 1e400}', "timeout"),
        (b'{"metadata": {"a": 1}}', "metadata.a"),
        (b'{"metadata": {"a": "%s"}}' % (b"x" * 20000), "16 KiB"),
        (b'{"envVars": {"A\\u0000": "x"}}', "env"),
        (b'{"envVars": {"A": "\\ud800"}}', "JSON"),
        (b'{"network": {"denyIn": []}}', "network.denyIn"),
        (b'{"network": {"maskRequestHost": "a\\r\\nb: c"}}', "maskRequestHost"),
        (
            b'{"network": {"rules": {"a.test": [{"transform": {"headers": {"A": ["hush"]}}}]}}}',
            "headers.A",
        ),
        (b"[" * 100_000, "JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_named(server, body, words):
    reply = server.request("POST", "/v2/sandboxes", content=body)
    assert (reply.status_code, reply.json()["code"]) == (400, 400)
    assert words in reply.json()["message"] and "hush" not in reply.text
    assert server.request("GET", "/v2/sandboxes").json() == []


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=x", "nextToken=!", "state=up", "startedAfter=x"]
)
def test_a_bad_query_is_named(server, query):
    reply = server.request("GET", f"/v2/sandboxes?{query}")
    assert reply.status_code == 400 and query.partition("=")[0] in reply.json()["message"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\0\0",
        struct.pack(">BI", 0, 1 << 31),
        struct.pack(">BI", 1, 2) + b"{}",
        struct.pack(">BI", 0, 2) + b"{}",
    ],
)
def test_a_bad_frame_is_an_invalid_argument(server, body):
    sandbox = Sandbox.create()
    headers = {
        "E2b-Sandbox-Id": sandbox.sandbox_id,
        "X-Access-Token": sandbox._envd_access_token,
        "Content-Type": "application/connect+json",
    }
    reply = httpx.post(server.url + "/process.Process/Start", headers=headers, content=body)
    assert reply.content[0] == 2 and b'"code":"invalid_argument"' in reply.content


def test_a_large_body_is_refused_before_it_is_sent(server):
    with connect(server) as client:
        head = f"POST /sandboxes HTTP/1.1\r\nHost: a\r\nX-API-Key: {server.key}\r\n"
        head += "Content-Length: 1000000000\r\n\r\n"
        client.sendall(head.encode())
        assert client.recv(100).startswith(b"HTTP/1.1 413")
    chunked = server.request("POST", "/sandboxes", content=(b" " * (1 << 20) for _ in range(2)))
    assert chunked.status_code == 413


def test_a_large_head_is_refused(server):
    with connect(server) as client, contextlib.suppress(ConnectionError):
        client.sendall(b"GET /health HTTP/1.1\r\nHost: a\r\nA: " + b"a" * 70_000 + b"\r\n\r\n")
        assert client.recv(100)[:12] in (b"HTTP/1.1 431", b"HTTP/1.1 400")


def test_a_route_that_is_lacking_is_not_taken_for_something_gone(server):
    assert server.request("GET", "/sandboxes/a/logs").status_code == 501
    assert httpx.post(server.url + "/process.Process/Other").json()["code"] == "unimplemented"


def test_idle_connections_and_failed_logins_are_bounded(folder):
    with (
        Server(folder, "--behind-proxy") as server,
        connect(server) as silent,
        connect(server) as slow,
    ):
        slow.sendall(b"GET /health HTTP/1.1\r\n")
        unseen_key = server.new_key("acme")
        with httpx.Client(base_url=server.url) as client:

            def attempt(key, address="192.0.2.1"):
                headers = {"X-API-Key": key, "X-Forwarded-For": f"{key}, {address}"}
                return client.get("/sandboxes", headers=headers).status_code

            failures = next(n for n in range(3000) if attempt(f"e2b_{n:064x}") == 429)
            assert failures >= 200
            assert attempt("e2b_0", "192.0.2.2") == 401
            assert attempt(unseen_key) == 200
        assert silent.recv(1) == slow.recv(1) == b""


def test_a_body_of_very_many_values_is_refused_but_text_may_have_commas(server):
    reply = server.request("POST", "/sandboxes", json={"network": {"allowOut": [0] * 6000}})
    assert (reply.status_code, "values" in reply.text) == (413, True)
    text = '\\",' * 6000
    assert Sandbox.create(envs={"A": text}).commands.run('printf %s "$A"').stdout == text


PINGER = """
import base64, hashlib, re, socket
server = socket.create_server(("127.0.0.1", 8000))
print(flush=True)
client = server.accept()[0]
key = re.search(rb"(?i)websocket-key: (\\S+)", client.recv(9999))[1]
digest = base64.b64encode(hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
client.sendall(b"HTTP/1.1 101 \\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\n")
client.sendall(b"Sec-WebSocket-Accept: %s\\r\\n\\r\\n" % digest)
client.sendall((bytes([0x89, 125]) + bytes(125)) * 400_000)
input()
"""


def expect_dropped(server, program):
    sandbox = Sandbox.create()
    sandbox.files.write("app.py", program)
    next(iter(sandbox.commands.run("python3 app.py", background=True, stdin=True)))
    url = f"ws://{sandbox.get_host(8000)}/"
    with (
        websockets.sync.client.connect(url, sock=connect(server)) as visitor,
        pytest.raises(websockets.ConnectionClosed),
    ):
        visitor.recv(30)


def test_a_sandbox_that_pings_and_never_reads_is_dropped(server):
    expect_dropped(server, PINGER)


def test_handshakes_that_do_not_finish_give_way(folder):
    make_certificate(folder)
    tls = ["--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"]
    with Server(folder, *tls) as server, contextlib.ExitStack() as stack:
        silent = [stack.enter_context(connect(server)) for _ in range(300)]
        trust = ssl.create_default_context(cafile=folder / "cert.pem")
        assert httpx.get(server.url + "/health", verify=trust).status_code == 200
        assert silent[0].recv(1) == b""
        silent[-1].setblocking(False)
        with pytest.raises(BlockingIOError):
            silent[-1].recv(1)


def test_a_query_of_very_many_parameters_is_refused(server):
    assert "parameters" in server.request("GET", "/snapshots?" + "a&" * 101).json()["message"]


def test_a_body_in_tiny_chunks_arrives_whole_and_lets_others_in(server):
    sandbox, content = Sandbox.create(), bytes(range(200)) * 500
    target = sandbox.upload_url("f").removeprefix(server.url)
    head = f"POST {target} HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
    with connect(server) as uploader, connect(server) as other:
        uploader.sendall(head + b"".join(b"1\r\n%c\r\n" % byte for byte in content) + b"0\r\n\r\n")
        answered = 0
        while not select.select([uploader], [], [], 0)[0]:
            other.sendall(b"GET /absent HTTP/1.1\r\nHost: a\r\n\r\n")
            while not other.recv(9999).endswith(b"}"):
                pass
            answered += 1
        assert uploader.recv(100).startswith(b"HTTP/1.1 200")
    # Its 600 KB are 146 slices, but only three of the reads that asyncio makes.
    assert answered > 20
    assert sandbox.files.read("f", format="bytes") == content


def test_a_message_in_endless_empty_fragments_is_dropped(server):
    pings = "(bytes([0x89, 125]) + bytes(125)) * 400_000"
    expect_dropped(server, PINGER.replace(pings, "bytes([1, 0]) + bytes(40_000)"))
