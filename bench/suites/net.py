"""One TCP download from the host's loopback: through a sandbox's relay, and directly."""

import socket
import socketserver
import subprocess
import threading

import statesandbox as ss
from bench.harness import interleave

BLOCK = bytes(1 << 20)
BLOCKS = 512

# The same client runs on both sides, and times itself from its first byte to its last.
CLIENT = """
import socket, sys, time
buffer, total = bytearray(1 << 20), 0
with socket.create_connection((sys.argv[1], int(sys.argv[2]))) as server:
    server.recv(1, socket.MSG_PEEK)
    start = time.perf_counter()
    while size := server.recv_into(buffer):
        total += size
print(total, time.perf_counter() - start)
"""


class Source(socketserver.BaseRequestHandler):
    request: socket.socket

    def handle(self) -> None:
        for _ in range(BLOCKS):
            self.request.sendall(BLOCK)


def rate(output: str) -> float:
    total, seconds = output.split()
    if int(total) != BLOCKS * len(BLOCK):
        raise RuntimeError(f"the client got {total} bytes")
    return int(total) / float(seconds)


def main() -> None:
    config = {"network": {"hosts": {"origin.test": "127.0.0.1"}}}
    client = ["/usr/bin/python3", "-I", "-c", CLIENT]
    with socketserver.TCPServer(("127.0.0.1", 0), Source) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = str(server.server_address[1])
        with ss.Runtime(config=config) as rt, rt.sandbox(allow=[f"origin.test:{port}"]) as sb:

            def relay() -> float:
                return rate(sb.run([*client, "origin.test", port], check=True).stdout)

            def direct() -> float:
                return rate(subprocess.check_output([*client, "127.0.0.1", port], text=True))

            interleave({"relay": relay, "direct": direct}, rounds=11, unit="B/s")
        server.shutdown()


if __name__ == "__main__":
    main()
