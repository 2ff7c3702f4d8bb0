"""Persistent shells."""

import asyncio
import os
import shutil
import threading

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

import statesandbox as ss


@pytest.fixture
def sh(sb):
    return sb.shell()


def alive(sb, pid):
    return sb.run(f"test -e /proc/{int(pid)}/fd/1").ok


def test_directory_variables_functions_and_aliases_persist(sh):
    sh.run("mkdir d; cd d; a=1; declare -A b=([k]=2); export c=3; f() { echo f$1; }; alias l='f 4'")
    result = sh.run("pwd; echo $a ${b[k]}; printenv c; l")
    assert (result.stdout, result.restarted) == ("/workspace/d\n1 2\n3\nf4\n", False)


def test_shells_are_separate(sb):
    first, second = sb.shell(), sb.shell()
    first.run("a=1")
    assert second.run("echo ${a-unset}").stdout == "unset\n"


def test_an_activated_virtualenv_persists(sh, need):
    need("python3")
    assert sh.run("python3 -m venv --without-pip env && . env/bin/activate").ok
    assert sh.run("python -c 'import sys; print(sys.prefix)'").stdout == "/workspace/env\n"
    assert sh.run("deactivate; echo ${VIRTUAL_ENV-off}").stdout == "off\n"


def test_each_step_has_its_own_status_and_streams(sh):
    result = sh.run("echo out; echo err >/dev/stderr; (exit 7)")
    assert (result.exit_code, result.stdout, result.stderr) == (7, "out\n", "err\n")
    assert (result.reason, result.restarted) == ("exited", False)
    merged = sh.run("echo a; echo b >&2; echo c", merge_stderr=True)
    assert (merged.exit_code, merged.stdout, merged.stderr) == (0, "a\nb\nc\n", "")


def test_errors_give_the_line_in_the_step(sh):
    sh.run(":\n:\n:")
    assert sh.run(":\nnope").stderr == "bash: line 2: nope: command not found\n"


def test_input_belongs_to_one_step(sh):
    data = bytes(range(256)) * 8192
    assert sh.run("cat", input=data).stdout_bytes == data
    assert sh.run("read line; echo $line", input="one\ntwo\n").stdout == "one\n"
    assert sh.run("cat", input="three").stdout == "three"
    assert sh.run("true", input=data).ok
    assert sh.run("cat; readlink /proc/self/fd/0").stdout == "/dev/null\n"


def test_a_command_in_a_step_has_three_descriptors(sh):
    assert sh.run("sh -c 'ls /proc/$$/fd'").stdout.split() == ["0", "1", "2"]


def test_a_step_keeps_its_own_descriptors_for_later_ones(sh):
    sh.run("exec 3>a 10>b {named}>c")
    assert sh.run("echo 1 >&3; echo 2 >&10; echo 3 >&$named; cat a b c").stdout == "1\n2\n3\n"


def test_a_long_script_runs(sh):
    assert sh.run(f"wc -c <<'END'\n{'x' * 2**20}\nEND").stdout == f"{2**20 + 1}\n"


def test_output_streams_and_is_bounded(sh):
    pieces = []
    result = sh.run("seq 100000", max_output=1000, on_stdout=pieces.append)
    assert "".join(pieces).split() == [str(n) for n in range(1, 100001)]
    assert result.truncated
    assert result.stdout.startswith("1\n2\n")
    assert result.stdout.endswith("100000\n")


def test_strict_mode_does_not_wedge_the_shell(sh):
    steps = ["set -euo pipefail", "false", "echo alive", "exit 3", "echo alive"]
    assert [(r.exit_code, r.stdout, r.restarted) for r in map(sh.run, steps)] == [
        (0, "", False),
        (1, "", True),
        (0, "alive\n", False),
        (3, "", True),
        (0, "alive\n", False),
    ]


def test_a_failed_test_at_the_end_of_a_strict_step_keeps_the_shell(sh):
    result = sh.run("set -e; [ -f absent ] && echo there")
    assert (result.exit_code, result.restarted) == (1, False)


