"""Checkpoint, restore, diff and fork, in real sandboxes."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import statesandbox as ss

REPOSITORY = Path(__file__).resolve().parents[2]
LISTING = "find . ~ -mindepth 1 -not -path '*/.cache*' -printf '%p %y %m %n %u %T@ %l\\n' | sort"
BULK = "mkdir bulk; (cd bulk; touch {1..200})"


def out(sandbox, script):
    return sandbox.run(script, check=True).stdout


def test_restore_puts_back_the_workspace_and_the_home_and_empties_the_rest(sb):
    out(sb, "echo one >a; mkdir d; echo two >~/b; mkdir -p ~/.cache; echo c >~/.cache/c")
    before = out(sb, LISTING)
    checkpoint = sb.checkpoint(label="start")
    assert (checkpoint.label, checkpoint.files, checkpoint.size) == ("start", 2, 8)
    out(sb, "echo ONE >a; rmdir d; rm ~/b; touch new /tmp/t /var/tmp/t /dev/shm/t")
    assert sb.diff(checkpoint) == [
        ("/home/agent/b", "deleted"),
        ("/workspace/a", "modified"),
        ("/workspace/d", "deleted"),
        ("/workspace/new", "added"),
    ]
    assert sb.restore(checkpoint) is None
    assert out(sb, LISTING) == before
    assert out(sb, "cat a ~/b; find /tmp /var/tmp /dev/shm ~/.cache -mindepth 1") == "one\ntwo\n"
    assert sb.checkpoint().digest == checkpoint.digest


def test_restore_ends_running_processes_and_a_checkpoint_does_not(sb, eventually):
    writer = sb.spawn("while :; do echo x >>beat; sleep .01; done")
    out(sb, "setsid sh -c 'while :; do echo x >>stray; sleep .01; done' >/dev/null 2>&1 &")
    eventually(lambda: sb.files.exists("beat") and sb.files.exists("stray"))
    checkpoint = sb.checkpoint()
    size = sb.files.stat("beat").size
    eventually(lambda: sb.files.stat("beat").size > size)
    sb.restore(checkpoint)
    assert writer.wait(30).reason == "killed"
    out(sb, "sleep .1")
    assert sb.diff(checkpoint) == []


def test_a_shell_sees_the_restored_files(sb):
    shell = sb.shell()
    shell.run("echo one >a")
    checkpoint = sb.checkpoint()
    shell.run("echo two >a")
    sb.restore(checkpoint)
    assert shell.run("cat a").stdout == "one\n"


def test_a_checkpoint_sees_one_instant_of_a_busy_sandbox(sb, eventually):
    out(sb, f"{BULK}; mkdir a z; touch a/token")
    program = """
import os
while True:
    os.rename("a/token", "z/token")
    os.rename("z/token", "a/token")
    open("ran", "w").close()
"""
    sb.spawn(["python", "-c", program])
    eventually(lambda: sb.files.exists("ran"))
    assert {sb.checkpoint().files for _ in range(30)} == {202}


def test_writes_through_a_live_mapping_are_saved(rt, sb):
    out(sb, f"{BULK}; printf 0 >mapped")
    sb.checkpoint()
    program = """
import mmap, os, sys
file = os.open("mapped", os.O_RDWR)
memory = mmap.mmap(file, 1)
for line in sys.stdin:
    memory[0] = ord(line[0])
    print("written", flush=True)
