"""`spawn`: background commands on pipes."""

import re
import signal

import pytest

import statesandbox as ss

pytestmark = pytest.mark.isolation


def test_chunks_name_their_stream_and_end_with_none(sb):
    p = sb.spawn("echo out; echo err >&2")
    assert sorted(p) == [ss.Chunk("stderr", b"err\n", 0), ss.Chunk("stdout", b"out\n", 0)]
    assert p.read() is None
    assert p.wait().ok


def test_stdin_is_fed_and_closed(sb):
    p = sb.spawn(["cat"], stdin=True)
    p.write("é")
    assert p.read(30).data == "é".encode()
    p.write(bytes(3 << 20))
    p.close_stdin()
    assert p.wait(30).stdout_bytes == "é".encode() + bytes(3 << 20)


def test_writing_where_nothing_can_read_is_an_error(sb):
    with pytest.raises(ss.SandboxError, match="stdin"):
        sb.spawn("sleep 60").write("x")
    p = sb.spawn("true", stdin=True)
    p.wait()
    with pytest.raises(ss.SandboxError):
        p.write("x")


def test_wait_that_runs_out_kills_nothing(sb):
    p = sb.spawn("read line; echo got $line", stdin=True)
    for wait in (p.read, p.wait, lambda timeout: p.expect("got", timeout)):
        for timeout in (0, 0.02):
            with pytest.raises(TimeoutError):
                wait(timeout)
    assert p.poll() is None
    p.write("it\n")
    assert p.wait().stdout == "got it\n"
    assert p.poll().exit_code == 0


def test_expect_takes_text_up_to_the_match(sb):
    p = sb.spawn("echo 'listening on 8000'; echo READY; echo rest")
    assert p.expect(r"on \d+\n") == "listening on 8000\n"
    assert p.expect(re.compile("ready", re.IGNORECASE)) == "READY"
    with pytest.raises(ss.NotFound):
        p.expect("never")
    assert b"".join(chunk.data for chunk in p) == b"\nrest\n"
    assert p.wait().stdout == "listening on 8000\nREADY\nrest\n"


def test_signal_reaches_the_command(sb):
    p = sb.spawn("trap 'echo caught; exit 7' USR1; echo ready; sleep 60 & wait")
    p.expect("ready\n", 30)
    p.signal(signal.SIGUSR1)
    r = p.wait(30)
    assert (r.stdout, r.exit_code) == ("ready\ncaught\n", 7)


def test_kill_ends_every_descendant(sb):
    p = sb.spawn("(setsid sleep 300 & echo $!); sleep 300")
    pid = p.expect(r"\d+\n", 30).strip()
    assert sb.run(f"[ -e /proc/{pid} ]").ok
    p.kill()
    assert not sb.run(f"[ -e /proc/{pid} ]").ok
    assert p.wait().reason == "killed"
    p.kill()


def test_leaving_a_with_block_kills_the_process(sb):
    with sb.spawn("sleep 300") as p:
        assert p.running
    assert p.wait(30).reason == "killed"
    assert not p.running


def test_timeout_ends_a_spawned_command(sb):
    assert sb.spawn("sleep 300", timeout=0.05).wait(30).reason == "timeout"


def test_unread_output_is_dropped_oldest_first_and_counted(sb, eventually):
    p = sb.spawn("seq 300000; touch done", max_output=4096)
    eventually(lambda: not p.running)
    whole = "".join(f"{n}\n" for n in range(1, 300001)).encode()
    chunks = list(p)
    kept = b"".join(chunk.data for chunk in chunks)
    assert 0 < len(kept) <= 4096 and whole.endswith(kept)
    assert sum(chunk.skipped for chunk in chunks) == len(whole) - len(kept)


def test_blocking_overflow_slows_the_writer_and_loses_nothing(sb):
    p = sb.spawn("head -c 8M /dev/zero; touch done", max_output=4096, overflow="block")
    chunks = []
    while sum(len(chunk.data) for chunk in chunks) < 4 << 20:
        chunks.append(p.read(30))
        assert not sb.run("[ -e done ]").ok
    chunks.extend(p)
    assert sum(len(chunk.data) for chunk in chunks) == 8 << 20
    assert not any(chunk.skipped for chunk in chunks)


@pytest.mark.parametrize("pty", [None, (24, 80)])
def test_tail_of_the_output_comes_before_the_end(sb, pty):
    for _ in range(500):
        p = sb.spawn(["head", "-c", "50000", "/dev/zero"], pty=pty)
        assert sum(len(chunk.data) for chunk in p) == 50000


def test_process_is_found_again_by_its_id(sb):
    id = sb.spawn("read line; echo $line", stdin=True).id
    [listed] = sb.processes()
    assert (listed.id, listed.running, listed.pty) == (id, True, False)
    assert "read line" in listed.command
    sb.process(id).write("again\n")
    assert listed.wait(30).stdout == "again\n"
    with pytest.raises(ss.NotFound):
        sb.process("no-such-id")
