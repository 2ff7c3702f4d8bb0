"""Servers on the loopback, and things to fetch from them, for the network tests."""

import contextlib
import functools
import http.server
import io
import json
import socket
import socketserver
import ssl
import subprocess
import tarfile
import threading
import zipfile

NAME = "origin.test"
PINNED = {
    "pools": {"default": {"min": 1, "max": 2}},
    "network": {"hosts": {NAME: "127.0.0.1", "other.test": "127.0.0.1"}},
}

RAW_CLIENT = """
import socket, ssl, sys, urllib.parse
url = urllib.parse.urlsplit(sys.argv[1])
tls = url.scheme == "https"
server = socket.create_connection((url.hostname, url.port or (443 if tls else 80)))
if tls:
    context = ssl.create_default_context(cafile="ca.pem")
    server = context.wrap_socket(server, server_hostname=url.hostname)
server.sendall(f"GET /hello HTTP/1.0\\r\\nHost: {url.netloc}\\r\\n\\r\\n".encode())
print(server.makefile().read().split("\\n\\n")[1], end="")
"""

# Each prints "hello" from the origin at $1. Their environment is empty, but for what trusts our CA.
CLIENTS = {
    "curl": 'env -i curl -sS --cacert ca.pem "$1/hello"',
    "python3": """env -i SSL_CERT_FILE=ca.pem python3 -c 'import sys, urllib.request as u
print(u.urlopen(sys.argv[1]).read().decode(), end="")' "$1/hello" """,
    "node": """env -i NODE_EXTRA_CA_CERTS=ca.pem "$(command -v node)" -e 'fetch(process.argv[1])
.then(r => r.text()).then(t => process.stdout.write(t))' "$1/hello" """,
    "git": 'env -i git -c http.sslCAInfo="$PWD/ca.pem" clone -q "$1/repo/.git" c && cat c/hello',
    "python3 socket": 'env -i python3 raw.py "$1"',
}


def fetch(sb, site, client, url):
    sb.files.write("ca.pem", (site / "cert.pem").read_bytes())
    sb.files.write("raw.py", RAW_CLIENT)
    return sb.run(["bash", "-c", CLIENTS[client], "client", url])


def make_site(site):
    """Fills a directory with a file, a git repository, and a certificate for NAME."""
    script = f"""
        printf hello >hello
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={NAME} \\
            -addext subjectAltName=DNS:{NAME} -keyout key.pem -out cert.pem
        git init -q repo && cp hello repo && cd repo && git add hello
        git -c user.name=test -c user.email=test@example.com commit -qm hello
        git update-server-info
    """
    subprocess.run(["sh", "-ec", script], cwd=site, check=True, capture_output=True)
    return site


def add_wheel(site):
    """Puts `greeting` in the index at /simple."""
    folder = site / "simple" / "greeting"
    folder.mkdir(parents=True)
    info = "greeting-1.0.dist-info"
    with zipfile.ZipFile(folder / "greeting-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "print('from the index')")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


def add_npm_package(site, url):
    """Puts `greeting` in the registry at `url`."""
    manifest = {"name": "greeting", "version": "1.0.0"}
    files = {"package.json": json.dumps(manifest), "index.js": "console.log('from the registry')"}
    with tarfile.open(site / "greeting.tgz", "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    versions = {"1.0.0": {**manifest, "dist": {"tarball": f"{url}/greeting.tgz"}}}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    (site / "greeting").write_text(json.dumps(listing))


@contextlib.contextmanager
def running(server):
    """Serves on a thread, and gives the port."""
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True


class Files(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass


def web_server(site, tls=False, port=0, handler=Files):
    server = Server(("127.0.0.1", port), functools.partial(handler, directory=site))
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(site / "cert.pem", site / "key.pem")
        server.socket = context.wrap_socket(server.socket, True, do_handshake_on_connect=False)
    return running(server)


def tcp_server(serve):
    """Calls `serve(socket)` for each connection."""
    return running(Server(("127.0.0.1", 0), lambda client, *_: serve(client)))


def proxy_server(heads):
    """Leads each CONNECT to that port of the loopback, and appends its head to `heads`."""

    def copy(source, sink):
        with contextlib.suppress(OSError):  # either side may hang up first
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def serve(client):
        head = client.recv(4096)
        heads.append(head)
        port = int(head.split()[1].split(b":")[1])
        with socket.create_connection(("127.0.0.1", port)) as origin:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=copy, args=(origin, client), daemon=True).start()
            copy(client, origin)

    return tcp_server(serve)
