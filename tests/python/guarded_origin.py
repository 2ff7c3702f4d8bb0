"""A web server that wants a token, and remembers what it was sent."""

import base64
import hashlib
import os
import secrets
import subprocess
import threading
from urllib.parse import urlsplit

from origins import Files

WEBSOCKET_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def new_token():
    return "real-" + secrets.token_hex(12)


def shown(headers):
    """As text, with Basic authentication decoded."""
    scheme, _, encoded = headers.get("Authorization", "").partition(" ")
    return f"{headers}{base64.b64decode(encoded).decode() if scheme == 'Basic' else ''}"


class Guard:
    """`web_server(site, handler=guard.handler)`. `seen` has each request's path and headers."""

    def __init__(self):
        self.token = new_token()
        self.seen = []
        self.released = threading.Semaphore(0)

    def handler(self, *arguments, directory):
        return Guarded(self, *arguments, directory=directory)


class Guarded(Files):
    disable_nagle_algorithm = True

    def __init__(self, guard, *arguments, directory):
        self.guard = guard
        super().__init__(*arguments, directory=directory)

    def reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def do_GET(self):
        self.body = self.read_body()
        self.guard.seen.append(f"{self.path}\n{shown(self.headers)}")
        if self.guard.token not in shown(self.headers):
            return self.reply(401, b"who?", [("WWW-Authenticate", 'Basic realm="test"')])
        route = getattr(self, "serve_" + self.path.split("/")[1], super().do_GET)
        return route()

    def do_POST(self):
        self.do_GET()

    def serve_echo(self):
        self.reply(200, self.body, [("X-Request-Id", self.headers["X-Request-Id"])])

    def serve_redirect(self):
        self.reply(302, headers=[("Location", self.headers["To"] + "?" + self.guard.token)])

    def serve_release(self):
        self.guard.released.release()
        self.reply(200)

    def serve_stream(self):
        """The second line comes only once /release has been asked for."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
        if self.guard.released.acquire(timeout=60):
            self.wfile.write(b"7\r\nsecond\n\r\n0\r\n\r\n")

    def serve_socket(self):
        """Repeats one short message."""
        proof = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_SALT).encode()).digest()
        self.wfile.write(
            "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            f"Sec-WebSocket-Protocol: {self.headers['Sec-WebSocket-Protocol']}\r\n"
            f"Sec-WebSocket-Accept: {base64.b64encode(proof).decode()}\r\n\r\n".encode()
        )
        kind, size, *mask = self.rfile.read(6)
        message = bytes(x ^ mask[i % 4] for i, x in enumerate(self.rfile.read(size & 127)))
        self.wfile.write(bytes([kind, len(message)]) + message)
        self.close_connection = True

    def serve_git(self):
        url = urlsplit(self.path)
        env = {
            "PATH": os.defpath,
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": url.path.removeprefix("/git"),
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        answer = subprocess.check_output(["git", "http-backend"], input=self.body, env=env)
        head, _, body = answer.partition(b"\r\n\r\n")
        self.reply(200, body, [line.split(": ", 1) for line in head.decode().splitlines()])
