"""The life of template builds: queued, run as their tenant's key, and remembered for a while."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import dataclasses
import time
import uuid
from pathlib import Path

import statesandbox as ss

from .build_job import IMAGES, Job, Recipe
from .build_log import BuildLog
from .errors import Refusal, as_refusal
from .keys import Account, Key
from .recipes import BASE
from .tasks import Cutoff, start
from .templates import Origin, Template, Templates
from .uploads import Uploads

_AT_ONCE = 8
_AT_ONCE_EACH = 2
_UNDER_WAY_EACH = 20
_REMEMBERED_EACH = 50
_LONGEST = 3600
_CACHE_LABEL = "statesandbox build "
_CACHE_LIFE = 7 * 86400
_MOST_CACHED = 1000
_BUILDERS_IMAGES = "localhost/statesandbox-build:"


@dataclasses.dataclass
class Build:
    """`template` is stored once the build is ready. Until then its origin has only a size."""

    template: Template
    status: str = "waiting"  # then "building", and "ready" or "error"
    error: str = ""
    finished: float | None = None
    log: BuildLog = dataclasses.field(default_factory=lambda: BuildLog(BASE))


class _Queue:
    """One account's builds, oldest first."""

    def __init__(self) -> None:
        self.builds: dict[str, Build] = {}
        self.turns = asyncio.Semaphore(_AT_ONCE_EACH)
        self.tidying = asyncio.Lock()
        self.running = 0


class Builds:
    """Every account's. Only those that became templates survive a restart, without their logs."""

    def __init__(self, templates: Templates, uploads: Uploads) -> None:
        self.uploads = uploads
        self._templates = templates
        self._queues: dict[Account, _Queue] = collections.defaultdict(_Queue)
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing = Cutoff()

    def of(self, account: Account) -> list[Build]:
        """Newest first."""
        stored = {
            each.id: Build(each, "ready", finished=each.created)
            for each in self._templates.of(account)
            if not each.sandbox
        }
        builds = stored | self._queues[account].builds
        return sorted(builds.values(), key=lambda build: -build.template.created)

    def get(self, account: Account, id: str) -> Build:
        if build := self._queues[account].builds.get(id):
            return build
        for build in self.of(account):
            if build.template.id == id:
                return build
        raise Refusal(404, f"the build {id[:64]!r} was not found")

    def request(self, account: Account, names: list[str], size: Origin) -> Build:
        template = Template(id=str(uuid.uuid4()), account=account.id, names=names, origin=size)
        builds = self._queues[account].builds
        if len(builds) >= _REMEMBERED_EACH:
            idle = [each for each in builds.values() if each.status != "building"]
            del builds[next((each for each in idle if each.finished), idle[0]).template.id]
        builds[template.id] = Build(template)
        return builds[template.id]

    def start(self, key: Key, build: Build, recipe: Recipe) -> None:
        self._closing.check()
        if build.status != "waiting":
            raise Refusal(409, "the build has been started already")
        builds = self._queues[key.account].builds.values()
        if sum(each.status == "building" for each in builds) >= _UNDER_WAY_EACH:
            raise Refusal(429, f"this tenant has {_UNDER_WAY_EACH} builds under way")
        with contextlib.ExitStack() as holding:
            archives = {}
            for step in (each for each in recipe.steps if each.type == "COPY"):
                if not (upload := self.uploads.find(key.account, step.files_hash)):
                    raise Refusal(400, f"the files of {str(step)[:300]!r} are not uploaded")
                archives[step.files_hash] = holding.enter_context(upload.hold()).path
            build.status = "building"
            task = start(self._run(key, build, recipe, archives))
            held = holding.pop_all()
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: held.close())

    async def close(self) -> None:
        """Ends every build, and waits until their sandboxes are gone."""
        self._closing.cut(Refusal(503, "the server is stopping"))
        await asyncio.gather(*self._tasks)

    async def _run(self, key: Key, build: Build, recipe: Recipe, archives: dict[str, Path]) -> None:
        queue, context = self._queues[key.account], self.uploads.folder_of(key.account)
        job = Job(key, self._templates, build.template, recipe, build.log, context, archives)
        try:
            async with contextlib.AsyncExitStack() as turn:
                async with self._closing.guard(), key.cutoff.guard():
                    await self._take_turn(key.account, queue, turn)
                    turn.push_async_callback(job.clean_up)
                    origin = await _in_time(job)
                template = build.template.model_copy(update={"origin": origin})
                await self._templates.add(key.account, template)
            build.template, build.status = template, "ready"
        except Exception as error:
            is_known = isinstance(error, ss.SandboxError)
            build.error = job.explain(error) if is_known else as_refusal(error).message
            build.log.note(f"The build failed: {build.error}", "error")
            build.status = "error"
        build.finished = time.time()

    async def _take_turn(
        self, account: Account, queue: _Queue, turn: contextlib.AsyncExitStack
    ) -> None:
        def leave() -> None:
            queue.running -= 1

        await turn.enter_async_context(queue.turns)
        await turn.enter_async_context(self._turns)
        async with queue.tidying:
            if not queue.running:
                await self._tidy(account)
            queue.running += 1
            turn.callback(leave)

    async def _tidy(self, account: Account) -> None:
        """Drops the old part of the cache, and what killed builds left. No build may be running."""
        steward, old = await account.steward(), time.time() - _CACHE_LIFE
        listed = sorted(await steward.checkpoints.list(), key=lambda each: -each.created)
        cached = [each for each in listed if (each.label or "").startswith(_CACHE_LABEL)]
        for rank, entry in enumerate(cached):
            if rank >= _MOST_CACHED or entry.created < old:
                with contextlib.suppress(ss.NotFound):
                    await steward.checkpoints.delete(entry)
                account.has_garbage = True
        images = await steward.images.list()
        used = {each.origin.image for each in self._templates.of(account)}
        for image in images:
            # A younger one may belong to a build that the tenant runs elsewhere.
            is_stale = image.name.startswith(_BUILDERS_IMAGES) and 0 < image.created < old
            if is_stale or (image.name.startswith(IMAGES) and image.name not in used):
                # It may be the operator's.
                with contextlib.suppress(ss.NotFound, ss.Forbidden):
                    await steward.images.delete(image)
                account.has_garbage = True


async def _in_time(job: Job) -> Origin:
    try:
        async with asyncio.timeout(_LONGEST) as limit:
            return await job.run()
    except TimeoutError:
        if limit.expired():
            raise Refusal(408, f"the build took over {_LONGEST} s") from None
        raise
