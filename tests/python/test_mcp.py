"""`statesandbox mcp`, driven over stdio by the official client."""

import asyncio
import base64
import re
from urllib.request import ProxyHandler, build_opener

import pytest
from mcp_client import over_stdio, pictures, say, texts

# One black pixel.
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


@pytest.fixture
def drive(state_dir):
    return over_stdio(state_dir)


def test_commands_and_code_keep_their_state_and_images_come_back(drive):
    async def scenario(client):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["run_command"].input_schema["required"] == ["command"]
        assert tools["read_file"].annotations.read_only_hint

        await say(client, "run_command", command="mkdir sub; cd sub")
        said = await say(client, "run_command", command="pwd; echo $WHO >&2; false", fails=True)
        assert said == "/workspace/sub\nme\n[exit code 1]"
        said = await say(client, "run_command", command="sleep 60", timeout=0.5, fails=True)
        assert "[ended by: timeout]" in said
        said = await say(client, "run_command", command="seq 1000000")
        assert len(said) < 70_000
        assert said.endswith("1000000\n[exit code 0]")

        assert await say(client, "run_code", code="x = 6\nprint('hi')") == "hi"
        assert await say(client, "run_code", code="x * 7") == "42"
        assert "ZeroDivisionError" in await say(client, "run_code", code="1 / 0", fails=True)
        figure = f"class Figure:\n    def _repr_png_(self): return {PNG!r}\nFigure()"
        assert await pictures(client, "run_code", code=figure) == [("image/png", PNG)]
        await say(client, "run_code", code=f"open('dot', 'wb').write({PNG!r})")
        assert await pictures(client, "read_file", path="dot") == [("image/png", PNG)]

    drive(scenario, "--env", "WHO=me")


def test_files_round_trip_and_errors_are_explained(drive):
    async def scenario(client):
        for content in ('{"json": "stays text"}', "null", "a\r\n\x1b[1mb\r"):
            await say(client, "write_file", path="d/f", content=content)
            assert await texts(client, "read_file", path="d/f") == [content, "[/workspace/d/f]"]
        await say(client, "write_file", path="d/f", content="")

        long = "x" + "é" * 40_000
        await say(client, "write_file", path="long", content=long)
        first, more = (await client.call_tool("read_file", {"path": "long"})).content
        offset = int(re.search(r"offset (\d+)", more.text)[1])
        rest, _ = await texts(client, "read_file", path="long", offset=offset)
        assert first.text + rest == long

        await say(client, "run_command", command=r"touch $'d/two\nlines' $'d/\xff'")
        listing = await say(client, "list_files", path="d")
        assert listing.splitlines() == [
            "file\t0\tf",
            'file\t0\t"two\\nlines"',
            'file\t0\t"\\udcff"',
            "[/workspace/d]",
        ]

        assert "absent" in await say(client, "read_file", path="absent", fails=True)
        assert "neither text" in await say(client, "read_file", path="/bin/sh", fails=True)
        assert "/usr/x" in await say(client, "write_file", path="/usr/x", content="", fails=True)

    drive(scenario, mode="legacy")


def test_restore_reaches_only_this_clients_checkpoints(drive, rt, sb):
    foreign = sb.checkpoint("another project")

    async def scenario(client):
        await say(client, "run_command", command="echo old >f")
        saved = await say(client, "checkpoint", label="start")
        await say(client, "write_file", path="f", content="new")
        await say(client, "restore", checkpoint_id=saved)
        assert (await say(client, "run_command", command="cat f")).startswith("old\n")
        assert await say(client, "list_checkpoints") == f"{saved}\tstart"
        assert "taken here" in await say(client, "restore", checkpoint_id=foreign.id, fails=True)

    drive(scenario)


@pytest.mark.parametrize("allowed", [False, True])
def test_restoring_a_host_directory_needs_the_operators_flag(drive, tmp_path, allowed):
    async def scenario(client):
        saved = await say(client, "checkpoint")
        await say(client, "write_file", path="later", content="x")
        await say(client, "restore", checkpoint_id=saved, fails=not allowed)

    drive(scenario, "--directory", str(tmp_path), *["--overwrite-host"] * allowed)
    assert (tmp_path / "later").exists() != allowed


def test_cancelling_a_call_frees_the_shell(drive):
    async def scenario(client):
        call = asyncio.create_task(say(client, "run_command", command="touch began; sleep 600"))
        while "began" not in await say(client, "list_files"):
            await asyncio.sleep(0.02)
        call.cancel()
        assert await asyncio.wait_for(say(client, "run_command", command="echo free"), 60) == (
            "free\n[exit code 0]"
        )

    drive(scenario)


def test_a_file_is_edited_in_place_read_by_lines_and_shown_as_a_patch(drive):
    async def scenario(client):
        assert "call checkpoint" in await say(client, "show_patch", fails=True)
        await say(client, "write_file", path="dos", content="\ufeffone\r\ntwo\r\ntwo\r\nend")
        await say(client, "write_file", path="unix", content="a\n")
        await say(client, "run_command", command="seq 300000 >/tmp/long; printf %5000s >>/tmp/long")
        await say(client, "checkpoint")
        assert "no changes" in await say(client, "show_patch")

        async def edit(old, new, path="dos", **more):
            return await say(client, "edit_file", path=path, old_text=old, new_text=new, **more)

        assert "more than once" in await edit("two", "2", fails=True)
        assert "not in the file" in await edit("three", "3", fails=True)
        assert await edit("two", "2", replace_all=True) == "Replaced 2 places in /workspace/dos"
        await edit("one\n2", "1\n1.5\n2")
        assert (await texts(client, "read_file", path="dos"))[
            0
        ] == "\ufeff1\r\n1.5\r\n2\r\n2\r\nend"
        await edit("a", "b", path="unix")
        assert (await say(client, "show_patch")).endswith("@@ -1 +1 @@\n-a\n+b\n")
        assert "no checkpoint" in await say(client, "show_patch", checkpoint_id="x", fails=True)

        async def lines(path, first, count=2):
            return await texts(client, "read_lines", path=path, first_line=first, count=count)

        assert await lines("dos", 1) == ["1\t1\n2\t1.5", "[/workspace/dos continues at line 3]"]
        assert await lines("dos", 4) == ["4\t2\n5\tend", "[/workspace/dos]"]
        assert await lines("dos", 6) == ["[/workspace/dos has no line 6]"]
        # Line 165,669 lies across the first mebibyte's end.
        for first in (165_668, 165_669, 165_670):
            assert (await lines("/tmp/long", first))[0].split() == [str(first)] * 2 + [
                str(first + 1)
            ] * 2
        assert (await lines("/tmp/long", 300_001))[0].endswith("is left out]")
        assert len((await lines("/tmp/long", 1, 100_000))[0]) < 70_000

    drive(scenario)


def test_a_port_is_exposed_once(drive):
    async def scenario(client):
        serve = "echo page >index.html; python3 -m http.server 8000 &>/dev/null &"
        await say(
            client, "run_command", command=f"{serve} until curl -s localhost:8000; do :; done"
        )
        url = await say(client, "expose_port", port=8000)
        assert await say(client, "expose_port", port=8000) == url
        with build_opener(ProxyHandler({})).open(url) as page:
            assert page.read() == b"page\n"

    drive(scenario)
