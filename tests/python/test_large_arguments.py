"""An argument that is too large is refused by its name, before anything is done with it."""

import errno
import itertools
import os

import pytest

import statesandbox as ss

LONGEST_WORD = 32 * os.sysconf("SC_PAGESIZE")


def variables(size):
    return {f"V{n}": "x" * 10_000 for n in range(size // 10_000)}


def test_a_claims_large_option_is_named(rt):
    for options, named in [
        ({"metadata": {"a": "x" * (2 << 20)}}, "metadata: is larger than 16 KiB"),
        ({"metadata": dict.fromkeys(map(str, range(20_000)))}, "metadata: is larger than 16 KiB"),
        ({"metadata": {"a": itertools.count()}}, "metadata: is larger than 16 KiB"),
        ({"env": {"BIG": "x" * LONGEST_WORD}}, '^env "BIG" is too long'),
        ({"env": variables(7 << 20)}, "^env is too long"),
        ({"allow": ["a.test"] * 500_001}, "allow: has more than 500,000 values"),
        ({"workdir": "/a" * 2048}, "workdir: is longer than 4095 bytes"),
        ({"env": {'"': "},"}, "workspace": "x" * (16 << 20)}, "workspace: is larger than 16 MiB"),
    ]:
        with pytest.raises(ss.InvalidArgument, match=named):
            rt.sandbox(**options)
    assert rt.sandboxes() == []


def test_the_largest_that_can_work_does(rt):
    room = min(os.sysconf("SC_ARG_MAX"), 6 << 20)
    env = {"ONE": "x" * (LONGEST_WORD - 5), **variables(room - LONGEST_WORD - 20_000)}
    metadata = {"é": "é" * 8000}
    sb = rt.sandbox(env=env, metadata=metadata)
    assert sb.run(["printenv", "ONE"]).stdout == env["ONE"] + "\n"
    assert sb.metadata == metadata
    assert rt.sandbox().run(["true", "x" * (LONGEST_WORD - 1)]).ok


def test_a_pools_env_counts_with_the_claims(rt):
    with pytest.raises(ss.InvalidArgument, match="env is too long"):
        rt.pools.add("large", env=variables(7 << 20))
    half = variables(min(os.sysconf("SC_ARG_MAX"), 6 << 20) * 6 // 10)
    rt.pools.add("half", env=half, min=0)
    with pytest.raises(ss.InvalidArgument, match="env is too long"):
        rt.sandbox(pool="half", env={"W" + name: value for name, value in half.items()})


def test_a_command_that_the_kernel_would_refuse_is_not_started(rt, sb):
    for arguments, named in [
        ({"cmd": ["true", "x" * LONGEST_WORD]}, r"argv\[1\] is too long"),
        ({"cmd": ["true", *["x" * 10_000] * 700]}, "argv is too long"),
        ({"cmd": "true", "env": variables(7 << 20)}, "env is too long"),
    ]:
        for call in (sb.run, sb.spawn):
            with pytest.raises(ss.SandboxError, match=named) as refused:
                call(**arguments)
            assert refused.value.errno == errno.E2BIG
    assert [event.outcome for event in rt.audit.events(action="exit")] == ["error"] * 6
