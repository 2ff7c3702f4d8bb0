"""Bad input gets a typed error that names the cause, and leaks nothing."""

import os

import pytest

import statesandbox as ss

NO_POOL = {"pools": {"default": {"min": 0, "max": 0}}}

BAD_RUNS = [
    ({"cmd": "touch ran\0; false"}, "cmd.*NUL"),
    ({"cmd": ["touch", "ran\0x"]}, r"cmd\[1\].*NUL"),
    ({"cmd": ["touch", "ran", 1]}, r"cmd\[2\].*int"),
    ({"cmd": "touch ran \ud800"}, "cmd.*surrogate"),
    ({"cmd": None}, "cmd"),
    ({"cmd": []}, "argv|cmd"),
    ({"cwd": "a\0b"}, "cwd.*NUL"),
    ({"env": {"A": "a\0b"}}, "env.*A.*NUL"),
    ({"env": {"A=B": "c"}}, "env.*A=B"),
    ({"env": {"": "c"}}, "env"),
    ({"env": {"A": 1}}, "env.*A.*int"),
    ({"env": ["A=1"]}, "env.*mapping"),
    ({"input": 5}, "input"),
    ({"timeout": 0}, "timeout.*None"),
    ({"timeout": -1}, "timeout"),
    ({"timeout": float("nan")}, "timeout"),
    ({"timeout": "5"}, "timeout"),
    ({"max_output": 0}, "max_output.*None"),
    ({"max_output": "0K"}, "max_output"),
    ({"max_output": -1}, "max_output"),
    ({"max_output": 1 << 64}, "max_output"),
    ({"max_output": "lots"}, "max_output.*lots"),
    ({"on_stdout": "print"}, "on_stdout"),
]

BAD_CLAIMS = [
    ({"memroy": "1G"}, ss.InvalidArgument, "memroy.*memory"),
    ({"memory": "lots"}, ss.InvalidArgument, "memory.*lots"),
    ({"memory": 0}, ss.InvalidArgument, "memory"),
    ({"cpus": float("nan")}, ss.InvalidArgument, "cpus"),
    ({"env": {"A": "a\0b"}}, ss.InvalidArgument, "env.*NUL"),
    ({"env": {"A=B": "c"}}, ss.InvalidArgument, "A=B"),
    ({"env": {"A": object()}}, ss.InvalidArgument, r"env\.A"),
    ({"workdir": "relative"}, ss.InvalidArgument, "workdir"),
    ({"tools": "python"}, ss.InvalidArgument, "tools"),
    ({"tools": ["no-such-tool"]}, ss.SandboxError, "no-such-tool"),
    ({"pool": "no-such-pool"}, ss.NotFound, "no-such-pool"),
    ({"directory": "/no/such/directory"}, ss.SandboxError, "/no/such/directory"),
    ({"directory": __file__}, ss.SandboxError, "test_bad_input"),
    ({"mounts": [ss.Mount("/no/such/source", "/data")]}, ss.SandboxError, "/no/such/source"),
    ({"mounts": [{"source": "/usr"}]}, ss.InvalidArgument, "target"),
]


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def test_bad_argument_to_run_is_named_and_runs_nothing(sb):
    for arguments, named in BAD_RUNS:
        with pytest.raises(ss.InvalidArgument, match=named):
            sb.run(**{"cmd": "touch ran", **arguments})
    assert not sb.files.exists("ran")


def test_bad_argument_to_other_calls_is_named(sb):
    p = sb.spawn("sleep 60")
    for call, named in [
        (lambda: sb.spawn("true", overflow="spill"), "overflow"),
        (lambda: sb.spawn("true", pty=(0, 80)), "pty rows"),
        (lambda: sb.spawn("true", pty=(24, 1 << 16)), "pty cols"),
        (lambda: sb.spawn("true", pty=True), "pty"),
        (lambda: p.read(-1), "timeout"),
        (lambda: p.expect("("), "pattern|expression"),
        (lambda: p.signal(1000), "signal"),
        (lambda: sb.files.read("a\0b"), "path.*NUL"),
        (lambda: sb.files.read("f", offset=-1), "offset"),
        (lambda: sb.files.read("f", size=-1), "size"),
        (lambda: sb.files.write("f", None), "data"),
        (lambda: sb.files.write("f", "", mode="755"), "mode"),
        (lambda: sb.files.rename("f", "a\0b"), "new.*NUL"),
        (lambda: sb.files.upload(None, "f"), "host_path"),
    ]:
        with pytest.raises(ss.InvalidArgument, match=named):
            call()
    assert sb.files.list(".") == []


