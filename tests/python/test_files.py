"""`sb.files`."""

import contextlib
import errno
import os
import pickle
import stat
import subprocess
import time
from pathlib import Path

import pytest

import statesandbox as ss

pytestmark = pytest.mark.isolation


def describe(top):
    """Each path under `top`, with its mode and its content or its link's target."""
    found = {}
    for path in top.rglob("*"):
        mode = path.lstat().st_mode
        content = os.readlink(path) if stat.S_ISLNK(mode) else path.is_file() and path.read_bytes()
        found[str(path.relative_to(top))] = oct(mode), content
    return found


def test_text_and_bytes_come_back_exactly(sb):
    sb.files.write("text", "é\r\n\n\r")
    assert sb.files.read("text") == b"\xc3\xa9\r\n\n\r"
    assert sb.files.read_text("text") == "é\r\n\n\r"
    for data in (os.urandom(20 << 20), bytes(range(256)), b""):
        sb.files.write("data", data)
        assert sb.files.read("data") == data


def test_read_takes_a_range(sb):
    sb.files.write("f", "0123456789")
    assert sb.files.read("f", offset=7) == b"789"
    assert sb.files.read("f", offset=2, size=3) == b"234"
    assert sb.files.read("f", size=0) == sb.files.read("f", offset=99) == b""
    assert sb.files.read("f", offset=8, size=1 << 50) == b"89"


def test_write_sets_a_mode_or_keeps_the_files_own(sb):
    sb.files.write("plain", "")
    sb.files.write("tool", "#!/bin/sh\necho one\n", mode=0o777)
    sb.files.write("tool", "#!/bin/sh\necho two\n")
    assert sb.run("./tool; stat -c %a plain tool").stdout == "two\n644\n777\n"


def test_paths_start_at_the_workspace_or_the_home(sb):
    for path in ("a/b", "~/c", "/tmp/d", "~e"):
        sb.files.write(path, path)
    assert sb.run("cat /workspace/a/b /home/agent/c /tmp/d ./~e").stdout == "a/b~/c/tmp/d~e"


@pytest.mark.parametrize("name", ["a b", "-rf", "$(x)'\"", "line\nbreak", "日本", "\udcff\udcfe"])
def test_odd_names_are_only_names(sb, name):
    sb.files.write(name, "x")
    assert [entry.name for entry in sb.files.list(".")] == [name]
    assert sb.run(["cat", "--", name]).stdout == "x"


def test_written_files_belong_to_the_sandboxs_user(sb):
    sb.files.write("p/q/f", "")
    assert sb.run("stat -c %U p p/q p/q/f").stdout.split() == ["agent"] * 3
    assert sb.run("echo x >>p/q/f && rm -r p").ok


def test_entries_describe_files_directories_and_links(sb):
    sb.run("printf 12345 >f; chmod 640 f; touch -d @1000000000.5 f; mkdir d; ln -s f l", check=True)
    expected = {"name": "f", "type": "file", "size": 5, "mode": 0o640, "mtime": 1000000000.5}
    assert sb.files.stat("f") == expected
    d, f, link = sb.files.list(".")
    assert (d.type, f, link.type) == ("directory", expected, "symlink")
    assert abs(d.mtime - time.time()) < 600
    assert sb.files.stat("l") == link
    assert sb.files.read("l") == b"12345"


def test_long_listing_is_whole_and_sorted(sb):
    sb.run("seq -f 'a-rather-long-file-name-%05g' 5000 | xargs touch", check=True)
    names = [entry.name for entry in sb.files.list(".")]
    assert names == [f"a-rather-long-file-name-{n:05}" for n in range(1, 5001)]


def test_odd_entry_spoils_neither_a_listing_nor_a_read(sb):
    sb.run("ln -s nowhere dangling; mkfifo fifo", check=True)
    assert [entry.name for entry in sb.files.list(".")] == ["dangling", "fifo"]
    for path in ("fifo", "/dev/zero"):
        with pytest.raises(ss.SandboxError, match=path):
            sb.files.read(path)
    with pytest.raises(ss.SandboxError, match="fifo"):
        sb.files.write("fifo", "x")


def test_mkdir_rename_exists_and_remove(sb):
    sb.files.mkdir("a/b/c")
    sb.files.mkdir("a/b/c")
    sb.files.write("a/b/c/f", "x")
    sb.files.rename("a/b", "moved")
    assert sb.files.exists("moved/c/f")
    assert not sb.files.exists("a/b") and not sb.files.exists("moved/c/f/under")
    sb.files.remove("a")
    with pytest.raises(OSError) as not_empty:
        sb.files.remove("moved")
    assert not_empty.value.errno == errno.ENOTEMPTY
    sb.files.remove("moved", recursive=True)
    assert sb.files.list(".") == []


def test_recursive_remove_does_not_follow_links(sb):
    sb.run("mkdir keep tree; touch keep/f; ln -s ../keep tree/l; ln -s keep top", check=True)
    sb.files.remove("tree", recursive=True)
    sb.files.remove("top", recursive=True)
    assert sb.run("find . -mindepth 1").stdout.split() == ["./keep", "./keep/f"]


@pytest.mark.parametrize(
    ("method", "arguments", "kind"),
    [
        ("read", ["absent"], FileNotFoundError),
        ("stat", ["absent"], FileNotFoundError),
        ("list", ["absent"], FileNotFoundError),
        ("remove", ["absent"], FileNotFoundError),
        ("rename", ["absent", "other"], FileNotFoundError),
        ("read", ["folder"], IsADirectoryError),
        ("write", ["folder", "x"], IsADirectoryError),
        ("list", ["plain"], NotADirectoryError),
        ("write", ["plain/under", "x"], NotADirectoryError),
        ("mkdir", ["plain"], FileExistsError),
        ("read", ["locked"], PermissionError),
        ("write", ["locked", "x"], PermissionError),
        ("write", ["/usr/new", "x"], OSError),
    ],
)
def test_failure_is_the_built_in_error_and_names_the_path(sb, method, arguments, kind):
    sb.run("mkdir folder; touch plain locked; chmod 0 locked", check=True)
    with pytest.raises(kind, match=arguments[0]) as raised:
        getattr(sb.files, method)(*arguments)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copy, kind) and isinstance(copy, ss.SandboxError)
    assert (copy.errno, str(copy)) == (raised.value.errno, str(raised.value))


