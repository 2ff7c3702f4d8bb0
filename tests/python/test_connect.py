"""`sb.connect`: a socket of the host's that leads to a port inside."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hosts import NO_POOL, on_hosts

import statesandbox as ss

SERVER = """
import socket, sys, threading
address, mode = sys.argv[1:]
family = socket.AF_INET6 if ":" in address else socket.AF_INET
server = socket.create_server((address, 8000), family=family, backlog=0 if mode == "deaf" else 512)
print("ready", flush=True)
if mode == "deaf":
    sys.stdin.read()
held = []
while True:
    client = server.accept()[0]
    if mode == "silent":
        held.append(client)
        continue
    with client:
        if mode == "first":
            client.sendall(b"hello")
            client.shutdown(socket.SHUT_WR)
        size = 0
        while data := client.recv(1 << 16):
            size += len(data)
            if mode == "echo":
                client.sendall(data)
        print(size, flush=True)
        if mode == "count":
            client.sendall(b"%d" % size)
"""


def serve(sb, mode, address="127.0.0.1"):
    server = sb.spawn(["python3", "-c", SERVER, address, mode], stdin=True)
    server.expect("ready\n", 60)
    return server


def rest_of(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def descriptors():
    return len(os.listdir("/proc/self/fd"))


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_the_client_half_closes_and_the_bytes_are_counted_and_logged(rt, address, eventually):
    rt.tenants.create("acme")
    sb = rt.client(rt.tokens.issue("acme", ["run"])).sandbox()
    serve(sb, "count", address)
    with sb.connect(8000) as connection:
        assert connection.getblocking() and not connection.get_inheritable()
        connection.sendall(b"x" * 1000)
        connection.shutdown(1)
        assert rest_of(connection) == b"1000"
    assert (sb.usage().bytes_received, sb.usage().bytes_sent) == (1000, 4)
    [event] = eventually(lambda: rt.audit.events(tenant="acme", action="network.connect"))
    assert event.detail == {
        "destination": "localhost:8000",
        "inbound": True,
        "count": 1,
        "bytes_received": 1000,
        "bytes_sent": 4,
    }


@pytest.mark.parametrize("mode", ["first", "mute"])
def test_all_that_was_sent_before_a_close_arrives(sb, mode):
    server = serve(sb, mode)
    with sb.connect(8000) as connection:
        if mode == "first":
            assert rest_of(connection) == b"hello"
        connection.sendall(bytes(20_000_000))
    assert server.expect(r"\d+\n", 60) == "20000000\n"


def test_much_data_flows_both_ways_at_once(sb):
    serve(sb, "echo")
    data = os.urandom(20_000_000)
    with sb.connect(8000) as connection, ThreadPoolExecutor(1) as thread:
        echoed = thread.submit(rest_of, connection)
        connection.sendall(data)
        connection.shutdown(1)
        assert echoed.result() == data


@pytest.mark.parametrize("port", [0, 65536, -1, "80", 1.5, True, None])
def test_a_bad_port_is_refused(sb, port):
    with pytest.raises(ss.InvalidArgument, match="port"):
        sb.connect(port)


def test_the_limit_and_that_closing_frees_all_even_if_the_server_never_does(host_python):
    child = host_python(f"""
        import os, resource, time
        resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
        sb = ss.Runtime(config={NO_POOL}).sandbox()
        sb.spawn(["python3", "-c", {SERVER!r}, "127.0.0.1", "silent"]).expect("ready", 60)
        def failure(port):
            try:
                sb.connect(port)
            except ss.SandboxError as error:
                return type(error).__name__
        print(failure(9))
        before = len(os.listdir("/proc/self/fd"))
        held = [sb.connect(8000) for _ in range(256)]
        print(failure(8000))
        for connection in held:
            connection.close()
        deadline = time.monotonic() + 20
        while len(os.listdir("/proc/self/fd")) > before:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        sb.connect(8000).close()
    """)
    assert child.communicate() == ("ConnectionRefusedError\nBusy\n", "")


def test_a_paused_server_answers_after_the_resume_and_a_close_ends_the_connection(sb):
    serve(sb, "echo")
    sb.pause()
    with sb.connect(8000) as connection:
        connection.sendall(b"a")
        sb.resume()
        assert connection.recv(1) == b"a"
        sb.close()
        assert connection.recv(1) == b""


def test_traffic_keeps_a_sandbox_from_being_idle(sb, eventually):
    serve(sb, "echo")
    with sb.connect(8000) as connection:
        sb.update(idle_timeout=1)
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            connection.sendall(b"a")
            assert connection.recv(1) == b"a"
            time.sleep(0.02)
        assert eventually(lambda: sb.close_reason) == "idle"


def test_a_connect_that_waits_can_be_cancelled_or_closed_and_leaks_nothing(state_dir, eventually):
    async def main():
        async with ss.aio.Runtime(state_dir, NO_POOL) as rt:
            async with rt.sandbox() as first:
                await first.expose(1)
            before = descriptors()
            sb = await rt.sandbox()
            server = await sb.spawn(["python3", "-c", SERVER, "127.0.0.1", "deaf"], stdin=True)
            await server.expect("ready", 60)
            with await sb.connect(8000) as fills_the_backlog:
                assert not fills_the_backlog.getblocking()
                waiting = asyncio.ensure_future(sb.connect(8000))
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(sb.connect(8000), 0.2)
                await sb.close()
                with pytest.raises(ss.SandboxClosed):
                    await waiting
            del sb, server, waiting
            eventually(lambda: descriptors() <= before)

    asyncio.run(main())


@on_hosts("R", "S", "U")
def test_in_an_image(host, busybox_image):
    rt = host.runtime()
    sb = rt.sandbox(image=rt.images.import_(busybox_image, "test:1"), pull="never")
    sb.spawn("nc -l -p 80 -e echo hello")
    sb.run("until grep -q ':0050 .* 0A ' /proc/net/tcp*; do sleep .01; done", check=True)
    with sb.connect(80) as connection:
        assert rest_of(connection) == b"hello\n"
