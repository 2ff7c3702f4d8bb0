"""Starting and stopping the server, and what survives that."""

import contextlib
import json
import os
import shutil
import signal
import socket
import sqlite3
import ssl
import subprocess
from pathlib import Path

import e2b
import httpx
import pytest
from e2b import Sandbox, SandboxState
from registries import make_certificate
from servers import ALL_SCOPES, Server, eventually

ROOT = Path(__file__).resolve().parents[2]


def test_sigterm_saves_every_sandbox(folder):
    with Server(folder) as server:
        variables = server.variables
        # Its key has neither `checkpoints` nor `network`.
        options = server.options(server.new_key("acme", scopes=["run", "files"]))
        sandbox = Sandbox.create(envs={"A": "a"}, metadata={"m": "1"}, **options)
        sandbox.commands.run(
            "mkdir .cache; echo 1 >.cache/f; echo 2 >/tmp/f; sudo sh -c 'echo 3 >/f'"
        )
        running = sandbox.commands.run("sleep 600", background=True)
        brief = Sandbox.create(**options)
        brief.set_timeout(3)
        retained = Sandbox.create(
            lifecycle={"on_timeout": "pause"}, idempotency_key="k", **server.options()
        )
        assert server.stop() == 0
        with pytest.raises(e2b.SandboxException):
            running.wait()

        assert server.start().variables == variables
        repeated = Sandbox.create(
            lifecycle={"on_timeout": "pause"}, idempotency_key="k", **server.options()
        )
        assert repeated.sandbox_id == retained.sandbox_id
        # It is not due to pause yet, so its retention has not begun.
        retained.set_paused_retention(0)
        assert retained.connect().is_running()
        info = sandbox.get_info()
        assert (info.state, info.metadata) == (SandboxState.PAUSED, {"m": "1"})
        again = Sandbox.connect(sandbox.sandbox_id, **options)
        assert again.commands.list() == []
        # So does the object from before the restart work again.
        assert sandbox.commands.run("cat .cache/f /tmp/f /f; echo $A").stdout == "1\n2\n3\na\n"
        eventually(lambda: len(Sandbox.list(**options).next_items()) == 1)
        assert server.log == ""


def test_kill_9_keeps_what_was_paused_or_saved(folder):
    with Server(folder) as server:
        paused, resumed, unsaved, killed = (Sandbox.create(**server.options()) for _ in range(4))
        for sandbox in (paused, resumed, killed):
            sandbox.files.write("f", "saved")
            sandbox.pause()
        resumed.connect().files.write("f", "later")
        snapshot = resumed.create_snapshot()
        killed.kill()
        server.stop(signal.SIGKILL)

        server.start()
        assert [each.connect().files.read("f") for each in (paused, resumed)] == ["saved"] * 2
        assert Sandbox.create(snapshot.snapshot_id, **server.options()).files.read("f") == "later"
        for gone in (unsaved, killed):
            with pytest.raises(e2b.SandboxNotFoundException):
                gone.connect()


def test_a_save_outlives_a_change_of_the_default_image(folder):
    with Server(folder) as server:
        options = server.options(server.new_key("acme"))
        sandbox = Sandbox.create(**options)
        sandbox.files.write("f", "kept")
        server.stop()
        with server.operator() as runtime:
            runtime.images.create("localhost/statesandbox/base:latest")
            runtime.images.gc()
        server.start()
        assert sandbox.connect().commands.run("cat f").stdout == "kept"
        assert Sandbox.create(**options).commands.run("whoami").stdout == "user\n"


def test_a_sandbox_that_cannot_be_saved_is_named_and_the_others_are_saved(folder):
    with Server(folder) as server:
        lost = Sandbox.create(**server.options(server.new_key("small", storage="1M")))
        lost.commands.run("head -c 3000000 /dev/urandom >f")
        kept = Sandbox.create(**server.options())
        assert server.stop(signal.SIGINT) == 125
        assert lost.sandbox_id in server.log and "storage" in server.log
        server.start()
        assert kept.connect().is_running()