def test_an_exit_trap_writes_to_the_step_that_ended_the_shell(sh):
    assert sh.run("set -e; trap 'echo bye' EXIT; false").stdout == "bye\n"


def test_a_new_shell_has_the_last_directory_and_exports(sh):
    odd = "a \"b\" $c \\ `d` 'e'\n\tf\x01é"
    sh.run("IFS= read -rd '' odd; export odd; local_only=1; unset USER", input=odd)
    assert sh.run("mkdir $'x\\ny'; cd x?y; export late=2; exit").restarted
    result = sh.run('printf "%s|" "$PWD" "$odd" "$late" "$local_only" "${USER-gone}" $SHLVL')
    assert result.stdout == f"/workspace/x\ny|{odd}|2||gone|1|"


@pytest.mark.parametrize(
    "damage",
    [
        "mkdir gone; cd gone; rmdir ../gone",
        "export PATH=/nowhere",
        "printf -v big %200000s; export big",
        "echo exit >bye; export BASH_ENV=$PWD/bye",
        "set -o noexec -a; export SHELLOPTS",
    ],
)
def test_a_new_shell_starts_whatever_the_last_one_left(sh, damage):
    assert sh.run(f"{damage}; exit").restarted
    assert sh.run("echo alive").stdout == "alive\n"


def test_unfinished_input_does_not_wedge_the_shell(sh):
    assert sh.run("cat <<END\nbody\nEND").stdout == "body\n"
    result = sh.run('echo "open')
    assert (result.exit_code, result.restarted) == (2, False)
    assert "unexpected EOF" in result.stderr
    assert sh.run("echo alive").stdout == "alive\n"


@pytest.mark.parametrize("unclosed", ["echo $(ls", "cat <(ls", "eval 'echo $(ls'"])
def test_an_unclosed_substitution_does_not_crash_the_shell_later(sb, unclosed):
    # Whether bash's stray write is noticed depends on how its heap lies.
    for size in range(12):
        with sb.shell() as sh:
            sh.run(f'kept=5; printf -v padding %{size * 9}s; f() {{ echo "$1"; }}')
            assert sh.run(unclosed).exit_code == 2
            for step in ('echo "$kept" $(echo 1)', "ls / | wc -l", "declare -p") * 4:
                assert not sh.run(step).restarted


def test_no_pager_takes_over(sh, need):
    need("git", "less")
    commit = "commit refs/heads/main\ncommitter A <a@example.com> 0 +0000\ndata 2\nc\n\n"
    assert sh.run("git init -qb main && git fast-import --quiet", input=commit * 200).ok
    assert sh.run("git log").stdout.count("commit ") == 200
    assert sh.run("echo next").stdout == "next\n"


def test_a_background_job_lives_on_and_writes_to_no_later_step(sb, sh, eventually):
    pid = sh.run("while :; do echo x; echo y >&2; echo >>beat; sleep .01; done & echo $! >pid")
    assert pid.ok
    eventually(lambda: sb.files.exists("beat"))
    result = sh.run("n=$(wc -l <beat); until (( $(wc -l <beat) > n + 2 )); do :; done; echo mine")
    assert (result.stdout, result.stderr) == ("mine\n", "")


@pytest.mark.parametrize(
    "stuck",
    [
        "sleep 60",
        "while :; do :; done",
        "f() { while :; do sleep 60; done; }; g() { f; f; }; g",
        "x=$(sleep 60)",
        "sleep 60 | cat",
        "sleep 60 & wait",
        "read < <(sleep 60)",
        "set -e; sleep 60",
        "trap '' INT TERM; sleep 60",
    ],
)
def test_a_timeout_ends_the_step_and_keeps_the_state(sh, stuck):
    sh.run("kept=5")
    result = sh.run(f"echo one; echo two >&2; {stuck}; echo late\necho later", timeout=0.5)
    assert (result.reason, result.stdout, result.restarted) == ("timeout", "one\n", False)
    assert result.stderr.startswith("two\n")
    after = sh.run("/bin/echo $kept")
    assert (after.stdout, after.stderr) == ("5\n", "")


