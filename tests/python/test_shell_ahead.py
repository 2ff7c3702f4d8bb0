"""The bash that is started ahead of a sandbox's next script."""

import os
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.isolation

LONGEST_RESUMED = 8192


@pytest.fixture
def waiting_shells(descendants):
    """The pids, inside, of this test's shells that wait with no script."""

    def waits(pid):
        try:
            return Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0").endswith(b"-c\0--")
        except OSError:
            return False

    return lambda: [inner for pid, inner in descendants().items() if waits(pid)]


@pytest.fixture
def prime(waiting_shells, eventually):
    """`prime(sb, **options)` has a shell started for such a script, and gives its pid."""

    def start(sb, **options):
        last = int(sb.run("echo $$", **options).stdout)
        return eventually(lambda: [pid for pid in waiting_shells() if pid > last])[0]

    return start


def test_the_next_script_runs_in_the_shell_that_waits(sb, prime):
    for options in ({}, {"cwd": "/tmp", "env": {"A": "1"}}, {"merge_stderr": True}):
        pid = prime(sb, **options)
        assert sb.run("echo $$", **options).stdout == f"{pid}\n"


SCRIPTS = [
    "",
    "# only a comment",
    'echo "$0 $# $- $_ $? $LINENO ${PIPESTATUS[*]-unset} $BASH $SHLVL $BASH_COMMAND"',
    'printf %s "$BASH_EXECUTION_STRING"  # \\ é \' " $x \t\n\n',
    "declare -p | grep -Ev ' (BASH_ARGC|SECONDS|PPID|BASHPID)'; declare -f; alias; hash",
    "set -o; shopt; trap; umask; ulimit -a; enable -a",
    "env; ls /proc/$$/fd; readlink /proc/$$/fd/0; grep -E '^Sig(Blk|Ign)' /proc/self/status",
    "xargs -0 </proc/$$/cmdline | xargs; tr -s '\\0' '\\n' </proc/$$/environ",
    "sh -c 'cat /proc/$PPID/comm'",
    "echo before\nif then\necho after",
    'echo "open',
    "cat <<END\nno end",
    ":\n\nnope",
    "return 3",
    "break",
    "-x",
    "set -x; echo $((1 + 1)); f() { caller; echo ${FUNCNAME[*]} ${BASH_SOURCE[*]}; }; f",
    "set -e; trap 'echo err $?' ERR; trap 'echo exit $?' EXIT; false; echo late",
    "set -e; trap 'echo $BASH_COMMAND' EXIT; false",
    "printf 'tra%s \\047echo $BASH_COMMAND\\047 EXIT' p >/tmp/lib; . /tmp/lib; false",
    "echo ${absent?}; echo late",
    "shopt -s expand_aliases\nalias a='echo b'\na",
    "shopt -s extglob\necho !(x)",
    "x=é; echo ${#x}",
    b"echo \xff\xc3 | od -An -tx1",
    "kill -TERM $$",
    "kill -INT $$; echo late",
    "exit 77",
    "echo end;".ljust(LONGEST_RESUMED, "#"),
    "echo end;".ljust(LONGEST_RESUMED + 1, "#"),
]


def test_a_script_behaves_as_under_a_fresh_bash(sb, prime):
    def seen(result):
        return result.exit_code, result.reason, result.stdout_bytes, result.stderr_bytes

    for script in SCRIPTS:
        fresh = sb.run(["/bin/bash", "-c", "--", script, "bash"])
        prime(sb)
        assert seen(sb.run(script)) == seen(fresh), script


def test_its_clock_and_timeout_start_with_the_script(sb, prime):
    pid = prime(sb)
    time.sleep(3)
    result = sb.run("echo $$ $((SECONDS < 3)); sleep 60", timeout=2)
    assert (result.reason, result.stdout) == ("timeout", f"{pid} 1\n")


def test_no_command_meets_it(sb, prime, waiting_shells):
    pid = prime(sb)
    assert sb.run(["sh", "-c", f"grep -s '^State:.*S' /proc/{pid}/status"]).stdout == ""
    with sb.spawn(["sleep", "60"]):
        sb.run(":")
        time.sleep(0.2)
        assert waiting_shells() == []


