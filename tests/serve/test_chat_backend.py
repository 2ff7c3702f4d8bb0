"""examples/chat_backend.py, under uvicorn with two workers."""

import contextlib
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from servers import Server, eventually

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def say(client, conversation, command):
    return client.post(f"/conversations/{conversation}", content=command).raise_for_status().json()


@contextlib.contextmanager
def back_end(server):
    """Gives two clients. Each keeps its connection, and so stays with a worker of its own."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        argv = [sys.executable, "-m", "uvicorn", "--app-dir", EXAMPLES, "--workers", "2"]
        argv += ["--fd", str(listener.fileno()), "--timeout-keep-alive", "600", "chat_backend:app"]
        env = os.environ | server.variables
        process = stack.enter_context(subprocess.Popen(argv, env=env, pass_fds=[listener.fileno()]))
        stack.callback(process.terminate)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        by_worker = {}

        def knows_both():
            client = stack.enter_context(
                httpx.Client(base_url=url, timeout=60, limits=httpx.Limits(keepalive_expiry=None))
            )
            by_worker[say(client, "probe", "true")["worker"]] = client
            return len(by_worker) == 2

        eventually(knows_both, within=60)
        yield list(by_worker.values())


def test_a_conversation_has_one_sandbox_through_both_workers_and_both_restarts(folder):
    with Server(folder) as server, ThreadPoolExecutor(2) as threads:
        with back_end(server) as clients:
            sandboxes = {}
            for name in ("é & a=b", *"12345"):
                one, other = threads.map(say, clients, [name] * 2, [f"echo '{name}' >>notes"] * 2)
                assert one["worker"] != other["worker"]
                assert one["sandbox"] == other["sandbox"]
                sandboxes[name] = one["sandbox"]
            assert len(server.request("GET", "/v2/sandboxes").json()) == len(["probe", *sandboxes])
            assert say(clients[0], "1", "exit 3")["exit_code"] == 3

        def check_notes(clients):
            for name, id in sandboxes.items():
                for answer in threads.map(say, clients, [name] * 2, ["cat notes"] * 2):
                    assert (answer["sandbox"], answer["stdout"]) == (id, f"{name}\n" * 2)

        with back_end(server) as clients:
            check_notes(clients)
            assert server.stop() == 0
            server.start()
            check_notes(clients)
        assert server.log == ""
