"""A sandbox agent of OpenAI's Agents SDK, on its E2B back end. test_openai_agents.py runs this."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import httpx
from agents import RunConfig, Runner, set_tracing_disabled
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import LocalSnapshotSpec, Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall

PATCH = """*** Begin Patch
*** Update File: sum.py
@@
-print(2 - 3)
+print(2 + 3)
*** Add File: site/index.html
+héllo
*** End Patch
"""


async def act(session, script):
    """Runs an agent whose model is `script`: a generator of tool calls, which is sent results."""
    calls = 0

    def respond(call):
        nonlocal calls
        try:
            tool, arguments = script.send(call.input[-1]["output"] if calls else None)
        except StopIteration:
            return [assistant_message("done")]
        calls += 1
        model.enqueue(ModelStep.respond(respond))
        id = f"call-{calls}"
        if isinstance(arguments, dict):
            return [function_call(tool, arguments, call_id=id)]
        return [
            ResponseCustomToolCall(type="custom_tool_call", name=tool, input=arguments, call_id=id)
        ]

    model = ScriptedModel([ModelStep.respond(respond)])
    config = RunConfig(sandbox=SandboxRunConfig(session=session))
    agent = SandboxAgent(name="coder", model=model)
    result = await Runner.run(agent, "Go on.", run_config=config, max_turns=200)
    assert result.final_output == "done"


def expect(command, output, status=0):
    answer = yield "exec_command", {"cmd": command}
    assert f"exited with code {status}\n" in answer and answer.endswith(output), answer


def edit():
    yield from expect("echo $(whoami) $PWD; python3 sum.py", "user /workspace\n-1\n")
    yield "apply_patch", PATCH
    yield from expect("python3 sum.py", "5\n")
    yield from expect("echo no >&2; exit 3", "no\n", 3)


def serve_from_a_terminal():
    command = "read word; echo $word on $(stty size); python3 -m http.server -d site 8000"
    screen = yield "exec_command", {"cmd": command, "tty": True, "yield_time_ms": 0}
    keys = {"session_id": int(re.search(r"session ID (\d+)", screen)[1]), "yield_time_ms": 0}
    screen += yield "write_stdin", {**keys, "chars": "typed\n"}
    while "Serving HTTP" not in screen:
        screen += yield "write_stdin", {**keys, "chars": "\n"}
    assert "typed on 24 80" in screen, screen


async def fetch(endpoint):
    """At the server's address, since not every resolver knows `*.localhost`."""
    host = httpx.URL(endpoint.url_for("http")).netloc.decode()
    async with httpx.AsyncClient() as client:
        return (await client.get(os.environ["E2B_SANDBOX_URL"], headers={"Host": host})).text


async def work_and_resume(folder, sandbox_type, keeps_sandbox, **options):
    client = E2BSandboxClient()
    session = await client.create(
        manifest=Manifest(entries={"sum.py": File(content=b"print(2 - 3)\n")}),
        snapshot=LocalSnapshotSpec(base_path=folder),
        options=E2BSandboxClientOptions(
            sandbox_type, exposed_ports=(8000,), pause_on_exit=keeps_sandbox, **options
        ),
    )
    async with session:
        await act(session, edit())
        await act(session, serve_from_a_terminal())
        assert (await fetch(await session.resolve_exposed_port(8000))).strip() == "héllo"
    first = session.state.sandbox_id
    stored = json.dumps(client.serialize_session_state(session.state))

    async with await client.resume(client.deserialize_session_state(json.loads(stored))) as session:
        await act(session, expect("python3 sum.py", "5\n"))
        assert (session.state.sandbox_id == first) is keeps_sandbox


async def main(folder):
    set_tracing_disabled(True)
    await asyncio.gather(
        *(
            work_and_resume(folder, sandbox_type, keeps_sandbox, workspace_persistence=persistence)
            for sandbox_type in ("e2b", "e2b_code_interpreter")
            for keeps_sandbox, persistence in ((True, "tar"), (False, "tar"), (False, "snapshot"))
        )
    )


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
