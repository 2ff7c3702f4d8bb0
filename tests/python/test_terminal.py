"""Programs on a terminal, driven as a person would."""

import re

import pytest

PROMPT = r"ready> "


@pytest.fixture
def bash(sb):
    process = sb.spawn(["bash", "--norc", "--noediting"], env={"PS1": PROMPT}, pty=(24, 80))
    process.expect(PROMPT)
    return process


def enter(process, line):
    process.write(line + "\n")
    return process.expect(PROMPT)


def test_python_keeps_its_state_on_a_terminal(sb, need):
    need("python3")
    python = sb.spawn("python3", pty=(24, 80))
    python.expect(">>> ")
    python.write("x = 42\n")
    python.expect(">>> ")
    python.write("x * 2\n")
    python.expect(r"84\r\n")
    python.write("exit(3)\n")
    assert python.wait(30).exit_code == 3


def test_the_terminal_is_the_sandboxes_own_and_controls_the_command(bash):
    assert re.search(r"\n/dev/pts/0\r\nvia tty\r\n", enter(bash, "tty; echo via tty >/dev/tty"))


def test_a_resize_reaches_the_program(bash):
    assert "24 80" in enter(bash, "stty size")
    bash.resize(50, 132)
    assert "50 132" in enter(bash, "stty size")


def test_ctrl_c_ends_only_the_foreground_job(bash):
    bash.write("sh -c 'echo sleep$((1))ng; exec sleep 60'\n")
    bash.expect("sleep1ng")
    bash.write("\x03")
    bash.expect(PROMPT)
    assert "status 130" in enter(bash, "echo status $?")
    assert bash.poll() is None


def test_ctrl_z_stops_a_job_and_fg_resumes_it(bash):
    bash.write("sh -c 'echo read$((1))ng; read line; echo got $line'\n")
    bash.expect("read1ng")
    bash.write("\x1a")
    assert "Stopped" in bash.expect(PROMPT)
    bash.write("fg\nthis\n")
    bash.expect("got this")


def test_less_can_be_paged_and_resized(sb, need, eventually):
    need("less", "pgrep")
    sb.files.write("lines", "".join(f"line-{n}.\n" for n in range(1, 501)))
    less = sb.spawn(["less", "lines"], pty=(10, 40))
    less.expect(r"line-9\.")
    assert "line-10." not in less.expect("lines")
    # Between its prompt and its next read, less leaves a resize until a key is pressed.
    eventually(lambda: sb.run(["pgrep", "--runstates", "S", "--exact", "less"]).ok)
    less.resize(30, 40)
    less.expect(r"line-29\.")
    less.write("G")
    less.expect(r"line-500\.")
    less.write("q")
    assert less.wait(30).ok


def test_vi_edits_a_file(sb, need):
    need("vi")
    vi = sb.spawn(["vi", "note"], pty=(24, 80))
    vi.expect("~")
    vi.write("ihello\x1b:wq\r")
    assert vi.wait(30).ok
    assert sb.files.read_text("note") == "hello\n"


def test_a_terminal_can_be_listed_and_taken_up_again(sb, bash):
    enter(bash, "kept=5")
    assert [(entry.id, entry.running, entry.pty) for entry in sb.processes()] == [
        (bash.id, True, True)
    ]
    assert "is 5" in enter(sb.process(bash.id), "echo is $kept")


def test_an_expect_that_times_out_loses_nothing(bash):
    bash.write("echo $((6 * 7))\n")
    with pytest.raises(TimeoutError):
        bash.expect("never", timeout=0.2)
    assert "42" in bash.expect(PROMPT)


def test_the_tail_of_a_terminals_output_is_never_lost(sb):
    for _ in range(500):
        process = sb.spawn(["head", "-c", "50000", "/dev/zero"], pty=(24, 80))
        assert len(process.wait(30).stdout_bytes) == 50000
