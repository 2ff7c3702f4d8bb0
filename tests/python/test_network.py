"""The controlled network, against servers on the host's loopback."""

import hashlib
import os
import re
import socket
import urllib.request
from pathlib import Path

import pytest
from origins import NAME, PINNED, add_npm_package, add_wheel, make_site, tcp_server, web_server
from private_host import run_privately

import statesandbox as ss

pytestmark = pytest.mark.isolation


@pytest.fixture
def rt(make_runtime):
    return make_runtime(PINNED)


@pytest.fixture
def site(tmp_path, need):
    need("git", "openssl")
    return make_site(tmp_path)


def connect(sb, host, port):
    return sb.run(f"exec 3<>/dev/tcp/{host}/{port}", timeout=30)


def test_real_clients_on_ports_80_and_443(need, tmp_path):
    run_privately(need, "private_internet.py", tmp_path)


def test_pip_installs_from_an_allowed_index(rt, site, need):
    need("pip")
    add_wheel(site)
    with web_server(site, tls=True) as port, rt.sandbox(allow=[f"{NAME}:{port}"]) as sb:
        sb.files.write("ca.pem", (site / "cert.pem").read_bytes())
        sb.run(f"pip install --cert ca.pem -i https://{NAME}:{port}/simple greeting", check=True)
        assert sb.run("python3 -c 'import greeting'").stdout == "from the index\n"


def test_npm_installs_from_an_allowed_registry(rt, site, need):
    need("npm")
    with web_server(site) as port, rt.sandbox(allow=[f"{NAME}:{port}"]) as sb:
        add_npm_package(site, f"http://{NAME}:{port}")
        sb.run(f"npm install --no-audit --registry http://{NAME}:{port} greeting", check=True)
        assert sb.run(["node", "-e", "require('greeting')"]).stdout == "from the registry\n"


def test_a_greeting_a_50_mib_upload_and_a_half_close_lose_nothing(rt, eventually):
    def serve(client):
        client.sendall(b"ready\n")
        client.sendall(hashlib.sha256(client.makefile("rb").read()).digest())

    code = f"""if True:
        import hashlib, os, socket, sys
        server = socket.create_connection(("{NAME.upper()}.", int(sys.argv[1])))
        replies, data = server.makefile("rb"), os.urandom(50 << 20)
        assert replies.readline() == b"ready\\n"
        server.sendall(data)
        server.shutdown(socket.SHUT_WR)
        assert replies.read() == hashlib.sha256(data).digest()
    """
    with tcp_server(serve) as port, rt.sandbox(allow=[f"{NAME}:{port}"]) as sb:
        assert sb.run(["python3", "-c", code, str(port)], check=True).denied == []
        (event,) = eventually(lambda: rt.audit.events(sandbox=sb.id, action="network.connect"))
    assert event["detail"]["destination"] == f"{NAME}:{port}"
    assert event["detail"]["bytes_sent"] == 50 << 20
    assert event["detail"]["bytes_received"] == 6 + 32


def test_another_name_and_another_port_are_refused_and_reported(rt):
    with rt.sandbox(allow=[NAME]) as sb:
        name = connect(sb, "other.test", 80)
        assert "Name or service not known" in name.stderr
        assert name.denied == ["other.test"]
        port = connect(sb, NAME, 22)
        assert "Connection refused" in port.stderr
        assert port.denied == [f"{NAME}:22"]
        assert sb.run("true").denied == []
    events = rt.audit.events(sandbox=sb.id, action="network.refuse")
    assert {(e["detail"]["destination"], e["detail"]["reason"]) for e in events} == {
        ("other.test", "the name is not allowed"),
        (f"{NAME}:22", "the port is not allowed"),
    }
    assert re.search(r'blocked_total\{.*reason="network".*\} (.*)', rt.metrics())[1] == str(
        sum(e["detail"]["count"] for e in events)
    )


def test_every_kind_of_step_reports_its_refusals(rt):
    with rt.sandbox(allow=[NAME]) as sb:
        assert sb.spawn("getent hosts a.test").wait().denied == ["a.test"]
        assert sb.shell().run("getent hosts b.test").denied == ["b.test"]
        assert sb.run_code("import socket; socket.gethostbyname('c.test')").denied == ["c.test"]


def test_a_fork_has_its_parents_allowlist(rt):
    with tcp_server(lambda client: client.sendall(b"hello")) as port:
        with rt.sandbox(allow=[f"{NAME}:{port}"]) as parent:
            child = parent.fork()
        assert child.run(f"cat </dev/tcp/{NAME}/{port}").stdout == "hello"


def test_an_allowlist_keeps_the_warm_hit(rt):
    rt.wait_ready(timeout=30)
    assert rt.sandbox(allow=[NAME]).warm


def test_a_url_is_refused_with_the_right_spelling(rt):
    with pytest.raises(ss.InvalidArgument, match=r'allow: .* write "example\.com"'):
        rt.sandbox(allow=["https://example.com/simple/"])


def test_a_tenant_gets_no_more_than_its_bound_and_scopes(rt):
    rt.tenants.create("acme", allow=["*.example.com"])
    client = rt.client(rt.tokens.issue("acme", scopes=["run", "network"]))
    sb = client.sandbox(allow=["api.example.com"])
    assert sb.run("getent hosts api.example.com").ok
    for options in [{"allow": ["example.com"]}, {"allow": ["*"]}, {"host_ports": [8000]}]:
        with pytest.raises(ss.Forbidden):
            client.sandbox(**options)
    with pytest.raises(ss.Forbidden):
        sb.expose(8000)
    with pytest.raises(ss.Forbidden):
        rt.client(rt.tokens.issue("acme")).sandbox(allow=["api.example.com"])


