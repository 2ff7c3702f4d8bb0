"""What the MCP server sends fits a conversation, whatever the code in the sandbox prints."""

import base64
import io
import random
import struct
import sys
import zlib
from pathlib import Path

import pytest
from mcp_client import over_stdio, reply, say, texts

Image = pytest.importorskip("PIL.Image")

MOST_TEXT = 66 << 10


@pytest.fixture
def drive(state_dir):
    return over_stdio(state_dir)


SCREENS = {
    r"for n in {1..2000}; do printf '\rstep %d' $n; done; echo": "step 2000",
    r"echo a; printf '\r%060d' {1..9000}; printf '\rb\nc\n'": "a\nb\nc",
    r"printf 'downloading 99%%\rdone\r\nnext\r\r\n'": "done\nnext",
    r"printf 'wait |\b/\b-\b+\n_\bx\n'": "wait +\nx",
    r"printf '\e[1;31mred\e[m \e(B\e[38:5:1mé\e[?25l\a\n'": "red é",
    r"printf '\e]0;title\a\e]8;;file:///x\e\\link\e]8;;\e\\\n'": "link",
    r"printf 'a 0\nb 0\n'; printf '\e[2A\e[2Ka %d\n\e[2Kb %d\n' {1..4000}": "a 3999\nb 4000",
    r"printf 'one\ntwo\nthree\n\e[2F\e[Jend\n'": "one\nend",
    r"printf 'long text\e[5G\e[K!\n\e7old\e8new\n'": "long!\nnew",
    r"echo kept; printf '\e[H\e[2Jframe\n%d\n' {1..2000}": "kept\nframe\n2000",
    r"printf 'a\0b\0'": "a␀b␀",
    r"echo start; head -c 100000 /dev/zero; echo; echo end": (
        "start\n[100000 characters of binary data left out]\nend"
    ),
    r"printf 'caf\xe9 au lait, cr\xe8me br\xfbl\xe9e et th\xe9 vert \xe0 la menthe\tx\n'": (
        "caf� au lait, cr�me br�l�e et th� vert � la menthe\tx"
    ),
}


def test_output_arrives_as_a_terminal_would_leave_it(drive):
    async def scenario(client):
        for command, screen in SCREENS.items():
            assert await say(client, "run_command", command=command) == f"{screen}\n[exit code 0]"
        code = (
            "import sys\nfor n in range(2000): print(f'\\r\\x1b[32m{n}', end='', file=sys.stderr)"
        )
        assert await say(client, "run_code", code=code) == "1999"
        said = await say(client, "run_command", command="seq 100000 | gzip")
        assert "binary data left out" in said
        assert len(said) < 2000

    drive(scenario)


def test_a_reply_is_bounded_as_a_whole(drive):
    async def scenario(client):
        code = (
            "import sys\nprint('€' * 10**6); print('e' * 10**6, file=sys.stderr)\n"
            "display(*['d' * 9000] * 300)\nraise KeyError('the cause')"
        )
        said = await say(client, "run_code", code=code, fails=True)
        assert len(said.encode()) < MOST_TEXT
        assert all(part in said for part in ("€€€", "eee", "ddd", "KeyError: 'the cause'"))

        for flood in (r"\e[999999999Cx\e[999999999;9H", r"x\e[1K\e[9999B", r"\e]", r"ab\e[m"):
            command = f"printf '{flood}%.0s' {{1..50000}}; printf '\\nend'"
            said = await say(client, "run_command", command=command)
            assert len(said.encode()) < MOST_TEXT
            assert said.endswith("end\n[exit code 0]")

        await say(client, "run_command", command="touch $(printf '%0250d ' {1..900})")
        said = await say(client, "list_files")
        assert len(said) < MOST_TEXT
        assert "more entries left out" in said
        assert len(await say(client, "read_file", path="x" * 10**6, fails=True)) < 3000

    drive(scenario)


def test_blank_files_are_described(drive):
    async def scenario(client):
        for content, said in (("", "empty"), (" \n", 'only white space, " \\n"')):
            await say(client, "write_file", path="f", content=content)
            assert await texts(client, "read_file", path="f") == [f"[/workspace/f: {said}]"]
        assert await say(client, "run_code", code="print(' ')") == "[no output]"

    drive(scenario)


def test_a_table_arrives_once_as_text(drive, need):
    need("/usr/lib/python3/dist-packages/pandas")

    async def scenario(client):
        code = "import pandas as pd\ndf = pd.DataFrame({'city': ['Oslo', 'Lima'], 'n': [7, 9]})\ndf"
        plain = "   city  n\n0  Oslo  7\n1  Lima  9"
        table = "\tcity\tn\n0\tOslo\t7\n1\tLima\t9"
        assert await say(client, "run_code", code=code) == plain
        assert await say(client, "run_code", code="display(df)") == table
        assert await say(client, "run_code", code="display(df); 7") == f"{table}\n7"
        assert await say(client, "run_code", code="display(df); df") == f"{table}\n{plain}"
        code = "pd.DataFrame({f'c{c}': [f'r{r}c{c}' for r in range(500)] for c in range(40)})"
        assert (await say(client, "run_code", code=code)).count("r0c0") == 1

    drive(scenario)


