"""The `statesandbox` command, as a process."""

import fcntl
import http.server
import json
import os
import re
import select
import shlex
import signal
import socket
import struct
import subprocess
import termios
import threading

import click
import pytest
from offline import COMMAND, child_environment

from statesandbox import cli as command_line

PIPE = subprocess.PIPE


@pytest.fixture
def cli(state_dir):
    def run(*args, status=0, env=(), **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(
            [*COMMAND, *map(str, args)],
            **{"text": True, **options},
            env={**child_environment(state_dir), **dict(env)},
            capture_output=True,
            check=False,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def start(state_dir):
    started = []

    def spawn(*args, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": PIPE, "stderr": PIPE, **options}
        env = {**child_environment(state_dir), "TERM": "xterm"}
        started.append(subprocess.Popen([*COMMAND, *map(str, args)], env=env, **options))
        return started[-1]

    yield spawn
    for process in started:
        with process:
            process.kill()


class Terminal:
    def __init__(self, columns=100):
        self.outer, self.inner = os.openpty()
        self.resize(30, columns)
        self.unread = b""

    def streams(self):
        return {
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.inner),
            "start_new_session": True,
            "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        }

    def resize(self, rows, columns):
        fcntl.ioctl(self.outer, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, text):
        os.write(self.outer, text.encode())

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.outer], [], [], 60)[0], f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.outer, 65536)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()


@pytest.fixture
def terminal():
    opened = Terminal()
    yield opened
    os.close(opened.outer)
    os.close(opened.inner)


def every_command(command=command_line.statesandbox):
    yield command
    for child in getattr(command, "commands", {}).values():
        yield from every_command(child)


def test_the_examples_in_each_help_use_real_commands_and_flags():
    for command in every_command():
        assert "Examples:" in command.get_help(click.Context(command))
        for example in command.examples:
            words = shlex.split(re.search(r"statesandbox (.*?)\)?$", example)[1])
            found = command_line.statesandbox
            while isinstance(found, click.Group):
                found = found.commands[words.pop(0)]
            found.make_parser(click.Context(found, **found.context_settings)).parse_args(words)


def test_importing_the_package_loads_no_library_of_the_command_or_the_extras(host_python):
    names = {"click", "rich", "mcp", "ray", "inspect_ai", "pydantic"}
    child = host_python(f"import sys, statesandbox.aio; print(set(sys.modules) & {names})")
    assert child.communicate() == ("set()\n", "")


@pytest.mark.parametrize(
    ("extra", "module"),
    [("mcp", "mcp"), ("inspect", "inspect_ai"), ("ray", "ray"), ("serve", "uvicorn")],
)
def test_a_missing_extra_names_its_install_command(host_python, extra, module):
    child = host_python(f"import sys; sys.modules[{module!r}] = None; import statesandbox.{extra}")
    assert f"pip install 'statesandbox[{extra}]'" in child.communicate()[1]


def test_run_passes_bytes_streams_and_the_status_through(cli):
    data = os.urandom(12 << 20)
    done = cli("run", "cat; printf 'e\\377' >&2; exit 7", input=data, text=False, status=7)
    assert (done.stdout == data, done.stderr) == (True, b"e\xff")


def test_several_arguments_are_an_argv_whose_flags_are_not_ours(cli):
    assert cli("run", "printf", "%s|", "$HOME", "--help", "-d").stdout == "$HOME|--help|-d|"


def test_without_input_the_command_sees_dev_null(cli):
    assert cli("run", "readlink", "/proc/self/fd/0").stdout == "/dev/null\n"


def test_run_ends_with_its_command_though_stdin_stays_open(start):
    assert start("run", "true", stdin=PIPE).wait(60) == 0


def test_output_to_a_closed_stream_goes_nowhere(start):
    closed = start(
        "run", "echo lost; echo lost >&2; exit 5", preexec_fn=lambda: os.closerange(0, 3)
    )
    assert closed.wait(60) == 5


@pytest.mark.parametrize("text", ["a\nb\n", "a\nb", ""])
def test_the_end_of_piped_input_reaches_a_terminal(cli, text):
    done = cli("run", "--tty", 'test -t 0 && echo "<$(wc -c)>"', input=text)
    assert f"<{len(text)}>" in done.stdout


def test_run_ends_quietly_when_its_reader_leaves(start):
    process = start("run", "yes")
    assert process.stdout.readline() == b"y\n"
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (141, b"")


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["--timeout", "200ms", "sleep 60"], 124, "--timeout"),
        (["--memory", "lots", "true"], 125, "lots"),
        (["--config", "/absent.toml", "true"], 125, "absent.toml"),
        (["--mount", "/absent", "true"], 125, "/absent"),
        (["/etc/passwd", "x"], 126, "/etc/passwd"),
        (["no-such-program", "x"], 127, "no-such-program"),
        (["--memory", "64M", "head -c 400M /dev/zero | tail | sleep 60"], 137, "--memory"),
        (["--timeout", "soon", "true"], 2, "soon"),
        (["--env", "NOT_SET_ANYWHERE", "true"], 2, "NAME=VALUE"),
        (["--directory", "", "true"], 2, "not a directory"),
        (["--mount", "a:b:c:d", "true"], 2, "SOURCE"),
    ],
)
def test_each_failure_has_its_status_and_one_explanation(cli, args, status, message):
    stderr = cli("run", *args, status=status).stderr
    assert message in stderr
    assert "Traceback" not in stderr


