"""One build's work: finding its base, running the builder, and trying the result."""

from __future__ import annotations

import asyncio
import contextlib
import re
import tempfile
from pathlib import Path
from typing import Any

import pydantic

import statesandbox as ss
from statesandbox.build import build

from .bridge import run_blocking
from .build_log import BuildLog
from .errors import Refusal
from .keys import Key
from .recipes import BASE, FINALIZE, Base, Dockerfile, Step
from .templates import Origin, Template, Templates
from .users import read_table
from .wire import Message

IMAGES = "localhost/statesandbox/template:"

_CLIENTS_DEFAULT_IMAGE = "e2bdev/base"
_LONGEST_ERROR = 8000
# The builder's own line, as it comes to an instruction.
_ANNOUNCEMENT = re.compile(r"\[line ([0-9]{1,9})\] [^\n]*?( \(cached\))?\n")


class _Registry(Message):
    type: str
    username: str = ""
    password: str = ""


class Recipe(Message):
    """What a client asks to have built."""

    from_image: str | None = pydantic.Field(None, max_length=512)
    from_template: str | None = pydantic.Field(None, max_length=512)
    from_image_registry: _Registry | None = None
    force: bool = False
    steps: list[Step] = pydantic.Field([], max_length=500)
    start_cmd: str | None = None
    ready_cmd: str | None = None