def test_only_the_listed_host_port_is_reached(rt):
    def greet(client):
        client.sendall(b"hello")

    with tcp_server(greet) as listed, tcp_server(greet) as other:
        sb = rt.sandbox(host_ports=[listed])
        assert sb.run(f"cat </dev/tcp/host.internal/{listed}").stdout == "hello"
        assert connect(sb, "host.internal", other).denied == [f"host.internal:{other}"]
        assert "Connection refused" in connect(sb, "127.0.0.1", listed).stderr


def test_an_exposed_server_is_open_to_the_host_and_to_no_other_sandbox(rt):
    sb = rt.sandbox()
    sb.files.write("index.html", "preview")
    sb.spawn("python3 -u -m http.server 8000").expect("Serving", timeout=60)
    forward = sb.expose(8000)
    assert forward.url == f"http://127.0.0.1:{forward.port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(forward.url) as page:
        assert page.read() == b"preview"

    other = rt.sandbox(allow=[NAME])
    for port in [8000, forward.port]:
        for host in ["localhost", NAME]:
            assert "Connection refused" in connect(other, host, port).stderr

    forward.close()
    assert Path("/proc/net/tcp").read_text().count(f":{forward.port:04X} 00000000:0000 0A") == 0


def test_a_host_port_can_be_chosen(sb):
    forward = sb.expose(8000)
    with pytest.raises(OSError, match=f"host port {forward.port}: .* in use"):
        sb.expose(8001, forward.port)
    forward.close()
    assert sb.expose(8001, host_port=forward.port).port == forward.port


def test_a_sandbox_cannot_hold_on_to_the_hosts_neighbour_table(rt):
    """A socket that is bound to the device takes any address for a neighbour's."""
    code = """if True:
        import socket
        udp = socket.socket(type=socket.SOCK_DGRAM)
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
        for i in range(100):
            udp.sendto(b"", (f"192.0.2.{i + 1}", 9))
    """
    sb = rt.sandbox(allow=[NAME])
    sb.run(["python3", "-c", code], check=True)
    # The kernel takes back such entries whenever it needs room, and counts no permanent one.
    states = sb.run("ip -4 neighbour show nud all dev eth0", check=True).stdout.splitlines()
    assert {line.split()[-1] for line in states} == {"NOARP", "PERMANENT"}


def test_closing_a_sandbox_ends_its_forwards(sb):
    sb.spawn("python3 -u -m http.server 8000").expect("Serving", timeout=60)
    port = sb.expose(8000).port
    with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert client.recv(4) == b"HTTP"
    sb.close()
    assert f":{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text()
    with pytest.raises(ss.SandboxClosed):
        sb.expose(8000)


@pytest.mark.parametrize("port", [0, 65536, "http", None])
def test_expose_refuses_what_is_not_a_port(sb, port):
    with pytest.raises(ss.InvalidArgument, match="port"):
        sb.expose(port)


FLOODS = {
    "queries": """
        resolver = open("/etc/resolv.conf").read().split("nameserver")[1].split()[0]
        udp = socket.socket(type=socket.SOCK_DGRAM)
        def once(i):
            name = b"\\x08%08d\\x04%s\\x04test\\0" % (i, b"wild" if i % 2 else b"nope")
            udp.sendto(b"id\\1\\0\\0\\1" + bytes(6) + name + b"\\0\\1\\0\\1", (resolver, 53))
    """,
    "connections": """
        address, held = socket.gethostbyname("a.wild.test"), collections.deque(maxlen=900)
        def once(i):
            held.append(socket.socket())
            held[-1].setblocking(False)
            held[-1].connect_ex((address, 443))
    """,
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_does_not_stall_another_sandbox(rt, flood, eventually):
    code = f"""if True:
        import collections, socket, time
        {FLOODS[flood]}
        for i in range(200_000):
            once(i)
            if i % 100 == 0:
                time.sleep(0.02)
            if i == 3000:
                print("flooding", flush=True)
    """
    with tcp_server(lambda client: client.sendall(b"hello")) as port:
        quiet, noisy = rt.sandbox(allow=[f"{NAME}:{port}"]), rt.sandbox(allow=["*.wild.test"])
        before = len(os.listdir("/proc/self/fd"))
        flooder = noisy.spawn(["python3", "-c", code], timeout=60)
        flooder.expect("flooding", timeout=60)
        eventually(lambda: rt.audit.events(sandbox=noisy.id, action="network.refuse"))
        for _ in range(20):
            assert quiet.run(f"cat </dev/tcp/{NAME}/{port}", timeout=10).stdout == "hello"
        assert len(os.listdir("/proc/self/fd")) - before < 600
        assert flooder.poll() is None


def test_a_sandbox_with_no_network_starts_none_of_it(host_python):
    host = host_python("""
        import glob
        def loops():
            names = [open(path).read() for path in glob.glob("/proc/self/task/*/comm")]
            return names.count("sbx-loop\\n")
        sb = ss.Sandbox()
        print(loops(), sb.run("tail -qn +2 /proc/net/{tcp,udp,raw} | wc -l").stdout, end="")
        sb = ss.Sandbox(allow=["example.com"])
        print(loops(), sb.run("tail -qn +2 /proc/net/{tcp,udp,raw} | wc -l").stdout, end="")
    """)
    assert host.communicate(timeout=60) == ("1 0\n2 1\n", "")
