"""The MCP server tells a model what it allows, what is going on, and what to do about a failure."""

import asyncio

import pytest
from mcp_client import mcp, over_stdio, say, texts

from statesandbox import aio
from statesandbox.mcp import server


@pytest.fixture
def drive(state_dir):
    return over_stdio(state_dir)


async def descriptions(client):
    return {tool.name: tool.description for tool in (await client.list_tools()).tools}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_running_call_reports_its_last_line(drive, mode):
    wait = "until [ -e go ]; do sleep 0.05; done; rm go"
    calls = [
        ("run_command", {"command": wait}, "running for"),
        ("run_command", {"command": rf"printf 'a\n1%%\r\e[1m2%%'; {wait}"}, "2%"),
        ("run_code", {"code": f"import os; print('epoch 1'); os.system({wait!r})"}, "epoch 1"),
    ]

    async def scenario(client):
        for tool, arguments, expected in calls:
            reports = asyncio.Queue()

            async def hear(progress, total, message, reports=reports):
                reports.put_nowait((progress, message))

            call = asyncio.create_task(client.call_tool(tool, arguments, progress_callback=hear))
            earlier, _ = await reports.get()
            while not (report := await reports.get())[1].startswith(expected):
                pass
            assert report[0] > earlier
            await say(client, "write_file", path="go", content="")
            assert not (await call).is_error

    drive(scenario, mode=mode)


def test_file_tools_answer_with_absolute_paths_and_advice(drive):
    async def scenario(client):
        await say(client, "run_command", command="mkdir p; cd p; touch b.py; mkfifo /tmp/pipe")
        for path, absolute in (
            ("a.py", "/app/a.py"),
            ("./p//c", "/app/p/c"),
            ("~/d", "/home/agent/d"),
        ):
            said = await say(client, "write_file", path=path, content="x")
            assert said == f"Wrote 1 bytes to {absolute}"
            assert await say(client, "run_command", command=f"cat {absolute}") == "x\n[exit code 0]"
            assert await texts(client, "read_file", path=path) == ["x", f"[{absolute}]"]
        assert (await texts(client, "list_files"))[-1] == "[/app]"

        await say(client, "write_file", path="binary", content="\0")
        for tool, arguments, *parts in (
            ("read_file", {"path": "b.py"}, "/app/b.py", "even after `cd`"),
            ("read_file", {"path": "p"}, "/app/p", "list_files"),
            ("read_file", {"path": "binary"}, "/app/binary", "run_command"),
            ("read_file", {"path": "/tmp/pipe"}, "/tmp/pipe", "run_command"),
            ("read_file", {"path": "/proc/self/status"}, "/proc/self/status", "run_command"),
            ("list_files", {"path": "a.py"}, "/app/a.py", "read_file"),
            ("write_file", {"path": "/usr/x", "content": ""}, "/usr/x", "Write under /app"),
            ("run_command", {"command": "sleep 60", "timeout": 0.1}, "larger `timeout`"),
        ):
            said = await say(client, tool, fails=True, **arguments)
            assert all(part in said for part in parts), said

    drive(scenario, "--workdir", "/app")


@pytest.mark.parametrize("flags", [(), ("--workspace", "kept")])
def test_the_instructions_describe_a_plain_sandbox(drive, flags):
    async def scenario(client):
        for part in (
            "Network: none",
            "/workspace, which belongs to the sandbox",
            "sudo and apt do not work",
            "`pip install`",
            "2 GiB of memory, 10 GiB of disk",
            "Take a checkpoint",
        ):
            assert part in client.instructions
        assert "mounted" not in client.instructions
        assert "Network: none" in (await descriptions(client))["run_command"]

    drive(scenario, *flags)


def test_the_instructions_follow_the_flags_and_the_pool(drive, tmp_path):
    for name in ("project", "data", "out"):
        (tmp_path / name).mkdir()
    (tmp_path / "runtime.toml").write_text(
        '[pools.default]\nmin = 0\nworkdir = "/src"\ndisk = "1G"\nenv = {PATH = "/none"}\n'
        f'mounts = [{{source = "{tmp_path}/data", target = "/my data"}}]\n'
    )

    async def scenario(client):
        for part in (
            "can be reached: example.test, host.internal:8123.",
            "/src, a directory of the user's own machine",
            "/my data (read-only)",
            "/out (writable)",
            "300 MiB of memory, 1 GiB of disk, 1 CPU,",
            "JavaScript in run_code does not work",
        ):
            assert part in client.instructions
        said = await say(client, "run_code", code="1", language="javascript", fails=True)
        assert "use another tool or language" in said

    drive(
        scenario,
        *("--config", tmp_path / "runtime.toml", "--directory", tmp_path / "project"),
        *("--mount", f"{tmp_path}/out:/out:rw", "--memory", "300M", "--cpus", 1),
        *("--allow", "example.test", "--host-port", 8123),
    )


def test_restore_says_plainly_that_it_cannot_work_on_a_host_directory(drive, tmp_path):
    async def scenario(client):
        assert "Take a checkpoint" not in client.instructions
        assert (await descriptions(client))["restore"].startswith("Do not call this")
        saved = await say(client, "checkpoint")
        said = await say(client, "restore", checkpoint_id=saved, fails=True)
        assert "copy the files" in said
        assert "overwrite_host" not in said

    drive(scenario, "--directory", tmp_path)


def test_the_model_gets_the_claims_warnings(drive, tmp_path):
    (tmp_path / ".git").write_text("gitdir: /srv/repository/.git/worktrees/one\n")

    async def scenario(client):
        assert "Warning: git will not work" in client.instructions

    drive(scenario, "--directory", tmp_path)


def test_a_callers_own_sandbox_is_described_too(state_dir, tmp_path):
    async def main():
        async with aio.Runtime(state_dir) as rt:
            sandbox = await rt.sandbox(directory=tmp_path, allow=["example.test"])
            async with mcp.Client(server(sandbox)) as client:
                assert "example.test" in client.instructions
                assert "You cannot restore" in client.instructions
                await sandbox.close()
                assert "restart this server" in await say(client, "list_files", fails=True)

    asyncio.run(main())


def test_refusals_of_a_tenant_give_advice_that_a_model_can_follow(state_dir):
    rule = {"name": "no-sh", "program": "sh", "reason": "Use bash."}

    async def main():
        async with aio.Runtime(state_dir, {"policy": {"rules": [rule]}}) as rt:
            await rt.tenants.create("acme", commands=1)
            sandbox = await rt.client(await rt.tokens.issue("acme")).sandbox()
            async with mcp.Client(server(sandbox)) as client:
                # The policy refused the server's own look around, so it claims nothing missing.
                assert "not installed" not in client.instructions
                assert "never work here" in await say(client, "checkpoint", fails=True)
                await sandbox.spawn("sleep 600")
                said = await say(client, "run_command", command="true", fails=True)
                assert said.endswith("Wait, then call again")

    asyncio.run(main())