def test_forms_for_a_browser_are_reduced_to_their_text_or_left_out(drive):
    async def scenario(client):
        async def show(forms):
            code = f"class Rich:\n def _repr_mimebundle_(self, **_): return {forms}\nRich()"
            return await say(client, "run_code", code=code)

        for forms in (
            "{'text/html': '<div><script>' + 'f();' * 10**6 + '</script></div>'}",
            "{'application/vnd.plotly.v1+json': {'x': list(range(10**5))}}",
            "{'application/json': list(range(10**5))}",
            "{'image/svg+xml': '<svg>' + '<g/>' * 10**4 + '</svg>'}",
            "{'text/html': '<a ' * 10**5}",
            "{'text/html': '<![x'}",
            "{'text/html': '&#' + '9' * 5000 + ';'}",
        ):
            said = await show(forms)
            assert "draw it as a PNG" in said
            assert len(said) < 400
        assert (await show("{'text/html': '<p>A &amp; <b>B</b></p>C'}")).startswith("A & B\nC\n")
        assert (await show("{'application/json': {'a': 1}}")).startswith('{"a": 1}\n')
        assert "20 MiB were left out" in await show("{'image/png': bytes(21 << 20)}")

    drive(scenario)


def noise(mode, width, height):
    return Image.frombytes(mode, (width, height), random.Random(1).randbytes(width * height * 4))


def encoded(image, format="PNG", **options):
    data = io.BytesIO()
    image.save(data, format, **options)
    return data.getvalue()


def accepted(blocks):
    """The images among `blocks`, each checked as a model's API would."""
    images = []
    for block in blocks:
        if block.type == "image":
            image = Image.open(io.BytesIO(base64.b64decode(block.data)))
            image.load()
            assert block.mime_type == image.get_format_mimetype()
            assert image.format in ("PNG", "JPEG", "GIF", "WEBP")
            assert max(image.size) <= 2000
            assert len(block.data) < 1_500_000
            images.append(image)
    return images


def notes(blocks):
    return "\n".join(block.text for block in blocks if block.type == "text")


def test_images_are_made_to_fit(drive, tmp_path):
    frames = [Image.new("RGB", (9, 9), colour) for colour in ("red", "blue")]
    files = {
        "tall": encoded(Image.new("RGB", (900, 9000), "red")),
        "thin": encoded(Image.new("L", (9000, 1))),
        "heavy": encoded(noise("RGB", 1200, 1200)),
        "clear": encoded(noise("RGBA", 1200, 1200)),
        "deep": encoded(Image.new("I;16", (9, 9), 128 * 257)),
        "print": encoded(Image.new("CMYK", (9, 9)), "JPEG"),
        "moving": encoded(frames[0], "GIF", save_all=True, append_images=frames[1:]),
        "small": encoded(frames[0], "WEBP"),
    }
    assert len(files["heavy"]) > 4 << 20
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)

    async def scenario(client):
        replies = {name: await reply(client, "read_file", path=name) for name in files}
        got = {name: accepted(blocks) for name, blocks in replies.items()}
        assert {name: len(images) for name, images in got.items()} == dict.fromkeys(files, 1), (
            replies
        )
        assert got["tall"][0].size == (200, 2000)
        assert got["tall"][0].getpixel((9, 9)) == (255, 0, 0)
        assert "scaled from 900 x 9000 to 200 x 2000" in notes(replies["tall"])
        assert got["clear"][0].mode == "RGBA"
        assert got["deep"][0].getpixel((0, 0)) == (128, 128, 128)
        assert got["print"][0].mode == "RGB"
        assert "first frame" in notes(replies["moving"])
        assert notes(replies["small"]) == "[/workspace/small]"

        code = "class P:\n def _repr_png_(_): return open('p', 'rb').read()\ndisplay(*[P()] * 22)"
        (tmp_path / "p").write_bytes(encoded(noise("RGB", 300, 300)))
        blocks = await reply(client, "run_code", code=code)
        assert len(accepted(blocks)) == 20
        assert sum(len(block.data) for block in blocks if block.type == "image") <= 4 << 20
        assert "2 more images left out" in notes(blocks)

    drive(scenario, "--directory", tmp_path)


def test_images_that_would_be_refused_are_left_out_with_the_reason(drive, tmp_path):
    png = encoded(noise("RGB", 50, 50))
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + png[24:29]
    files = {
        "cut": (png[:2000], "damaged"),
        "checksum": (png[:-16] + bytes(4) + png[-12:], "damaged"),
        "cut-jpeg": (encoded(noise("RGB", 50, 50), "JPEG")[:1000], "damaged"),
        "words": (b"GIF89a is a format", "image 1 left out"),
        "bomb": (png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:], "50000 x"),
        "vast": (png + bytes(20 << 20), "over 20 MiB"),
    }
    for name, (data, _) in files.items():
        (tmp_path / name).write_bytes(data)

    async def scenario(client):
        for name, (_, reason) in files.items():
            assert reason in await say(client, "read_file", path=name)

    drive(scenario, "--directory", tmp_path)


def test_the_host_loads_no_image_decoder(host_python, tmp_path, monkeypatch):
    # The decoder's sandbox must also find a Python that the host reaches through a link.
    (tmp_path / "link").symlink_to(sys.prefix)
    linked = tmp_path / "link" / Path(sys.executable).relative_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(linked))
    child = host_python(f"""
        import asyncio, sys
        from mcp import Client
        from statesandbox.mcp import server

        async def main():
            async with ss.aio.Sandbox() as sb, Client(server(sb)) as client:
                await sb.files.write("wide", {encoded(Image.new("1", (3000, 9)))!r})
                print((await client.call_tool("read_file", dict(path="wide"))).content[0].type)

        asyncio.run(main())
        print([name for name in sys.modules if name.startswith("PIL")])
    """)
    assert child.communicate() == ("image\n[]\n", "")
