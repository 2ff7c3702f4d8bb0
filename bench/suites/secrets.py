"""A kept-alive HTTPS request from a sandbox: with a secret, and through the plain relay."""

import http.server
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path

import statesandbox as ss
from bench.harness import interleave

VALUE = "the-value-of-the-secret"

# The same client runs on both sides, and gives the mean time of the requests after its first.
CLIENT = """
import http.client, os, ssl, sys, time
context = ssl.create_default_context(cafile=os.environ["NODE_EXTRA_CA_CERTS"])
server = http.client.HTTPSConnection("origin.test", int(sys.argv[1]), context=context)
def ask():
    server.request("GET", "/", headers={"Authorization": "Bearer " + os.environ["TOKEN"]})
    assert server.getresponse().read() == b"yes"
ask()
start = time.perf_counter()
for _ in range(1000):
    ask()
print((time.perf_counter() - start) / 1000)
"""


class Doorman(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        verdict = b"yes" if self.headers["Authorization"] == f"Bearer {VALUE}" else b"no!"
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n" + verdict)


def serve(folder: Path) -> http.server.HTTPServer:
    """Leaves its certificate in `folder`, as cert.pem."""
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=origin.test"
        " -addext subjectAltName=DNS:origin.test -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Doorman)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, serve(Path(folder)) as server:
        certificate = Path(folder, "cert.pem")
        port = str(server.server_address[1])
        allow = [f"origin.test:{port}"]
        network = {"hosts": {"origin.test": "127.0.0.1"}, "ca_file": certificate}
        with ss.Runtime(config={"network": network}) as rt:
            secret = rt.sandbox(allow=allow, secrets={"TOKEN": ss.Secret(VALUE, allow)})
            plain = rt.sandbox(allow=allow, env={"TOKEN": VALUE, "NODE_EXTRA_CA_CERTS": "cert.pem"})
            plain.files.write("cert.pem", certificate.read_bytes())

            def request(sb: ss.Sandbox) -> float:
                argv = ["/usr/bin/python3", "-I", "-c", CLIENT, port]
                return float(sb.run(argv, check=True).stdout)

            interleave({"secret": lambda: request(secret), "plain": lambda: request(plain)}, 11)
        server.shutdown()


if __name__ == "__main__":
    main()
