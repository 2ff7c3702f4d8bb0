"""Secrets that a sandbox can use and cannot read."""

import hashlib
import pickle
import re
import shutil
import ssl
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from guarded_origin import Guard, new_token
from hosts import on_every_host
from origins import NAME, PINNED, make_site, tcp_server, web_server
from private_host import run_privately

import statesandbox as ss

as_user_too = pytest.mark.isolation
BEARER = '-H "Authorization: Bearer $TOKEN"'


@pytest.fixture(scope="module")
def site(tmp_path_factory, need):
    need("git", "openssl", "curl")
    return make_site(tmp_path_factory.mktemp("site"))


@pytest.fixture
def rt(make_runtime, site):
    return make_runtime({**PINNED, "network": {**PINNED["network"], "ca_file": site / "cert.pem"}})


@pytest.fixture
def origin(site):
    guard = Guard()
    with web_server(site, tls=True, handler=guard.handler) as port:
        host = f"{NAME}:{port}"
        claim = {"allow": [host], "secrets": {"TOKEN": ss.Secret(guard.token, [host])}}
        yield SimpleNamespace(guard=guard, port=port, host=host, url=f"https://{host}", claim=claim)


@pytest.fixture
def sb(rt, origin):
    return rt.sandbox(**origin.claim)


def hello(sb, origin):
    return sb.run(f"curl -sS {BEARER} {origin.url}/hello", merge_stderr=True).stdout


def client(origin, code):
    """A Python program in which `connect()` gives a TLS socket, and `ask()` a kept-alive reply."""
    start = f"""if True:
        import http.client, os, socket, ssl, sys
        TOKEN, ADDRESS, HOST = os.environ["TOKEN"], ("{NAME}", {origin.port}), "{origin.host}"
        context = ssl.create_default_context()
        kept = http.client.HTTPSConnection(*ADDRESS, context=context)
        def connect():
            return context.wrap_socket(socket.create_connection(ADDRESS), server_hostname="{NAME}")
        def ask(path="/hello", body=None, **headers):
            kept.request("POST" if body else "GET", path, body, {{"Key": TOKEN, **headers}})
            return kept.getresponse()
    """
    return ["python3", "-u", "-c", start + code]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_real_clients_on_port_443(need, tmp_path):
    run_privately(need, "private_secrets.py", tmp_path)


@as_user_too
def test_the_value_is_sent_and_is_nowhere_to_be_found(rt, sb, origin, state_dir, descendants):
    token = origin.guard.token
    holder = sb.spawn(client(origin, "    print(ask().read()); input()"), stdin=True)
    holder.expect("hello", timeout=60)
    assert sb.run(f"env -i curl -sS -u me:$TOKEN {origin.url}/hello").stdout == "hello"
    placeholder = sb.run('echo "$TOKEN" | tee placeholder').stdout.strip()
    assert re.fullmatch("sbx_secret_[0-9a-f]{32}", placeholder)
    rt.checkpoints.export(sb.checkpoint(), state_dir / "bundle")

    memory = b"".join(memory_of(pid) for pid in descendants())
    inside = sb.run("env; tar -c /etc /run /tmp /dev/shm ~ . 2>/dev/null", max_output=None)
    events = rt.audit.events(sandbox=sb.id)
    stored = b"".join(path.read_bytes() for path in state_dir.rglob("*") if path.is_file())
    for place in (memory, inside.stdout_bytes, stored):
        assert placeholder.encode() in place
        assert token.encode() not in place
    assert b"PRIVATE KEY" not in inside.stdout_bytes + stored
    assert token not in f"{events} {sb.options} {rt.metrics()} {origin.claim}"
    assert sb.options["secrets"] == {"TOKEN": {"hosts": [origin.host], "header": None}}
    assert [e.detail["secrets"] for e in events if e.action == "claim"] == [["TOKEN"]]
    use = {"name": "TOKEN", "destination": origin.host, "count": 1}
    assert [e.detail for e in events if e.action == "secret.use"] == [use, use]


