"""A sandbox whose root is an image: its settings, users, files, limits and pools, on each host."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from hosts import NO_POOL, on_every_host, on_hosts, on_one_host
from image_fixtures import busybox_layer, directory, file, hard_link, layer, symlink, write_image

import statesandbox as ss

IMAGE = "test:1"
WHO = 'echo "$(id -u):$(id -g) $(id -G) $HOME"'

with_users = on_hosts("R", "S")


def runtime_with(host, layout, config=NO_POOL):
    """A runtime that has this image, under the name IMAGE."""
    with host.runtime() as importer:
        importer.images.import_(layout, IMAGE)
    return host.runtime(config)


def start(host, layout, **options):
    return runtime_with(host, layout).sandbox(image=IMAGE, **options)


def busybox_with(*entries, **config):
    return write_image("layout", [busybox_layer(), layer(*entries)], **config)


def out(runner, script, **options):
    result = runner.run(script, **options)
    assert result.ok, f"{script}\n{result.stdout}{result.stderr}"
    return result.stdout.strip()


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


# The image's settings.


@on_every_host
def test_an_image_with_no_settings_and_no_bash_runs_as_root_in_workspace(host, busybox_image):
    sb = start(host, busybox_image)
    assert out(sb, WHO) == "0:0 0 /root"
    assert out(sb, "pwd; ls -A; command -v bash python3; true") == "/workspace"
    assert out(sb, "echo kept >/etc/new; mkdir /opt; rm /bin/vi; cat /etc/new") == "kept"
    assert out(sb, "hostname -i; ls /proc/self/exe /dev/null").split()[0].startswith("127.")
    assert (sb.options["image"], sb.options["workdir"]) == (IMAGE, "/workspace")


@on_every_host
def test_sandboxes_of_one_image_share_no_change(host, busybox_image):
    rt = runtime_with(host, busybox_image)
    first, second = rt.sandbox(image=IMAGE), rt.sandbox(image=rt.images.get(IMAGE))
    out(first, "echo changed >/etc/shadow; rm /bin/vi; touch /tmp/new")
    for other in (second, rt.sandbox(image=IMAGE)):
        assert out(other, "head -c5 /etc/shadow; ls /bin/vi; ls /tmp") == "root:/bin/vi"
    assert out(rt.sandbox(), "whoami") == "agent"


@on_every_host
def test_the_images_env_workdir_and_user_apply_and_its_entry_point_does_not(host, nonroot_image):
    sb = start(host, nonroot_image)
    assert out(sb, 'echo "$PATH|$MODE|$GREETING|$HOME|$PWD"') == (
        "/srv/app/bin:/bin|production|a b=c|/home/app|/srv/app"
    )
    assert sb.files.read_text("README") == "from the image\n"
    assert not sb.files.exists("/tmp/entry-point-ran")
    sb.files.write("bin/greet", "#!/bin/sh\necho hello", mode=0o755)
    assert out(sb, ["greet"]) == "hello"
    if host.has_users:
        assert out(sb, WHO) == "1000:1000 1000 50 /home/app"
        assert out(sb, "stat -c%U bin bin/greet").split() == ["app", "app"]
        assert "Permission denied" in sb.run("touch /etc/new").stderr
        assert out(sb, "touch /etc/new; id -un", user="root") == "root"


@on_every_host
def test_the_claim_overrides_the_image_and_a_command_the_claim(host, nonroot_image):
    sb = start(host, nonroot_image, env={"MODE": "test"}, workdir="/new/place", user="root")
    show = 'echo "$MODE|$GREETING|$PWD|$(id -un)|$HOME"'
    assert out(sb, show) == "test|a b=c|/new/place|root|/root"
    assert out(sb, show, env={"MODE": "", "HOME": "/x"}, cwd="/srv") == "|a b=c|/srv|root|/x"
    with sb.fork() as child:
        assert out(child, show) == out(sb, show)


@with_users
def test_a_workdir_that_the_image_lacks_belongs_to_the_sandboxs_user(host, busybox_image):
    assert out(start(host, busybox_image, user="app"), "touch new && stat -c%U .") == "app"


@on_one_host
def test_a_home_in_the_images_env_is_kept(host):
    sb = start(host, busybox_with(Env=["HOME=/var/www"]))
    assert out(sb, "echo $HOME") == "/var/www"
    assert "/bin" in out(sb, "echo $PATH").split(":")


# Users.


@with_users
def test_a_commands_user_is_a_name_a_uid_or_a_pair(host, busybox_image):
    sb = start(host, busybox_image)
    expected = {
        "app": "1000:1000 1000 50 /home/app",
        "1000": "1000:1000 1000 50 /home/app",
        1000: "1000:1000 1000 50 /home/app",
        "app:www-data": "1000:33 33 /home/app",
        "33:50": "33:50 50 /var/www",
        "nobody": "65534:65534 65534 /nonexistent",
        "4242": "4242:0 0 /",
        0: "0:0 0 /root",
    }
    assert {user: out(sb, WHO, user=user) for user in expected} == expected
    assert out(sb, ["id", "-un"], user="www-data") == "www-data"
    assert out(sb, "grep CapEff /proc/self/status", user="app").split()[1] == "0" * 16
    assert "Permission denied" in sb.run("cat /etc/shadow", user="app").stderr


@on_every_host
def test_an_unknown_user_is_refused_by_name(host, busybox_image):
    rt = runtime_with(host, busybox_image)
    sb = rt.sandbox(image=IMAGE)
    calls = [
        lambda user: sb.run("touch /tmp/ran", user=user),
        lambda user: sb.files.write("/tmp/ran", "", user=user),
        lambda user: sb.spawn("touch /tmp/ran", pty=(24, 80), user=user),
        lambda user: rt.sandbox(image=IMAGE, user=user),
    ]
    for call in calls:
        for user, named in [("ghost", "ghost"), ("app:ghosts", "ghosts"), ("70000", "70000")]:
            with pytest.raises((ss.InvalidArgument, ss.NotFound), match=named):
                call(user)
    assert out(sb, "ls /tmp") == ""


@on_one_host
def test_without_an_image_the_only_user_is_agent(host):
    rt = host.runtime()
    sb = rt.sandbox()
    assert out(sb, "whoami", user="agent") == "agent"
    for call in (lambda: sb.run("true", user="root"), lambda: rt.sandbox(user="root")):
        with pytest.raises(ss.Unsupported, match="image"):
            call()


@with_users
def test_a_user_added_after_the_start_can_be_named(host, busybox_image):
    sb = start(host, busybox_image)
    out(sb, "echo late:x:1234:1234::/home/late:/bin/sh >>/etc/passwd")
    out(sb, "sed -i 's/^staff.*/&,late/' /etc/group; mkdir /home/late; chown late /home/late")
    assert out(sb, WHO + "; touch ~/mine", user="late") == "1234:1234 1234 50 /home/late"
    assert out(sb, "su late -c 'id -un'") == "late"


@with_users
def test_a_user_can_reopen_its_streams_and_its_terminal(host, busybox_image):
    sb = start(host, busybox_image)
    script = "cat /dev/stdin >/dev/stdout; echo two >/dev/stderr"
    result = sb.run(script, input="one", user="app")
    assert (result.stdout, result.stderr) == ("one", "two\n")
    script = 'id -un >"$(tty)"; stat -c%U "$(tty)" >/dev/tty'
    assert sb.spawn(script, pty=(24, 80), user="app").wait(30).stdout.split() == ["app", "app"]


@with_users
def test_another_users_processes_can_be_signalled_and_timed_out(host, busybox_image):
    sb = start(host, busybox_image)
    process = sb.spawn("echo $$; exec sleep 300", user="app")
    pid = process.expect(r"\d+\n").strip()
    assert "not permitted" in sb.run(f"kill {pid}", user="www-data").stderr
    process.signal(15)
    assert process.wait(30).signal == 15
    assert sb.run("su app -c 'sleep 300 & sleep 300'", timeout=0.2).reason == "timeout"
    assert not sb.run("pidof sleep").ok


@with_users
def test_shells_and_cells_run_as_their_user(host, python_image):
    sb = start(host, python_image)
    out(sb, "useradd -m -G staff dev")
    with sb.shell(user="dev") as shell:
        assert out(shell, "cd; N=1; " + WHO) == "1000:1000 1000 50 /home/dev"
        assert shell.run("sleep 300", timeout=0.2).reason == "timeout"
        assert out(shell, "echo $N $PWD") == "1 /home/dev"
        assert shell.spawn("id -un").wait(30).stdout == "dev\n"
        shell.run("exit")
        assert out(shell, "id -un") == "dev"
    who = "import os; os.getuid(), os.path.expanduser('~')"
    with sb.interpreter(user="dev") as python:
        assert python.run(who).value == "(1000, '/home/dev')"
        assert python.run("open('/etc/shadow')").error.name == "PermissionError"
        assert python.run("while True: pass", timeout=0.2).reason == "timeout"
        assert python.run("os.getuid()").value == "1000"
    assert sb.run_code(who).value == "(0, '/root')"


@with_users
def test_file_calls_have_their_users_rights_and_home(host, busybox_image):
    sb = start(host, busybox_image)
    Path("tree/sub").mkdir(parents=True)
    Path("tree/sub/file").write_text("uploaded")
    sb.files.write("~/made/note", "text", user="app")
    sb.files.mkdir("/tmp/folder", user="33:50")
    sb.files.upload("tree", "/tmp/tree", user="app")
    owners = "stat -c%u:%g /home/app/made /home/app/made/note /tmp/tree/sub/file /tmp/folder"
    assert out(sb, owners).split() == ["1000:1000"] * 3 + ["33:50"]

    out(sb, "echo ours >/tmp/staff; chown :staff /tmp/staff; chmod 640 /tmp/staff")
    assert sb.files.read_text("/tmp/staff", user="app") == "ours\n"
    for refused in (
        lambda user: sb.files.read("/tmp/staff", user=user),
        lambda user: sb.files.download("/tmp/staff", "copy", user=user),
        lambda user: sb.files.list("/root", user=user),
        lambda user: sb.files.write("/home/app/made/note", "new", user=user),
        lambda user: sb.files.rename("/tmp/staff", "/tmp/moved", user=user),
        lambda user: sb.files.remove("/tmp/tree", recursive=True, user=user),
    ):
        with pytest.raises(PermissionError):
            refused("www-data")
        refused(None)
    assert out(sb, "stat -c%U /home/app/made/note") == "app"
    assert Path("copy").stat().st_uid == os.geteuid()


@on_hosts("U")
def test_emulated_users_accept_every_change_of_owner_and_stay_root(host, busybox_image):
    sb = start(host, busybox_image)
    assert out(sb, "touch f; chown app:staff f; stat -c%u:%g f /home/app").split() == ["0:0"] * 2
    assert out(sb, "su app -c 'id -u'") == "0"
    assert out(sb, WHO, user="app").split()[::2] == ["0:0", "/home/app"]
    with pytest.warns(ss.SandboxWarning, match='"app" run as root'):
        sb.fork(user="app")


@on_every_host
def test_doctor_says_whether_users_are_real_and_require_insists(host):
    report = host.runtime().doctor()["images"]
    assert (report["ok"], report["users"]) == (True, "real" if host.has_users else "emulated")
    strict = {**NO_POOL, "require": ["users"]}
    if host.has_users:
        host.runtime(strict)
    else:
        assert "--add-subuids" in report["cure"]
        with pytest.raises(ss.Unsupported, match="--add-subuids"):
            host.runtime(strict)


# Files.


def image_with_a_project():
    entries = directory("app"), file("app/main.c", "image"), symlink("current", "app")
    return busybox_with(*entries, WorkingDir="/app")


@on_every_host
def test_a_directory_covers_what_the_image_has_at_the_workdir(host):
    rt = runtime_with(host, image_with_a_project())
    assert out(rt.sandbox(image=IMAGE), "cat main.c") == "image"
    assert out(rt.sandbox(image=IMAGE, workdir="/current"), "cat main.c") == "image"
    Path("project").mkdir()
    Path("project/own.c").write_text("host")
    sb = rt.sandbox(image=IMAGE, directory="project")
    assert out(sb, "pwd; ls; stat -c%U own.c; echo new >new.c").split() == ["/app", "own.c", "root"]
    assert Path("project/new.c").stat().st_uid == os.geteuid()
    sb.run("chmod 4755 new.c")
    assert not Path("project/new.c").stat().st_mode & 0o6000


@on_every_host
def test_a_named_workspace_keeps_the_workdir_and_not_the_root(host):
    rt = runtime_with(host, image_with_a_project())
    with rt.sandbox(image=IMAGE, workspace="kept") as sb:
        assert out(sb, "ls") == ""
        out(sb, "mkdir -m700 own; echo text >own/file; chown -R app own; touch /etc/new")
    with rt.sandbox(image=IMAGE, workspace="kept") as sb:
        owner = "app" if host.has_users else "root"
        assert out(sb, "cat own/file; stat -c%U own/file").split() == ["text", owner]
        assert not sb.files.exists("/etc/new")
    rt.workspaces.delete("kept")
    assert rt.workspaces.list() == []


@on_every_host
def test_mounts_appear_in_the_image_and_stay_out_of_checkpoints(host, busybox_image):
    for name in ("data", "results"):
        Path(name).mkdir()
    Path("data/input").write_text("given")
    mounts = [
        ss.Mount("data", "/mnt/deep/data"),
        ss.Mount("data/input", "/etc/input"),
        ss.Mount("results", "/var/www", writable=True),
    ]
    rt = runtime_with(host, busybox_image)
    sb = rt.sandbox(image=IMAGE, mounts=mounts)
    before = sb.checkpoint()
    out(sb, "cat /mnt/deep/data/input /etc/input >/var/www/output")
    assert Path("results/output").read_text() == "givengiven"
    assert "Read-only" in sb.run("touch /mnt/deep/data/new").stderr
    assert sb.diff(before) == []
    assert out(rt.sandbox(checkpoint=sb.checkpoint()), "ls /var/www") == ""
    sb.restore(before)
    assert out(sb, "cat /var/www/output") == "givengiven"


@on_every_host
def test_the_images_directories_can_be_moved_and_its_hard_links_hold_under_root(host):
    entries = directory("old"), file("old/one", "first\n"), hard_link("old/two", "old/one")
    sb = start(host, busybox_with(*entries))
    inode = out(sb, "stat -c%i /old/one")
    assert out(sb, "stat -c'%i %h' /old/two") == f"{inode} 2"
    if host.name == "R":
        sb.files.rename("/old", "/new")
        out(sb, "echo second >>/new/one")
    else:
        out(sb, "mv /old /new; echo second >>/new/two")  # which copies, when rename says EXDEV
    for one in (sb, sb.fork()):
        assert not one.files.exists("/old")
        assert out(one, "cat /new/two").split() == ["first", "second"]


# Limits. Each flood ends by itself, at a few times its limit.

HOLD_256M = """awk 'BEGIN { s = "x"; for (i = 0; i < 28; i++) s = s s; system("sleep 10") }'"""
WRITE_64M = "for i in $(seq 64); do head -c 1048576 /dev/zero; done"


def as_app(sb, script):
    """By both routes: the library changes the user, or a program inside does."""
    yield sb.run(script, user="app")
    yield sb.run(["su", "app", "-c", script])


@on_every_host
def test_memory_is_limited_whoever_uses_it(host, busybox_image):
    sb = start(host, busybox_image, memory="64M")
    assert [result.reason for result in as_app(sb, HOLD_256M)] == ["out_of_memory"] * 2
    assert out(sb, "echo alive") == "alive"


@on_every_host
def test_processes_are_counted_over_all_users(host, busybox_image):
    sb = start(host, busybox_image, processes=40)
    script = "echo ready; read go; for i in $(seq 25); do sleep 60 >&- 2>&- & echo started; done"
    floods = [sb.spawn(script, stdin=True, user=user) for user in ("root", "www-data", "4242")]
    floods.append(sb.spawn(["su", "app", "-c", script], stdin=True))
    for flood in floods:
        flood.expect("ready")
    counts = []
    for flood in floods:
        flood.write("\n")
        counts.append(flood.wait(30).stdout.count("started"))
    assert counts[0] == 25
    assert sum(counts) <= 40 + 4  # the limit leaves room for the library's own processes


@on_every_host
def test_disk_covers_the_whole_root_and_every_owner(host, busybox_image):
    rt = runtime_with(host, busybox_image)
    for user, folder in [("root", "/etc/own"), ("app", "/home/app/own"), ("4242", "/tmp/own")]:
        with rt.sandbox(image=IMAGE, disk="16M") as sb:
            script = f"mkdir -m700 {folder}; {WRITE_64M} >{folder}/big; sleep 10"
            result = sb.run(script, user=user)
            assert (result.reason, result.signal) == ("disk_full", 9), folder
            out(sb, f"rm -r {folder}")
            wait_for(lambda: sb.run("echo room >/etc/small").ok)


@on_every_host
def test_disk_counts_another_users_deleted_open_files(host, busybox_image):
    sb = start(host, busybox_image, disk="16M")
    script = f"exec 3>/tmp/gone; rm /tmp/gone; {WRITE_64M} >&3; sleep 10"
    for result in as_app(sb, script):
        assert (result.reason, result.signal) == ("disk_full", 9)
        wait_for(lambda: sb.run("echo room >/etc/small").ok)


@on_every_host
def test_disk_counts_a_file_of_the_image_only_once_it_changes(host):
    sb = start(
        host, busybox_with(file("a", b"a" * (3 << 20)), file("b", b"b" * (3 << 20))), disk="4M"
    )
    out(sb, "exec 3</a 4</b; echo more >>/a; sleep 0.3; touch /new")
    sb.run("echo more >>/b")
    wait_for(lambda: not sb.run("echo more >/new").ok)


# Pools, tenants and the log.


@on_every_host
def test_a_pool_is_warm_with_an_image(host, nonroot_image):
    pool = {"min": 1, "max": 1, "image": IMAGE, "env": {"MODE": "pooled"}}
    rt = runtime_with(host, nonroot_image, {"pools": {**NO_POOL["pools"], "app": pool}})
    rt.wait_ready(30)
    sb = rt.sandbox(pool="app")
    assert sb.warm and sb.options["image"] == IMAGE
    assert out(sb, "echo $MODE $HOME; cat README") == "pooled /home/app\nfrom the image"
    rt.wait_ready(30)
    other = rt.sandbox(pool="app", user="root", workdir="/etc", env={"MODE": "own"})
    assert out(other, "echo $MODE $PWD $(id -un)") == "own /etc root"


@on_every_host
def test_a_pool_is_warm_with_a_checkpoint(host, busybox_image):
    rt = runtime_with(host, busybox_image)
    with rt.sandbox(image=IMAGE) as sb:
        out(sb, "echo installed >/etc/state; rm /bin/vi")
        saved = sb.checkpoint()
    rt.pools.add("ready", min=1, max=1, checkpoint=saved.id)
    for _ in range(2):
        rt.wait_ready(30)
        with rt.sandbox(pool="ready") as sb:
            assert sb.warm and sb.diff(saved) == []
            assert out(sb, "cat /etc/state; test ! -e /bin/vi && rm /etc/state") == "installed"


@on_one_host
def test_a_claim_with_another_image_gets_no_member_of_the_pool(host, busybox_image, nonroot_image):
    rt = runtime_with(host, busybox_image, {"pools": {"default": {"min": 1, "image": IMAGE}}})
    rt.images.import_(nonroot_image, "other:1")
    rt.wait_ready(30)
    assert out(rt.sandbox(image="other:1"), "cat README") == "from the image"
    assert rt.sandbox(image=IMAGE).warm


@on_one_host
def test_pull_never_names_the_missing_image(host, busybox_image):
    rt = runtime_with(host, busybox_image)
    assert rt.sandbox(image=IMAGE, pull="never").run("true").ok
    with pytest.raises(ss.NotFound, match="absent:1"):
        rt.sandbox(image="absent:1", pull="never")
    with pytest.raises(ss.InvalidArgument, match="never"):
        rt.sandbox(image=IMAGE, pull="sometimes")
    assert rt.audit.events(action="images.pull") == []


def client_of(rt, name, scopes, **settings):
    rt.tenants.create(name, **settings)
    return rt.client(rt.tokens.issue(name, scopes))


@on_one_host
def test_a_tenant_uses_only_the_images_that_it_is_given_or_made(host, busybox_image):
    rt = runtime_with(host, busybox_image)
    rt.images.import_(busybox_image, "private:1")
    acme = client_of(rt, "acme", ["run", "images"], images=["test:*"])
    plain = client_of(rt, "plain", ["run"])
    for client, image in [(acme, "private:1"), (acme, "absent:1"), (plain, IMAGE)]:
        with pytest.raises(ss.Forbidden, match=image):
            client.sandbox(image=image, pull="never")

    sb = acme.sandbox(image=IMAGE)
    out(sb, "echo acme >/etc/owner")
    sb.commit("mine:1")
    assert out(acme.sandbox(image="mine:1", pull="never"), "cat /etc/owner") == "acme"
    rt.tenants.update("plain", images=["*"])
    for other in (plain, rt):
        with pytest.raises(ss.NotFound):
            other.sandbox(image="mine:1", pull="never")
    with pytest.raises(ss.Forbidden, match="images"):
        plain.sandbox(image=IMAGE).commit("theirs:1")


@on_one_host
def test_the_log_has_the_image_the_commit_and_each_commands_user(host, nonroot_image):
    rt = runtime_with(host, nonroot_image)
    sb = rt.sandbox(image=IMAGE)
    sb.run("true")
    sb.run("true", user="www-data")
    sb.spawn("true", user="root").wait(30)
    sb.commit("mine:1")
    events = rt.audit.events(sandbox=sb.id)
    commands = [event for event in events if "command" in event.detail]
    assert [event.detail.get("user") for event in commands] == ["app", "www-data", "root"]
    details = {event.action: event.detail for event in events}
    assert details["claim"]["image"] == IMAGE
    assert "mine:1" in details["commit"].values()


# What is left behind.

LITTER = """
for user in root app www-data; do
  mkdir -p /litter-$user/sub && touch /litter-$user/sub/litter /tmp/litter-$user ./litter-$user
  chown -R $user /litter-$user /tmp/litter-$user ./litter-$user && chmod 0 /litter-$user/sub
