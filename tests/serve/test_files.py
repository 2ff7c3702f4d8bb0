"""Files and watches, through the official Python client."""

import gzip
import hashlib
import io
import socket

import e2b
import httpx
import psutil
import pytest
from e2b import FilesystemEventType, FileType, Sandbox
from servers import eventually


@pytest.fixture
def sandbox(server):
    return Sandbox.create()


@pytest.mark.parametrize("options", [{}, {"use_octet_stream": True}, {"gzip": True}])
@pytest.mark.parametrize(
    "content", [b"", b"\xef\xbb\xbfa\r\n\x00\xff--\r\n", bytes(range(256)) * 9000]
)
def test_bytes_come_back_as_written(sandbox, options, content):
    assert sandbox.files.write("a b/é;%.txt", content, **options).path == "/home/user/a b/é;%.txt"
    assert sandbox.files.read("~/a b/é;%.txt", format="bytes") == content


def test_several_files_go_in_one_upload(sandbox):
    names = ["a/b", 'say "hi"', "semi;colon", "é", "/tmp/x"]
    sandbox.files.write_files([{"path": name, "data": name} for name in names])
    assert [sandbox.files.read(name) for name in names] == names


def test_entries_are_described(sandbox):
    sandbox.files.write("d/f", "four", metadata={"author": "me"})
    sandbox.commands.run("ln -s f d/link; mkdir d/sub; touch d/sub/deep; ln -s gone d/broken")
    found = sandbox.files.get_info("d/f")
    assert (found.size, found.permissions, found.owner) == (4, "-rw-r--r--", "user")
    assert found.metadata == {"author": "me"}
    assert sandbox.files.get_info("d/link").symlink_target == "/home/user/d/f"
    assert [each.name for each in sandbox.files.list("d")] == ["broken", "f", "link", "sub"]
    assert sandbox.files.list("d", depth=2)[-1].path == "/home/user/d/sub/deep"
    assert sandbox.files.write("d/f", "") and sandbox.files.get_info("d/f").metadata is None
    assert sandbox.files.read("/proc/self/comm") == "cat\n"


def test_entries_are_made_moved_and_removed(sandbox):
    assert sandbox.files.make_dir("a/b") and not sandbox.files.make_dir("a/b")
    assert sandbox.files.rename("a", "new/place").type == FileType.DIR
    assert sandbox.files.exists("new/place/b") and not sandbox.files.exists("a")
    sandbox.files.remove("new")
    sandbox.files.remove("new")
    assert not sandbox.files.exists("new")


def test_a_new_path_may_be_anywhere_but_roots_files_need_root(sandbox):
    sandbox.files.make_dir("/workspace/a")
    sandbox.files.write("/app/b/c", "mine")
    owners = sandbox.commands.run("stat -c %U /workspace /workspace/a /app /app/b /app/b/c").stdout
    assert owners.split() == ["user"] * 5
    sandbox.files.write("secret", "root's", user="root")
    sandbox.commands.run("ln -s /etc/new link; ln -s /etc out")
    for refused in (
        lambda: sandbox.files.read("/root/secret"),
        lambda: sandbox.files.write("/etc/passwd", ""),
        lambda: sandbox.files.write("link", ""),
        lambda: sandbox.files.write("out/new", ""),
        lambda: sandbox.files.make_dir("/root/new"),
    ):
        with pytest.raises(e2b.SandboxException, match="Permission denied"):
            refused()


def test_errors_are_the_clients_own(sandbox):
    for call in (
        sandbox.files.read,
        sandbox.files.list,
        sandbox.files.get_info,
        sandbox.files.watch_dir,
    ):
        with pytest.raises(e2b.FileNotFoundException):
            call("absent")
    for call in (sandbox.files.read, lambda path: sandbox.files.write(path, "")):
        with pytest.raises(e2b.InvalidArgumentException, match="directory"):
            call("/tmp")
    with pytest.raises(e2b.InvalidArgumentException):
        sandbox.files.remove("")