def test_a_timeout_kills_the_steps_processes_and_spares_earlier_jobs(sb, sh):
    earlier = sh.run("sleep 60 & echo $!; (setsid sleep 60 & echo $!)").stdout.split()
    result = sh.run("sleep 60 & echo $!; (setsid sleep 60 & echo $!); sleep 60", timeout=0.5)
    assert [alive(sb, pid) for pid in result.stdout.split()] == [False, False]
    assert [alive(sb, pid) for pid in earlier] == [True, True]
    assert sh.run("/bin/true").stderr == ""


def test_a_shell_that_ignores_the_timeout_is_replaced(sb, sh):
    job = sh.run("cd /tmp; export kept=1; sleep 60 & echo $!").stdout
    result = sh.run("trap '' URG INT; while :; do :; done", timeout=0.5)
    assert (result.reason, result.restarted) == ("timeout", True)
    assert sh.run("echo $PWD $kept").stdout == "/tmp 1\n"
    assert alive(sb, job)


def test_interrupt_ends_the_running_step(sh):
    sh.interrupt()
    result = sh.run("kept=5; echo go; sleep 60; echo late", on_stdout=lambda _: sh.interrupt())
    assert (result.exit_code, result.stdout, result.restarted) == (130, "go\n", False)
    assert sh.run("echo $kept").stdout == "5\n"


def test_a_step_that_its_caller_abandons_is_ended(sb, sh):
    pids = []

    def give_up(text):
        pids.append(text)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sh.run("kept=5; sleep 60 & echo $!; wait", on_stdout=give_up)
    assert sh.run("echo $kept").stdout == "5\n"
    assert not alive(sb, pids[0])


def test_a_shell_killed_between_steps_is_replaced(sb, sh):
    pid = sh.run("cd /tmp; echo $$").stdout
    assert sb.run(f"kill -9 {pid}").ok
    result = sh.run("pwd")
    assert (result.stdout, result.restarted) == ("/tmp\n", True)


def test_killing_the_holder_of_its_pipes_keeps_the_shell(sh):
    holder = "$(grep -l 'session-pipe[s]' /proc/[0-9]*/cmdline | cut -d/ -f3)"
    for turn in range(20):
        result = sh.run(f"echo $((turn++)); kill -9 {holder}")
        assert (result.stdout, result.restarted) == (f"{turn}\n", False)


def test_steps_from_many_threads_take_turns(sh):
    seen = []

    def count():
        seen.extend(int(sh.run("echo $((n++))").stdout) for _ in range(25))

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(seen) == list(range(100))


def test_spawn_starts_from_the_shells_directory_and_exports(sh):
    sh.run("mkdir -p d/e; cd d; export a=1; b=2; unset USER")
    assert sh.spawn('echo "$PWD $a $b $USER"').wait().stdout == "/workspace/d 1  \n"
    assert sh.spawn("echo $PWD $a", cwd="e", env={"a": "3"}).wait().stdout == "/workspace/d/e 3\n"


def test_closing_ends_the_shell_and_its_jobs(sb, sh):
    pids = sh.run("sleep 60 & echo $!; exit").stdout.split()
    pids += sh.run("sleep 60 & echo $! $$").stdout.split()
    assert [alive(sb, pid) for pid in pids] == [True] * 3
    sh.close()
    sh.close()
    assert [alive(sb, pid) for pid in pids] == [False] * 3
    with pytest.raises(ss.SandboxClosed):
        sh.run("true")


def test_closing_the_sandbox_fails_the_running_step(sb, sh):
    with pytest.raises(ss.SandboxClosed):
        sh.run("echo go; sleep 60", on_stdout=lambda _: sb.close())


def test_a_shell_restarts_after_a_restore(sb, sh):
    sh.run("mkdir d; cd d; export a=1; b=2")
    sb.restore(sb.checkpoint())
    result = sh.run("echo $PWD $a $b")
    assert (result.stdout, result.restarted) == ("/workspace/d 1\n", True)