def memory_of(pid):
    """What the process has written, or nothing if it may not be read."""
    try:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            maps = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.M)
            pieces = []
            for start, end in maps:
                memory.seek(int(start, 16))
                pieces.append(memory.read(int(end, 16) - int(start, 16)))
            return b"".join(pieces)
    except (PermissionError, ProcessLookupError, FileNotFoundError):
        return b""


def test_a_header_is_set_on_every_request(rt, origin):
    given = {"value": f"Bearer {origin.guard.token}", "hosts": [origin.host], "header": "X-Auth"}
    sb = rt.sandbox(allow=[origin.host], secrets={"TOKEN": given})
    assert sb.run(f"curl -sS -H 'x-auth: mine' {origin.url}/hello").stdout == "hello"
    assert "mine" not in origin.guard.seen[0]


def test_the_value_reaches_no_other_host_no_plain_http_and_no_redirects_target(rt, site, origin):
    others = Guard()
    with (
        web_server(site, tls=True, handler=others.handler) as tls,
        web_server(site, handler=others.handler) as plain,
    ):
        urls = [f"https://other.test:{tls}", f"https://{NAME}:{tls}", f"http://{NAME}:{plain}"]
        urls.append(f"https://other.test:{origin.port}")
        allow = [origin.host, *(url.split("/")[2] for url in urls)]
        sb = rt.sandbox(**{**origin.claim, "allow": allow})
        for url in urls:
            assert sb.run(f"curl -sSk {BEARER} {url}/hello").stdout == "who?"
            hop = f"--location-trusted -H 'To: {url}/hello' {origin.url}/redirect"
            assert sb.run(f"curl -sSk {BEARER} {hop}").stdout == "who?"
        clear = sb.run(f"curl -sS {BEARER} http://{origin.host}/hello")
    assert clear.denied == [origin.host]
    assert len(others.seen) == 6
    assert origin.guard.token not in "".join(others.seen)
    assert [seen.split()[0] for seen in origin.guard.seen if origin.guard.token in seen] == [
        "/redirect"
    ] * 4


def test_another_host_or_server_name_is_refused_even_if_it_is_allowed(rt, origin):
    other = f"other.test:{origin.port}"
    sb = rt.sandbox(**{**origin.claim, "allow": [origin.host, other]})
    host = sb.run(f"curl -sS {BEARER} -H 'Host: {other}' {origin.url}/hello")
    assert host.stdout.endswith("the HTTP request's host is not the TLS server name\n")
    name = sb.run(f"curl -sSk {BEARER} --connect-to {other}:{origin.host} https://{other}/hello")
    assert "access denied" in name.stderr
    assert host.denied == name.denied == [other]
    assert origin.guard.seen == []


@pytest.mark.parametrize("fault", ["self-signed", "hostname mismatch", "has expired"])
def test_a_server_with_a_bad_certificate_gets_nothing(make_runtime, site, tmp_path, fault):
    shutil.copy(site / "key.pem", tmp_path)
    sign = ["openssl", "x509", "-in", site / "cert.pem", "-key", "key.pem", "-out", "cert.pem"]
    subprocess.run([*sign, "-days", "-1" if "expired" in fault else "1"], cwd=tmp_path, check=True)
    trusted = {} if fault == "self-signed" else {"ca_file": tmp_path / "cert.pem"}
    rt = make_runtime({"network": {**PINNED["network"], **trusted}})
    guard = Guard()
    with web_server(tmp_path, tls=True, handler=guard.handler) as port:
        host = f"{'other.test' if 'mismatch' in fault else NAME}:{port}"
        sb = rt.sandbox(allow=[host], secrets={"TOKEN": ss.Secret(guard.token, [host])})
        result = sb.run(f"curl -sSk {BEARER} https://{host}/hello")
    assert (result.ok, result.denied, guard.seen) == (False, [host], [])
    (refusal,) = rt.audit.events(action="network.refuse")
    assert re.match(f"the server's certificate is not trusted: .*{fault}", refusal.detail["reason"])


def test_a_header_that_the_server_repeats_comes_back_as_the_placeholder(sb, origin):
    code = """    reply = ask("/echo", TOKEN, **{"X-Request-Id": TOKEN})
        print(reply.headers["X-Request-Id"] == reply.read().decode() == TOKEN)"""
    assert sb.run(client(origin, code)).stdout == "True\n"
    assert origin.guard.seen[0].count(origin.guard.token) == 2


