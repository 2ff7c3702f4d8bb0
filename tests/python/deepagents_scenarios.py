"""The deepagents backend, under a real agent. test_agents.py runs this file with no network."""

import asyncio

import pytest
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

import statesandbox as ss
from statesandbox.deepagents import Backend


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def script(*calls):
    turns = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call-{number}"}])
        for number, (name, args) in enumerate(calls)
    ]
    return ScriptedModel(messages=iter([*turns, AIMessage("done")]))


@pytest.mark.parametrize("is_async", [False, True])
def test_an_agents_tools_act_in_the_sandbox(sb, tmp_path, is_async):
    path = "/workspace/it's $(here).py"
    (tmp_path / "host").write_text("of the host")
    model = script(
        ("write_file", {"file_path": path, "content": "print(6 * 6)\n"}),
        ("edit_file", {"file_path": path, "old_string": "* 6", "new_string": "* 7"}),
        ("execute", {"command": "python3 *.py; whoami"}),
        ("read_file", {"file_path": str(tmp_path / "host")}),
    )
    agent = create_deep_agent(model=model, backend=Backend(sb))
    task = {"messages": [{"role": "user", "content": "Multiply."}]}
    state = asyncio.run(agent.ainvoke(task)) if is_async else agent.invoke(task)
    *_, executed, read = (message for message in state["messages"] if message.type == "tool")
    assert "42\nagent\n" in executed.content
    assert read.status == "error" and "of the host" not in read.content
    assert sb.files.read_text(path) == "print(6 * 7)\n"


def test_a_long_result_is_kept_in_the_sandbox(sb):
    backend = CompositeBackend(Backend(sb), routes={}, artifacts_root="/tmp")
    agent = create_deep_agent(model=script(("execute", {"command": "seq 99999"})), backend=backend)
    state = agent.invoke({"messages": [{"role": "user", "content": "Count."}]})
    assert len(state["messages"][-2].content) < 10_000
    assert sb.run("grep -rhx 54321 /tmp/large_tool_results").stdout == "54321\n"


def test_the_model_learns_why_a_command_failed(sb):
    backend = Backend(sb, timeout=0.2, max_output=1000)
    slow = backend.execute("sleep 60")
    assert slow.exit_code == 124 and "timed out after 0.2 seconds" in slow.output
    assert backend.execute("sleep 0.3; echo out; echo err >&2", timeout=0).output == "out\nerr\n"
    assert backend.execute("seq 100000", timeout=60).truncated
    refused = backend.execute("echo \0")
    assert refused.exit_code == 126 and "NUL" in refused.output


def test_one_bad_path_does_not_fail_the_others(sb):
    paths = ["/usr/new", "/workspace", "/workspace/a\0", "/workspace/good"]
    answers = Backend(sb).upload_files([(path, b"\xff") for path in paths])
    errors = ["permission_denied", "is_directory", "invalid_path", None]
    assert [answer.error for answer in answers] == errors
    assert sb.files.read("good") == b"\xff"


def test_a_closed_sandbox_raises(sb):
    backend = Backend(sb)
    sb.close()
    with pytest.raises(ss.SandboxClosed):
        backend.execute("true")
    with pytest.raises(ss.SandboxClosed):
        backend.download_files(["/etc/passwd"])
    with pytest.raises(ss.InvalidArgument, match=r"takes a statesandbox\.Sandbox"):
        Backend(sb.id)
