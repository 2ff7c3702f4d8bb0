"""The life of hosted sandboxes: creating, timing out, pausing, saving and resuming them."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import time
from collections.abc import AsyncIterator

import statesandbox as ss
from statesandbox import aio

from .errors import Refusal, log, no_sandbox
from .hosted import PAUSED, Boot, Description, Hosted
from .keys import Account, Key
from .records import Records
from .tasks import Cutoff, in_background
from .templates import OWN_LABEL, new_id

DEFAULT_TIMEOUT = 300

_KIND = "sandbox"
_MOST = 10_000
_SAVES_AT_ONCE = 4
_RETRY_AFTER = 60


class Sandboxes:
    """Every account's. A running one is on disk only if it has been paused before."""

    def __init__(self, runtime: aio.Runtime, records: Records, accounts: dict[str, Account]):
        self.by_id: dict[str, Hosted] = {}
        self._by_account: dict[str, dict[str, Hosted]] = {}
        self._runtime = runtime
        self._records = records
        self._is_stopping = False
        for about in records.load(_KIND, Description):
            if about.account in accounts:
                hosted = Hosted(accounts[about.account], about)
                self._add(hosted)
                if about.time_left is None:
                    self._await_retention(hosted)
                else:
                    self.set_timeout(hosted, about.time_left)
            else:
                # Its tenant was deleted, and the library has moved its files aside.
                in_background(records.delete(_KIND, about.id), "forget a deleted tenant's sandbox")

    def of(self, account: Account) -> list[Hosted]:
        return list(self._by_account.get(account.id, {}).values())

    def get(self, account: Account, id: str) -> Hosted:
        """Another account's is not found."""
        hosted = self.by_id.get(id)
        if hosted is None or hosted.account is not account:
            raise no_sandbox(404, id)
        return hosted

    @contextlib.asynccontextmanager
    async def changing(self, hosted: Hosted) -> AsyncIterator[None]:
        """Holds the sandbox's state still, after any change that is under way."""
        async with hosted.changing:
            await self._notice_end(hosted)
            if hosted.is_gone:
                raise no_sandbox(404, hosted.id)
            self._check_open()
            yield

    async def create(
        self, key: Key, about: Description, secrets: dict[str, ss.Secret], timeout: float
    ) -> Hosted:
        self._check_room(key.account)
        hosted = Hosted(key.account, about)
        options = await self._claim_options(hosted)
        if secrets:
            options["secrets"] = secrets
        await self._run(hosted, await about.origin.claim(key.client, **options), key, timeout)
        return hosted

    async def fork(self, key: Key, parent: Hosted, timeout: float) -> Hosted:
        self._check_room(key.account)
        fresh = {"id": new_id(), "started": time.time(), "saved": None, "request": ("", "")}
        hosted = Hosted(key.account, parent.about.model_copy(update=fresh))
        copy = await parent.handle(key, 409).fork(metadata=_tagged_metadata(hosted), wait=10)
        await self._run(hosted, copy, key, timeout)
        return hosted

    async def kill(self, hosted: Hosted) -> None:
        async with self.changing(hosted):
            await self._remove(hosted)

    async def pause(self, hosted: Hosted, keep_processes: bool) -> None:
        """Its files are on disk when this returns. If they cannot be saved, it runs on."""
        async with self.changing(hosted):
            if not hosted.is_running:
                raise Refusal(409, f"the sandbox {hosted.id} is paused already")
            await self._pause(hosted, keep_processes)

    async def connect(self, hosted: Hosted, key: Key, timeout: float, reboot: bool = False) -> bool:
        """Makes it run for `timeout` at least. Gives whether it had to be resumed."""
        async with self.changing(hosted):
            if hosted.is_running:
                if time.time() + timeout > hosted.ends:
                    self.set_timeout(hosted, timeout)
                return False
            if reboot:
                await self._shut_down(hosted)
            if hosted.boot:
                await hosted.handle(key, 404).resume()
                self._mark_running(hosted, timeout)
            else:
                await self._bring_back(hosted, key, timeout)
            await self._store(hosted, paused_at=None, time_left=None)
            return True

    async def update(self, hosted: Hosted, **changes: object) -> None:
        """Changes its description. The caller holds `changing`."""
        await self._store(hosted, **changes)
        if not hosted.is_running and hosted.about.time_left is None:
            self._await_retention(hosted)

    def set_timeout(self, hosted: Hosted, seconds: float) -> None:
        hosted.ends = time.time() + seconds
        self._set_timer(hosted, seconds)

    async def sweep(self) -> None:
        """Takes note of the sandboxes that the library has closed, or whose key is revoked."""
        for hosted in list(self.by_id.values()):
            if _has_ended(hosted) and not hosted.changing.locked():
                async with hosted.changing:
                    await self._notice_end(hosted)

    async def save_all(self) -> bool:
        """Saves and closes every sandbox, as the server stops. Gives whether all were saved."""
        self._is_stopping = True
        turns = asyncio.Semaphore(_SAVES_AT_ONCE)

        async def save(hosted: Hosted) -> bool:
            async with turns, hosted.changing:
                try:
                    await self._notice_end(hosted)
                    time_left = max(0, hosted.ends - time.time())
                    if hosted.is_running:
                        await self._save(hosted, time_left)
                    elif hosted.about.time_left is not None:
                        await self._store(hosted, time_left=time_left)
                    await self._shut_down(hosted)
                except Exception as error:
                    log.error("could not save the sandbox %s: %s", hosted.id, error)
                    return False
                return True

        return all(await asyncio.gather(*map(save, list(self.by_id.values()))))

    def _check_open(self) -> None:
        if self._is_stopping:
            raise Refusal(503, "the server is stopping")

    def _check_room(self, account: Account) -> None:
        if len(self._by_account.get(account.id, ())) >= _MOST:
            raise Refusal(429, f"this tenant has {_MOST:,} sandboxes, with the paused ones")

    def _add(self, hosted: Hosted) -> None:
        self.by_id[hosted.id] = hosted
        self._by_account.setdefault(hosted.account.id, {})[hosted.id] = hosted

    async def _claim_options(self, hosted: Hosted) -> dict[str, object]:
        allow = hosted.about.allow
        if allow is None:
            allow = (await hosted.account.settings()).allow
        # Even an empty list, which overrides the pool's.
        return {"metadata": _tagged_metadata(hosted), "allow": allow}

    async def _run(self, hosted: Hosted, claimed: aio.Sandbox, key: Key, timeout: float) -> None:
        boot = Boot(self._runtime.get(claimed.id), key)
        try:
            # One that has been saved comes back even if its program no longer starts.
            with contextlib.suppress(*([Refusal, ss.SandboxError] if hosted.about.saved else [])):
                await hosted.about.origin.start(claimed)
            self._check_open()
        except BaseException:
            await boot.sandbox.close()
            raise
        about, options = hosted.about, boot.options
        about.memory, about.disk = options["memory"] or 0, options["disk"] or 0
        about.cpus = math.ceil(options["cpus"] or len(os.sched_getaffinity(0)))
        hosted.boot = boot
        self._add(hosted)
        self._mark_running(hosted, timeout)

    def _mark_running(self, hosted: Hosted, timeout: float) -> None:
        hosted.is_running = True
        hosted.live(404).pausing = Cutoff()
        self.set_timeout(hosted, timeout)

    async def _bring_back(self, hosted: Hosted, key: Key, timeout: float) -> None:
        assert hosted.about.saved
        origin = hosted.about.origin.from_checkpoint(hosted.about.saved)
        options = await self._claim_options(hosted)
        steward = await hosted.account.steward()
        try:
            try:
                claimed = await origin.claim(steward, **options)
            except ss.InvalidArgument:
                # It may have removed its own user, which must not lock its files away.
                if not (await steward.checkpoints.get(hosted.about.saved)).image_id:
                    raise
                claimed = await origin.claim(steward, **options, user="0")
        except ss.NotFound as error:
            # With a 404 the client would give the sandbox up, though the operator can mend this.
            raise Refusal(409, f"the sandbox is saved, but cannot start: {error}") from None
        await self._run(hosted, claimed, key, timeout)

    async def _pause(self, hosted: Hosted, keep_processes: bool) -> None:
        await self._save(hosted, None)
        self._await_retention(hosted)
        if not keep_processes:
            await self._shut_down(hosted)

    async def _save(self, hosted: Hosted, time_left: float | None) -> None:
        """Leaves it paused. The last save goes only once the record names the new one."""
        boot, earlier = hosted.live(404), hosted.about.saved
        sandbox = (await hosted.account.steward()).get(boot.sandbox.id)
        await sandbox.pause()
        hosted.is_running = False
        boot.pausing.cut(no_sandbox(502, hosted.id, PAUSED))
        saved = None
        try:
            saved = await sandbox.checkpoint(OWN_LABEL + hosted.id, include=boot.caches)
            await self._store(hosted, saved=saved.id, paused_at=time.time(), time_left=time_left)
        except BaseException:
            hosted.is_running, boot.pausing = True, Cutoff()
            await boot.sandbox.resume()
            await _delete_checkpoint(hosted.account, saved.id if saved else None)
            raise
        hosted.ends = time.time()
        await _delete_checkpoint(hosted.account, earlier)

    async def _store(self, hosted: Hosted, **changes: object) -> None:
        about = hosted.about.model_copy(update=changes)
        if about.saved:
            await self._records.put(_KIND, hosted.id, about)
        hosted.about = about

    async def _shut_down(self, hosted: Hosted) -> None:
        boot, hosted.boot, hosted.is_running = hosted.boot, None, False
        if boot:
            boot.ended.cut(Refusal(502, "the sandbox has ended"))
            await boot.sandbox.close()

    async def _remove(self, hosted: Hosted) -> None:
        if hosted.about.saved:
            await self._records.delete(_KIND, hosted.id)
        hosted.is_gone = True
        self._set_timer(hosted, None)
        del self.by_id[hosted.id], self._by_account[hosted.account.id][hosted.id]
        await self._shut_down(hosted)
        await _delete_checkpoint(hosted.account, hosted.about.saved)

    async def _notice_end(self, hosted: Hosted) -> None:
        """Such a sandbox falls back to its last save, if it has one."""
        if not _has_ended(hosted):
            return
        if hosted.about.saved:
            await self._shut_down(hosted)
            self._await_retention(hosted)
        else:
            await self._remove(hosted)

    def _await_retention(self, hosted: Hosted) -> None:
        about = hosted.about
        about.paused_at = about.paused_at or time.time()
        kept = None if about.retention is None else about.paused_at + about.retention - time.time()
        self._set_timer(hosted, kept)

    def _set_timer(self, hosted: Hosted, seconds: float | None) -> None:
        def fire() -> None:
            in_background(self._time_out(hosted, timer), f"time out the sandbox {hosted.id}")

        if hosted.timer:
            hosted.timer.cancel()
        timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, fire)
        hosted.timer = timer

    async def _time_out(self, hosted: Hosted, timer: asyncio.TimerHandle | None) -> None:
        async with hosted.changing:
            await self._notice_end(hosted)
            if hosted.timer is not timer or self._is_stopping:
                return
            # If it cannot be saved now, it runs on rather than lose its files.
            self._set_timer(hosted, _RETRY_AFTER)
            if hosted.is_running and hosted.about.pauses_at_timeout:
                await self._pause(hosted, hosted.about.timeout_keeps_processes)
            elif hosted.about.time_left is not None and hosted.about.pauses_at_timeout:
                await self.update(hosted, time_left=None, paused_at=time.time())
            else:
                await self._remove(hosted)


def _has_ended(hosted: Hosted) -> bool:
    boot = hosted.boot
    return boot is not None and (boot.owner.is_revoked or boot.sandbox.close_reason is not None)


def _tagged_metadata(hosted: Hosted) -> dict[str, str]:
    """The claim's audit event has it, and so leads from the client's id to the library's."""
    return {**hosted.about.metadata, "e2b.id": hosted.id}


async def _delete_checkpoint(account: Account, id: str | None) -> None:
    if id is None:
        return
    try:
        await (await account.steward()).checkpoints.delete(id)
        account.has_garbage = True
    except (ss.SandboxError, Refusal) as error:
        log.error("could not delete the checkpoint %s of %s: %s", id, account.tenant, error)
