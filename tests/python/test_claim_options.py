"""Each option of a claim has an effect, when it is the only one given."""

import pytest

import statesandbox as ss

POOLS = {
    "default": {"min": 1, "max": 1},
    "other": {"min": 0, "labels": ["big"], "limit": 1},
}


def prints(script, text):
    return lambda sb: text in sb.run(script, merge_stderr=True).stdout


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
OWN_TESTS = {"wait", "workspace", "checkpoint"}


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