@pytest.mark.parametrize(
    ("options", "script", "expected"),
    [
        ({"cwd": "/tmp"}, "pwd", "/tmp\n"),
        ({"env": {"A": "1"}}, "echo $A", "1\n"),
        ({"input": "fed"}, "cat", "fed"),
        ({"merge_stderr": True}, "echo err >&2", "err\n"),
    ],
)
def test_a_script_with_other_options_gets_them(sb, prime, options, script, expected):
    prime(sb)
    assert sb.run(script, **options).stdout == expected


def test_a_directory_that_changed_meanwhile_is_looked_up_again(sb, prime):
    sb.files.write("d/old", "")
    prime(sb, cwd="d")
    sb.files.rename("d", "moved")
    sb.files.write("d/new", "")
    assert sb.run("pwd; ls", cwd="d").stdout == "/workspace/d\nnew\n"
    prime(sb, cwd="d")
    sb.files.remove("d", recursive=True)
    with pytest.raises(FileNotFoundError):
        sb.run("pwd", cwd="d")


def test_a_script_after_a_restore_sees_the_restored_files(sb, prime):
    sb.files.write("f", "saved")
    checkpoint = sb.checkpoint()
    sb.files.write("f", "later")
    prime(sb)
    sb.restore(checkpoint)
    assert sb.run("cat f").stdout == "saved"


def test_a_script_runs_if_the_shell_was_killed(sb, prime, descendants):
    pid = prime(sb)
    bashes = [
        outer
        for outer, inner in descendants().items()
        if inner == pid and Path(f"/proc/{outer}/comm").read_text() == "bash\n"
    ]
    os.kill(bashes[0], 9)
    assert sb.run("echo ran").stdout == "ran\n"


def test_a_start_up_file_is_read_once_for_each_script(sb):
    sb.files.write("rc", "echo >>count")
    for expected in range(1, 4):
        assert sb.run("wc -l <count", env={"BASH_ENV": "rc"}).stdout == f"{expected}\n"
        time.sleep(0.1)


def test_a_complaint_at_start_is_seen_once(sb):
    for _ in range(3):
        assert sb.run(":", env={"LC_ALL": "xx_XX"}).stderr.count("setlocale") == 1
        time.sleep(0.1)


def test_waiting_shells_take_few_of_the_hosts_descriptors(host_python):
    host = host_python("""
        import os, resource, time
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 4096))
        with ss.Runtime(config={"pools": {"default": {"min": 0, "max": 0}}}) as rt:
            sandboxes = [rt.sandbox() for _ in range(20)]
            before = len(os.listdir("/proc/self/fd"))
            for sb in sandboxes:
                sb.run(":", check=True)
            deadline = time.monotonic() + 30
            time.sleep(1)
            while len(os.listdir("/proc/self/fd")) > before + 8 and time.monotonic() < deadline:
                time.sleep(0.1)
            print(len(os.listdir("/proc/self/fd")) - before)
    """)
    assert host.communicate() == (f"{256 // 32}\n", "")


@pytest.mark.parametrize("way", ["writable", "mount", "source"])
def test_none_is_started_where_the_sandbox_could_change_bash(
    make_runtime, waiting_shells, tmp_path, way
):
    pool = {
        "writable": {"writable": ["/usr/games"]},
        "mount": {"mounts": [{"source": tmp_path, "target": "/usr/games"}]},
        "source": {"mounts": [{"source": "/usr/games", "target": "/m", "writable": True}]},
    }[way]
    sb = make_runtime({"pools": {"default": {"min": 0, **pool}}}).sandbox()
    assert sb.run(":").ok
    time.sleep(0.3)
    assert waiting_shells() == []


def test_a_rootfs_has_one_only_while_nothing_is_mounted(
    make_runtime, prime, waiting_shells, tmp_path
):
    rt = make_runtime({"pools": {"default": {"min": 0, "rootfs": "/"}}})
    with rt.sandbox() as sb:
        assert prime(sb)
    sb = rt.sandbox(mounts=[{"source": tmp_path, "target": "/mnt"}])
    assert sb.run(":").ok
    time.sleep(0.3)
    assert waiting_shells() == []