@as_user_too
def test_the_token_of_a_bearer_header_comes_back_as_the_placeholder(rt, origin):
    bearer = ss.Secret(f"Bearer {origin.guard.token} ", [origin.host], "Authorization")
    sb = rt.sandbox(allow=[origin.host], secrets={"TOKEN": bearer})
    head = sb.run(f"curl -sSi -H 'To: /' {origin.url}/redirect", check=True).stdout
    assert "Location: /?sbx_secret_" in head


def test_large_bodies_pass_whole_to_a_slow_reader(sb, origin):
    code = """    import hashlib, time
        data = os.urandom(30 << 20)
        for body in (data, iter([data[:999], data[999:]])):
            reply = ask("/echo", body)
            time.sleep(0.2)
            assert reply.read() == data"""
    sb.run(client(origin, code), check=True)
    used = sb.usage()
    assert 60 << 20 < min(used.bytes_sent, used.bytes_received) < 61 << 20


@pytest.mark.parametrize("ending", ["unwrap", "close"])
def test_a_reply_that_ends_with_its_connection_ends_as_the_server_ended_it(rt, site, ending):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site / "cert.pem", site / "key.pem")
    body = bytes(range(256)) * 4096

    def serve(plain):
        with context.wrap_socket(plain, server_side=True) as tls:
            tls.recv(4096)
            tls.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + body)
            getattr(tls, ending)()

    with tcp_server(serve) as port:
        host = f"{NAME}:{port}"
        sb = rt.sandbox(allow=[host], secrets={"TOKEN": ss.Secret("value", [host])})
        ask = f"printf 'GET / HTTP/1.0\\r\\nHost: {host}\\r\\n\\r\\n'"
        result = sb.run(
            f"{ask} | openssl s_client -quiet -connect {host} | tail -c +20 | sha256sum"
        )
    assert result.stdout.split()[0] == hashlib.sha256(body).hexdigest()
    assert ("unexpected eof" in result.stderr) == (ending == "close")


def test_odd_tls_or_http_loses_that_connection_only(sb, origin):
    code = r"""    def is_ended(stream, data):
            try:
                stream.sendall(data)
                while stream.recv(65536):
                    pass
            except OSError:
                pass
            return True
        assert ask().read() == b"hello"
        port = kept.sock.getsockname()
        for junk in (b"\x16\x03\x01\xff\xff" + bytes(70000), b"\x16\x03\x01\x00\x04\x01\0\0\0"):
            assert is_ended(socket.create_connection(ADDRESS), junk)
        head = f"GET /hello HTTP/1.1\r\nHost: {HOST}\r\nKey: {TOKEN}\r\n".encode()
        for junk in (head + b"A: " + b"a" * (1 << 20), head + b"\0\r\n\r\n", b"PRI * HTTP/2.0\r\n"):
            assert is_ended(connect(), junk)
        raw = socket.socket(fileno=connect().detach())
        assert is_ended(raw, b"\x17\x03\x03\x00\x20" + bytes(32))
        assert ask().read() == b"hello" and kept.sock.getsockname() == port"""
    sb.run(client(origin, code), check=True, timeout=30)
    assert len(origin.guard.seen) == 2


def test_a_head_cannot_be_made_to_grow_without_bound(rt, origin):
    long = {"TOKEN": ss.Secret("v" * 16384, [origin.host])}
    sb = rt.sandbox(allow=[origin.host], secrets=long)
    result = sb.run(client(origin, "    print(ask(Many=TOKEN * 1000).read().decode())"))
    assert "the HTTP head is too long" in result.stdout