def test_the_very_next_call_sees_the_state_that_a_step_left(sb, sh):
    checkpoint = sb.checkpoint()
    # So many that the shell is still reporting them when the step's caller has its answer.
    sh.run("for n in {1..3000}; do export v$n=$n; done")
    for turn in range(10):
        sh.run(f"export z={turn}")
        assert sh.spawn("echo $z").wait().stdout == f"{turn}\n"
        pid = sh.run(f"export z=kill{turn}; echo $$").stdout
        assert sb.run(["sh", "-c", f"kill -9 {pid}"]).ok
        assert sh.run(f"echo $z; export z=restore{turn}").stdout == f"kill{turn}\n"
        sb.restore(checkpoint)
        assert sh.run("echo $z").stdout == f"restore{turn}\n"


def test_a_shell_that_cannot_list_its_exports_passes_on_the_last_ones(sh):
    sh.run("export kept=1")
    sh.run("enable -n declare")
    assert sh.run("echo $kept").stdout == "1\n"


def test_an_interrupt_does_not_overtake_the_step_before_it(state_dir):
    async def main():
        async with ss.aio.Runtime(state_dir) as rt:
            sh = await (await rt.sandbox()).shell()
            for _ in range(5):
                await sh.run("for n in {1..3000}; do export v$n=$n; done")
                step = asyncio.create_task(sh.run("sleep 10"))
                await asyncio.sleep(0)  # the task starts its call
                await sh.interrupt()
                assert not (await step).ok

    asyncio.run(main())


def test_a_shell_that_never_reports_its_state_does_not_hold_up_the_sandbox(sb, sh):
    assert sh.run(r"printf '\0D7\0' >&41; sleep 60").exit_code == 7
    assert sb.run("echo free", timeout=30).stdout == "free\n"


def test_each_step_runs_once_when_its_streams_differ_from_the_last(sh):
    choices = [{}, {"input": "in"}, {"merge_stderr": True}, {"input": "in", "merge_stderr": True}]
    sh.run("set -e; trap 'n=-99' ERR; n=0")
    for turn, options in enumerate(o for a in choices for b in choices for o in (a, b)):
        result = sh.run("cat; echo $((++n)); echo err >&2", **options)
        out = f"{options.get('input', '')}{turn + 1}\n"
        expected = (out + "err\n", "") if "merge_stderr" in options else (out, "err\n")
        assert (result.stdout, result.stderr, result.restarted) == (*expected, False)


ODD_SCRIPTS = [
    *(f"set {option}" for option in ("-e", "-u", "-x", "-v", "-n", "-t", "-a", "-f", "-C", "-k")),
    *(f"set {option}" for option in ("-m", "-r", "-ET", "-H -o history", "-o posix", "-- a b")),
    "shopt -s extdebug nullglob failglob nocasematch lastpipe",
    "shopt -u expand_aliases",
    *(f"trap ': trapped' {name}" for name in ("DEBUG", "RETURN", "ERR", "EXIT", "CHLD", "URG")),
    "trap '' INT TERM PIPE URG",
    "trap - INT URG EXIT",
    "trap exit ERR",
    "exec >/dev/null 2>&1",
    "exec <&- >&- 2>&-",
    "exec 3>&1 10>&2 255>&1",
    "exec 40>/dev/null 41>/dev/null 44</dev/null",
    "exec <<<'echo stolen'",
    "exec > >(cat) 2>&1",
    'for fd in {3..60}; do eval "exec $fd>&-"; done',
    "exec true",
    "exec nope",
    "ulimit -n 20",
    "ulimit -f 0",
    "umask 777",
    *(f"{name}() {{ :; }}" for name in ("builtin", "command", "eval", "exec", "printf", "read")),
    *(f"{name}() {{ :; }}" for name in ("unset", "trap", "local", "declare", "pwd", "shift")),
    *(f"enable -n {name}" for name in ("eval", "printf", "read", "builtin", "exec")),
    "alias builtin=: eval=: __sbx_end=:",
    "unset -f __sbx_begin __sbx_end",
    "PATH=",
    "IFS=0123456789",
    "TMOUT=0.001",
    "FUNCNEST=1",
    "readonly LINENO IFS TMOUT",
    "unset LINENO PWD HOME",
    "PS1=a PS2=b PROMPT_COMMAND='echo prompt'",
    "LC_ALL=C",
    "cd /proc/self",
    'echo "open',
    "echo $(",
    "echo `",
    "cat <<END",
    "if true; then",
    "case x in",
    "a=(",
    "[[ a",
    "echo \\",
    "}",
    "break 9",
    "continue",
    "return 4",
    "exit 5",
    "false",
    "echo ${absent?}",
    "echo $((1/0))",
    "shift 1 1",
    "cat",
    "read line",
    "printf 'a\\0b\\377'",
    "kill -INT $$",
    "kill -9 $$",
    "kill 0",
    "kill -9 -1",
    "coproc cat",
    "(for n in 1 2 3 4 5; do echo noise; echo noise >&2; /bin/sleep .005; done) &",
]