def test_the_records_of_version_1_open_and_those_of_a_later_one_are_left_alone(folder):
    server = Server(folder)
    with server.operator() as runtime, runtime.sandbox() as made:
        made.files.write("~/f", "kept")
        saved, key = made.checkpoint(), runtime.tokens.issue("default", ALL_SCOPES)
    text = (Path(__file__).parent / "fixtures/records-1.json").read_text()
    (server.state_dir / "serve").mkdir()
    with contextlib.closing(
        sqlite3.connect(server.state_dir / "serve/records.db", isolation_level=None)
    ) as db:
        db.execute(
            "CREATE TABLE records (kind TEXT, id TEXT, body TEXT NOT NULL, PRIMARY KEY (kind, id))"
        )
        for kind, body in json.loads(text.replace("CHECKPOINT", saved.id)).items():
            db.execute("INSERT INTO records VALUES (?, ?, ?)", (kind, body["id"], json.dumps(body)))
        db.execute("PRAGMA user_version = 2")
        assert "later version" in refusal(folder)
        db.execute("PRAGMA user_version = 1")
    with Server(folder, config={"pools": {"default": {"min": 0, "user": "agent"}}}) as server:
        options = server.options(key.replace("sbx_", "e2b_"))
        sandbox = Sandbox.connect("i000000000000000000000001", **options)
        assert sandbox.commands.run("cat ~/f started; echo $A").stdout == "keptb\na\n"
        info = sandbox.get_info()
        assert (info.metadata, info.memory_mb, info.network["allow_public_traffic"]) == (
            {"m": "1"},
            256,
            False,
        )
        assert Sandbox.create("old", **options).commands.run("cat ~/f; echo $A").stdout == "keptt\n"


def test_a_host_that_cannot_run_images_still_serves_and_says_what_it_lacks(folder):
    """A state directory on an overlay, as in a container with no volume."""
    for name in ("lower", "upper", "work", "state"):
        (folder / name).mkdir()
    mount = "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none state"

    class OnOverlay(Server):
        def command(self):
            script = f'cd "$0" && {mount} && exec "$@"'
            return ["unshare", "--mount", "sh", "-c", script, folder, *super().command()]

    if os.geteuid() != 0:
        pytest.skip("needs root")
    with OnOverlay(folder) as server:
        sandbox = Sandbox.create(**server.options())
        assert (
            sandbox.commands.run("echo $(whoami) $PWD | tee f", user="user").stdout
            == "agent /home/user\n"
        )
        assert "the user `agent`" in server.log
        assert server.stop() == 0
        server.start()
        assert sandbox.connect().files.read("f") == "agent /home/user\n"


def refusal(folder, *flags):
    done = subprocess.run(
        Server(folder, *flags).command(), capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout) == (125, "") and "Traceback" not in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--listen", "0.0.0.0:0"], "--behind-proxy"),
        (["--listen", "7070"], "HOST:PORT"),
        (["--url", "https://example.com/path"], "no path"),
        (["--tls-cert", "absent.pem"], "--tls-cert"),
    ],
)
def test_wrong_flags_are_refused(folder, flags, words):
    assert words in refusal(folder, *flags)


def test_a_port_or_a_state_directory_that_is_taken_is_named(server, folder):
    assert "another server" in refusal(server.folder)
    assert "in use" in refusal(folder, "--listen", server.listen)


def test_with_tls_it_listens_anywhere(folder):
    make_certificate(folder)
    (folder / "c.toml").write_bytes(
        b'\xef\xbb\xbf[pools.default]\r\nmemory = "300M"\r\ncpus = "none"\r\n'
    )
    flags = ["--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem", "--no-local-key"]
    server = Server(folder, *flags, "--config", folder / "c.toml", "--domain", "Example.test")
    server.listen = "0.0.0.0:0"
    with server:
        assert server.url == f"https://{socket.gethostname()}:{server.port}" and not server.key
        trust = ssl.create_default_context(cafile=folder / "cert.pem")
        key = {"X-API-Key": server.new_key("acme")}
        made = httpx.post(
            f"https://127.0.0.1:{server.port}/v2/sandboxes", headers=key, verify=trust
        )
        assert (made.json()["domain"], made.json()["memoryMB"]) == ("example.test", 300)


def test_systemd_accepts_the_unit(folder):
    unit = (ROOT / "packaging/statesandbox.service").read_text()
    program = "/opt/statesandbox/bin/statesandbox"
    (folder / "statesandbox.service").write_text(unit.replace(program, shutil.which("true")))
    done = subprocess.run(
        ["systemd-analyze", "verify", folder / "statesandbox.service"],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