def test_a_rotation_reaches_an_open_connection_and_a_removal_ends_it(sb, origin):
    code = """    for _ in sys.stdin:
            try:
                reply = ask()
                print(reply.status, reply.read())
            except OSError as error:
                print(type(error).__name__)"""
    asker = sb.spawn(client(origin, code), stdin=True)

    def ask():
        asker.write("\n")
        return asker.expect("\n", timeout=60)

    assert ask() == "200 b'hello'\n"
    origin.guard.token = new_token()
    assert ask() == "401 b'who?'\n"
    sb.update(secrets={"TOKEN": ss.Secret(origin.guard.token, [origin.host])})
    assert ask() == "200 b'hello'\n"
    kept = ss.Secret("another", [origin.host])
    sb.update(secrets={"TOKEN": ss.Secret(origin.guard.token, [origin.host]), "KEPT": kept})
    assert ask() == "200 b'hello'\n"
    sb.update(secrets={"KEPT": kept})
    assert re.match("ConnectionReset|BrokenPipe|SSL|RemoteDisconnected", ask())
    sb.update(secrets={})
    assert sb.run(f"echo ${{TOKEN-none}}; curl -sSk {origin.url}/hello").stdout == "none\nwho?"


@as_user_too
def test_a_running_sandbox_gets_its_first_secret(rt, origin):
    sb = rt.sandbox()
    sb.spawn("sleep 100")
    sb.update(**origin.claim)
    assert hello(sb, origin) == "hello"
    assert "Read-only" in sb.run('touch /new "$SSL_CERT_FILE"').stderr


def test_a_fork_inherits_them_with_their_placeholders_and_has_its_own_authority(sb, origin):
    identity = 'echo "$TOKEN"; cat "$NODE_EXTRA_CA_CERTS"'
    sb.update(metadata={"a": "b"})
    child = sb.fork()
    ours, theirs = (each.run(identity).stdout.split("\n", 1) for each in (sb, child))
    assert (ours[0] == theirs[0], ours[1] == theirs[1]) == (True, False)
    assert sb.fork(secrets={}).run("echo ${TOKEN-none}").stdout == "none\n"
    with pytest.raises(ss.InvalidArgument, match="is not allowed"):
        sb.fork(allow=[])
    sb.close()
    assert hello(child.fork(), origin) == "hello"


def test_an_interpreter_that_was_started_ahead_has_them(make_runtime, site, origin):
    pools = {"default": {"min": 1, "interpreters": ["python", "javascript"]}}
    network = {**PINNED["network"], "ca_file": site / "cert.pem"}
    rt = make_runtime({"pools": pools, "network": network})
    rt.wait_ready(60)
    sb = rt.sandbox(**origin.claim)
    code = (
        f"await (await fetch('{origin.url}/hello', {{headers: {{a: process.env.TOKEN}}}})).text()"
    )
    assert (sb.warm, sb.run_code(code, "javascript").value) == (True, "'hello'")


@on_every_host
def test_an_image_trusts_one_authority_through_restores_and_forks(host, busybox_image):
    rt = host.runtime()
    rt.images.import_(busybox_image, "busybox:test")
    sb = rt.sandbox(image="busybox:test", pull="never", allow=[NAME], user="app")
    bundle = "/etc/ssl/certs/ca-certificates.crt"
    sb.files.write("/etc/real.pem", "the image's own", user="root")
    sb.run(f"mkdir -p /etc/ssl/certs && ln -s /etc/real.pem {bundle}", user="root", check=True)
    before = sb.checkpoint()
    sb.update(secrets={"TOKEN": ss.Secret("value", [NAME])})

    def authority(box):
        own = box.run('cat "$NODE_EXTRA_CA_CERTS"', check=True).stdout
        trusted = box.run(f'cat "$SSL_CERT_FILE" {bundle}', check=True).stdout
        assert trusted == f"the image's own\n{own}" * 2
        return own

    first = authority(sb)
    assert authority(sb.fork()) != first
    for paths in (["/etc"], None):
        sb.restore(before, paths=paths)
        assert authority(sb) == first
    assert sb.files.stat(bundle).type == "symlink"


def test_a_mounted_bundle_of_the_hosts_is_left_alone(rt, busybox_image, tmp_path):
    (tmp_path / "ca-certificates.crt").write_text("the host's own\n")
    rt.images.import_(busybox_image, "busybox:test")
    options = {"allow": [NAME], "secrets": {"TOKEN": ss.Secret("value", [NAME])}}
    mount = ss.Mount(tmp_path, "/etc/ssl/certs", writable=True)
    sb = rt.sandbox(image="busybox:test", pull="never", mounts=[mount], **options)
    assert sb.run('cat "$SSL_CERT_FILE"').stdout.startswith("the host's own\n-----BEGIN")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the host's own\n"]


