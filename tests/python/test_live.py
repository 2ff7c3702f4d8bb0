"""A sandbox that is changed while it runs: update, pause, usage and interrupt."""

import concurrent.futures
import queue
import time

import pytest
from origins import NAME, PINNED, tcp_server

import statesandbox as ss

pytestmark = pytest.mark.isolation

COUNT = "while :; do echo >>count; sleep 0.01; done"


@pytest.fixture
def rt(make_runtime):
    return make_runtime(PINNED)


def is_counting(sb):
    before = sb.files.stat("count").size
    time.sleep(0.2)
    return sb.files.stat("count").size != before


def test_taking_a_name_away_ends_its_connections_before_the_update_returns(rt):
    accepted = queue.Queue()
    with tcp_server(lambda client: (accepted.put(client.dup()), client.recv(1))) as port:
        gone, kept = f"{NAME}:{port}", f"other.test:{port}"
        sb = rt.sandbox(allow=[gone, kept])
        address = sb.run(f"getent hosts {NAME}").stdout.split()[0]
        ends = []
        for name in (NAME, "other.test"):
            sb.spawn(f"cat </dev/tcp/{name}/{port}")
            ends.append(accepted.get(timeout=30))
        sb.update(allow=[kept])
        with ends[0] as cut, ends[1] as open_still:
            with pytest.raises((ConnectionResetError, BrokenPipeError)):
                cut.send(b"more")
            open_still.send(b"more")
            assert sb.processes()[1].expect("more") == "more"
        assert sb.run(f"exec 3<>/dev/tcp/{NAME}/{port}").denied == [NAME]
        assert sb.run(f"exec 3<>/dev/tcp/{address}/{port}").denied == [gone]
        sb.update(allow=[gone])
        assert sb.run(f"exec 3<>/dev/tcp/{NAME}/{port}").ok
        assert sb.fork().options["allow"] == [gone]


def test_an_update_replaces_what_it_names_and_is_audited(rt):
    sb = rt.sandbox(allow=[NAME], metadata={"task": "41", "old": "x"}, idle_timeout=500)
    other = rt.get(sb.id)
    assert other.metadata == {"task": "41", "old": "x"}
    sb.update(metadata={"task": "42", "try": 1}, max_lifetime=600)
    assert other.metadata == {"task": "42", "try": 1}
    live = [other.options[key] for key in ("allow", "idle_timeout", "max_lifetime")]
    assert live == [[NAME], 500, 600]
    (event,) = rt.audit.events(action="update")
    assert event.detail["changed"] == ["max_lifetime", "metadata"]
    rt.sandbox(metadata={"task": "43"})
    for wanted, count in [({"task": "42"}, 1), ({"try": 1, "old": "x"}, 0), ({"try": "1"}, 0)]:
        assert [found.id for found in rt.sandboxes(metadata=wanted)] == [sb.id] * count
    sb.close()
    assert other.metadata == {"task": "42", "try": 1}


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ({"idle_timeout": -1}, ss.InvalidArgument, "idle_timeout"),
        ({"memory": "1G"}, ss.InvalidArgument, "fixed at the claim"),
        ({"alow": []}, ss.InvalidArgument, '"allow"'),
        ({"secrets": {"A": ss.Secret("v", [NAME])}}, ss.InvalidArgument, "is not allowed"),
        ({"allow": ["example.com"]}, ss.Forbidden, "its setting `allow`"),
    ],
)
def test_an_update_applies_whole_or_not_at_all(rt, fault, error, message):
    rt.tenants.create("acme", allow=[NAME])
    sb = rt.client(rt.tokens.issue("acme", ["run", "network"])).sandbox(allow=[NAME])
    before = (sb.options, sb.metadata)
    for handle in (sb, rt.get(sb.id)):
        with pytest.raises(error, match=message):
            handle.update(**{"allow": [], "metadata": {"a": "b"}, "max_lifetime": 0.001, **fault})
    assert (sb.options, sb.metadata) == before
    assert sb.run(f"getent hosts {NAME}").ok


def test_a_lifetime_counts_from_the_claim_and_can_be_extended(rt, eventually):
    sb = rt.sandbox()
    started = time.time()
    sb.update(max_lifetime=started - sb.created + 2)
    sb.update(max_lifetime=None)
    time.sleep(2.2)
    assert sb.state == "running"
    sb.update(max_lifetime=2)
    assert eventually(lambda: sb.close_reason) == "lifetime"


def test_a_new_idle_timeout_spares_a_running_call_and_takes_no_notice_of_usage(sb, eventually):
    with concurrent.futures.ThreadPoolExecutor() as threads:
        result = threads.submit(sb.run, "touch begun; while [ ! -e end ]; do sleep .1; done")
        eventually(lambda: sb.files.exists("begun"))
        sb.update(idle_timeout=0.2)
        time.sleep(0.5)
        sb.files.write("end", "")
        assert result.result().ok

    def is_closed():
        try:
            sb.usage()
        except ss.SandboxClosed:
            return True

    eventually(is_closed)
    assert sb.close_reason == "idle"


def test_a_paused_sandbox_is_not_idle(sb, eventually):
    sb.pause()
    sb.update(idle_timeout=0.05)
    time.sleep(0.3)
    assert sb.state == "paused"
    sb.resume()
    assert eventually(lambda: sb.close_reason) == "idle"


@pytest.mark.parametrize("name", ["allow", "secrets", "idle_timeout", "metadata", "memory"])
def test_assigning_to_an_option_names_update(sb, name):
    with pytest.raises(AttributeError, match="update"):
        setattr(sb, name, None)


