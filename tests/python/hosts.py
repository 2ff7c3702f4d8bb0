"""Runs a test's body as each kind of host user, since each gets different ids in an image.

    R  root
    S  an ordinary user with an account, and ranges in /etc/subuid and /etc/subgid
    U  an ordinary user with neither

    @on_hosts("R", "S")
    def test_root_is_root(host, busybox_image):
        rt = host.runtime()
        rt.images.import_(busybox_image, "busybox:test")
        assert rt.sandbox(image="busybox:test").run("id -u").stdout == "0\\n"

A test that stays in pytest's process can take the fixture `host`, and use `host.call` or
`host.script`. That is how one test uses several hosts, too: see `host_workers`.

Each host is one worker process for the whole session. Under root it has mount, pid and network
namespaces of its own, with only a loopback, so a test must start its servers there. An ordinary
user tests the one host that it is, in no namespace: newuidmap would not work in one.
"""

import ast
import contextlib
import functools
import inspect
import os
import pickle
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import traceback
import types
from pathlib import Path

import pytest
from _pytest.assertion.rewrite import rewrite_asserts
from offline import child_environment, offline_prefix

import statesandbox as ss

UIDS = {"R": 0, "S": 61235, "U": 61236}
SUBORDINATE_IDS = range(3_000_000, 3_065_536)  # of host S, when root runs the tests
NO_POOL = {"pools": {"default": {"min": 0, "max": 0}}}


def _own_kind():
    names = {str(os.geteuid())}
    with contextlib.suppress(KeyError, OSError):
        names.add(pwd.getpwuid(os.geteuid()).pw_name)
        owners = {line.split(":")[0] for line in Path("/etc/subuid").read_text().splitlines()}
        if names & owners and shutil.which("newuidmap"):
            return "S"
    return "U"


HOSTS = list(UIDS) if os.geteuid() == 0 else [_own_kind()]


class Host:
    """One test's share of a host. `folder` is a new directory that the host's user owns."""

    def __init__(self, name, folder, worker=None):
        self.name, self.folder, self._worker = name, folder, worker
        self.state_dir = folder / "state"
        self.has_users = name != "U"
        self._runtimes = []

    def __reduce__(self):
        return Host, (self.name, self.folder)

    def call(self, function, *arguments, **keywords):
        """Calls `function(host, ...)` on the host, and fails the test if that raises.

        The function is at the top level of its file. Its arguments and result are pickled.
        """
        __tracebackhide__ = True
        place = inspect.getsourcefile(function), function.__name__
        outcome, value = self._worker.ask((place, self, arguments, keywords))
        if outcome == "skipped":
            pytest.skip(value)
        if outcome == "failed":
            pytest.fail(f"on host {self.name}:\n{value}", pytrace=False)
        return value

    def script(self, code, *argv):
        """Runs a Python that has imported `ss` on the host, and gives what it printed."""
        __tracebackhide__ = True
        return self.call(_run_script, code, argv)

    # The rest is for code that runs on the host.

    def runtime(self, config=NO_POOL):
        """Opens a runtime on `state_dir`, which is closed when the call ends."""
        self._runtimes.append(ss.Runtime(self.state_dir, config))
        return self._runtimes[-1]

    def python(self, *argv, **options):
        """Starts a Python whose default runtime uses `state_dir`, with its output piped as text."""
        env = child_environment(self.state_dir)
        argv = [sys.executable, "-u", *map(str, argv)]
        return subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True, **options)


def _run_script(host, code, argv):
    code = "import statesandbox as ss\n" + textwrap.dedent(code)
    with host.python("-c", code, *argv, stderr=subprocess.PIPE) as child:
        output, errors = child.communicate()
    if child.returncode != 0:
        pytest.fail(f"exit status: {child.returncode}\n{output}{errors}")
    return output


class Worker:
    """The process that is one host. It starts at first use, and again after an interruption."""

    def __init__(self, name):
        self.name, self._process, self._removals = name, None, []

    @contextlib.contextmanager
    def host(self):
        """A Host with a new folder, which is removed in the background: that can take seconds."""
        folder = Path(tempfile.mkdtemp(prefix=f"sbx-{self.name}-"))
        remove = ["sh", "-c", 'rm -rf "$0" 2>/dev/null || { chmod -R u+rwX "$0" && rm -rf "$0"; }']
        if os.geteuid() == 0:
            os.chown(folder, UIDS[self.name], UIDS[self.name])
        elif self.name == "S":
            remove = ["unshare", "--map-auto", "--map-root-user", *remove]
        try:
            yield Host(self.name, folder, self)
        finally:
            self._removals.append(subprocess.Popen([*remove, folder]))

    def _start(self):
        ours, theirs = socket.socketpair()
        argv = [sys.executable, __file__, str(theirs.fileno())]
        if os.geteuid() == 0:
            argv = [*offline_prefix(), *argv, self.name]
        with ours, theirs:
            self._process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], cwd="/"
            )
            self._channel = ours.makefile("rwb")

    def ask(self, request):
        message = pickle.dumps(request)
        if not self._process:
            self._start()
        try:
            self._channel.write(message)
            self._channel.flush()
            return pickle.load(self._channel)
        except (EOFError, ConnectionError):
            self.stop()
            return "failed", "the host's process ended; see its stderr"
        except BaseException:
            self.stop()
            raise

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
            with contextlib.suppress(ConnectionError):
                self._channel.close()

    def close(self):
        self.stop()
        assert {removal.wait() for removal in self._removals} <= {0}