def test_a_signal_reaches_the_command_and_a_second_kills_it(start):
    process = start("run", "trap 'echo caught' INT; echo ready; while :; do sleep .1; done")
    assert process.stdout.readline() == b"ready\n"
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == b"caught\n"
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 137


def test_flags_bind_a_directory_mounts_and_variables(cli, tmp_path):
    for name in ("work", "data"):
        (tmp_path / name).mkdir()
    (tmp_path / "data/in").write_text("data\n")
    flags = ["-d", "work", "-m", "data:/data", "-e", "A=1=2", "-e", "B", "--cpus", "1"]
    script = "{ cat /data/in; echo $A $B $C; nproc; } >out; ! touch /data/new"
    cli("run", *flags, script, cwd=tmp_path, env={"B": "b", "C": "c"})
    assert (tmp_path / "work/out").read_text() == "data\n1=2 b\n1\n"


def test_allow_opens_one_name_and_a_refusal_is_reported(cli, tmp_path, need):
    need("curl")
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=server.serve_forever).start()
    try:
        config = tmp_path / "config.toml"
        config.write_text('[network]\nhosts = { "origin.test" = "127.0.0.1" }\n')
        origin = f"origin.test:{server.server_port}"
        script = f"curl -so /dev/null -w '%{{http_code}}' {origin}; curl -s other.test"
        done = cli("--config", config, "run", "--allow", origin, script, status=6)
    finally:
        server.shutdown()
        server.server_close()
    assert done.stdout == "501"
    assert re.search(r"refused other\.test.*--allow", done.stderr)


def test_shell_is_a_real_terminal_and_puts_ours_back(start, terminal):
    before = termios.tcgetattr(terminal.inner)
    process = start("shell", **terminal.streams())
    terminal.expect("$ ")
    terminal.type("stty size\n")
    terminal.expect("30 100")
    terminal.type(
        "echo wait$((1)); until [ \"$(stty size)\" = '41 77' ]; do :; done; echo ok$((1))\n"
    )
    terminal.expect("wait1")
    terminal.resize(41, 77)
    terminal.expect("ok1")
    terminal.type("sh -c 'echo go$((1)); exec sleep 600'\n")
    terminal.expect("go1")
    terminal.type("\x03")
    terminal.expect("$ ")
    terminal.type("exit $(($? - 100))\n")
    assert process.wait(60) == 30
    assert termios.tcgetattr(terminal.inner) == before


def test_doctor_shows_what_its_json_says(cli):
    report = json.loads(cli("doctor", "--json").stdout)
    rows = [line.split()[:2] for line in cli("doctor").stdout.splitlines()]
    assert report["layers"]
    for name, layer in report["layers"].items():
        assert [name, layer["state"]] in rows
    assert report["ok"] and all(tried["ok"] for tried in report["claims"].values())
    assert f"Tried, and working: {', '.join(report['claims'])}." in cli("doctor").stdout
    assert os.listdir(report["state"]["path"]) == []


def test_a_patch_is_printed_and_one_path_is_restored(cli):
    cli("run", "-w", "app", "mkdir ~/.cache; echo c >~/.cache/c; echo 1 | tee a >b")
    old = cli("checkpoint", "create", "-w", "app", "--include", "~/.cache").stdout.strip()
    cli("run", "-w", "app", "echo 2 | tee a >b")
    cli("checkpoint", "restore", old, "-w", "app", "--path", "b")
    patch = cli("checkpoint", "diff", old, "-w", "app", "--patch").stdout
    assert patch.startswith("diff --git a/a b/a\n") and patch.endswith("@@ -1 +1 @@\n-1\n+2\n")
    new = cli("checkpoint", "create", "-w", "app").stdout.strip()
    as_json = cli("checkpoint", "diff", old, new, "--patch", "--json").stdout
    assert json.loads(as_json) == {"patch": patch}
    assert cli("run", "--checkpoint", old, "cat ~/.cache/c").stdout == "c\n"


def test_a_checkpoint_is_made_compared_moved_and_restored(cli, tmp_path):
    cli("run", "-w", "app", "echo old >f; echo x >log")
    saved = cli("checkpoint", "create", "-w", "app", "--exclude", "log").stdout.strip()
    cli("run", "-w", "app", "echo new >f")
    changes = json.loads(cli("checkpoint", "diff", saved, "-w", "app", "--json").stdout)
    assert changes == [{"path": "/workspace/f", "kind": "modified"}]
    cli("checkpoint", "restore", saved, "-w", "app")
    assert cli("run", "-w", "app", "cat f log").stdout == "old\nx\n"

    cli("checkpoint", "export", saved, "file", cwd=tmp_path)
    cli("checkpoint", "delete", saved)
    assert json.loads(cli("checkpoint", "gc", "--json").stdout)["freed"] > 0
    again = cli("checkpoint", "import", "file", cwd=tmp_path).stdout.strip()
    assert cli("run", "--checkpoint", again, "cat *").stdout == "old\n"
    assert "sound" in cli("checkpoint", "verify").stdout


