"""Starts tasks' sandboxes: builds or pulls the image, claims it, and runs the service's command."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import logging
import re
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar

import statesandbox as ss
from statesandbox import aio

from .compose import Task
from .schema import Build, Healthcheck, Service
from .settings import Settings

_NO_WARM_SANDBOXES = {"pools": {"default": {"min": 0, "max": 0}}}
_IDLE = re.compile(r"((/bin/)?(ba)?sh -c )?(sleep infinity|tail -f /dev/null)")
_HEAD_START = 1.0  # about what `docker compose up --wait` gives a command, and tasks rely on it

_log = logging.getLogger("statesandbox")


class Launcher:
    """A runtime that all tasks with the same settings share, from `hold` to the last `release`."""

    _open: ClassVar[dict[tuple[Settings, bool], Launcher]] = {}

    def __init__(self, settings: Settings, warm: bool) -> None:
        self.settings = settings
        self._key = settings, warm
        config = settings.runtime if warm else {**_NO_WARM_SANDBOXES, **settings.runtime}
        self.runtime = aio.Runtime(settings.state_dir, config)
        self._holders = 0
        self._images: dict[str, ss.Image] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @classmethod
    def hold(cls, settings: Settings, *, warm: bool = False) -> Launcher:
        """`warm` keeps the default pool, which is of use only to sandboxes with no image."""
        if (settings, warm) not in cls._open:
            cls._open[settings, warm] = cls(settings, warm)
        launcher = cls._open[settings, warm]
        launcher._holders += 1
        return launcher

    async def release(self) -> None:
        self._holders -= 1
        if self._holders == 0:
            del self._open[self._key]
            await self.runtime.close()

    async def image(self, service: Service) -> ss.Image:
        """The service's image. It is built or pulled once, however many samples ask."""
        chosen = self.settings.sandbox.get("image")
        recipe = None if chosen else service.build
        name = _name_of(recipe) if recipe else str(chosen or service.image)
        pull = self.settings.sandbox.get("pull", service.pull_policy)
        async with self._turns[name]:
            if name not in self._images:
                found = await (self._build(recipe, name) if recipe else self._find(name, pull))
                self._images[name] = found
        return self._images[name]

    async def _find(self, name: str, pull: object) -> ss.Image:
        try:
            if pull != "always":
                return await self.runtime.images.get(name)
        except ss.NotFound:
            if pull == "never":
                raise
        return await self.runtime.images.pull(name)

    async def _build(self, recipe: Build, name: str) -> ss.Image:
        # Here, so that tasks which build nothing need no parser.
        from statesandbox.build import build

        options: dict[str, Any] = {
            "allow": self.settings.internet if recipe.network == "default" else [],
            "cache": not recipe.no_cache,
            "pull": self.settings.sandbox.get("pull", "always" if recipe.pull else "missing"),
            **self.settings.build,
        }
        args = {key: value for key, value in recipe.args.items() if value is not None}
        # A thread cannot be cancelled, but closing the runtime that it works in ends its build.
        runtime = ss.Runtime(self.settings.state_dir, self.settings.runtime | _NO_WARM_SANDBOXES)
        # Not the loop's few threads, for which other tasks' short calls would then have to wait.
        thread = ThreadPoolExecutor(1)
        try:
            work = thread.submit(
                build,
                runtime,
                recipe.context,
                name,
                dockerfile=recipe.dockerfile,
                args=args,
                target=recipe.target,
                on_output=lambda text: _log.debug("%s: %s", name, text.rstrip()),
                **options,
            )
            return await asyncio.wrap_future(work)
        finally:
            runtime.close()
            thread.shutdown(wait=False)

    def allow(self, asked: list[str]) -> list[str]:
        """What a task may reach: `asked`, and what the operator allows every sandbox."""
        always: Any = self.settings.sandbox.get("allow") or []
        return list(dict.fromkeys([*asked, *always]))

    async def start(self, task: Task, allow: list[str], metadata: dict[str, str]) -> aio.Sandbox:
        image = await self.image(task.service)
        own: dict[str, Any] = self.settings.sandbox
        options = {"metadata": metadata, "workdir": image.workdir or "/", **task.options, **own}
        options |= {
            "image": image,
            "pull": "never",
            "allow": self.allow(allow),
            "env": {**task.options.get("env", {}), **own.get("env", {})},
            "mounts": [*task.options.get("mounts", []), *own.get("mounts", [])],
        }
        sandbox = await self.runtime.sandbox(**options)
        try:
            await _bring_up(sandbox, task.service, image)
        except BaseException:
            await asyncio.shield(sandbox.close())
            raise
        return sandbox


def _name_of(recipe: Build) -> str:
    """Never the task's own `image`, with which it could replace one that other tasks use."""
    words = re.findall("[a-z0-9]+", "-".join(Path(recipe.context).parts[-2:]).lower()[-100:])
    digest = hashlib.sha256(recipe.model_dump_json().encode()).hexdigest()
    return f"localhost/{'-'.join(['task', *words])}:{digest[:16]}"


async def _bring_up(sandbox: aio.Sandbox, service: Service, image: ss.Image) -> None:
    memory = sandbox.options["memory"] if service.shm_size else None
    if service.shm_size and memory and service.shm_size > memory // 2:
        raise ss.Unsupported("shm_size is more than half of the memory limit; raise that limit")
    for volume in service.volumes:
        # With one service, a named volume is a directory that ends with the sandbox.
        if volume.type == "volume":
            await sandbox.files.mkdir(volume.target, user="0")

    # As in Docker, a service's own entry point discards the image's command.
    entrypoint, command = list(image.entrypoint or []), list(image.cmd or [])
    if service.entrypoint is not None:
        entrypoint, command = service.entrypoint, []
    argv = entrypoint + (command if service.command is None else service.command)
    main = None
    if argv and not _IDLE.fullmatch(" ".join(argv)):
        terminal = (24, 80) if service.tty else None
        main = await sandbox.spawn(
            argv, stdin=service.stdin_open, pty=terminal, merge_stderr=True, max_output="64K"
        )
    if service.healthcheck and service.healthcheck.enabled:
        await _await_health(sandbox, service.healthcheck, main)
    elif main:
        with contextlib.suppress(TimeoutError):
            await main.wait(_HEAD_START)
        await _check_main(main)


async def _check_main(main: aio.Process | None) -> None:
    if main and (result := await main.poll()) and not result.ok:
        raise ss.SandboxError(
            f"the service's command, {main.command}, ended with {result.exit_code} "
            f"({result.reason}):\n{result.stdout[-2000:]}"
        )


async def _await_health(sandbox: aio.Sandbox, check: Healthcheck, main: aio.Process | None) -> None:
    """Waits as long as Docker would, and asks more often."""
    kind, *words = check.test
    argv = words if kind == "CMD" else ["/bin/sh", "-c", " ".join(words)]
    deadline = time.monotonic() + check.start_period + (check.interval or 30) * (check.retries or 3)
    while True:
        last = time.monotonic() >= deadline
        result = await sandbox.run(argv, timeout=check.timeout or 30, merge_stderr=True)
        if result.ok:
            return
        await _check_main(main)
        if last:
            raise ss.SandboxError(f"the healthcheck {words} still fails:\n{result.stdout[-2000:]}")
        await asyncio.sleep(0.2)