"""
    writer = sb.spawn(["python", "-c", program], stdin=True)
    for digit in "123":
        writer.write(digit + "\n")
        writer.expect("written", timeout=30)
        out(sb, "sleep .02")
        with rt.sandbox(checkpoint=sb.checkpoint()) as copy:
            assert copy.files.read_text("mapped") == digit


@pytest.mark.isolation
def test_locked_files_and_directories_are_saved_restored_and_forked(sb):
    out(sb, "mkdir -p d/e; echo secret >d/e/f; ln -s f d/e/l; chmod 0 d/e/f d/e d")
    checkpoint = sb.checkpoint()
    look = "stat -c %a d; chmod 700 d; chmod 700 d/e; chmod 400 d/e/f; cat d/e/l"
    with sb.fork() as fork:
        assert out(fork, look) == "0\nsecret\n"
    out(sb, look + "; rm -rf d; chmod 0 .")
    sb.restore(checkpoint)
    assert out(sb, look) == "0\nsecret\n"


def test_real_projects_work_after_restore_in_a_new_runtime(make_runtime, need):
    need("git", "node", "npm")
    first = make_runtime()
    with first.sandbox() as sb:
        out(
            sb,
            """set -e
            python -m venv venv
            echo 'ANSWER = 42' >$(echo venv/lib/*/site-packages)/answer.py
            mkdir /tmp/tool
            echo '{"name": "tool", "version": "1.0.0", "bin": "cli.js"}' >/tmp/tool/package.json
            printf '#!/usr/bin/env node\\nconsole.log("tool ran")' >/tmp/tool/cli.js
            (cd /tmp/tool; npm pack --silent)
            npm install --offline --no-audit --silent /tmp/tool/*.tgz
            git init -q repo; cd repo; echo text >file; git add file
            git commit -qm first; git gc -q
            cd ..; echo pair >one; ln one two; mkfifo pipe""",
        )
        before = out(sb, LISTING)
        checkpoint = sb.checkpoint()
    first.close()
    with make_runtime().sandbox(checkpoint=checkpoint.id) as sb:
        assert out(sb, LISTING) == before
        assert out(sb, "venv/bin/python -c 'import answer; print(answer.ANSWER)'") == "42\n"
        assert "/workspace/venv/" in out(sb, "venv/bin/pip --version")
        assert out(sb, "node_modules/.bin/tool") == "tool ran\n"
        assert (
            out(sb, "cd repo; git fsck; git status --porcelain; git log --format=%s") == "first\n"
        )
        assert out(sb, "echo more >>one; cat two; test -p pipe") == "pair\nmore\n"


def test_saving_changes_nothing_and_excluded_paths_survive_restore(sb, need):
    need("git")
    out(sb, "git init -q; git init -q nested; echo a >nested/a; mkdir build; echo old >build/out")
    before = out(sb, LISTING)
    checkpoint = sb.checkpoint(exclude=["build/"])
    assert out(sb, LISTING) == before
    out(sb, "echo new >build/out; rm -rf nested")
    sb.restore(checkpoint)
    assert out(sb, "cat build/out; git -C nested status --porcelain") == "new\n?? a\n"


def test_a_cancelled_checkpoint_changes_nothing_and_thaws_the_sandbox(rt, sb):
    class StopError(Exception):
        pass

    def stop(progress):
        assert 0 <= progress.done <= progress.total
        raise StopError

    earlier = sb.checkpoint()
    out(sb, "head -c 200M /dev/urandom >large")
    before = out(sb, LISTING)
    with pytest.raises(StopError):
        sb.checkpoint(on_progress=stop)
    assert out(sb, LISTING) == before
    sb.restore(earlier)
    assert out(sb, "ls") == ""
    assert rt.checkpoints.verify() == []


def test_a_fork_is_a_copy_that_inherits_options(rt):
    with rt.sandbox(workspace="parent", env={"KEPT": "1"}, workdir="/srv/app") as parent:
        out(parent, "echo one >a; echo home >~/b")
        server = parent.spawn("sleep 300")
        with parent.fork(metadata={"try": "1"}) as fork:
            assert (
                out(fork, "echo $KEPT $PWD; cat a ~/b; echo two >>a") == "1 /srv/app\none\nhome\n"
            )
        with parent.fork(home=False) as grader:
            assert out(grader, "cat a; test ! -e ~/b") == "one\n"
        assert server.poll() is None
    assert rt.checkpoints.list() == []


def test_concurrent_forks_each_get_their_own_files(sb):
    out(sb, f"{BULK}; echo base >a")

    def attempt(number):
        with sb.fork() as fork:
            return out(fork, f"echo {number} >>a; cat a")

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(attempt, range(12))) == [f"base\n{n}\n" for n in range(12)]


def test_a_fork_that_waits_for_the_pool_holds_up_neither_parent_nor_pool(make_runtime, eventually):
    rt = make_runtime({"pools": {"default": {"min": 0, "limit": 1}}})
    parent = rt.sandbox()
    with ThreadPoolExecutor(1) as threads:
        fork = threads.submit(parent.fork, wait=60)
        eventually(lambda: rt.pools.list()[0].waiting == 1)
        assert out(parent, "echo runs on") == "runs on\n"
        parent.close()
        with pytest.raises(ss.SandboxClosed):
            fork.result()
    rt.sandbox().close()


def test_a_spare_never_goes_to_another_tenant(rt):
    rt.tenants.create("other")
    other = rt.client(rt.tokens.issue("other", scopes=["run", "files", "checkpoints"]))
    fill = f"{BULK}; touch -d @1000 bulk/* bulk"
    identity = "stat -c '%i %z' bulk/1"
    with other.sandbox() as sb:
        out(sb, fill)
        theirs = sb.checkpoint()
        with rt.sandbox() as mine:
            out(mine, fill)
            ours = mine.checkpoint()
            spare = out(mine, identity)
        with other.sandbox(checkpoint=theirs) as again:
            assert out(again, identity) != spare
        with pytest.raises(ss.NotFound):
            sb.restore(ours)
    with rt.sandbox(checkpoint=ours) as again:
        assert out(again, identity) == spare


def test_a_spare_is_reused_and_keeps_nothing_of_its_last_sandbox(rt, sb, eventually):
    out(sb, f"{BULK}; echo base >a")
    checkpoint = sb.checkpoint()
    before = out(sb, LISTING)
    identities = []

    def reused():
        with rt.sandbox(checkpoint=checkpoint) as again:
            assert out(again, LISTING) == before
            assert out(again, "cat a; find ~ -path '*/.cache/*'") == "base\n"
            identities.append(out(again, "stat -c '%i %z' bulk/1"))
            out(
                again, "echo spoiled >a; mkdir -p ~/.cache; touch new ~/new ~/.cache/new; rm bulk/2"
            )
            out(again, "python -c \"import socket; socket.socket(1).bind('bulk/socket')\"")
        return identities.count(identities[-1]) > 2

    eventually(reused)


def test_a_spare_keeps_nothing_that_the_checkpoint_excludes(rt, sb):
    out(sb, BULK)
    checkpoint = sb.checkpoint(exclude=["*.log"])
    for _ in range(5):
        with rt.sandbox(checkpoint=checkpoint) as again:
            assert out(again, "ls; touch left.log") == "bulk\n"
        out(sb, "sleep .1")


def test_a_host_directory_is_restored_only_on_request_and_after_a_backup(rt, tmp_path):
    (tmp_path / "a").write_text("one")
    with rt.sandbox(directory=tmp_path) as sb:
        checkpoint = sb.checkpoint()
        assert os.listdir(tmp_path) == ["a"]
        (tmp_path / "a").write_text("edited on the host")
        with pytest.raises(ss.InvalidArgument, match="overwrite_host"):
            sb.restore(checkpoint)
        backup = sb.restore(checkpoint, overwrite_host=True)
        assert (tmp_path / "a").read_text() == "one"
        assert (tmp_path / "a").stat().st_uid == tmp_path.stat().st_uid
        sb.restore(backup, overwrite_host=True)
        with sb.fork() as fork:
            assert out(fork, "cat a; echo x >a") == "edited on the host"
    assert (tmp_path / "a").read_text() == "edited on the host"


def test_a_state_directory_inside_a_host_directory_is_left_alone(tmp_path):
    with ss.Runtime(tmp_path / "state") as rt, rt.sandbox(directory=tmp_path) as sb:
        checkpoint = sb.checkpoint()
        assert checkpoint.files == 0
        sb.restore(checkpoint, overwrite_host=True)
        assert rt.checkpoints.verify() == []


def test_restore_leaves_a_mount_inside_the_workspace_in_place(rt, sb, tmp_path):
    (tmp_path / "data").write_text("mounted")
    empty = sb.checkpoint()
    with rt.sandbox(mounts=[ss.Mount(tmp_path, "/workspace/in/put")]) as mounted:
        mounted.restore(empty)
        assert out(mounted, "cat in/put/data") == "mounted"


def test_checkpoints_hold_a_pools_writable_paths(make_runtime, need):
    need("/usr/share/common-licenses")
    path = "/usr/share/common-licenses"
    rt = make_runtime({"pools": {"default": {"min": 0}, "bed": {"min": 1, "writable": [path]}}})
    with rt.sandbox(pool="bed") as sb:
        clean = sb.checkpoint()
        out(sb, f"echo patch >{path}/patch")
        assert sb.diff(clean) == [(f"{path}/patch", "added")]
        patched = sb.checkpoint()
        with sb.fork() as fork:
            assert out(fork, f"cat {path}/patch") == "patch\n"
        sb.restore(clean)
        assert out(sb, f"ls {path}").split() == sorted(os.listdir(path))
    with rt.sandbox(pool="bed", checkpoint=patched) as sb:
        assert out(sb, f"cat {path}/patch") == "patch\n"
    with pytest.raises(ss.InvalidArgument, match="writable"):
        rt.sandbox(checkpoint=patched)


def test_checkpoints_are_listed_compared_exported_deleted_and_collected(rt, sb, tmp_path):
    first = sb.checkpoint()
    out(sb, "head -c 1M /dev/urandom >$'odd\\xff'")
    second = sb.checkpoint("second")
    assert [c.id for c in rt.checkpoints.list()] == [first.id, second.id]
    assert rt.checkpoints.get(second.id) == second
    assert rt.checkpoints.diff(first, second) == [("/workspace/odd\udcff", "added")]
    rt.checkpoints.export(second.id, tmp_path / "bundle")
    assert os.listdir(tmp_path) == ["bundle"]
    rt.checkpoints.delete(second.id)
    assert rt.checkpoints.gc() > 2**20
    with pytest.raises(ss.NotFound):
        sb.restore(second)
    with pytest.raises(ss.NotFound):
        rt.checkpoints.export(second.id, tmp_path / "bundle")
    assert rt.checkpoints.import_(tmp_path / "bundle").digest == second.digest
    (tmp_path / "bundle").write_text("not a bundle")
    with pytest.raises(ss.Corrupt, match="bundle"):
        rt.checkpoints.import_(tmp_path / "bundle")


def test_a_refused_restore_ends_no_process(rt, sb):
    out(sb, "head -c 3M /dev/urandom >large")
    large = sb.checkpoint()
    with rt.sandbox(disk="1M") as small:
        server = small.spawn("sleep 300")
        with pytest.raises(ss.NotFound):
            small.restore("absent")
        with pytest.raises(ss.QuotaExceeded, match="disk limit"):
            small.restore(large)
        assert server.poll() is None
    with pytest.raises(ss.QuotaExceeded):
        sb.fork(disk="1M")


def test_a_named_workspace_outlives_sandboxes_and_serves_one_at_a_time(make_runtime):
    rt, other = make_runtime(), make_runtime()
    rt.wait_ready()
    with rt.sandbox(workspace="app") as sb:
        assert sb.warm
        out(sb, "echo work >a; echo home >~/b")
        checkpoint = sb.checkpoint()
        for runtime in (rt, other):
            with pytest.raises(ss.Busy):
                runtime.sandbox(workspace="app")
            with pytest.raises(ss.Busy):
                runtime.workspaces.delete("app")
    with pytest.raises(ss.InvalidArgument, match="exists"):
        rt.sandbox(workspace="app", checkpoint=checkpoint)
    with other.sandbox(workspace="app") as sb:
        assert out(sb, "cat a ~/b") == "work\nhome\n"
    rt.sandbox(workspace="copy", checkpoint=checkpoint).close()
    rt.workspaces.delete("app")
    assert [workspace.name for workspace in rt.workspaces.list()] == ["copy"]
    with rt.sandbox(workspace="copy") as sb:
        assert out(sb, "cat a ~/b") == "work\nhome\n"
    with pytest.raises(ss.NotFound):
        rt.workspaces.delete("app")


def test_a_workspace_keeps_the_home_beside_a_host_directory(rt, tmp_path):
    with rt.sandbox(workspace="tools", directory=tmp_path) as sb:
        out(sb, "echo home >~/b; touch a")
    with rt.sandbox(workspace="tools") as sb:
        assert out(sb, "ls; cat ~/b") == "home\n"


def test_a_claim_that_fails_leaves_no_workspace(rt):
    with pytest.raises(ss.NotFound):
        rt.sandbox(workspace="new", checkpoint="absent")
    assert rt.workspaces.list() == []


@pytest.mark.parametrize("name", ["", ".", "..", "../x", "a/b", "a\n", "x" * 300])
def test_a_workspace_name_cannot_be_a_path(rt, name):
    with pytest.raises(ss.InvalidArgument):
        rt.sandbox(workspace=name)
    with pytest.raises(ss.InvalidArgument):
        rt.workspaces.delete(name)


def test_the_first_formats_still_open(state_dir, make_runtime):
    fixture = REPOSITORY / "tests/store/fixtures/v1"
    shutil.copytree(fixture / "state", state_dir, dirs_exist_ok=True)
    rt = make_runtime()
    assert rt.checkpoints.verify() == []
    assert rt.audit.verify() == []
    assert len(rt.audit.events(action="checkpoint")) == 2
    assert {tenant.name: tenant.sandboxes for tenant in rt.tenants.list()}["acme"] == 3
    first, second = rt.checkpoints.list()
    assert (first.label, second.label) == ("first", "second")
    assert rt.checkpoints.diff(first, second) == [("/workspace/notes", "modified")]
    assert rt.checkpoints.import_(fixture / "first.bundle").digest == first.digest
    with rt.sandbox(checkpoint=first) as sb:
        check = (
            "seq 200000 | cmp - d/numbers; cat link ~/profile; stat -c %h hard; tail -c 3 sparse"
        )
        assert out(sb, check) == "first\nhome\n2\nend"
        assert sb.checkpoint().digest == first.digest
    with rt.sandbox(workspace="kept") as sb:
        assert out(sb, "cat notes") == "kept\n"


@pytest.mark.slow
def test_a_byte_inserted_into_a_gigabyte_adds_little_and_takes_little_memory(host_python):
    child = host_python("""
        with ss.Sandbox() as sb:
            write = '''python -c 'import random, sys
        random.seed(1)
        sys.stdout.buffer.write(sys.argv[1].encode())
        for _ in range(1024): sys.stdout.buffer.write(random.randbytes(2**20))' "$PREFIX" >large'''
            for prefix in ("", "!"):
                sb.run(write, env={"PREFIX": prefix}, check=True, timeout=None)
                print(sb.checkpoint().bytes_added)
        print(next(x.split()[1] for x in open("/proc/self/status") if x.startswith("VmHWM")))
    """)
    output, errors = child.communicate()
    assert child.returncode == 0, errors
    whole, inserted, kilobytes = map(int, output.split())
    assert whole > 2**30
    assert inserted < 2 * 2**20
    assert kilobytes * 1024 < 200e6


def test_the_best_of_eight_example_adopts_the_winner(state_dir):
    printed = subprocess.check_output(
        [sys.executable, REPOSITORY / "examples/best_of_eight.py"],
        env={**os.environ, "STATESANDBOX_HOME": str(state_dir)},
        text=True,
    )
    assert printed.endswith("year % 400 == 0)\nscore: 2400\n")


def test_the_homes_startup_files_are_saved_only_once_they_change(rt, sb):
    plain = sb.checkpoint()
    first_text = out(sb, "cat ~/.bashrc")
    assert (plain.files, sb.diff(plain)) == (0, [])
    sb.run("echo 'export A=1' >>~/.bashrc", check=True)
    changed = sb.checkpoint()
    assert changed.files == 1

    for copy in (sb.fork(), rt.sandbox(checkpoint=changed)):
        assert out(copy, "source ~/.profile; echo $A") == "1\n"
    sb.restore(plain)
    for copy in (sb, sb.fork(), rt.sandbox(checkpoint=plain), rt.sandbox(workspace="new")):
        assert out(copy, "cat ~/.bashrc; : >>~/.bashrc") == first_text
    sb.restore(changed)
    assert out(sb, "source ~/.profile; echo $A") == "1\n"


def test_a_startup_file_that_is_a_link_is_never_followed_on_the_host(rt, tmp_path):
    with rt.sandbox(workspace="kept") as sb:
        sb.run(["ln", "-sf", tmp_path / "made", "/home/agent/.bashrc"], check=True)
        sb.restore(sb.checkpoint())
    assert out(rt.sandbox(workspace="kept"), "readlink ~/.bashrc") == f"{tmp_path}/made\n"
    assert not (tmp_path / "made").exists()


def test_a_mount_leaves_no_empty_startup_file_in_a_workspace(rt, tmp_path):
    (tmp_path / "rc").write_text("mounted")
    rt.sandbox(workspace="mounted", mounts=[ss.Mount(tmp_path / "rc", "~/.profile")]).close()
    assert ".bashrc" in out(rt.sandbox(workspace="mounted"), "cat ~/.profile")


def test_a_mounted_startup_file_stays_mounted(make_runtime, tmp_path):
    (tmp_path / "rc").write_text("mounted")
    mount = {"source": tmp_path / "rc", "target": "~/.bashrc"}
    rt = make_runtime({"pools": {"default": {"min": 0, "mounts": [mount]}}})
    sb = rt.sandbox()
    saved = sb.checkpoint()
    sb.restore(saved)
    for each in (sb, sb.fork(), rt.sandbox(checkpoint=saved), rt.sandbox(workspace="new")):
        assert out(each, "cat ~/.bashrc") == "mounted"
