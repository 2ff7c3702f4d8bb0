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


@pytest.mark.parametrize("target", ["/etc/private/token", "/etc/hosts", "/etc/ssl/extra"])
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
