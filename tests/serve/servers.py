"""Starts `statesandbox serve` as an operator would, and acts on its state directory."""

import contextlib
import json
import signal
import subprocess
import sys
import time

import httpx

import statesandbox as ss

ALL_SCOPES = ["run", "files", "checkpoints", "images", "network"]
NO_POOL = {"pools": {"default": {"min": 0, "max": 0}}}


class Server:
    """One state directory, and the server on it, which may stop and start again."""

    def __init__(self, folder, *flags, config=None):
        self.folder = folder
        self.state_dir = folder / "state"
        self.flags = list(flags)
        if config is not None:
            (folder / "config.json").write_text(json.dumps(config))
            self.flags += ["--config", str(folder / "config.json")]
        self.listen = "127.0.0.1:0"
        self.process = None

    def command(self):
        serve = [sys.executable, "-m", "statesandbox.cli", "serve", "--listen", self.listen]
        return [*serve, "--state-dir", str(self.state_dir), *self.flags]

    def start(self):
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(
                self.command(), stdout=subprocess.PIPE, stderr=log, text=True
            )
        lines = [
            self.process.stdout.readline() for _ in range(4 - self.flags.count("--no-local-key"))
        ]
        assert all(lines), self.log
        self.variables = dict(line.strip().split("=", 1) for line in lines)
        self.url = self.variables["E2B_API_URL"]
        self.key = self.variables.get("E2B_API_KEY")
        # A restart keeps the port.
        self.listen = self.url.partition("://")[2]
        self.port = int(self.url.rpartition(":")[2])
        return self

    def stop(self, number=signal.SIGTERM):
        """Gives its exit status."""
        self.process.send_signal(number)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        if self.process.poll() is None:
            self.stop()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def options(self, key=None):
        """For the Python client's calls. All four, so that none has its remote default."""
        return {
            "api_url": self.url,
            "sandbox_url": self.url,
            "domain": self.variables["E2B_DOMAIN"],
            "api_key": key or self.key,
        }

    @contextlib.contextmanager
    def operator(self):
        with ss.Runtime(self.state_dir, NO_POOL) as runtime:
            yield runtime

    def new_key(self, tenant, scopes=ALL_SCOPES, ttl=3600, **quotas):
        """Makes the tenant if it is new."""
        with self.operator() as runtime:
            if all(each.name != tenant for each in runtime.tenants.list()):
                runtime.tenants.create(tenant, **quotas)
            return runtime.tokens.issue(tenant, scopes, ttl).replace("sbx_", "e2b_")

    def request(self, method, path, key=None, headers=(), **more):
        headers = {"X-API-Key": key or self.key, **dict(headers)}
        return httpx.request(method, self.url + path, headers=headers, timeout=30, **more)

    def preview(self, sandbox, port, path="/", method="GET", headers=(), **more):
        headers = {"Host": sandbox.get_host(port), **dict(headers)}
        return httpx.request(method, self.url + path, headers=headers, timeout=30, **more)


def eventually(check, within=20):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + within
    while not (value := check()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value