VALUE = "hunter2-hunter2"


@pytest.mark.parametrize(
    ("secrets", "message"),
    [
        ({"A": ss.Secret(VALUE, ["other.test"])}, r'"other\.test:443" is not allowed'),
        ({"A": ss.Secret(VALUE, [f"{NAME}:8443"])}, "is not allowed"),
        ({"A": ss.Secret(VALUE, [f"{NAME}:80"])}, "only over TLS"),
        ({"A": ss.Secret(VALUE, ["*"])}, "anybody"),
        ({"A": ss.Secret(VALUE, [])}, "from 1 to 64 names"),
        ({"A": ss.Secret([NAME], VALUE)}, "expected text"),
        ({"A": ss.Secret("v", VALUE)}, "expected a list"),
        ({"A": ss.Secret(VALUE + "\n", [NAME])}, "line break"),
        ({"A": ss.Secret(VALUE + "\r\nHost: other.test", [NAME])}, "line break"),
        ({"A": ss.Secret(VALUE + "\0", [NAME])}, "control character"),
        ({"A": ss.Secret("\ufeff" + VALUE, [NAME])}, "byte order mark"),
        ({"A": ss.Secret(VALUE * 2000, [NAME])}, "longer than 16 KiB"),
        ({"A": ss.Secret("", [NAME])}, "not empty"),
        ({"A": ss.Secret(None, [NAME])}, "not empty"),
        ({"A": ss.Secret(VALUE, [NAME], header="Host")}, "cannot carry a secret"),
        ({"A": ss.Secret("v", [NAME], header=f"Key: {VALUE}")}, "only a header's name"),
        (dict.fromkeys("AB", ss.Secret(VALUE, [NAME], header="Key")), "is set by A too"),
        ({"TAKEN": ss.Secret(VALUE, [NAME])}, "`env` sets that variable too"),
        ({VALUE: ss.Secret("v", [NAME])}, "must be a variable's"),
        ({"A": VALUE}, "expected {"),
        (VALUE, "expected {"),
        ({f"A{i}": ss.Secret(VALUE, [NAME]) for i in range(65)}, "more than 64"),
    ],
)
def test_a_bad_secret_is_refused_and_not_shown(rt, secrets, message):
    options = {"allow": [NAME], "env": {"TAKEN": "1"}}
    sb = rt.sandbox(**options)
    for attempt in (
        lambda: rt.sandbox(secrets=secrets, **options),
        lambda: sb.update(secrets=secrets),
    ):
        with pytest.raises(ss.InvalidArgument, match=message) as raised:
            attempt()
        assert "hunter2" not in f"{raised.value} {rt.audit.events()}"


def test_a_secret_is_refused_where_it_would_be_shown(rt):
    secret = pickle.loads(pickle.dumps(ss.Secret(VALUE, [NAME])))
    assert (secret.value, VALUE in repr(secret)) == (VALUE, False)
    for option in ("env", "metadata"):
        with pytest.raises(ss.InvalidArgument, match="type Secret"):
            rt.sandbox(**{option: {"A": secret}})


@pytest.mark.parametrize("saved", ["crlf and a bom", "damaged", "missing"])
def test_a_ca_file_works_as_people_save_it_or_is_named(make_runtime, site, origin, tmp_path, saved):
    pem = (site / "cert.pem").read_bytes()
    texts = {"crlf and a bom": b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"), "damaged": pem[:200]}
    if saved in texts:
        (tmp_path / "ca.pem").write_bytes(texts[saved])
    rt = make_runtime({"network": {**PINNED["network"], "ca_file": tmp_path / "ca.pem"}})
    if saved == "crlf and a bom":
        assert hello(rt.sandbox(**origin.claim), origin) == "hello"
    else:
        with pytest.raises(ss.SandboxError, match="ca_file"):
            rt.sandbox(**origin.claim)
