"""The root file system: a pool's own `rootfs`, and the parts that its sandboxes share."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import statesandbox as ss

pytestmark = pytest.mark.isolation

MANY = 40  # more mounts than one message carries


@pytest.fixture
def rootfs(tmp_path):
    """A root with only sh and cat, a large file in /etc, and a /testbed."""
    root = tmp_path / "root"
    for program in ("/bin/sh", "/bin/cat"):
        libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
        for path in (program, *libraries):
            copy = root / path[1:]
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
    for folder in ("etc", "testbed", *(f"d{n}" for n in range(MANY))):
        (root / folder).mkdir()
        (root / folder / "name").write_text(folder)
    (root / "etc/large").write_text("old".ljust(5000))
    subprocess.run(["chmod", "-R", "a+rX", root], check=True)
    return root


def cold_pool(**config):
    return {"pools": {"default": {"min": 0, "max": 0, **config}}}


def test_a_pool_runs_on_its_own_rootfs(make_runtime, rootfs):
    rt = make_runtime(cold_pool(rootfs=rootfs, writable=["/testbed"]))
    first, second = rt.sandbox(), rt.sandbox()
    names = first.run("cat /etc/name /testbed/name /d*/name").stdout
    assert names == "etctestbed" + "".join(sorted(f"d{n}" for n in range(MANY)))
    assert first.run("echo changed >/testbed/name").ok
    assert not first.run("echo changed >/d0/name").ok
    assert second.run("cat /testbed/name").stdout == "testbed"
    assert (rootfs / "testbed/name").read_text() == "testbed"


def test_a_file_of_etc_that_the_host_replaces_is_new_in_later_sandboxes(make_runtime, rootfs):
    rt = make_runtime(cold_pool(rootfs=rootfs))
    assert rt.sandbox().run("cat /etc/large").stdout.strip() == "old"
    (rootfs / "new").write_text("new".ljust(5000))
    (rootfs / "new").chmod(0o644)
    (rootfs / "new").replace(rootfs / "etc/large")
    assert rt.sandbox().run("cat /etc/large").stdout.strip() == "new"


@pytest.mark.parametrize(
    "target", ["/etc/private/token", "/etc/hosts", "/etc/ssl/extra", "/etc/machine-id"]
)
def test_a_mount_in_etc_is_seen_by_its_own_sandbox_alone(rt, tmp_path, target):
    source = tmp_path / "source"
    source.write_text("mounted")
    listing = "find /etc -maxdepth 2 -printf '%p %y %s %m\\n' | grep -v ' d ' | sort"
    earlier = rt.sandbox()
    before = earlier.run(listing).stdout.splitlines()
    assert len(before) > 8

    own = rt.sandbox(mounts=[ss.Mount(source, target)])
    assert own.run(["cat", target]).stdout == "mounted"
    changed = set(own.run(listing).stdout.splitlines()) ^ set(before)
    assert {line.split()[0] for line in changed} == {target}
    assert not own.run("touch /etc/new").ok
    for other in (earlier, rt.sandbox()):
        assert other.run(listing).stdout.splitlines() == before
        assert not other.files.exists("/etc/private")


def test_a_pool_can_mount_in_etc(make_runtime, tmp_path):
    (tmp_path / "conf").write_text("mounted")
    mount = {"source": tmp_path / "conf", "target": "/etc/app/conf"}
    sb = make_runtime(cold_pool(mounts=[mount])).sandbox()
    assert sb.run("cat /etc/app/conf; whoami").stdout == "mountedagent\n"


@pytest.mark.parametrize("shared", ["/etc", "/dev"])
def test_what_sandboxes_share_is_a_read_only_file_system(rt, shared):
    first, second = rt.sandbox(), rt.sandbox()
    assert first.run(["stat", "-c%d", shared]).stdout == second.run(["stat", "-c%d", shared]).stdout
    table = first.run(["cat", "/proc/self/mountinfo"]).stdout.splitlines()
    [columns] = [line.split() for line in table if Path(line.split()[4]) == Path(shared)]
    assert (columns[5][:3], columns[-1][:3]) == ("ro,", "ro,")
    for change in ("chmod 777 .", "touch .", "touch new", "mkdir new"):
        assert "Read-only file system" in first.run(change, cwd=shared).stderr
    assert second.run(["stat", "-c%a", shared]).stdout == "755\n"


def test_mounts_beneath_a_writable_path_stay(make_runtime, rootfs, tmp_path):
    (tmp_path / "file").write_text("mounted")
    mounts = [{"source": tmp_path / "file", "target": f"/testbed/{n}"} for n in ("name", "new")]
    pool = cold_pool(rootfs=rootfs, writable=["/testbed"], mounts=mounts, workdir="/testbed/work")
    result = make_runtime(pool).sandbox().run("pwd; cat ../name ../new")
    assert result.stdout == "/testbed/work\nmountedmounted"


@pytest.mark.parametrize("writable", [[], ["/etc"]])
def test_a_rootfs_keeps_what_matters_in_the_files_that_are_replaced(make_runtime, rootfs, writable):
    (rootfs / "etc/passwd").write_text("node:x:1000:1000::/n:/bin/sh\ndb:hash:70:70::/db:/bin/sh\n")
    (rootfs / "etc/pip.conf").write_text("[global]\ntimeout = 7\n")
    (rootfs / "etc/resolv.conf").symlink_to("/run/absent")
    (rootfs / "etc/gitconfig").write_bytes(
        b'\xef\xbb\xbf[Filter "crypt"]\r\n\tclean = scramble\r\n'
        b'[url "https://canary@example.com/"]\r\n\tinsteadOf = https://example.com/\r\n'
        b"[core]\r\n\taskPass = canary\r\n\tautocrlf = input\r\n"
        b"[http]\r\n\textraHeader = canary\r\n"
    )
    sb = make_runtime(cold_pool(rootfs=rootfs, writable=writable)).sandbox()
    read = sb.files.read_text
    assert read("/etc/passwd").splitlines()[1::2] == [
        "agent:x:1000:1000:agent:/home/agent:/bin/sh",
        "db:x:70:70::/db:/bin/sh",
    ]
    assert "127.0.0.1 localhost" in read("/etc/hosts")
    assert read("/etc/resolv.conf").startswith("nameserver")
    assert "timeout = 7" in read("/etc/pip.conf")
    assert "break-system-packages" in read("/etc/xdg/pip/pip.conf")
    assert "scramble" in read("/etc/gitconfig") and "autocrlf = input" in read("/etc/gitconfig")
    assert "canary" not in read("/etc/gitconfig")
    assert sb.run("echo 127.0.0.2 more >>/etc/hosts").ok == bool(writable)
    assert "node" in (rootfs / "etc/passwd").read_text()


def test_a_writable_etc_on_the_hosts_root_holds_only_what_a_read_only_one_does(make_runtime):
    rt = make_runtime({"pools": {"default": {"min": 0}, "open": {"min": 0, "writable": ["/etc"]}}})
    listing = "find /etc -mindepth 1 -printf '%p %y %l\\n' | sort"
    sb = rt.sandbox(pool="open")
    assert sb.run(listing).stdout == rt.sandbox().run(listing).stdout
    script = "echo 127.0.0.2 more >>/etc/hosts; whoami; getent hosts more"
    assert sb.run(script).stdout.split() == ["agent", "127.0.0.2", "more"]


def test_a_mount_can_go_where_the_hosts_packages_keep_data(rt, tmp_path, need):
    need("/var/cache/man")
    assert rt.sandbox().files.exists("/var/cache/man")
    (tmp_path / "file").write_text("mounted")
    sb = rt.sandbox(mounts=[ss.Mount(tmp_path, "/var/cache/man/own")])
    assert sb.files.read_text("/var/cache/man/own/file") == "mounted"
