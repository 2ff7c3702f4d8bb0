"""A sandbox as clients know it: one id, through pauses and restarts of the server."""

from __future__ import annotations

import asyncio
import collections
import dataclasses
import hmac
import time
from typing import Any

import pydantic

from statesandbox import aio

from . import base_image
from .commands import Command
from .contexts import Context
from .errors import no_sandbox
from .keys import Account, Key
from .tasks import Cutoff
from .templates import Origin, new_id
from .users import Users
from .watchers import Watcher

_SYSTEM_PATH = {
    f"{prefix}/{name}" for prefix in ("", "/usr", "/usr/local") for name in ("bin", "sbin")
}

PAUSED = " running: it is paused, and `connect` resumes it"


class Description(pydantic.BaseModel):
    """All that is stored of a sandbox, beside its files. The values of secrets are not in it."""

    id: str = pydantic.Field(default_factory=new_id)
    account: str
    template: str
    alias: str
    origin: Origin
    metadata: dict[str, str] = {}
    allow: list[str] | None = []  # None: all that the tenant may reach
    is_public: bool = True
    mask_host: str | None = None
    pauses_at_timeout: bool = False
    timeout_keeps_processes: bool = True
    resumes_on_use: bool = False
    retention: int | None = None
    started: float = pydantic.Field(default_factory=time.time)
    paused_at: float | None = None
    memory: int = 0
    cpus: int = 0
    disk: int = 0
    request: tuple[str, str] = ("", "")  # the hashes of its Idempotency-Key, and of that body
    saved: str | None = None  # the checkpoint of its last save
    time_left: float | None = None  # of its timeout, if it was running as the server stopped


class Boot:
    """What lasts only as long as the sandbox's processes do."""

    def __init__(self, sandbox: aio.Sandbox, owner: Key) -> None:
        # The operator's handle, which no key's end affects.
        self.sandbox = sandbox
        self.owner = owner
        self.ended = Cutoff()
        self.pausing = Cutoff()
        self.options = sandbox.options
        self.users = Users(sandbox, self.options)
        # A checkpoint of an image has them anyway.
        self.caches = [] if self.options["image"] else ["~/.cache"]
        self.commands: dict[str, Command] = {}
        self.contexts: dict[str, Context] = {}
        self.watchers: dict[str, Watcher] = {}
        self.samples: collections.deque[dict[str, Any]] = collections.deque(maxlen=120)
        self.cpu_mark = time.monotonic(), 0.0
        self._path: str | None = (
            None if self.options["image"] not in (None, base_image.NAME) else ""
        )

    async def own_path(self, sandbox: aio.Sandbox) -> str:
        """The PATH of its image, if that has more than the system's directories, or else ""."""
        if self._path is None:
            found = await sandbox.run(
                ["/bin/sh", "-c", 'printf %s "$PATH"'], timeout=10, max_output="16K"
            )
            is_special = found.ok and not set(found.stdout.split(":")) <= _SYSTEM_PATH
            self._path = found.stdout if is_special else ""
        return self._path


@dataclasses.dataclass
class Grant:
    """One key's credentials for one sandbox."""

    key: Key
    access_token: str
    traffic_token: str


class Hosted:
    """It is running, paused with its processes, or only saved, and then has no `boot`."""

    def __init__(self, account: Account, description: Description) -> None:
        self.account = account
        self.about = description
        self.id = description.id
        self.boot: Boot | None = None
        self.is_running = False
        self.is_gone = False
        self.ends = description.paused_at or description.started
        self.timer: asyncio.TimerHandle | None = None
        # Held while its state changes.
        self.changing = asyncio.Lock()
        self.grants: dict[str, Grant] = {}

    def grant(self, key: Key) -> Grant:
        """The same for the same key, so that a client's other processes keep theirs."""
        if key.token not in self.grants:
            self.grants = {
                token: grant for token, grant in self.grants.items() if not grant.key.cutoff.reason
            }
            tokens = key.derive(f"access {self.id}"), key.derive(f"traffic {self.id}")
            self.grants[key.token] = Grant(key, *tokens)
        return self.grants[key.token]

    def find_grant(self, kind: str, token: str) -> Grant | None:
        """By its "access_token" or its "traffic_token"."""
        for grant in self.grants.values():
            if hmac.compare_digest(getattr(grant, kind).encode(), token.encode()):
                return grant
        return None

    def live(self, status: int) -> Boot:
        """Its boot, paused or not. Raises `status` if it has none."""
        if self.boot is None:
            raise no_sandbox(status, self.id, "" if self.is_gone else PAUSED)
        return self.boot

    def running(self, status: int) -> Hosted:
        """Itself. Raises `status` if it is paused."""
        if not self.is_running:
            raise no_sandbox(status, self.id, PAUSED)
        return self

    def handle(self, key: Key, status: int) -> aio.Sandbox:
        """One that acts with the key's scopes, and is logged as the key."""
        return key.client.get(self.live(status).sandbox.id)