def test_links_resolve_in_the_sandboxs_view(sb, tmp_path):
    (tmp_path / "host-only").write_text("host")
    sb.run(["ln", "-s", tmp_path / "host-only", "link"], check=True)
    with pytest.raises(FileNotFoundError):
        sb.files.read("link")


def test_tree_survives_upload_and_download(sb, tmp_path):
    source = tmp_path / "source"
    (source / "deep/empty").mkdir(parents=True)
    (source / "deep/big").write_bytes(os.urandom(3 << 20))
    (source / "tool").write_text("#!/bin/sh\necho ran\n")
    (source / "tool").chmod(0o755)
    (source / "\udcff").write_text("")
    (source / "relative").symlink_to("deep/big")
    (source / "absolute").symlink_to(tmp_path)
    for n in range(300):
        (source / "deep" / str(n)).write_text(str(n))
    sb.files.upload(source, "in/tree")
    assert sb.run("in/tree/tool && echo x >>in/tree/deep/0 && printf 0 >in/tree/deep/0").ok
    sb.files.download("in/tree", tmp_path / "out/copy")
    assert describe(tmp_path / "out/copy") == describe(source)
    assert (tmp_path / "out/copy/tool").stat().st_uid == os.getuid()


def test_single_file_is_uploaded_and_downloaded(sb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one").write_text("content")
    sb.files.upload("one", "a/two")
    sb.files.download("a/two", "three")
    assert (tmp_path / "three").read_text() == "content"


def test_transfers_merge_into_what_is_there(sb, tmp_path):
    (tmp_path / "both").write_text("host")
    (tmp_path / "host").write_text("host")
    sb.run("mkdir d; printf 'inside, longer' | tee d/both >d/inside", check=True)
    sb.files.upload(tmp_path, "d")
    assert [entry.name for entry in sb.files.list("d")] == ["both", "host", "inside"]
    assert sb.files.read_text("d/both") == "host"
    sb.run("rm d/host; printf new >d/both", check=True)
    sb.files.download("d", tmp_path)
    found = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert found == {"both": "new", "host": "host", "inside": "inside, longer"}


def test_download_strips_set_id_bits(sb, tmp_path):
    sb.run("mkdir d; touch d/f; chmod 6755 d/f; [ -u d/f ]", check=True)
    sb.files.download("d", tmp_path / "d")
    assert stat.S_IMODE((tmp_path / "d/f").stat().st_mode) == 0o755


def test_download_never_writes_through_a_link_from_an_earlier_one(sb, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "f").write_text("untouched")
    sb.run(f"mkdir d; ln -s {outside} d/sub; ln -s {outside}/f d/f", check=True)
    sb.files.download("d", tmp_path / "d")
    sb.run("rm d/*; mkdir d/sub; echo new | tee d/f >d/sub/f", check=True)
    sb.files.download("d", tmp_path / "d")
    assert (outside / "f").read_text() == "untouched"
    assert (tmp_path / "d/f").read_text() == (tmp_path / "d/sub/f").read_text() == "new\n"


def test_transfer_from_nowhere_makes_nothing(sb, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        sb.files.upload(tmp_path / "absent", "target")
    with pytest.raises(FileNotFoundError, match="absent"):
        sb.files.download("absent", tmp_path / "target")
    assert sb.files.list(".") == list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("elsewhere")])
def test_download_does_not_replace_a_special_file_or_a_link_that_it_is_given(sb, tmp_path, make):
    sb.files.write("f", "x")
    make(tmp_path / "special")
    before = describe(tmp_path)
    with pytest.raises(ss.InvalidArgument, match="special"):
        sb.files.download("f", tmp_path / "special")
    assert describe(tmp_path) == before


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_tree_copied_into_itself_is_copied_once(rt, tmp_path, direction):
    (tmp_path / "f").write_text("x")
    sb = rt.sandbox(directory=tmp_path)
    for target in (".", "copy"):
        if direction == "upload":
            sb.files.upload(tmp_path, target)
        else:
            sb.files.download(".", tmp_path / target)
    assert sorted(describe(tmp_path)) == ["copy", "copy/f", "f"]
    assert (tmp_path / "f").read_text() == (tmp_path / "copy/f").read_text() == "x"


def test_a_program_can_be_started_as_soon_as_it_is_written(host_python, descendants):
    """Even if the daemon, which opened it for writing, is the last to get the processor."""
    host = host_python(
        """
        import os, time
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        with ss.Sandbox() as sb:
            print(sb.run(["true"]).exit_code)
            input()
            end = time.monotonic() + 4
            while time.monotonic() < end:
                sb.files.write("program", "#!/bin/true\\n", mode=0o755)
                sb.run(["./program"], check=True)
        """,
        stdin=subprocess.PIPE,
    )
    assert host.stdout.readline() == "0\n"
    daemons = [pid for pid, inner in descendants(host.pid).items() if inner == 1]
    assert daemons
    for pid in daemons:
        os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
        with contextlib.suppress(OSError):  # where each session gets a share of its own
            Path(f"/proc/{pid}/autogroup").write_text("19")
    assert host.communicate("\n", timeout=150) == ("", "")
