"""Stand-ins for the hosts of docs/hosts.md. test_containers.py has Docker's."""

import os
import shlex
import subprocess
import textwrap
from pathlib import Path

import pytest
from offline import COMMAND
from stand_ins import USER, checked, failures, needs_root, stand_in  # noqa: F401

pytestmark = needs_root

ROOT = Path(__file__).parents[2]
as_both = pytest.mark.parametrize("uid", [0, USER], ids=["root", "user"])
START = """
import os, subprocess, sys
import statesandbox as ss
NO_POOL = {"pools": {"default": {"min": 0, "max": 0}}}
def refusal(state=None):
    try:
        ss.Runtime(state, NO_POOL).close()
    except ss.SandboxError as error:
        return f"{type(error).__name__}: {error}"
"""


@pytest.fixture
def host(stand_in):  # noqa: F811
    return stand_in


def python(code):
    return "python3", "-c", START + textwrap.dedent(code)


@as_both
@pytest.mark.parametrize("times", ["noatime", "strictatime,nodiratime"])
def test_a_proc_that_keeps_other_access_times_as_on_wsl2(host, uid, times):
    code = python("print(ss.Sandbox().run('cat /proc/self/comm').stdout, end='')")
    assert host.run(f'mount -n -o remount,bind,{times} /proc; "$@"', *code, uid=uid) == "cat\n"


@as_both
def test_a_mount_in_proc_as_in_nvidias_containers(host, uid):
    script = 'mount -n -t tmpfs none /proc/driver; "$@"'
    _, tried = host.features(script, uid)
    if uid == 0:
        assert failures(tried) == {}
    else:
        assert "(/proc/driver)" in tried["commands"] and "run as root" in tried["commands"]


def in_user_namespace(first):
    """A script that runs "$@" as root of 65,536 ids, which start at `first` outside."""
    return f"""
        unshare --user sleep 600 &
        while [ "$(readlink /proc/$!/ns/user)" = "$(readlink /proc/self/ns/user)" ]; do :; done
        echo 0 {first} 65536 | tee /proc/$!/uid_map >/proc/$!/gid_map
        nsenter --user --target $! unshare --mount "$@"
    """


def test_root_in_a_user_namespace(host):
    host.give_home(200_000)
    _, tried = host.features(in_user_namespace(200_000))
    assert failures(tried) == {}


def test_a_separate_user_there_cannot_read_roots_files_and_its_workspaces_open_either_way(host):
    """The first release always used a separate user."""
    host.give_home(200_000)
    code = """
        private = "mount -n -t tmpfs none /usr/local; umask 77; echo 0 >/usr/local/private"
        subprocess.run(private, shell=True, check=True)
        outside = os.environ["HOME"] + "/outside"
        open(outside, "w").close()
        os.chown(outside, 65533, 65533)
        deep = "import os\\nfor _ in range(1500): os.makedirs('d', exist_ok=True); os.chdir('d')"
        for require in (["separate_user"], [], ["separate_user"]):
            with ss.Runtime(config={**NO_POOL, "require": require}) as rt:
                sb = rt.sandbox(workspace="old")
                sb.run("umask 77; mkdir -p a; echo >>a/b; echo >>~/c", check=True)
                sb.run(["ln", "-sfn", outside, "a/link"], check=True)
                sb.run(["python3", "-c", deep], check=True)
                print(*sb.run("cat a/b ~/c | wc -l; cat /usr/local/private").stdout.split())
            assert os.stat(outside).st_uid == 65533
    """
    assert host.run(in_user_namespace(200_000), *python(code)) == "2\n4 0\n6\n"


def test_a_separate_user_cannot_be_had_by_an_ordinary_one(host):
    code = """
        config = {"require": ["separate_user"]}
        assert not ss.doctor(config=config)["ok"]
        ss.Runtime(config=config)
    """
    assert "requires a separate user" in host.run('! "$@" 2>&1', *python(code), uid=USER)


@pytest.mark.parametrize("name", [0, 1000, 65534])
@pytest.mark.parametrize("first", [":", "mount -n -t tmpfs none /proc/sys"])
def test_the_machines_root_under_another_name_is_refused(host, name, first):
    script = f'{first}; unshare --map-user={name} --map-group={name} "$@"'
    assert "never runs as root" in host.run(script, *python("print(refusal())"))