class Job:
    """Makes the image of `template`, with no rights but those of `key`.

    `context` is the folder that holds the `archives`.
    """

    def __init__(
        self,
        key: Key,
        templates: Templates,
        template: Template,
        recipe: Recipe,
        log: BuildLog,
        context: Path,
        archives: dict[str, Path],
    ) -> None:
        self._key = key
        self._templates = templates
        self._template = template
        self._recipe = recipe
        self._log = log
        self._context = context
        self._archives = archives
        self._image = IMAGES + template.id
        self._snapshot_image = f"{self._image}-base"
        self._made: list[str] = []

    async def run(self) -> Origin:
        """The template's origin. `log.step` follows the work, so it names the step that failed."""
        key, recipe, size = self._key, self._recipe, self._template.origin
        parent, is_template = await self._find_parent()
        origin = parent.model_copy(
            update=size.model_dump(include={"memory", "cpus"}, exclude_none=True)
        )
        await self._templates.check_size(key.account, origin)
        allow = (await key.account.settings()).allow if key.has("network") else []
        base = await self._inspect(origin, is_template)
        options = origin.model_dump(include={"pool", "memory", "cpus"}, exclude_none=True)
        options |= {"allow": allow, "metadata": {"e2b.build": self._template.id}}
        self._made.append(self._image)
        origin.start_env = await run_blocking(
            key.client, lambda client: self._build(client, base, options)
        )
        self._log.step = FINALIZE
        origin.image, origin.checkpoint = self._image, None
        if recipe.start_cmd or recipe.ready_cmd:
            origin.start_command = recipe.start_cmd or origin.start_command
            origin.ready_command = recipe.ready_cmd
        origin.check_length()
        self._log.note("Trying the template")
        claimed = await origin.claim(key.client, allow=allow, metadata=options["metadata"])
        async with claimed as sandbox:
            await origin.start(sandbox, strict=True)
        return origin

    async def clean_up(self) -> None:
        """Frees the images that no template has taken."""
        account = self._key.account
        kept = self._templates.find(account, self._template.id)
        for name in self._made:
            if not kept or name != self._image:
                with contextlib.suppress(ss.SandboxError, Refusal):
                    await (await account.steward()).images.delete(name)
        account.has_garbage = True

    def explain(self, error: Exception) -> str:
        """In terms of the client's steps, since it never sees the Dockerfile."""
        text = re.sub(r"\bline \d+: ", "", str(error), count=int(hasattr(error, "line")))
        if not self._log.step.isdecimal():
            return text[:_LONGEST_ERROR]
        step = self._recipe.steps[int(self._log.step) - 1]
        if step.type == "COPY":
            text = text.replace("/upload/", "").replace(
                "the stage or image that --from names", "the upload"
            )
        what = f"run command '{step.args[0][:1000]}'" if step.type == "RUN" else str(step)[:1000]
        return f"failed to {what}: {text[-_LONGEST_ERROR:]}"

    async def _find_parent(self) -> tuple[Origin, bool]:
        """Also whether it is a template, which has its user already."""
        images, recipe = self._key.client.images, self._recipe
        name, registry = recipe.from_image, recipe.from_image_registry
        self._log.note(f"FROM {name or recipe.from_template}")
        if not name:
            _, origin = await self._templates.resolve(self._key.account, recipe.from_template or "")
            # `resolve` takes any other name for an image.
            return origin, origin.image != recipe.from_template
        image = None
        if not registry:
            with contextlib.suppress(ss.NotFound, ss.Forbidden):
                image = await images.get(name)
            if not image and name == _CLIENTS_DEFAULT_IMAGE:
                self._log.note(f"This server has no {name}, so the build starts from `base`")
                return Origin(), True
        if not image or recipe.force:
            self._log.note(f"Pulling {name}")
            auth = (registry.username, registry.password) if registry else None
            image = await images.pull(name, auth)
        return Origin(image=image.name), False

    async def _inspect(self, origin: Origin, is_template: bool) -> Base:
        client = self._key.client
        async with await origin.claim(client, allow=[]) as sandbox:
            options = await asyncio.to_thread(lambda: sandbox.options)
            if not options["image"]:
                raise Refusal(
                    400, "a build needs an image, and that template's sandboxes have none"
                )
            if self._templates.starts_from_checkpoint(origin):
                self._made.append(self._snapshot_image)
                image = await sandbox.commit(self._snapshot_image)
            else:
                image = await client.images.get(origin.image or options["image"])
            rows = [row for row in await read_table(sandbox, "/etc/passwd") if len(row) > 5]
            homes = {name: row[5] for row in reversed(rows) for name in (row[0], row[2])}
            shell = "/bin/bash" if await sandbox.files.exists("/bin/bash") else "/bin/sh"
        return Base(image, is_template, shell, homes, origin.start_env | origin.env)

    def _build(self, client: ss.Client, base: Base, options: dict[str, Any]) -> dict[str, str]:
        """Blocks. Gives the variables that the steps set."""
        dockerfile = Dockerfile(base, self._archives)
        for number, step in enumerate(self._recipe.steps, 1):
            self._log.step = str(number)
            dockerfile.add(number, step)
        self._log.step = BASE
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=self._context.parent) as file:
            file.write(dockerfile.finish())
            file.flush()
            try:
                build(
                    client,
                    self._context,
                    self._image,
                    file.name,
                    dockerfile.args,
                    on_output=_Narrator(self._log, dockerfile, self._recipe.steps).hear,
                    cache=not self._recipe.force,
                    pull="never",
                    **options,
                )
            except ss.SandboxError as error:
                if line := getattr(error, "line", 0):
                    self._log.step = dockerfile.step_at(line)
                raise
        return dockerfile.env


class _Narrator:
    """Puts the builder's output in the log, with the client's steps in place of its lines."""

    def __init__(self, log: BuildLog, dockerfile: Dockerfile, steps: list[Step]) -> None:
        self._log = log
        self._dockerfile = dockerfile
        self._steps = steps
        self._announced = 0

    def hear(self, text: str) -> None:
        if not (match := _ANNOUNCEMENT.fullmatch(text)):
            return self._log.write(text)
        number = self._dockerfile.step_ending_at(int(match[1]))
        if number > self._announced:
            self._announced, self._log.step = number, str(number)
            cached = "CACHED " if match[2] else ""
            self._log.note(f"{cached}[{number}/{len(self._steps)}] {self._steps[number - 1]}")
        return None
