"""A host that forks at any moment, as multiprocessing and gunicorn do."""

import subprocess
import textwrap

import pytest
from hosts import on_hosts

import statesandbox as ss

pytestmark = pytest.mark.isolation

PRELUDE = """
import contextlib, glob, os, signal, socket, sys, threading, traceback, warnings
warnings.simplefilter("ignore", DeprecationWarning)
NO_POOL = {"pools": {"default": {"min": 0, "max": 0}}}

def descriptors():
    found = {}
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return found

def fork(work):
    if pid := os.fork():
        return pid
    signal.alarm(60)
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)

def join(pid):
    assert os.waitpid(pid, 0)[1] == 0

@contextlib.contextmanager
def repeating(*works):
    stop, failures = threading.Event(), []
    def repeat(work):
        try:
            while not stop.is_set():
                work()
        except BaseException as error:
            failures.append(error)
    threads = [threading.Thread(target=repeat, args=(work,)) for work in works]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert failures == []

# libuv keeps one pipe for the life of the process, and makes a child a new one.
ss.Runtime(config=NO_POOL).close()
PLAIN = len(descriptors())

def check_a_child(own=()):
    # New ones each time, so that they take numbers that the library has just had.
    fresh = [os.open("/dev/zero", os.O_RDONLY) for _ in range(4)]
    wanted = {fd: os.readlink(f"/proc/self/fd/{fd}") for fd in (*own, *fresh)}
    def check():
        held = descriptors()
        assert wanted.items() <= held.items(), (wanted, held)
        assert len(held) == PLAIN + len(wanted), held
        assert ".db-shm" not in open("/proc/self/maps").read()
    join(fork(check))
    for fd in fresh:
        os.close(fd)
"""


def program(code):
    return PRELUDE + textwrap.dedent(code)


@pytest.fixture
def passes(host_python):
    def check(code):
        child = host_python(program(code))
        assert child.communicate(timeout=150) == ("", "")
        assert child.returncode == 0

    return check


def test_child_has_all_of_the_hosts_descriptors_and_none_of_the_librarys(passes):
    passes("""
        rt = ss.Runtime(config=NO_POOL)
        rt.tenants.create("acme")
        sb = rt.sandbox(workspace="kept", allow=["example.com"])
        shell, cat = sb.shell(), sb.spawn("cat", stdin=True)
        sb.spawn("cat", pty=(24, 80))
        sb.checkpoint()
        queue = ss._native.Queue()
        client = socket.create_connection(("127.0.0.1", sb.expose(8000).port))
        assert len(descriptors()) > PLAIN + 20
        check_a_child([client.fileno()])

        def use_the_freed_numbers():
            global rt, sb, shell, cat, queue
            mine = [os.open("/dev/zero", os.O_RDONLY) for _ in range(100)]
            assert queue.fileno() == -1
            rt.close()
            del rt, sb, shell, cat, queue
            join(fork(lambda: [os.fstat(fd) for fd in mine]))
        join(fork(use_the_freed_numbers))

        cat.write("still here\\n")
        cat.expect("still here")
        assert shell.run("echo hi").stdout == "hi\\n"
        assert rt.checkpoints.verify() == []
    """)


def test_a_child_neither_uses_nor_ends_followers_writers_and_connections(passes):
    passes("""
        rt = ss.Runtime(config=NO_POOL)
        sb = rt.sandbox()
        cat = sb.spawn("busybox nc -l -p 8000 -e cat & cat", stdin=True)
        sb.run("until grep -q ':1F40 .* 0A ' /proc/net/tcp*; do sleep .01; done", check=True)
        follower, writer, connection = cat.follow(), sb.files.writer("f"), sb.connect(8000)
        writer.write("kept")
        check_a_child([connection.fileno()])

        def try_and_drop():
            global follower, writer
            for call in (follower.read, follower.close, writer.abort, lambda: sb.connect(8000)):
                with contextlib.suppress(ss.Unsupported):
                    call()
                    raise AssertionError(call)
            del follower, writer, call
        join(fork(try_and_drop))

        writer.close()
        cat.write("a")
        connection.sendall(b"b")
        assert (follower.read().data, connection.recv(1)) == (b"a", b"b")
        assert sb.files.read("f") == b"kept"
        connection.close()
    """)


