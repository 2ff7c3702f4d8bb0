"""Bad and excessive requests. Each flood is small, and harmless if its bound fails."""

import contextlib
import socket
import struct

import httpx
import pytest
from e2b import Sandbox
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
        head = f"POST /sandboxes HTTP/1.1\r\nHost: a\r\nX-API-Key: {server.key}\r\nContent-Length: {1 << 30}\r\n\r\n"
        client.sendall(head.encode())
        assert client.recv(100).startswith(b"HTTP/1.1 413")
    chunked = server.request("POST", "/sandboxes", content=(b" " * (1 << 20) for _ in range(9)))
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