@pytest.fixture(scope="session")
def host_workers():
    """By name, for each of HOSTS: `with host_workers["S"].host() as host`."""
    workers = {name: Worker(name) for name in HOSTS}
    yield workers
    for worker in workers.values():
        worker.close()


@pytest.fixture
def host(request, host_workers):
    """The first of HOSTS, or the one that `on_hosts` or an indirect parameter names."""
    with host_workers[getattr(request, "param", HOSTS[0])].host() as one:
        yield one


def on_hosts(*names):
    """Runs a test's body on each of these hosts that this user can be. It takes `host` first."""

    def decorate(body):
        @functools.wraps(body)
        def test(host, **fixtures):
            __tracebackhide__ = True
            host.call(body, **fixtures)

        possible = [name for name in names if name in HOSTS]
        test.__test__ = bool(possible)
        return pytest.mark.parametrize("host", possible, indirect=True)(test)

    return decorate


on_every_host = on_hosts(*UIDS)
on_one_host = on_hosts(HOSTS[0])


# The worker's side.


def _mount(*arguments, **options):
    subprocess.run(["mount", "--no-canonicalize", *map(str, arguments)], check=True, **options)


def _let_others_reach(paths):
    """Covers each closed directory on the way with an open one, which has just what is needed."""
    on_the_way = {step for path in paths for step in (path, *path.parents) if step.is_dir()}
    for folder in sorted(on_the_way):
        if folder.stat().st_mode & 0o005 == 0o005:
            continue
        whole = any(folder.is_relative_to(path) for path in paths)
        kept = {
            x: x.is_dir() for x in folder.iterdir() if x.exists() and (whole or x in on_the_way)
        }
        covered = os.open(folder, os.O_PATH)
        _mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)
        for path, is_directory in kept.items():
            path.mkdir() if is_directory else path.touch()
            _mount("--rbind", f"/proc/self/fd/{covered}/{path.name}", path, pass_fds=[covered])
        os.close(covered)


def _cover_file(path, text):
    with tempfile.NamedTemporaryFile("w") as cover:
        cover.write(text)
        cover.flush()
        os.chmod(cover.name, 0o644)
        _mount("--bind", cover.name, path)


def _become(name, channel):
    """As root in a mount namespace of its own: starts this file again as the host's user."""
    from image_fixtures import MADE

    uid = UIDS[name]
    checkout = Path(__file__).parents[2]
    needed = [checkout, MADE, sys.prefix, sys.base_prefix, tempfile.gettempdir(), *sys.path]
    _let_others_reach(
        {form(path) for path in needed for form in (Path, lambda x: Path(x).resolve())}
    )
    if name == "S":
        account = f"tester:x:{uid}:{uid}::/nonexistent:/bin/sh\n"
        _cover_file("/etc/passwd", Path("/etc/passwd").read_text() + account)
        for path in ("/etc/subuid", "/etc/subgid"):
            _cover_file(path, f"tester:{SUBORDINATE_IDS.start}:{len(SUBORDINATE_IDS)}\n")
    env = {key: value for key, value in os.environ.items() if not key.startswith("XDG_")}
    drop = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    os.execvpe("setpriv", [*drop, sys.executable, __file__, channel], env)


@functools.cache
def _load(path):
    """A test file, with assertions that show their values as pytest's do."""
    source = Path(path).read_bytes()
    tree = ast.parse(source, path)
    rewrite_asserts(tree, source, path)
    module = types.ModuleType(Path(path).stem)
    module.__file__ = path
    sys.modules.setdefault(module.__name__, module)
    exec(compile(tree, path, "exec"), vars(module))
    return module


def _answer(place, host, arguments, keywords):
    os.environ.update(HOME=str(host.folder), STATESANDBOX_HOME=str(host.state_dir))
    os.chdir(host.folder)
    try:
        try:
            function = inspect.unwrap(getattr(_load(place[0]), place[1]))
            return pickle.dumps(("passed", function(host, *arguments, **keywords)))
        finally:
            os.chdir("/")
            for runtime in host._runtimes:
                runtime.close()
    except pytest.skip.Exception as reason:
        return pickle.dumps(("skipped", str(reason)))
    except (Exception, pytest.fail.Exception):
        return pickle.dumps(("failed", traceback.format_exc()))


def _serve(descriptor):
    os.set_inheritable(descriptor, False)
    with socket.socket(fileno=descriptor).makefile("rwb") as channel:
        while channel.peek(1):
            channel.write(_answer(*pickle.load(channel)))
            channel.flush()


if __name__ == "__main__":
    if sys.argv[2:] in (["S"], ["U"]):
        _become(sys.argv[2], sys.argv[1])
    _serve(int(sys.argv[1]))