BUSY_HOST = """
    rt = ss.Runtime(config=NO_POOL)
    options = {}
    if sys.argv[1:]:
        options["image"] = rt.images.import_(sys.argv[1], "busybox:test").name
    one, other = rt.sandbox(**options), rt.sandbox(**options)
    def save():
        other.run("head -c 9000 /dev/urandom >f$((RANDOM % 20))", check=True)
        other.checkpoint()
    def come_and_go():
        with rt.sandbox(**options) as sb:
            sb.expose(80)
    with repeating(lambda: one.run("cat", input="x", check=True), save, come_and_go):
        for _ in range(60):
            check_a_child()
    assert rt.checkpoints.list() and rt.checkpoints.verify() == []
"""


def test_child_of_a_busy_host_has_nothing_either(passes):
    passes(BUSY_HOST)


@on_hosts("S")
def test_child_has_nothing_of_a_task_that_reads_an_image_as_its_owner(host, busybox_image):
    child = host.python("-c", "import statesandbox as ss" + program(BUSY_HOST), busybox_image)
    child.communicate(timeout=150)
    assert child.returncode == 0


def test_idle_pool_of_workers_keeps_no_input_port_or_workspace_open(host_python, rt, eventually):
    child = host_python(
        program("""
            import multiprocessing, time
            sb = ss.Sandbox(workspace="kept")
            cat, forward = sb.spawn("cat", stdin=True), sb.expose(8000)
            socket.create_connection(("127.0.0.1", forward.port)).close()
            with multiprocessing.get_context("fork").Pool(1) as pool:
                pool.apply(os.getpid)
                cat.close_stdin()
                assert cat.wait(30).ok
                forward.close()
                assert socket.socket().connect_ex(("127.0.0.1", forward.port)) != 0
            fork(lambda: (print("forked"), print(sys.stdin.readline(), end="")))
            time.sleep(300)
        """),
        stdin=subprocess.PIPE,
    )
    assert child.stdout.readline() == "forked\n", child.stderr.read()
    with pytest.raises(ss.Busy):
        rt.sandbox(workspace="kept")
    child.kill()
    child.wait()
    eventually(lambda: not rt.workspaces.list()[0].busy)
    rt.sandbox(workspace="kept").close()
    assert child.communicate("it was alive\n") == ("it was alive\n", "")


def test_child_opens_a_runtime_while_threads_of_its_parent_are_in_sqlite(passes):
    passes("""
        import sqlite3
        rt = ss.Runtime(config=NO_POOL)
        sb = rt.sandbox()
        sb.checkpoint()  # only from its first use does the library hold SQLite for a fork
        def use_it_as_the_host():
            with contextlib.closing(sqlite3.connect(":memory:")) as db:
                db.execute("select hex(randomblob(9))").fetchall()
        def save():
            with ss.Runtime(config=NO_POOL) as own:
                own.sandbox().checkpoint("child")
        with repeating(sb.checkpoint, use_it_as_the_host):
            for _ in range(8):
                join(fork(save))
        assert [each.label for each in rt.checkpoints.list()].count("child") == 8
        assert rt.checkpoints.verify() == []
    """)


def test_child_takes_locks_of_its_own_so_its_parents_exit_loses_nothing(passes):
    passes("""
        rt = ss.Runtime(config=NO_POOL)
        rt.sandbox().checkpoint("parent")
        ours, theirs = socket.socketpair()
        def save_twice():
            sb = ss.Runtime(config=NO_POOL).sandbox()
            sb.checkpoint("before")
            theirs.send(b".")
            theirs.recv(1)
            sb.checkpoint("after")
            os._exit(0)
        child = fork(save_twice)
        theirs.close()
        ours.recv(1)
        # The last connection to close deletes the write-ahead log.
        rt.close()
        ours.send(b".")
        join(child)
        with ss.Runtime(config=NO_POOL) as rt:
            assert {each.label for each in rt.checkpoints.list()} == {"parent", "before", "after"}
    """)


def test_fork_does_not_wait_for_a_thread_that_waits_for_the_database(passes):
    passes("""
        import subprocess
        rt = ss.Runtime(config=NO_POOL)
        rt.tenants.create("first")
        lock = "import sqlite3, sys; d = sqlite3.connect(sys.argv[1]); d.execute('begin immediate')"
        path = os.environ["STATESANDBOX_HOME"] + "/control.db"
        other = subprocess.Popen(
            [sys.executable, "-uc", lock + "; print(); sys.stdin.read()", path],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        other.stdout.readline()
        waiting = threading.Thread(target=rt.tenants.create, args=("second",))
        waiting.start()
        def list_tenants():
            with ss.Runtime(config=NO_POOL) as own:
                assert "first" in [each.name for each in own.tenants.list()]
        for _ in range(3):
            join(fork(list_tenants))
        assert waiting.is_alive()
        other.communicate()
        waiting.join()
        assert "second" in [each.name for each in rt.tenants.list()]
    """)
