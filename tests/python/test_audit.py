"""What the audit log holds after real work."""

import hashlib
import json
import time

import pytest

import statesandbox as ss


def log_text(state_dir):
    return "".join(path.read_text() for path in sorted(state_dir.glob("audit/*.jsonl")))


def story(events):
    return [(event.action, event.outcome) for event in events]


def test_a_sandboxs_life_is_logged_in_order(rt):
    with rt.sandbox(metadata={"job": "7"}) as sb:
        sb.run("exit 3")
        sb.files.write("f", "x")
        with pytest.raises(FileNotFoundError):
            sb.files.read("missing")
        with pytest.raises(ss.PolicyDenied):
            sb.run(["xmrig"])
    events = rt.audit.events(sandbox=sb.id)
    assert story(events) == [
        ("claim", "ok"),
        ("run", "ok"),
        ("exit", "ok"),
        ("files.write", "ok"),
        ("files.read", "error"),
        ("run", "denied"),
        ("close", "ok"),
    ]
    assert set(events[0]) == {"seq", "time", "tenant", "sandbox", "action", "outcome", "detail"}
    assert events[0].detail["metadata"] == {"job": "7"}
    assert events[1].detail["command"] == "exit 3"
    assert events[2].detail["exit_code"] == 3
    assert events[3].detail["path"] == "/workspace/f"
    assert events[5].detail["rule"] == "miner"
    assert rt.audit.events(since=time.time() + 60) == []


def test_cells_checkpoints_and_the_network_are_logged(rt, eventually):
    sb = rt.sandbox(allow=["allowed.example"])
    sb.run_code("1 + 1")
    checkpoint = sb.checkpoint()
    sb.restore(checkpoint)
    sb.run("getent hosts refused.example")
    assert rt.audit.events(action="run_code")[0].detail["command"] == "1 + 1"
    [saved], [restored] = (rt.audit.events(action=name) for name in ("checkpoint", "restore"))
    assert saved.detail["checkpoint"] == restored.detail["checkpoint"] == checkpoint.id
    refusal = eventually(lambda: rt.audit.events(action="network"))[0]
    assert (refusal.outcome, refusal.detail["destination"]) == ("denied", "refused.example")


def test_no_secret_is_logged(rt, state_dir):
    rt.tenants.create("acme")
    token = rt.tokens.issue("acme")
    sb = rt.client(token).sandbox(env={"KEY": "secret-1"}, metadata={"pasted": token})
    sb.run(f"cat; echo $KEY $OTHER {token}", env={"OTHER": "secret-2"}, input="secret-3")
    sb.files.write("f", "secret-4")
    with pytest.raises(ss.Unauthenticated):
        rt.client("secret-5")
    rt.tokens.revoke(token)
    assert story(rt.audit.events(action="authenticate")) == [
        ("authenticate", "ok"),
        ("authenticate", "denied"),
    ]
    assert "echo $KEY $OTHER [token]" in log_text(state_dir)
    assert "secret-" not in log_text(state_dir)
    assert token[4:] not in log_text(state_dir)


def test_command_text_can_be_left_out(make_runtime, state_dir):
    rt = make_runtime({"audit": {"command_text": False}})
    rt.sandbox().run("echo secret")
    assert len(rt.audit.events(action="run")) == 1
    assert "secret" not in log_text(state_dir)


def test_users_text_cannot_forge_an_event(rt, sb, state_dir):
    script = 'true # "}}\n#{"seq":1,"action":"forged"}\u2028\x1b[2J'
    sb.run(script)
    assert rt.audit.events(action="run")[0].detail["command"] == script
    lines = log_text(state_dir).splitlines()
    assert [json.loads(line)["seq"] for line in lines] == list(range(1, len(lines) + 1))


def test_a_client_reads_only_its_tenants_events(rt, sb):
    rt.tenants.create("acme")
    client = rt.client(rt.tokens.issue("acme", ["run", "audit"]))
    client.sandbox().run("true")
    assert {event.tenant for event in client.audit.events()} == {"acme"}
    assert client.audit.events(tenant="default") == []
    assert client.audit.events(sandbox=sb.id) == []


def test_processes_share_one_chain_that_anyone_can_check(rt, host_python, state_dir):
    work = "with ss.Sandbox() as sb:\n  for _ in range(20): sb.run('true')"
    for process in [host_python(work) for _ in range(3)]:
        assert process.wait(60) == 0
    assert len(rt.audit.events(action="run")) == 60
    assert rt.audit.verify() == []
    previous = "0" * 64
    for line in log_text(state_dir).splitlines():
        assert json.loads(line)["prev"] == previous
        previous = hashlib.sha256(line.rpartition('","hash":"')[0].encode()).hexdigest()
        assert json.loads(line)["hash"] == previous


def test_verify_finds_an_edit(rt, sb, state_dir):
    sb.run("echo one")
    assert rt.audit.verify() == []
    [path] = state_dir.glob("audit/*.jsonl")
    path.write_text(path.read_text().replace("echo one", "echo two"))
    [problem] = rt.audit.verify()
    assert "was changed" in problem
