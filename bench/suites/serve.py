"""Create and a first command through E2B's Python client: on our server, and on an idle one.

The idle server is uvicorn with h11, as ours is. It gives fixed answers to the same two requests.
"""

import json
import signal
import socket
import struct
import sys

import uvicorn
from e2b import Sandbox
from e2b.connection_config import ApiParams
from starlette.types import Receive, Scope, Send

from bench.harness import Stopwatch, interleave
from bench.serving import SERVE, go_offline, serving


def frame(flag: int, message: object) -> bytes:
    body = json.dumps(message).encode()
    return struct.pack(">BI", flag, len(body)) + body


CREATED = {"sandboxID": "idle", "templateID": "base", "clientID": "idle", "envdVersion": "0.5.7"}
EVENTS = [{"start": {"pid": 1}}, {"end": {"exited": True, "status": "exit status 0"}}]
STREAM = b"".join(frame(0, {"event": event}) for event in EVENTS) + frame(2, {})
ANSWERS = {
    "/v2/sandboxes": (201, b"application/json", json.dumps(CREATED).encode()),
    "/process.Process/Start": (200, b"application/connect+json", STREAM),
    "/sandboxes/idle": (204, b"application/json", b""),
}


async def do_nothing(scope: Scope, receive: Receive, send: Send) -> None:
    while (await receive()).get("more_body"):
        pass
    status, kind, body = ANSWERS[scope["path"]]
    headers = [(b"content-type", kind), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def serve_idly() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    print(f"E2B_API_URL={url}\nE2B_SANDBOX_URL={url}\nE2B_DOMAIN=localhost")
    print(f"E2B_API_KEY=e2b_{'0' * 40}", flush=True)
    # uvicorn raises the signal again once it has stopped.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    config = uvicorn.Config(do_nothing, http="h11", lifespan="off", log_level="error")
    uvicorn.Server(config).run([listener])


def create_and_run(server: ApiParams) -> float:
    with Stopwatch() as watch:
        sandbox = Sandbox.create(**server)
        sandbox.commands.run("true")
    sandbox.kill()
    return watch.seconds


def main() -> None:
    go_offline()
    idly = [sys.executable, "-m", "bench.suites.serve", "idle"]
    with serving(SERVE) as (_, ours), serving(idly) as (_, idle):
        cases = {"create": lambda: create_and_run(ours), "idle": lambda: create_and_run(idle)}
        # The pause lets the pool refill.
        interleave(cases, 100, warmup=5, pause=0.05)


if __name__ == "__main__":
    serve_idly() if sys.argv[1:] == ["idle"] else main()
