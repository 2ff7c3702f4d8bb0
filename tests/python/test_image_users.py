"""`user=` on commands, sessions and file calls, where users have ids of their own.

tests/scenarios/images.json has what also holds where users are emulated.
"""

import os

import pytest
from hosts import on_hosts
from image_fixtures import busybox_layer, layer, symlink, write_image

import statesandbox as ss

# With `usr_image`, this gives bash and Python at far less cost than unpacking Debian.
HOST_USR = [ss.Mount("/usr", "/usr")]


@pytest.fixture(scope="module")
def usr_image(image_folder):
    links = layer(symlink("lib", "usr/lib"), symlink("lib64", "usr/lib64"))
    return write_image(image_folder / "busybox-for-usr", [busybox_layer(), links])


def claim(host, layout, **options):
    rt = host.runtime()
    return rt, rt.sandbox(image=rt.images.import_(layout, "test:1"), pull="never", **options)


@on_hosts("R", "S")
def test_file_calls_have_the_users_rights_and_make_its_files(host, busybox_image):
    _, sb = claim(host, busybox_image)
    source = host.folder / "tree"
    (source / "inner").mkdir(parents=True, mode=0o700)
    (source / "inner/f").write_text("data")
    os.utime(source / "inner/f", (1, 1234))
    (source / "inner/link").symlink_to("f")

    sb.files.upload(source, "~/tree", user="app")
    sb.files.write("~/tree/made/g", "x", user="app")
    owners = sb.run("find /home/app/tree -exec stat -c %u:%g {} +", check=True).stdout
    assert owners.split() == ["1000:1000"] * 6

    # The host itself has no right to look into this directory.
    entries = sb.files.list("~/tree/inner", user="app")
    assert [(e.name, e.size) for e in entries] == [("f", 4), ("link", 1)]
    assert entries[0].mtime == 1234
    sb.files.download("~/tree", host.folder / "copy", user="app")
    assert os.readlink(host.folder / "copy/inner/link") == "f"
    assert (host.folder / "copy/inner/f").stat().st_uid == os.geteuid()

    for refused in (
        lambda user: sb.files.read("/home/app/tree/inner/f", user=user),
        lambda user: sb.files.stat("/home/app/tree/inner/f", user=user),
        lambda user: sb.files.list("/home/app/tree/inner", user=user),
        lambda user: sb.files.download("/home/app/tree", host.folder / "other", user=user),
        lambda user: sb.files.write("/home/app/new", "", user=user),
        lambda user: sb.files.upload(source / "inner/f", "/home/app/up", user=user),
        lambda user: sb.files.mkdir("/home/app/d", user=user),
        lambda user: sb.files.rename("/home/app/new", "/home/app/moved", user=user),
        lambda user: sb.files.remove("/home/app/tree", recursive=True, user=user),
    ):
        with pytest.raises(PermissionError):
            refused("www-data")
        refused("root")
    with pytest.raises(IsADirectoryError):
        sb.files.upload(source / "inner/f", "~", user="app")


@on_hosts("R", "S")
def test_sessions_run_as_their_user_and_the_log_says_so(host, usr_image):
    rt, sb = claim(host, usr_image, mounts=HOST_USR)
    sh = sb.shell(user="www-data")
    assert sh.run("id -un; cat; sleep 60 &", input="in").stdout == "www-data\nin"
    assert sh.run("exit 1").restarted
    assert sh.run("id -un").stdout == sh.spawn(["id", "-un"]).wait().stdout == "www-data\n"
    assert sh.run("sleep 60", timeout=0.1).reason == "timeout"

    whoami = "import os; os.getuid(), os.environ['HOME']"
    assert sb.interpreter(user="www-data").run(whoami).value == "(33, '/var/www')"
    assert sb.run_code(whoami).value == "(0, '/root')"
    sb.files.write("/tmp/f", "", user="nobody")

    logged = [e.detail for e in rt.audit.events(sandbox=sb.id) if "command" in e.detail]
    assert [detail["user"] for detail in logged] == ["www-data"] * 6 + [sb.options["user"]]
    (written,) = (e.detail for e in rt.audit.events(sandbox=sb.id) if e.detail.get("path"))
    assert written["user"] == "nobody"


@on_hosts("R", "S")
def test_an_interpreter_started_ahead_serves_only_its_own_user(host, usr_image):
    rt = host.runtime()
    image = rt.images.import_(usr_image, "test:1")
    rt.pools.add("warm", image=image, mounts=HOST_USR, min=2, max=2, interpreters=["python"])
    rt.wait_ready(60)
    whoami = "import os; os.getuid()"
    sb = rt.sandbox(pool="warm")
    assert sb.warm
    assert sb.interpreter(user="nobody").run(whoami).value == "65534"
    assert sb.run_code(whoami).value == "0"
    assert rt.sandbox(pool="warm", user="nobody").run_code(whoami).value == "65534"


def test_busybox_runs_a_long_script_and_says_what_sessions_lack(rt, busybox_image):
    sb = rt.sandbox(image=rt.images.import_(busybox_image, "test:1"), pull="never")
    script = f"#{'x' * 200_000}\necho $0; cat; exit 3"
    result = sb.run(script, input="in", user="app")
    assert (result.stdout, result.exit_code) == ("sh\nin", 3)
    with pytest.raises(ss.Unsupported, match=r"needs bash.*install it"):
        sb.shell()
    with pytest.raises(ss.Unsupported, match="no python3"):
        sb.run_code("1")
    with pytest.raises(ss.InvalidArgument, match="stranger"):
        sb.spawn("true", user="stranger")


def test_a_sandbox_with_no_image_logs_no_user_and_gives_the_cure(rt, sb):
    sb.run("true", user="agent")
    with pytest.raises(ss.Unsupported, match=r'"root".*claim one with an image'):
        sb.run("true", user="root")
    assert ["user" in e.detail for e in rt.audit.events(sandbox=sb.id, action="run")] == [False]
