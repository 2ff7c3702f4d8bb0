"""Fixtures that every Python test may use. The package comes from the import path."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest
from hosts import host, host_workers  # noqa: F401
from image_fixtures import (  # noqa: F401
    busybox_image,
    debian_image,
    image_folder,
    nonroot_image,
    python_image,
)
from required import pytest_make_collect_report, pytest_runtest_makereport  # noqa: F401

import statesandbox as ss

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
SMALL_POOL = {"pools": {"default": {"min": 1, "max": 2}}}


def pytest_configure():
    # A shell starts a background job with SIGINT ignored, which every child would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Child processes must find the same package, from whatever directory they start in.
    search_path = [str(Path(ss.__file__).resolve().parents[1]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))


def remove_tree(path):
    """Also removes what a sandbox left unreadable."""
    shutil.rmtree(path, ignore_errors=True)
    if os.path.exists(path):
        subprocess.run(["chmod", "-R", "u+rwX", path], check=False)
        shutil.rmtree(path)


@pytest.fixture(scope="session", autouse=True)
def default_state_dir():
    """Keeps the default runtime, here and in child processes, out of the user's own state."""
    path = tempfile.mkdtemp(prefix="sbx-default-")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STATESANDBOX_HOME", path)
        yield Path(path)
        ss._runtime.default.close()
    remove_tree(path)


@pytest.fixture
def state_dir():
    """An empty state directory of the test's own."""
    path = tempfile.mkdtemp(prefix="sbx-state-")
    yield Path(path)
    remove_tree(path)


@pytest.fixture
def make_runtime(state_dir):
    """`make_runtime(config)` opens a runtime on `state_dir`, and closes it after the test."""
    opened = []

    def make(config=SMALL_POOL):
        opened.append(ss.Runtime(state_dir, config))
        return opened[-1]

    yield make
    for runtime in opened:
        runtime.close()


@pytest.fixture
def rt(make_runtime):
    """A runtime of the test's own, with a small pool."""
    return make_runtime()


@pytest.fixture
def sb(rt):
    """A sandbox of `rt`, with the default options."""
    with rt.sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def eventually():
    """`eventually(condition)` calls it until it gives something true, and returns that."""

    def wait(condition, timeout=30):
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            if time.monotonic() > deadline:
                pytest.fail(f"the condition was still {value!r} after {timeout} s")
            time.sleep(0.01)
        return value

    return wait


@pytest.fixture(scope="session")
def need():
    """`need("node", "/usr/lib/x")` skips the test unless the system has those programs or paths."""

    def check(*programs):
        for program in programs:
            if not any(Path(folder, program).exists() for folder in SYSTEM_PATH):
                pytest.skip(f"{program} is not installed in the system directories")

    return check


@pytest.fixture
def host_python(state_dir):
    """`host_python(code)` starts a Python that has imported `ss`, and returns its Popen.

    Its output is piped as text, and its default runtime uses `state_dir`.
    """
    started = []

    def start(code, **options):
        env = {**os.environ, "STATESANDBOX_HOME": str(state_dir)}
        argv = [sys.executable, "-u", "-c", "import statesandbox as ss\n" + textwrap.dedent(code)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(argv, **{"env": env, **pipes, **options}))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def descendants():
    """`descendants(pid)` maps each live process under `pid` to its number in its own namespace.

    A sandbox's daemon is the one whose number is 1. The default is this process.
    """

    def find(top=None):
        children, inner = {}, {}
        for path in Path("/proc").glob("[0-9]*"):
            try:
                lines = (path / "status").read_text(errors="replace").splitlines()
            except OSError:
                continue
            status = {name: value.split() for name, _, value in (x.partition(":") for x in lines)}
            if status["State"][0] not in "ZX":
                children.setdefault(int(status["PPid"][0]), []).append(int(path.name))
                inner[int(path.name)] = int(status["NSpid"][-1])
        found = list(children.get(top or os.getpid(), []))
        for pid in found:
            found.extend(children.get(pid, []))
        return {pid: inner[pid] for pid in found}

    return find
