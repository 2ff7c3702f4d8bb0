"""`disk` holds however a sandbox writes, and lets go as soon as there is room."""

import errno

import pytest

MB = 1 << 20
WRITERS = {
    "shell": "head -c 2M /dev/zero >f{n}",
    "shell that lifts its limit": "ulimit -f unlimited; head -c 2M /dev/zero >f{n}",
    "python": "open('f{n}', 'wb').write(bytes(2 << 20))",
    "javascript": "require('fs').writeFileSync('f{n}', Buffer.alloc(2 << 20))",
}


def used(sb):
    return sum(entry.size for entry in sb.files.list())


def fill(sb):
    assert sb.run("head -c 6M /dev/zero >big").reason == "disk_full"
    assert sb.run("echo no >refused").reason == "disk_full"


@pytest.mark.parametrize("writer", WRITERS)
def test_steps_and_cells_are_held_to_the_limit(rt, writer):
    sb = rt.sandbox(disk="4M", tools=["node"] if writer == "javascript" else [])
    session = sb.shell() if writer.startswith("shell") else sb.interpreter(writer)
    for n in range(12):
        session.run(WRITERS[writer].format(n=n))
    # The step that passed the limit, and one that wrote though it was asked not to.
    assert 3 * MB < used(sb) <= 8 * MB
    sb.run("rm f*", check=True)
    assert session.run(WRITERS[writer].format(n=0)).ok
    assert used(sb) == 2 * MB


def test_sessions_keep_their_state_through_a_full_disk(rt):
    sb = rt.sandbox(disk="4M")
    fill(sb)
    shell, python = sb.shell(), sb.interpreter("python")
    shell.run("kept=1")
    python.run("import os; kept = 1")
    assert "File too large" in shell.run("echo no >a").stderr
    assert shell.run("head -c 1 /dev/zero >b").reason == "disk_full"
    assert (
        python.run("os.write(os.open('c', os.O_WRONLY | os.O_CREAT), b'no')").error.name
        == "OSError"
    )
    assert shell.run("rm big").ok
    assert shell.run("echo $kept >a; cat a").stdout == "1\n"
    assert python.run("open('c', 'w').write(str(kept))").value == "1"


def test_space_that_others_free_does_not_hide_a_writer(rt, tmp_path):
    (tmp_path / "others").write_bytes(bytes(20 * MB))
    sb = rt.sandbox(disk="4M")
    sb.run("true")
    (tmp_path / "others").unlink()
    assert sb.run("head -c 5M /dev/zero >big").reason == "disk_full"


def test_small_writes_from_the_host_add_up(rt):
    sb = rt.sandbox(disk="4M")
    with pytest.raises(OSError) as refusal:
        for n in range(12):
            sb.files.write(f"f{n}", bytes(MB))
    assert refusal.value.errno == errno.ENOSPC
    assert used(sb) <= 4 * MB
    # What is written over takes no more.
    sb.run("rm f1 f2", check=True)
    for _ in range(12):
        sb.files.write("f0", bytes(MB))


@pytest.mark.parametrize("then", ["run", "write", "step"])
@pytest.mark.parametrize("way", ["restore", "remove", "overwrite", "command", "host"])
def test_room_counts_as_soon_as_it_is_made(rt, tmp_path, way, then):
    sb = rt.sandbox(disk="4M", **({"directory": tmp_path} if way == "host" else {}))
    empty = sb.checkpoint()
    fill(sb)
    {
        "restore": lambda: sb.restore(empty),
        "remove": lambda: sb.files.remove("big"),
        "overwrite": lambda: sb.files.write("big", ""),
        "command": lambda: sb.run("rm big", check=True),
        "host": (tmp_path / "big").unlink,
    }[way]()
    if then == "write":
        sb.files.write("g", "ok\n")
    else:
        assert (sb if then == "run" else sb.shell()).run("echo ok >g").ok
    assert sb.files.read_text("g") == "ok\n"


def test_a_claim_leaves_the_last_of_the_disk(host_python, tmp_path):
    child = host_python(f"""
        import ctypes, errno, os
        libc, uid, gid = ctypes.CDLL(None), os.getuid(), os.getgid()
        assert libc.unshare(0x20000 if uid == 0 else 0x10020000) == 0
        if uid:
            maps = {{"uid_map": f"{{uid}} {{uid}} 1", "gid_map": f"{{gid}} {{gid}} 1"}}
            for name, text in {{"setgroups": "deny", **maps}}.items():
                with open("/proc/self/" + name, "w") as file:
                    file.write(text)
        assert libc.mount(None, b"/", None, 0x44000, None) == 0
        assert libc.mount(b"none", b"{tmp_path}", b"tmpfs", 0, b"size=16m") == 0
        rt = ss.Runtime("{tmp_path}/state", {{"pools": {{"default": {{"min": 0, "max": 0}}}}}})
        first = rt.sandbox()
        with open("{tmp_path}/filler", "wb") as file:
            file.write(bytes(13 << 20))
        try:
            rt.sandbox()
        except OSError as error:
            print(errno.errorcode[error.errno], "no room for another sandbox" in str(error))
        os.unlink("{tmp_path}/filler")
        print(first.run("true").ok, rt.sandbox().run("true").ok)
    """)
    assert child.communicate() == ("ENOSPC True\nTrue True\n", "")