def test_the_machines_root_in_a_user_namespace_is_still_no_sandboxs_user(host):
    doctor, tried = host.features(in_user_namespace(0), image=False)
    assert list(failures(tried)) == ["mounts"]
    assert "user namespace" in doctor["claims"]["mounts"]["detail"]
    assert (
        host.home.joinpath(".local/state/statesandbox/tenants/default/workspaces/kept/home")
        .stat()
        .st_uid
        == 65533
    )


TWO_MACHINES = """
    mkdir shared one two
    mount -n -t tmpfs none /var/tmp
    bindfs shared one
    bindfs shared two
    "$@"
"""


def test_two_machines_that_share_a_state_directory_delete_nothing_of_each_others(host):
    code = """
        with ss.Runtime("one/state", NO_POOL) as rt:
            sb = rt.sandbox()
            sb.run("echo mine >work", check=True)
            print(refusal("two/state"))
            assert refusal("shared/state").startswith("Busy")
            assert refusal("one/state") is None
            assert sb.run("cat work").stdout == "mine\\n"
            assert len(os.listdir("shared/state/scratch")) == 1
        assert refusal("two/state") is None
    """
    refusal = host.run(TWO_MACHINES, *python(code))
    assert refusal.startswith("Busy") and "another machine" in refusal


def test_what_a_killed_runtime_leaves_there_is_swept_by_its_own_machine_alone(host):
    code = """
        ss.Runtime("one/state", NO_POOL).close()
        killed = "import os, statesandbox as ss; rt = ss.Runtime('one/state'); os._exit(0)"
        for after in ("nothing", "the cure"):
            subprocess.run([sys.executable, "-c", killed], check=True)
            [left] = os.listdir("one/state/scratch")
            assert "delete scratch/" + left in refusal("two/state")
            if after == "the cure":
                subprocess.run(["rm", "-r", "two/state/scratch/" + left], check=True)
            assert refusal("two/state" if after == "the cure" else "one/state") is None
            assert os.listdir("shared/state/scratch") == []
    """
    host.run(TWO_MACHINES, *python(code))


def test_the_default_leaves_a_shared_home_unless_it_holds_data(host):
    code = """
        os.environ["HOME"] = os.path.abspath("one")
        os.symlink(os.path.abspath("home"), "/var/tmp/statesandbox-0")
        assert "cannot be a private directory" in refusal()
        os.remove("/var/tmp/statesandbox-0")
        assert refusal() is None and os.listdir("shared") == []
        print(ss.doctor()["state"]["path"])
        subprocess.run(["rm", "-r", "/var/tmp/statesandbox-0"], check=True)
        assert refusal("one/.local/state/statesandbox") is None
        print(os.path.relpath(ss.doctor()["state"]["path"]))
    """
    paths = host.run(TWO_MACHINES, *python(code)).split()
    assert paths == ["/var/tmp/statesandbox-0", "one/.local/state/statesandbox"]


def test_a_new_state_directory_on_a_network_file_system_is_refused(host):
    code = """
        print(refusal("far/state"))
        assert os.listdir("shared") == [] and not ss.doctor("far/state")["ok"]
        assert refusal("shared/state") is None
        assert refusal("far/state") is None
    """
    script = 'mkdir shared far; bindfs -o subtype=sshfs shared far; "$@"'
    refusal = host.run(script, *python(code))
    assert "network file system (fuse.sshfs)" in refusal and "STATESANDBOX_HOME" in refusal


def test_named_workspaces_and_imports_without_rename_noreplace_as_on_older_zfs(host):
    code = """
        import ctypes
        os.mkdir("one/a")
        assert ctypes.CDLL(None).renameat2(-100, b"one/a", -100, b"one/b", 1) == -1
        with ss.Runtime("one/state", NO_POOL) as rt:
            for _ in range(2):
                with rt.sandbox(workspace="kept") as sb:
                    print(sb.run("echo >>lines; wc -l <lines").stdout, end="")
                rt.images.import_("image", "tiny:1")
            rt.workspaces.delete("kept")
            assert rt.workspaces.list() == []
    """
    assert host.run(TWO_MACHINES, *python(code)) == "1\n2\n"