done
"""


def found(host, pattern):
    """The paths with such a name in the state directory, whoever owns them."""
    as_owner = {"S": ["--map-auto", "--map-root-user"], "U": ["--map-root-user"]}
    argv = ["unshare", *as_owner.get(host.name, []), "find", host.state_dir, "-name", pattern]
    return subprocess.run(argv, capture_output=True, text=True, check=False).stdout.split()


@on_every_host
def test_a_closed_sandbox_and_a_deleted_image_leave_no_files(host, busybox_image):
    rt = runtime_with(host, busybox_image)
    with rt.sandbox(image=IMAGE) as sb:
        out(sb, LITTER)
        assert found(host, "litter*")
    wait_for(lambda: not found(host, "litter*"))

    with rt.sandbox(image=IMAGE) as sb:
        out(sb, LITTER)
        sb.fork().close()
    rt.close()
    assert found(host, "litter*") == []

    rt = host.runtime()
    assert found(host, "busybox")
    rt.images.delete(IMAGE)
    assert rt.images.gc() > 0
    assert found(host, "busybox") == []


@on_every_host
def test_the_next_runtime_removes_what_a_killed_one_left(host, busybox_image):
    runtime_with(host, busybox_image).close()
    code = f"""if True:
        import time, statesandbox as ss
        sb = ss.Sandbox(image={IMAGE!r}, pull="never")
        print(sb.run({LITTER!r}).ok and sb.fork().state)
        time.sleep(60)
    """
    with host.python("-c", code) as child:
        try:
            assert child.stdout.readline() == "running\n"
        finally:
            child.kill()
    assert found(host, "litter*")
    host.runtime()
    wait_for(lambda: not found(host, "litter*"))
