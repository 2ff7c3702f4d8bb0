"""Serves a runtime's metrics to Prometheus, beside the program that uses the runtime.

    python serve.py          # works for a moment, and reads its own metrics
    python serve.py 9464     # keeps working, and serves http://127.0.0.1:9464/metrics

alerts.yml has alert rules for them.
"""

import http.client
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import statesandbox as ss


def serve_metrics(runtime: ss.Runtime, port: int) -> ThreadingHTTPServer:
    """Answers in the background, until the server's `shutdown`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path != "/metrics":
                self.send_error(404)
                return
            body = runtime.metrics().encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def work(runtime: ss.Runtime) -> None:
    with runtime.sandbox() as sandbox:
        sandbox.run("echo hello", check=True)


def main() -> None:
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    with ss.Runtime() as runtime, serve_metrics(runtime, port) as server:
        work(runtime)
        while port:
            time.sleep(1)
            work(runtime)
        connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
        connection.request("GET", "/metrics")
        print(connection.getresponse().read().decode(), end="")
        server.shutdown()


if __name__ == "__main__":
    main()
