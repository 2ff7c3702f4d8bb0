"""Network tests that own ports 53, 80 and 443, and so need namespaces of their own.

test_network.py runs this file in new network and mount namespaces, from which nothing can leave.
"""

import fcntl
import socket
import socketserver
import struct

import pytest
from origins import CLIENTS, NAME, PINNED, fetch, make_site, proxy_server, running, web_server
from private_host import private_host  # noqa: F401

SIOCSIFADDR = 0x8916

pytestmark = pytest.mark.usefixtures("private_host")


@pytest.fixture(scope="module")
def site(private_host, tmp_path_factory, need):  # noqa: F811
    need("git", "openssl", "curl")
    site = make_site(tmp_path_factory.mktemp("site"))
    with web_server(site, port=80), web_server(site, tls=True, port=443):
        yield site


@pytest.fixture
def queries():
    """What the host's DNS server is asked. It knows only loop.test, which is 127.0.0.1."""
    asked = []

    def answer(request, client, _):
        packet, udp = request
        question = packet[12 : packet.index(0, 12) + 5]
        asked.append(question)
        known = question.startswith(b"\4loop\4test\0")
        record = b""
        if known and question.endswith(b"\0\1\0\1"):
            record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton("127.0.0.1")
        header = struct.pack(">5H", 0x8180 if known else 0x8183, 1, bool(record), 0, 0)
        udp.sendto(packet[:2] + header + question + record, client)

    with running(socketserver.UDPServer(("127.0.0.1", 53), answer)):
        yield asked


@pytest.fixture
def sb(make_runtime):
    return make_runtime(PINNED).sandbox(allow=[NAME, "loop.test"])


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_with_an_empty_environment_reaches_the_origin(sb, site, need, client, scheme):
    need(client.split()[0])
    result = fetch(sb, site, client, f"{scheme}://{NAME}")
    assert (result.stdout, result.denied) == ("hello", []), result.stderr


def test_a_wrong_server_name_or_host_is_refused(sb, site):
    tls = sb.run(f"curl -sSk --connect-to other.test:443:{NAME}:443 https://other.test/hello")
    assert "access denied" in tls.stderr
    assert tls.denied == ["other.test:443"]
    http = sb.run(f"curl -sS -H 'Host: other.test' http://{NAME}/hello")
    assert http.stdout == "sandbox network: other.test:80: the HTTP request's host is not allowed\n"
    assert http.denied == ["other.test:80"]


def test_an_ip_literal_leads_nowhere(make_runtime, site):
    """The server has an address for documentation, given to this namespace's own loopback."""
    address = "192.0.2.1"
    with socket.socket() as control:
        request = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(address))
        fcntl.ioctl(control, SIOCSIFADDR, request)
    with socket.create_server((address, 80)):
        sb = make_runtime({"network": {"hosts": {NAME: address}}}).sandbox(allow=[NAME])
        assert sb.run(f"exec 3<>/dev/tcp/{NAME}/80").ok
        assert "Network is unreachable" in sb.run(f"exec 3<>/dev/tcp/{address}/80").stderr
    assert "Connection refused" in sb.run("exec 3<>/dev/tcp/127.0.0.1/80").stderr


def test_no_query_leaves_for_a_name_that_is_not_allowed(sb, site, queries):
    refused = sb.run("curl -sS http://secret.other.test/")
    assert "Could not resolve host" in refused.stderr
    assert refused.denied == ["secret.other.test"]
    # An allowed name shows that this server would have heard.
    sb.run("curl http://loop.test/")
    assert {question[:-4] for question in queries} == {b"\4loop\4test\0"}


def test_a_name_that_resolves_to_loopback_is_refused(sb, site, queries):
    result = sb.run("curl -sS http://loop.test/hello")
    assert result.stdout.endswith("loop.test:80: the name resolves to a loopback address\n")
    assert result.denied == ["loop.test:80"]


def test_the_upstream_proxy_gets_credentials_that_the_sandbox_cannot_find(
    make_runtime, site, queries
):
    heads = []
    with proxy_server(heads) as port:
        rt = make_runtime({"network": {"upstream_proxy": f"http://me:secret@loop.test:{port}"}})
        sb = rt.sandbox(allow=[NAME])
        assert fetch(sb, site, "curl", f"https://{NAME}").stdout == "hello"
    assert heads[0].startswith(b"CONNECT origin.test:443 HTTP/1.1\r\n")
    assert b"Proxy-Authorization: Basic bWU6c2VjcmV0\r\n" in heads[0]
    visible = sb.run("env; cat /proc/[0-9]*/{environ,cmdline} /etc/*.conf /etc/gitconfig").stdout
    assert "HOME=" in visible
    assert "me:secret" not in visible + str(rt.audit.events()) + str(rt.doctor())


SERVE_EVERYWHERE = """
import http.server, socket, sys, threading
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 53))
for port in (53, 80, 443):
    server = http.server.HTTPServer(("", port), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever).start()
print("serving", flush=True)
"""


@pytest.mark.parametrize("order", ["server first", "relay first", "allowed later"])
def test_a_server_inside_has_any_port_whatever_is_allowed(make_runtime, site, order):
    sb = make_runtime(PINNED).sandbox(allow=[] if order == "allowed later" else [NAME])
    sb.files.write("hello", "inside")
    if order == "relay first":
        assert fetch(sb, site, "curl", f"http://{NAME}").stdout == "hello"
    sb.spawn(["python3", "-c", SERVE_EVERYWHERE]).expect("serving", timeout=60)
    if order == "allowed later":
        sb.update(allow=[NAME])
    for url in (f"http://{NAME}", f"https://{NAME}"):
        assert fetch(sb, site, "curl", url).stdout == "hello"
    for url in ("http://localhost", "http://localhost:443", "http://sandbox:53"):
        assert fetch(sb, site, "curl", url).stdout == "inside"
    # Its own server does not stand in for a port that is not allowed.
    assert fetch(sb, site, "curl", f"http://{NAME}:53").denied == [f"{NAME}:53"]