def test_the_sqlite_of_rhel_9(host):
    old = ROOT / "build/sqlite/lib"
    if not old.exists():
        pytest.skip("./dev test installs SQLite 3.34 with micromamba")
    host.env["LD_LIBRARY_PATH"] = str(host.folder)
    (host.folder / "libsqlite3.so.0").write_bytes((old / "libsqlite3.so.0").read_bytes())
    code = """
        import ctypes
        print(ctypes.CDLL("libsqlite3.so.0").sqlite3_libversion_number() // 1000)
        with ss.Runtime(config=NO_POOL) as rt:
            rt.tenants.create("acme", storage="1G")
            client = rt.client(rt.tokens.issue("acme", ["run", "checkpoints", "host"]))
            sb = client.sandbox()
            sb.run("head -c 3M /dev/urandom >large", check=True)
            saved = sb.checkpoint()
            client.checkpoints.export(saved, "bundle")
            client.checkpoints.delete(saved)
            client.checkpoints.gc()
            assert rt.sandbox(checkpoint=rt.checkpoints.import_("bundle")).files.exists("large")
            assert rt.checkpoints.verify() == []
    """
    assert host.run('"$@"', *python(code)) == "3034\n"


def test_sandboxes_are_killed_for_memory_before_a_host_with_a_raised_score_as_in_ray(host):
    code = """
        with ss.Runtime(config=NO_POOL) as rt:
            for score in ("100", "1000"):
                with open("/proc/self/oom_score_adj", "w") as own:
                    own.write(score)
                print(rt.sandbox().run("cat /proc/self/oom_score_adj").stdout, end="")
    """
    assert host.run('"$@"', *python(code)) == "600\n1000\n"


def test_an_old_kernel_or_gvisor_is_not_told_to_try_dockers_flags(host):
    hobbler = Path(os.environ["SBX_BUILD_DIR"], "bin/host_hobbler")
    script = f'setarch --uname-2.6 {shlex.quote(str(hobbler))} 434:38 /usr/bin/env "$@"'
    refusal = host.run(script, *python("print(refusal())"))
    assert "Linux 5.15" in refusal and "gVisor" in refusal and "--security-opt" not in refusal


# The setting belongs to the stand-in's own pid namespace.
NO_MEMORY_PROGRAMS = "test $PPID = 1; echo {} >/proc/sys/vm/memfd_noexec; "
has_memfd_setting = pytest.mark.skipif(
    not Path("/proc/sys/vm/memfd_noexec").exists(), reason="Linux 6.3 added vm.memfd_noexec"
)


@has_memfd_setting
def test_a_host_where_files_in_memory_are_not_programs_by_default(host):
    _, tried = host.features(NO_MEMORY_PROGRAMS.format(1) + '"$@"', USER)
    assert failures(tried) == {}


def statesandbox(*words):
    return shlex.join(["env", f"PYTHONPATH={os.environ['PYTHONPATH']}", *COMMAND, *words])


@has_memfd_setting
def test_host_install_cures_a_host_that_needs_the_helper_at_a_path(host):
    script = (
        NO_MEMORY_PROGRAMS.format(2)
        + f"""
        mkdir etc-upper etc-work
        mount -n -t overlay -o lowerdir=/etc,upperdir=etc-upper,workdir=etc-work - /etc
        mount -n -t tmpfs -o mode=755 none /usr/local
        install -D /usr/bin/false /usr/local/libexec/statesandbox-helper
        "$@" >before
        rm -r /usr/local/libexec
        {statesandbox("host", "install", "--dry-run")} >planned
        test -z "$(find /usr/local etc-upper -mindepth 1)"
        (umask 077; {statesandbox("host", "install")}) >written
        "$@"
    """
    )
    _, tried = host.features(script, USER)
    assert failures(tried) == {}
    assert "host install" in checked((host.folder / "before").read_text())[1]["commands"]
    written = (host.folder / "written").read_text()
    assert written.startswith("wrote /usr/local/libexec/statesandbox-helper\n")
    assert (host.folder / "planned").read_text() == written.replace("wrote", "would write")


def test_host_install_under_a_prefix_writes_a_helper_that_runs_and_a_profile_for_it(
    tmp_path, make_runtime
):
    def install(prefix):
        argv = [*COMMAND, "host", "install", "--prefix", prefix]
        return subprocess.run(argv, capture_output=True, text=True, check=False)

    helper = tmp_path / "my tools/libexec/statesandbox-helper"
    assert f'helper_path = "{helper}"' in install(tmp_path / "my tools").stderr
    sb = make_runtime({"helper_path": helper}).sandbox()
    assert install(tmp_path / "my tools").returncode == 0
    assert sb.run("whoami").stdout == "agent\n"
    profile = (tmp_path / "my tools/etc/apparmor.d/statesandbox-helper").read_text()
    assert f'profile statesandbox-helper "{helper}" flags' in profile
    assert install(tmp_path / "**").returncode == 2
    assert os.listdir(tmp_path) == ["my tools"]
