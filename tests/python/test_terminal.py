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


@pytest.mark.parametrize(
    ("script", "typed", "printed"),
    [
        ("sleep 0.3; read -e line; echo status $?", "", "status 1"),
        ("stty -icanon; echo -n .; sleep 0.3; stty icanon; cat >/dev/null; echo end", "", "end"),
        ("echo bytes $(wc -c)", "half a line", "bytes 11"),
        ("cat; cat; echo both", "", "both"),
        ("bash --norc", "cat\n", "exit"),
    ],
    ids=["leaves line mode", "enters line mode", "mid-line", "two readers", "nested"],
)
def test_the_end_of_input_reaches_every_reader(sb, script, typed, printed):
    process = sb.spawn(script, pty=(24, 80))
    if "-icanon" in script:
        process.expect(r"\.")
    process.write(typed)
    process.close_stdin()
    assert printed in process.wait(30).stdout


def test_the_end_of_input_reaches_python_between_its_prompts(sb, need):
    need("python3")
    python = sb.spawn(["python3", "-q"], pty=(24, 80))
    python.expect(">>> ")
    python.write("import time; print(6 * 7); time.sleep(0.3)\n")
    python.expect("42")
    python.close_stdin()
    assert python.wait(30).ok


@pytest.fixture
def raw_reader(sb):
    """Prints each key in hex."""
    script = "stty raw -echo; echo ready; while :; do head -c1 | od -An -tx1; done"
    process = sb.spawn(script, pty=(24, 80))
    process.expect("ready")
    return process


def test_a_program_in_raw_mode_gets_only_a_few_ends(raw_reader):
    raw_reader.close_stdin()
    raw_reader.expect(r"( 04\n){4}", timeout=30)
    with pytest.raises(TimeoutError):
        raw_reader.expect("04", timeout=1.5)


def test_a_write_stops_the_end_of_input(raw_reader):
    raw_reader.close_stdin()
    raw_reader.write("x")
    raw_reader.expect(r"04\n 78", timeout=30)
    with pytest.raises(TimeoutError):
        raw_reader.expect("04", timeout=0.5)


def test_unread_ends_do_not_pile_up(sb):
    script = "until [ -e go ]; do sleep .01; done; read a; read b; echo got $b."
    process = sb.spawn(script, pty=(24, 80))
    process.close_stdin()
    # By the time that another terminal has been given five ends, this one had as many chances.
    reader = sb.spawn("read; read; read; read; read; echo ended", pty=(24, 80))
    reader.close_stdin()
    assert "ended" in reader.wait(30).stdout
    process.write("line\n")
    sb.files.write("go", "")
    assert "got line." in process.wait(30).stdout


def test_the_tail_of_a_terminals_output_is_never_lost(sb):
    for _ in range(500):
        process = sb.spawn(["head", "-c", "50000", "/dev/zero"], pty=(24, 80))
        assert len(process.wait(30).stdout_bytes) == 50000
