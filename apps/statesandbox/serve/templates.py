"""What a sandbox starts from: a pool, an image, a snapshot, or a template that was built here."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import re
import secrets
import shlex
import time
from collections.abc import Mapping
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
_MOST_TAGS = 100
_MOST_TEXT = 64 << 10
_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,127}(:[a-z0-9_][a-z0-9_.-]{0,127})?")
_READY_WITHIN = 60


def new_id() -> str:
    """Fit for a host name, and too long to guess."""
    return "i" + secrets.token_hex(12)


def built_id(account: str, name: str) -> str:
    """The id that all builds of a name share, whatever their tags."""
    return "t" + hashlib.sha256(f"{account} {name}".encode()).hexdigest()[:24]


def login_script(command: str, env: Mapping[str, str]) -> str:
    """For a login shell, whose /etc/profile may have replaced the PATH of `env`."""
    return f'PATH={shlex.quote(env["PATH"])}:"$PATH"; {command}' if "PATH" in env else command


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
    start_env: dict[str, str] = {}  # for those two commands alone

    def check_length(self) -> None:
        """Each save and each snapshot stores it again."""
        texts = [*self.env, *self.env.values(), *self.start_env, *self.start_env.values()]
        if sum(map(len, [*texts, self.start_command or "", self.ready_command or ""])) > _MOST_TEXT:
            raise Refusal(
                400,
                f"the variables and the start and ready commands are over {_MOST_TEXT >> 10} KiB",
            )

    def from_checkpoint(self, checkpoint: str) -> Origin:
        return self.model_copy(update={"image": None, "checkpoint": checkpoint})

    async def claim(self, client: aio.Client, **options: Any) -> aio.Sandbox:
        chosen = self.model_dump(
            exclude={"start_command", "ready_command", "start_env"}, exclude_none=True
        )
        # A bare word is more likely a mistyped template than an image to fetch.
        if self.image and not re.search("[:/]", self.image):
            chosen["pull"] = "never"
        return await client.sandbox(**chosen, **options, wait=10)

    async def start(self, sandbox: aio.Sandbox, strict: bool = False) -> None:
        """Runs the start command, and waits until the ready command succeeds.

        With `strict`, it is an error if the start command has failed by then.
        """

        def argv(command: str) -> list[str]:
            return ["/bin/bash", "-l", "-c", login_script(command, env)]

        env, started = self.start_env | self.env, None
        if self.start_command:
            started = await sandbox.spawn(argv(self.start_command), env=env, max_output="64K")
        deadline = time.monotonic() + _READY_WITHIN
        while self.ready_command:
            ready = await sandbox.run(
                argv(self.ready_command), env=env, timeout=_READY_WITHIN, max_output="4K"
            )
            if strict and started and (result := await started.poll()) and not result.ok:
                raise Refusal(400, f"the start command failed: {ss.CommandFailed(result)}")
            if ready.ok:
                return
            if time.monotonic() > deadline:
                raise Refusal(
                    400,
                    f"the ready command did not succeed within {_READY_WITHIN} s: "
                    f"{ss.CommandFailed(ready)}",
                )
            await asyncio.sleep(0.1)


class Template(pydantic.BaseModel):
    """A snapshot, which has a `sandbox`, or a build. Each name is `name:tag`.

    A build has the id of that build, and its names differ only in their tags.
    """

    id: str = pydantic.Field(default_factory=new_id)
    account: str
    names: list[str] = []
    origin: Origin
    sandbox: str | None = None
    created: float = pydantic.Field(default_factory=time.time)

    @property
    def name(self) -> str:
        """Without a tag. A snapshot may have none."""
        return self.names[0].partition(":")[0] if self.names else ""

    @property
    def tags(self) -> list[str]:
        return [name.partition(":")[2] for name in self.names]

    @property
    def public_id(self) -> str:
        return self.id if self.sandbox else built_id(self.account, self.name)


def full_name(name: str) -> str:
    """With its tag, which is `default` unless it has one."""
    name = name.lower()
    if not _NAME.fullmatch(name):
        raise Refusal(
            400,
            f"name: expected letters, digits and '._-', and perhaps ':tag', not {name[:300]!r}",
        )
    return name if ":" in name else f"{name}:default"


def with_tags(name: str, tags: list[str]) -> list[str]:
    """The full name for each of the tags."""
    names = list(dict.fromkeys(full_name(f"{name}:{tag}") for tag in tags[: 2 * _MOST_TAGS + 1]))
    if len(names) > _MOST_TAGS or len(tags) > 2 * _MOST_TAGS:
        raise Refusal(400, f"a build may have {_MOST_TAGS} tags at most")
    return names


class Templates:
    """Every account's snapshots and builds."""

    def __init__(self, runtime: aio.Runtime, records: Records, config: Mapping[str, Any]) -> None:
        self._pools = config["pools"]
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

    def has(self, account: Account, id: str) -> bool:
        return id in self._by_account.get(account.id, ())

    def find(self, account: Account, name: str) -> Template | None:
        own = self._by_account.get(account.id, {})
        if found := own.get(name.removesuffix(":default")):
            return found
        name, _, tag = name.partition(":")
        family = self.family(account, name)
        tagged = (each for each in family if (tag.lower() or "default") in each.tags)
        # Clients start a sandbox by the id that their build gave, even if it had another tag.
        is_id = family and not tag and name == family[0].public_id
        return next(tagged, family[0] if is_id else None)

    def family(self, account: Account, name: str) -> list[Template]:
        """Those with this name or id, whatever their tags. Newest first."""
        return [
            each
            for each in self.of(account)
            if name and name.lower() in (each.name, each.public_id)
        ]

    async def resolve(self, account: Account, name: str) -> tuple[str, Origin]:
        """The template's id, and its origin. A name that is nothing else is taken for an image."""
        if template := self.find(account, name):
            return template.public_id, template.origin
        if name in DEFAULT_NAMES:
            return name, Origin()
        if any(pool.name == name for pool in await self._runtime.pools.list()):
            return name, Origin(pool=name)
        return name, Origin(image=name)

    async def add(self, account: Account, template: Template) -> None:
        """It takes its names from the templates that had them. A build left with none is freed."""
        async with self._changing:
            if len(self._by_account.get(account.id, ())) >= _MOST:
                raise Refusal(429, f"this tenant has {_MOST:,} templates, which is the limit")
            for other in self.family(account, template.name):
                if bool(other.sandbox) != bool(template.sandbox):
                    kind = "snapshot" if other.sandbox else "built template"
                    raise Refusal(
                        409, f"{template.name!r} is the name of a {kind}: delete that first"
                    )
            await self._put(account, template)

    async def add_tags(self, account: Account, template: Template, tags: list[str]) -> None:
        async with self._changing:
            present = self._by_account[account.id].get(template.id)
            if not present or not present.names:
                raise Refusal(404, "the template has been replaced, or has no name to tag")
            names = with_tags(present.name, [*present.tags, *tags])
            await self._put(account, present.model_copy(update={"names": names}))

    async def remove_names(self, account: Account, names: list[str]) -> None:
        async with self._changing:
            for template in self.of(account):
                if not template.sandbox and set(template.names) & set(names):
                    await self._take_names(account, template, names)

    async def _put(self, account: Account, template: Template) -> None:
        await self._records.put(_KIND, template.id, template)
        self._by_account.setdefault(account.id, {})[template.id] = template
        for other in self.of(account):
            if other is not template and set(other.names) & set(template.names):
                await self._take_names(account, other, template.names)

    async def _take_names(self, account: Account, template: Template, names: list[str]) -> None:
        left = [name for name in template.names if name not in names]
        if left or template.sandbox:
            template.names = left
            return await self._records.put(_KIND, template.id, template)
        await self._records.delete(_KIND, template.id)
        del self._by_account[account.id][template.id]
        # The checkpoints of sandboxes that were saved from it keep its files.
        assert template.origin.image
        with contextlib.suppress(ss.NotFound):
            await (await account.steward()).images.delete(template.origin.image)
        account.has_garbage = True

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

    def starts_from_checkpoint(self, origin: Origin) -> bool:
        if origin.checkpoint or origin.image:
            return bool(origin.checkpoint)
        return "checkpoint" in self._pools.get(origin.pool, ())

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
