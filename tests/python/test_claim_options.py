"""Each option of a claim has an effect, when it is the only one given."""

import contextlib
import http.server
import threading

import pytest

import statesandbox as ss

POOLS = {
    "default": {"min": 1, "max": 1},
    "other": {"min": 0, "labels": ["big"], "limit": 1},
}


def prints(script, text):
    return lambda sb: text in sb.run(script, merge_stderr=True).stdout


@contextlib.contextmanager
def web_server_that_refuses():
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


# Each option's value, and a check that a sandbox without the option fails.
EFFECTS = {
    "pool": ("other", lambda sb: sb.pool == "other"),
    "pool_labels": (["big"], lambda sb: sb.pool == "other"),
    "metadata": ({"a": "1"}, lambda sb: sb.metadata == {"a": "1"}),
    "env": ({"A": "set"}, prints("echo $A", "set")),
    "workdir": ("/app", prints("touch f && pwd", "/app")),
    "memory": ("64M", prints("df -m --output=size /dev/shm", " 32\n")),
    "cpus": (1, prints("echo $OMP_NUM_THREADS.", "1.")),
    "processes": (40, prints("(($(ulimit -u) < 50)) && echo few", "few")),
    "disk": ("1M", prints("fallocate -l 2M f", "No space left")),
    "directory": (None, prints("ls", "marker")),
    "mounts": ([ss.Mount("/usr/bin", "/data")], prints("ls /data", "bash")),
    "tools": (["/usr/lib/git-core/git-merge-base"], prints("type git-merge-base", "git-core")),
    "allow": (["a.test"], prints("getent hosts a.test", "a.test")),
    "host_ports": ([9], prints("getent hosts host.internal", "host.internal")),
}
CLOSINGS = {"idle_timeout": "idle", "max_lifetime": "lifetime"}
OWN_TESTS = {"wait", "workspace", "checkpoint", "copy_on_write", "image", "pull", "user", "secrets"}


@pytest.fixture
def rt(make_runtime):
    return make_runtime({"pools": POOLS})


def test_every_option_is_tried_here(rt):
    with pytest.raises(ss.InvalidArgument) as raised:
        rt.sandbox(nothing_like_an_option=1)
    valid = str(raised.value).partition("the valid keys are ")[2].split(", ")
    assert set(valid) == {*EFFECTS, *CLOSINGS, *OWN_TESTS}


@pytest.mark.parametrize("key", EFFECTS)
def test_an_option_changes_the_sandbox(rt, tmp_path, key):
    value, has_effect = EFFECTS[key]
    if key == "directory":
        (tmp_path / "marker").touch()
        value = tmp_path
    assert has_effect(rt.sandbox(**{key: value}))
    assert not has_effect(rt.sandbox())


@pytest.mark.parametrize("key", CLOSINGS)
def test_an_option_closes_the_sandbox(rt, eventually, key):
    control, sb = rt.sandbox(), rt.sandbox(**{key: 0.05})
    assert eventually(lambda: sb.close_reason) == CLOSINGS[key]
    assert control.close_reason is None


def test_wait_bounds_the_time_in_a_full_pools_queue(rt):
    rt.sandbox(pool="other")
    with pytest.raises(ss.Busy):
        rt.sandbox(pool="other", wait=0)


def test_workspace_and_checkpoint_bring_their_files(rt):
    with rt.sandbox(workspace="kept") as first:
        first.files.write("f", "x")
        saved = first.checkpoint()
    for options in ({"workspace": "kept"}, {"checkpoint": saved}, {}):
        assert rt.sandbox(**options).files.exists("f") == bool(options)


def test_copy_on_write_shares_the_files_that_would_be_copied(rt):
    parent = rt.sandbox()
    saved = parent.checkpoint()
    is_shared = prints("stat -f -c %T . ~", "overlayfs\noverlayfs\n")
    assert is_shared(rt.sandbox(checkpoint=saved, copy_on_write=True))
    assert is_shared(parent.fork(copy_on_write=True))
    assert not is_shared(rt.sandbox(checkpoint=saved))
    with pytest.raises(ss.InvalidArgument, match="is for a fork, or a claim with a checkpoint"):
        rt.sandbox(copy_on_write=True)


def test_image_and_user_choose_the_root_and_who_runs_in_it(rt, busybox_image):
    rt.images.import_(busybox_image, "busybox:test")
    assert rt.sandbox(image="busybox:test").run("echo $HOME").stdout == "/root\n"
    assert rt.sandbox(image="busybox:test", user="app").run("echo $HOME").stdout == "/home/app\n"
    with pytest.raises(ss.Unsupported, match="claim one with `image`"):
        rt.sandbox(user="app")


def test_pull_decides_whether_a_registry_is_asked(make_runtime):
    with web_server_that_refuses() as (host, asked):
        rt = make_runtime({"images": {"insecure": [host]}})
        with pytest.raises(ss.NotFound):
            rt.sandbox(image=f"{host}/absent:1", pull="never")
        assert not asked
        with pytest.raises(ss.NotFound):
            rt.sandbox(image=f"{host}/absent:1")
        assert asked


def test_a_pools_allow_is_the_default_of_its_claims(make_runtime):
    rt = make_runtime({"pools": {"default": {"min": 0, "allow": ["a.test"]}}})
    resolves = prints("getent hosts a.test", "a.test")
    assert resolves(rt.sandbox())
    assert resolves(rt.sandbox().fork())
    assert not resolves(rt.sandbox(allow=[]))