def test_a_mistyped_name_makes_no_workspace(cli, make_runtime):
    assert "typo" in cli("checkpoint", "create", "-w", "typo", status=125).stderr
    cli("checkpoint", "restore", "absent", "-w", "typo", status=125)
    make_runtime().sandbox(workspace="real").close()
    assert [row["name"] for row in json.loads(cli("workspace", "list", "--json").stdout)] == [
        "real"
    ]
    cli("workspace", "delete", "real")
    assert json.loads(cli("workspace", "list", "--json").stdout) == []


def test_restoring_a_directory_needs_consent_and_can_be_undone(cli, tmp_path):
    saved = cli("checkpoint", "create", "-d", tmp_path).stdout.strip()
    (tmp_path / "work").write_text("mine")
    restore = ["checkpoint", "restore", "-d", tmp_path]
    assert "--overwrite-host" in cli(*restore, saved, status=2).stderr
    undo = cli(*restore, saved, "--overwrite-host").stderr.split()[-1]
    assert not (tmp_path / "work").exists()
    cli(*restore, undo, "--overwrite-host")
    assert (tmp_path / "work").read_text() == "mine"


def test_tables_show_markup_and_escapes_as_text(cli, sb):
    before = sb.checkpoint("[red]x[/nothing] :smile:")
    sb.files.write("a\x1b[2J\x9b\u202e\nb", "")
    sb.files.write(b"\xff", "")
    after = sb.checkpoint()
    assert "[red]x[/nothing] :smile:" in cli("checkpoint", "list").stdout
    assert cli("checkpoint", "diff", before.id, after.id).stdout.splitlines() == [
        "KIND   PATH",
        r"added  /workspace/a\x1b[2J\x9b\u202e\nb",
        r"added  /workspace/\udcff",
    ]


def test_a_terminal_gets_a_progress_bar_and_whole_ids(start, terminal, sb):
    saved = sb.checkpoint("end")
    assert start("checkpoint", "verify", **terminal.streams()).wait(60) == 0
    assert "Verifying" in terminal.expect("sound")
    terminal.resize(30, 20)
    assert start("checkpoint", "list", **terminal.streams()).wait(60) == 0
    assert saved.id in terminal.expect("end")


def test_a_token_acts_as_its_tenant_until_it_is_revoked(cli):
    cli("tenant", "create", "acme", "--sandboxes", "3", "--memory", "8G", "--allow", "a.test")
    cli("tenant", "update", "acme", "--memory", "none", "--no-network")
    (acme,) = (t for t in json.loads(cli("tenant", "list", "--json").stdout) if t["name"] == "acme")
    assert (acme["sandboxes"], acme["memory"], acme["allow"]) == (3, None, [])

    token = cli("token", "issue", "acme", "--ttl", "1h").stdout.strip()
    as_acme = {"env": {"STATESANDBOX_TOKEN": token}}
    cli("run", "echo audited", **as_acme)
    assert "host" in cli("run", "-d", "/usr", "true", status=125, **as_acme).stderr
    assert "operator" in cli("token", "issue", "default", status=125, **as_acme).stderr
    cli("token", "revoke", "-", input=token + "\n")
    cli("run", "true", status=125, **as_acme)
    cli("run", "true", status=125, env={"STATESANDBOX_TOKEN": ""})

    assert "echo audited" in cli("audit", "list", "--tenant", "acme", "--since", "1h").stdout
    assert json.loads(cli("audit", "list", "--since", "2999-01-01", "--json").stdout) == []
    assert "sound" in cli("audit", "verify").stdout


def test_a_secret_comes_from_the_variable_and_stays_outside(cli):
    flags = ["run", "-a", "a.test", "-a", "b.test", "--secret", "TOKEN=a.test,b.test"]
    assert cli(*flags, "echo $TOKEN", env={"TOKEN": "hunter2"}).stdout.startswith("sbx_secret_")
    assert "is not set here" in cli(*flags, "true", status=2).stderr
    refused = cli("run", "--secret", "TOKEN=a.test", "true", env={"TOKEN": "hunter2"}, status=125)
    assert '"a.test:443" is not allowed' in refused.stderr
    assert "NAME=HOST" in cli("run", "--secret", "hunter2", "true", status=2).stderr


def test_a_published_port_leads_inside(cli, start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "in use" in cli("run", "--publish", f"{port}:80", "true", status=125).stderr
    serve = "python3 -u -m http.server 80"
    server = start("run", "--publish", f"{port}:80", "--publish", "81", serve)
    assert b"Serving" in server.stdout.readline()
    assert server.stderr.readline().endswith(f"port 80 is at http://127.0.0.1:{port}\n".encode())
    with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.0 200"
    assert "[HOST_PORT:]PORT" in cli("run", "--publish", "0.0.0.0:1:2", "true", status=2).stderr
