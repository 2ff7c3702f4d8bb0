"""What a sandbox starts from: a pool, an image, a snapshot, or a template that was built here."""

from __future__ import annotations

import asyncio
import contextlib
import re
import secrets
import time
from typing import Any

import pydantic

import statesandbox as ss
from statesandbox import aio

from .errors import Refusal
from .keys import Account, Key
from .records import Records

DEFAULT_NAMES = ("base", "code-interpreter-v1")
# Checkpoints with such a label belong to a saved sandbox or a snapshot.
OWN_LABEL = "statesandbox serve: "

_KIND = "template"
_MOST = 10_000
_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,127}(:[a-z0-9_][a-z0-9_.-]{0,127})?")
_READY_WITHIN = 60


def new_id() -> str:
    """Fit for a host name, and too long to guess."""
    return "i" + secrets.token_hex(12)


class Origin(pydantic.BaseModel):
    """How to claim a sandbox, and what to start in it. It holds nothing of the `host` scope."""

    pool: str = "default"
    image: str | None = None
    checkpoint: str | None = None
    env: dict[str, str] = {}
    memory: int | None = None
    cpus: int | None = None
    start_command: str | None = None
    ready_command: str | None = None

    def from_checkpoint(self, checkpoint: str) -> Origin:
        return self.model_copy(update={"image": None, "checkpoint": checkpoint})

    async def claim(self, client: aio.Client, **options: Any) -> aio.Sandbox:
        chosen = self.model_dump(exclude={"start_command", "ready_command"}, exclude_none=True)
        # A bare word is more likely a mistyped template than an image to fetch.
        if self.image and not re.search("[:/]", self.image):
            chosen["pull"] = "never"
        return await client.sandbox(**chosen, **options, wait=10)

    async def start(self, sandbox: aio.Sandbox) -> None:
        """Runs the start command, and waits until the ready command succeeds."""
        if self.start_command:
            await sandbox.spawn(["/bin/bash", "-l", "-c", self.start_command], max_output="64K")
        deadline = time.monotonic() + _READY_WITHIN
        while self.ready_command:
            argv = ["/bin/bash", "-l", "-c", self.ready_command]
            if (await sandbox.run(argv, timeout=_READY_WITHIN, max_output="4K")).ok:
                return
            if time.monotonic() > deadline:
                raise Refusal(400, f"the ready command did not succeed within {_READY_WITHIN} s")
            await asyncio.sleep(0.1)


class Template(pydantic.BaseModel):
    """A snapshot, which has a `sandbox`, or a build. Each name is `name:tag`."""

    id: str = pydantic.Field(default_factory=new_id)
    account: str
    names: list[str] = []
    origin: Origin
    sandbox: str | None = None
    created: float = pydantic.Field(default_factory=time.time)


def full_name(name: str) -> str:
    """With its tag, which is `default` unless it has one."""
    name = name.lower()
    if not _NAME.fullmatch(name):
        raise Refusal(
            400,
            f"name: expected letters, digits and '._-', and perhaps ':tag', not {name[:300]!r}",
        )
    return name if ":" in name else f"{name}:default"


class Templates:
    """Every account's snapshots and builds."""

    def __init__(self, runtime: aio.Runtime, records: Records) -> None:
        self._runtime = runtime
        self._records = records
        self._changing = asyncio.Lock()
        self._by_account: dict[str, dict[str, Template]] = {}
        for template in records.load(_KIND, Template):
            self._by_account.setdefault(template.account, {})[template.id] = template

    def of(self, account: Account) -> list[Template]:
        """Newest first."""
        own = self._by_account.get(account.id, {}).values()
        return sorted(own, key=lambda template: -template.created)

    def find(self, account: Account, name: str) -> Template | None:
        own = self._by_account.get(account.id, {})
        if found := own.get(name.removesuffix(":default")):
            return found
        wanted = name.lower() if ":" in name else f"{name.lower()}:default"
        return next((template for template in self.of(account) if wanted in template.names), None)

    async def resolve(self, account: Account, name: str) -> tuple[str, Origin]:
        """The template's id, and its origin. A name that is nothing else is taken for an image."""
        if template := self.find(account, name):
            return template.id, template.origin
        if name in DEFAULT_NAMES:
            return name, Origin()
        if any(pool.name == name for pool in await self._runtime.pools.list()):
            return name, Origin(pool=name)
        return name, Origin(image=name)

    async def add(self, account: Account, template: Template) -> None:
        """It takes its names from the templates that had them."""
        async with self._changing:
            own = self._by_account.setdefault(account.id, {})
            if len(own) >= _MOST and template.id not in own:
                raise Refusal(429, f"this tenant has {_MOST:,} templates, which is the limit")
            await self._records.put(_KIND, template.id, template)
            own[template.id] = template
            for other in list(own.values()):
                if other is not template and set(other.names) & set(template.names):
                    other.names = [name for name in other.names if name not in template.names]
                    await self._records.put(_KIND, other.id, other)

    async def delete(self, key: Key, template: Template) -> None:
        key.require("checkpoints" if template.origin.checkpoint else "images")
        async with self._changing:
            await self._records.delete(_KIND, template.id)
            self._by_account[key.account.id].pop(template.id, None)
        with contextlib.suppress(ss.NotFound):
            if template.origin.checkpoint:
                await key.client.checkpoints.delete(template.origin.checkpoint)
            elif template.origin.image:
                await key.client.images.delete(template.origin.image)
        key.account.has_garbage = True

    async def check_size(self, account: Account, origin: Origin) -> None:
        """Holds a tenant with no cap of its own to the pool's limits. The library keeps caps."""
        if origin.memory is None and origin.cpus is None:
            return
        tenant = await account.settings()
        pools = [pool for pool in await self._runtime.pools.list() if pool.name == origin.pool]
        for pool in pools:
            for name, asked in (("memory", origin.memory), ("cpus", origin.cpus)):
                if tenant[f"max_{name}"] is None and asked and pool[name] and asked > pool[name]:
                    most = f"{pool[name] >> 20} MB" if name == "memory" else f"{pool[name]:g}"
                    raise Refusal(
                        400,
                        f"{name}: the pool {pool.name!r} gives {most} at most, unless the "
                        f"operator sets the tenant's max_{name}",
                    )