def test_a_full_disk_is_named_and_loses_nothing(server):
    sandbox = Sandbox.create(api_key=server.new_key("small-disk", max_disk="4M"))
    sandbox.files.write("f", "old")
    with pytest.raises(e2b.NotEnoughSpaceException):
        sandbox.files.write("f", io.BytesIO(bytes(8 << 20)), gzip=True)
    assert sandbox.files.read("f") == "old"
    sandbox.kill()


def test_a_large_file_streams_both_ways(server, sandbox):
    memory = psutil.Process(server.process.pid).memory_info
    before, most, piece = memory().rss, 0, hashlib.sha256().digest() * (1 << 15)

    def pieces():
        nonlocal most
        for _ in range(200):
            most = max(most, memory().rss)
            yield piece

    sandbox.files.write("large", pieces())
    size = 0
    for part in sandbox.files.read("large", format="stream"):
        size, most = size + len(part), max(most, memory().rss)
    assert size == 200 << 20
    assert most - before < 60 << 20


def test_an_upload_that_breaks_off_leaves_the_old_file(server, sandbox):
    sandbox.files.write("f", "old")
    url = sandbox.upload_url("f")
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        head = f"POST {url.removeprefix(server.url)} HTTP/1.1\r\nHost: a\r\n"
        head += "Content-Length: 9000000\r\n\r\n"
        client.sendall(head.encode() + bytes(8_000_000))
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\nnew'
    assert httpx.post(url, content=part, headers=form).status_code == 400
    packed = {"Content-Encoding": "gzip"}
    assert httpx.post(url, content=gzip.compress(b"new")[:-4], headers=packed).status_code == 400
    assert sandbox.files.read("f") == "old"
    assert [each.name for each in sandbox.files.list(".")] == [".bashrc", ".profile", "f"]


def test_a_signed_url_is_for_one_path_user_and_direction(sandbox):
    upload = sandbox.upload_url("f")
    assert httpx.post(upload, files={"file": ("other", b"<script>")}).status_code == 200
    download = sandbox.download_url("f", use_signature_expiration=60)
    reply = httpx.get(download)
    assert reply.content == b"<script>"
    assert reply.headers["content-type"] == "application/octet-stream"
    for wrong in (
        httpx.get(upload),
        httpx.post(download, content=b""),
        httpx.get(download.replace("path=f", "path=g")),
        httpx.get(download + "&username=root"),
        httpx.get(sandbox.download_url("f", use_signature_expiration=-5)),
    ):
        assert wrong.status_code == 401


def test_a_signed_url_with_no_path_takes_the_forms(sandbox):
    reply = httpx.post(sandbox.upload_url(""), files={"file": ("named", b"x")})
    assert reply.json()[0]["path"] == "/home/user/named"


def test_a_watch_tells_what_changed(sandbox):
    watch = sandbox.files.watch_dir(".", recursive=True, include_entry=True)
    sandbox.files.make_dir("d")
    sandbox.files.write("d/f", "x")
    events = watch.get_new_events()
    assert [(each.name, each.type) for each in events[:2]] == [
        ("d", FilesystemEventType.CREATE),
        ("d/f", FilesystemEventType.CREATE),
    ]
    assert events[1].entry.size == 1
    sandbox.files.remove("d/f")
    eventually(
        lambda: any(each.type == FilesystemEventType.REMOVE for each in watch.get_new_events())
    )
    watch.stop()


def test_a_download_may_see_a_file_grow_but_never_splices_two(sandbox):
    def download_while(script):
        sandbox.commands.run("head -c 60000000 /dev/zero >f")
        with httpx.stream("GET", sandbox.download_url("f")) as reply:
            sandbox.commands.run(script)
            return reply.read()

    assert download_while("echo more >>f").endswith(b"\0more\n")
    with pytest.raises(httpx.TransportError):
        download_while("yes | head -c 60000001 >g; mv g f")


def test_an_upload_that_a_pause_overtakes_is_not_acknowledged(sandbox):
    def pieces():
        # More than sockets hold, so the server is at work on it by now.
        yield bytes(30 << 20)
        sandbox.pause()
        yield b"late"

    with pytest.raises(e2b.SandboxException, match="paused"):
        sandbox.files.write("f", pieces())
    assert not sandbox.connect().files.exists("f")