def test_empty_path_removes_nothing(sb):
    sb.files.write("kept", "")
    with pytest.raises(ss.SandboxError):
        sb.files.remove("", recursive=True)
    assert sb.files.exists("kept")


def test_missing_cwd_is_named(sb):
    for cmd in ("true", ["true"]):
        with pytest.raises(FileNotFoundError, match="no-such-folder"):
            sb.run(cmd, cwd="no-such-folder")


def test_argument_too_long_for_the_kernel_is_an_error(sb):
    with pytest.raises(ss.SandboxError, match="too long"):
        sb.run(["true", "x" * (4 << 20)])
    assert sb.run("true").ok


@pytest.mark.parametrize(("options", "kind", "named"), BAD_CLAIMS)
def test_bad_claim_option_is_named(rt, options, kind, named):
    with pytest.raises(kind, match=named):
        rt.sandbox(**options)
    assert rt.sandboxes() == []


def test_options_that_contain_themselves_are_refused(rt):
    metadata = {}
    metadata["self"] = metadata
    with pytest.raises(ss.InvalidArgument, match="nested"):
        rt.sandbox(metadata=metadata)


def test_refusals_leak_no_descriptor_or_process(make_runtime, descendants, eventually):
    rt = make_runtime(NO_POOL)
    sb = rt.sandbox()

    def refuse(kind, call, *arguments, **options):
        with pytest.raises(kind):
            call(*arguments, **options)

    def refuse_everything():
        for options, kind, _ in BAD_CLAIMS:
            refuse(kind, rt.sandbox, **options)
        refuse(FileNotFoundError, sb.run, ["no-such-program"], input="x")
        refuse(FileNotFoundError, sb.spawn, "true", cwd="absent", stdin=True)
        refuse(IsADirectoryError, sb.files.read, ".")

    refuse_everything()
    before = descriptors(), len(descendants())
    for _ in range(10):
        refuse_everything()
    eventually(lambda: descriptors() <= before[0] and len(descendants()) <= before[1])


def test_every_call_on_a_closed_sandbox_says_so(rt):
    sb = rt.sandbox()
    assert (sb.state, sb.close_reason) == ("running", None)
    sb.close()
    sb.close()
    assert (sb.state, sb.close_reason) == ("closed", "requested")
    for call in (sb.run, sb.spawn, sb.files.read, sb.files.exists, sb.files.mkdir):
        with pytest.raises(ss.SandboxClosed, match="closed"):
            call("x")
    with pytest.raises(ss.NotFound, match=sb.id):
        rt.get(sb.id)


def test_closed_runtime_says_so(rt):
    sb = rt.sandbox()
    rt.close()
    assert sb.state == "closed"
    for call in (rt.sandbox, rt.wait_ready, lambda: sb.run("true")):
        with pytest.raises(ss.SandboxClosed):
            call()
    sb.close()


def test_state_directory_that_is_a_file_is_named(tmp_path):
    (tmp_path / "occupied").write_text("kept")
    with pytest.raises(ss.SandboxError, match="occupied"):
        ss.Runtime(tmp_path / "occupied")
    assert (tmp_path / "occupied").read_text() == "kept"


@pytest.mark.isolation
def test_running_out_of_descriptors_is_an_error_that_passes(host_python):
    child = host_python(f"""
        import errno, os, resource, time
        count = lambda: len(os.listdir("/proc/self/fd"))
        rt = ss.Runtime(config={NO_POOL})
        sb = rt.sandbox()
        calls = {{
            "run": lambda: sb.run("cat", input="x", check=True),
            "write": lambda: sb.files.write("f", "x"),
            "claim": lambda: rt.sandbox().close(),
            "open": lambda: ss.Runtime(config={NO_POOL}).close(),
        }}
        for call in calls.values():
            call()
        before = count()
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        for name, call in calls.items():
            refusals = 0
            for spare in range(60):
                held = []
                try:
                    while True:
                        held.append(os.open("/dev/null", os.O_RDONLY))
                except OSError:
                    pass
                for _ in range(spare):
                    os.close(held.pop())
                try:
                    call()
                    break
                except ss.SandboxError as error:
                    assert getattr(error, "errno", 0) == errno.EMFILE, (name, spare, error)
                    refusals += 1
                finally:
                    for fd in held:
                        os.close(fd)
            assert refusals, name
            call()
        deadline = time.monotonic() + 30
        while count() > before:
            assert time.monotonic() < deadline, (before, count())
            time.sleep(0.01)
        print("recovered")
    """)
    assert child.communicate() == ("recovered\n", "")