@seed(4)
@settings(
    max_examples=150,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(steps=st.lists(st.lists(st.sampled_from(ODD_SCRIPTS), min_size=1, max_size=3), max_size=8))
def test_no_odd_script_hangs_a_step_or_gives_it_anothers_output(sb, steps):
    sh = sb.shell()
    try:
        for turn, lines in enumerate(steps):
            odd = sh.run("\n".join(lines), timeout=20)
            assert odd.reason != "timeout"
            assert "probe" not in odd.stdout + odd.stderr
            if "kill -9 -1" in lines:
                # That kills the shell's keeper, and the shell follows a moment later.
                sh.run("exit")
            probe = sh.run(f"/bin/echo probe {turn}; /bin/cat", input=f"in {turn}", timeout=20)
            assert (probe.exit_code, probe.stdout) == (0, f"probe {turn}\nin {turn}")
            assert "noise" not in probe.stderr
    finally:
        sh.close()


def test_a_step_can_end_jobs_that_used_up_the_process_limit(rt, need):
    need("python3")
    fill = "import os, time\nfor _ in range(40):\n    try: os.fork() or time.sleep(60)\n"
    with rt.sandbox(processes=20) as sb:
        sb.files.write("fill.py", fill + "    except OSError: print('full'); break")
        sh = sb.shell()
        assert (
            sh.run("kept=5; set -m; python3 fill.py & job=$!; wait; sleep 60 &").stdout == "full\n"
        )
        assert sh.run("kill -9 -$job; echo $kept").stdout == "5\n"


def test_finished_jobs_and_closed_shells_leave_no_descriptors(sb, eventually):
    def churn():
        sh = sb.shell()
        for _ in range(10):
            sh.run("sleep 60 &", input="x")
        sh.close()

    churn()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(5):
        churn()
    # Up to two keepers wait for the next command.
    eventually(lambda: len(os.listdir("/proc/self/fd")) <= before + 2)


def test_a_step_waits_until_its_pipes_can_be_opened(rt, tmp_path):
    # Every process is closed to /proc for a moment as it starts. An unreadable program stays
    # so, which draws that moment out for the /bin/sh that holds the pipes.
    shutil.copy("/bin/bash", tmp_path / "closed")
    (tmp_path / "closed").chmod(0o111)
    (tmp_path / "sh").write_text('#!/opt/closed\n/bin/sleep .2; exec /bin/bash "$@"\n')
    (tmp_path / "sh").chmod(0o755)
    mounts = [
        ss.Mount(tmp_path / "closed", "/opt/closed"),
        ss.Mount(tmp_path / "sh", os.path.realpath("/bin/sh")),
    ]
    r = rt.sandbox(mounts=mounts).shell().run("echo ran")
    assert (r.stdout, r.restarted) == ("ran\n", False)