def test_a_pause_stops_every_process_and_outlasts_checkpoints_and_forks(sb, eventually):
    shell = sb.shell()
    shell.run(f"kept=yes; ({COUNT}) &")
    eventually(lambda: sb.files.exists("count"))
    sb.pause()
    sb.pause()
    assert (sb.state, is_counting(sb)) == ("paused", False)
    for start in (sb.run, sb.spawn, sb.run_code, shell.run, shell.spawn, lambda _: sb.shell()):
        with pytest.raises(ss.Busy, match="is paused"):
            start("true")
    saved = sb.checkpoint()
    assert sb.fork().run("test -s count").ok
    sb.restore(saved, paths=["count"])
    assert sb.usage().processes >= 2
    assert (sb.diff(saved), is_counting(sb)) == ([], False)
    sb.resume()
    sb.resume()
    assert sb.state == "running"
    eventually(lambda: is_counting(sb))
    assert shell.run("echo $kept").stdout == "yes\n"


def test_timeouts_stand_still_in_a_pause(sb, eventually):
    wait = "touch {}; until [ -e go ]; do sleep 0.01; done"
    shell = sb.shell()
    with concurrent.futures.ThreadPoolExecutor() as threads:
        endless = sb.spawn("sleep 100", timeout=2.5)
        results = [
            threads.submit(sb.run, wait.format("a"), timeout=2),
            threads.submit(shell.run, wait.format("b"), timeout=2),
            threads.submit(sb.spawn(wait.format("c"), timeout=2).wait),
        ]
        eventually(lambda: all(map(sb.files.exists, "abc")))
        sb.pause()
        time.sleep(2.6)
        assert endless.poll() is None
        sb.files.write("go", "")
        sb.resume()
        assert [result.result().reason for result in results] == ["exited"] * 3
    assert endless.wait(30).reason == "timeout"


def test_a_paused_sandbox_can_be_emptied_restored_and_closed(sb):
    empty = sb.checkpoint()
    first, second = sb.spawn(COUNT), sb.spawn(COUNT)
    sb.pause()
    first.kill()
    sb.restore(empty)
    assert (first.wait().reason, second.wait().reason, sb.state) == ("killed", "killed", "paused")
    sb.resume()
    assert sb.run("ls").stdout == ""
    sb.spawn("sleep 100")
    sb.pause()
    sb.close()
    assert sb.state == "closed"


def test_a_restore_in_a_pause_starts_no_waiting_step(rt, eventually):
    sb = rt.sandbox()
    empty, shell = sb.checkpoint(), sb.shell()
    with concurrent.futures.ThreadPoolExecutor() as threads:
        threads.submit(shell.run, "touch begun; sleep 100")
        eventually(lambda: sb.files.exists("begun"))
        second = threads.submit(shell.run, "touch second")
        eventually(lambda: len(rt.audit.events(action="session.run")) == 2)
        sb.pause()
        sb.restore(empty)
        time.sleep(0.5)
        assert not sb.files.exists("second")
        sb.resume()
        assert second.result().ok


def test_asking_for_usage_without_end_holds_up_no_other_call(sb):
    sb.run("seq 3000 | xargs touch", check=True)
    stopped = []

    def poll():
        while not stopped:
            sb.usage()

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        pollers = [threads.submit(poll) for _ in range(3)]
        try:
            threads.submit(lambda: (sb.pause(), sb.resume(), sb.checkpoint())).result(60)
        finally:
            stopped.append(True)
        for poller in pollers:
            poller.result()


def test_a_fork_does_not_get_back_the_network_that_an_update_cut(make_runtime):
    sb = make_runtime({**PINNED, "pools": {"default": {"allow": [NAME]}}}).sandbox()
    assert sb.fork().options["allow"] == [NAME]
    sb.update(allow=None)
    assert sb.fork().options["allow"] == []


def test_usage_tells_what_is_held_and_what_was_spent(rt):
    with tcp_server(lambda client: (client.sendall(b"x" * 5000), client.makefile().read())) as port:
        sb = rt.sandbox(allow=[f"{NAME}:{port}"])
        idle = sb.usage()
        assert (idle.processes, idle.bytes_sent, idle.memory < 8 << 20) == (0, 0, True)
        code = f"""if True:
            import socket, time
            held = b"x" * (100 << 20)
            open("file", "wb").write(held[: 20 << 20])
            server = socket.create_connection(("{NAME}", {port}))
            server.sendall(held[:300])
            server.makefile("rb").read(5000)
            while time.process_time() < 0.3:
                pass
            print("ready", flush=True)
            time.sleep(100)
        """
        process = sb.spawn(["python3", "-c", code])
        process.expect("ready", timeout=60)
        busy = sb.usage()
        process.kill()
    assert (busy.processes, busy.bytes_sent, busy.bytes_received) == (1, 300, 5000)
    assert 100 << 20 < busy.memory < 130 << 20
    assert 20 << 20 <= busy.disk - idle.disk < 21 << 20
    after = sb.usage()
    assert (after.processes, after.bytes_sent, after.memory < 8 << 20) == (0, 300, True)
    assert 0.25 < busy.cpu_time <= after.cpu_time + 0.02 < 5


def test_an_interrupt_ends_the_cell_and_keeps_the_state(sb, eventually):
    sb.interrupt()
    sb.run_code("kept = 42")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        cell = threads.submit(sb.run_code, "import time; open('begun', 'w'); time.sleep(100)")
        eventually(lambda: sb.files.exists("begun"))
        sb.interrupt("javascript")
        sb.interrupt()
        assert cell.result().error.name == "KeyboardInterrupt"
    assert sb.run_code("kept").value == "42"
    with pytest.raises(ss.InvalidArgument, match="cobol"):
        sb.interrupt("cobol")
