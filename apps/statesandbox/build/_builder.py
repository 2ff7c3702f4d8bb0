"""Runs the steps of a plan that the cache lacks, each in a sandbox of its own."""

from __future__ import annotations

import contextlib
import hashlib
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import statesandbox as ss

from . import _copy, _sources
from ._cache import Cache, Root, label_of
from ._dockerfile import read_dockerfile
from ._errors import StepFailed, at_line
from ._plan import plan
from ._steps import Copy, MakeDirectory, Run, Stage, Step
from ._trees import Context, SandboxTree

# Raise it when a step comes to give other files, so that older entries are not used.
_CACHE_VERSION = 1
_DOCKERFILES_OWN = ("image", "checkpoint", "user", "workdir", "directory", "workspace")
# The claim's options that change what a command finds, and not only how far it may go.
_KEYED_OPTIONS = ("env", "mounts", "pool", "pool_labels")
_SCRIPT = "/dev/shm/heredoc"  # which no checkpoint holds

_turns: weakref.WeakValueDictionary[tuple[int, str], threading.Lock] = weakref.WeakValueDictionary()
_turns_lock = threading.Lock()


def build(
    rt: ss.Client,
    context: str | os.PathLike[str],
    name: str,
    dockerfile: str | os.PathLike[str] | None = None,
    args: Mapping[str, str] | None = None,
    target: str | None = None,
    on_output: Callable[[str], object] | None = None,
    *,
    cache: bool = True,
    timeout: float | None = None,
    **claim_options: Any,
) -> ss.Image:
    """Builds the Dockerfile of the directory `context`, and stores the result as the image `name`.

    A relative `dockerfile` starts at the context. `on_output` gets a line for each step, and the
    commands' output as it arrives. `timeout` bounds each RUN, and `cache=False` runs every step
    anew. The other options, such as `allow` and `memory`, are those of each step's sandbox.
    """
    for option in _DOCKERFILES_OWN:
        if claim_options.pop(option, None) is not None:
            raise ss.InvalidArgument(
                f"{option}: a build does not take it, since the Dockerfile decides"
            )
    pull = claim_options.pop("pull", "missing")
    if pull not in ("missing", "always", "never"):
        raise ss.InvalidArgument('pull: expected "missing", "always" or "never"')
    root = os.fsdecode(context)
    with contextlib.closing(Context(root)) as files:
        text = read_dockerfile(files, root, None if dockerfile is None else os.fsdecode(dockerfile))
        builder = _Builder(
            rt, files, claim_options, pull, timeout, on_output or (lambda text: None)
        )
        return builder.build(text, args, target, name, cache)


def _hash(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _turn(rt: ss.Client, key: str) -> threading.Lock:
    """Threads that build the same thing take turns, so that all but the first find it cached."""
    with _turns_lock:
        return _turns.setdefault((id(rt), key), threading.Lock())


class _Builder:
    def __init__(
        self,
        rt: ss.Client,
        context: Context,
        options: dict[str, Any],
        pull: str,
        timeout: float | None,
        say: Callable[[str], object],
    ) -> None:
        self._rt = rt
        self._context = context
        self._on_progress = options.pop("on_progress", None)
        self._options = options
        self._pull = pull
        self._timeout = timeout
        self._say = say
        self._images: dict[str, ss.Image] = {}
        # Of each stage that is needed, after those that it needs: the key of its start, and then
        # of each step. A step that changes no file has the key before it.
        self._keys: dict[Stage, list[str]] = {}
        self._selected: dict[tuple[str, ...], tuple[list[_sources.Source], str]] = {}  # by patterns
        self._allowance = _sources.Allowance("a build")
        self._roots: dict[Stage, Root] = {}

    def build(
        self, text: str, args: Mapping[str, str] | None, target: str | None, name: str, reuse: bool
    ) -> ss.Image:
        self._find_image(name)  # refuses a wrong name before the work
        stage = plan(text, args, target, lambda image: self._image(image).config)
        key = self._key_of(stage)
        comments = [
            label_of(_hash(key, stage.config), each, self._options) for each in (False, True)
        ]
        with _turn(self._rt, key):
            present = self._find_image(name) if reuse else None
            if present and present.comment in comments:
                for each in self._keys:
                    self._announce(each, len(each.steps))
                return present
            with contextlib.closing(Cache(self._rt, self._options, reuse)) as cache:
                root = self._root_of(stage, cache)
                last_line = stage.steps[-1].line if stage.steps else stage.line
                with at_line(last_line), cache.claim(root) as sandbox:
                    return sandbox.commit(
                        name, config=stage.config, comment=comments[root.restricted]
                    )

    def _find_image(self, name: str) -> ss.Image | None:
        try:
            return self._rt.images.get(name)
        except (ss.NotFound, ss.Forbidden):
            return None

    def _image(self, name: str) -> ss.Image:
        if name not in self._images:
            image = self._find_image(name) if self._pull == "missing" else None
            if self._pull == "never":
                image = self._rt.images.get(name)
            if image is None:
                self._say(f"Pulling {name}\n")
                image = self._rt.images.pull(name, on_progress=self._on_progress)
            self._images[name] = image
        return self._images[name]

    # ---- Keys, which need no sandbox

    def _key_of(self, stage: Stage) -> str:
        if stage not in self._keys:
            if isinstance(stage.base, Stage):
                keys = [self._key_of(stage.base)]
            else:
                options = [self._options.get(option) or None for option in _KEYED_OPTIONS]
                keys = [_hash(_CACHE_VERSION, stage.base and self._image(stage.base).id, options)]
            for step in stage.steps:
                with at_line(step.line):
                    keys.append(
                        _hash(keys[-1], step.action, self._inputs(step))
                        if step.action
                        else keys[-1]
                    )
            self._keys[stage] = keys
        return self._keys[stage][-1]

    def _inputs(self, step: Step) -> str | None:
        if step.origin:
            return self._key_of(step.origin)
        if not isinstance(step.action, Copy):
            return None
        return self._select(step.action)[1]

    def _select(self, copy: Copy) -> tuple[list[_sources.Source], str]:
        """Its sources in the context, and their digest."""
        if (patterns := tuple(copy.sources)) not in self._selected:
            sources = _sources.select(self._context, copy.sources, self._allowance)
            self._selected[patterns] = sources, _sources.digest(self._context, sources)
        return self._selected[patterns]

    # ---- Steps

    def _announce(self, stage: Stage, cached: int) -> None:
        self._say(f"[line {stage.line}] {stage.text}\n")
        for step in stage.steps[:cached]:
            self._say(f"[line {step.line}] {step.text}{' (cached)' if step.action else ''}\n")

    def _root_of(self, stage: Stage, cache: Cache) -> Root:
        if stage in self._roots:
            return self._roots[stage]
        keys = self._keys[stage]
        done = max((count for count, key in enumerate(keys) if cache.find(key)), default=0)
        with at_line(stage.line):
            root = cache.find(keys[done]) or self._base_of(stage, cache)
        for step in stage.steps[done:]:
            if step.origin:
                self._root_of(step.origin, cache)
        self._announce(stage, done)
        for step, key in zip(stage.steps[done:], keys[done + 1 :]):
            self._say(f"[line {step.line}] {step.text}\n")
            if step.action:
                workdir = step.action.workdir if isinstance(step.action, Run) else "/"
                with at_line(step.line), cache.claim(root, workdir) as sandbox:
                    restricted = self._perform(step, sandbox, cache) or root.restricted
                    root = cache.save(key, sandbox, root, restricted)
        self._roots[stage] = root
        return root

    def _perform(self, step: Step, sandbox: ss.Sandbox, cache: Cache) -> bool:
        """Returns whether a refused host may have changed the outcome."""
        action = step.action
        if isinstance(action, Run):
            # A sandbox that is allowed nothing has no resolver, and so reports no refusal.
            return bool(self._run(sandbox, action).denied) or not sandbox.options["allow"]
        if isinstance(action, MakeDirectory):
            _copy.make_directory(sandbox, action)
        elif action and step.origin:
            with cache.claim(self._roots[step.origin]) as origin:
                tree = SandboxTree(origin)
                sources = _sources.select(tree, action.sources, _sources.Allowance("one step"))
                _copy.copy(sandbox, action, tree, sources)
            return self._roots[step.origin].restricted
        elif action:
            _copy.copy(sandbox, action, self._context, self._select(action)[0])
        return False

    def _base_of(self, stage: Stage, cache: Cache) -> Root:
        if isinstance(stage.base, Stage):
            return self._root_of(stage.base, cache)
        return Root(self._image(stage.base)) if stage.base else cache.empty_root()

    def _run(self, sandbox: ss.Sandbox, run: Run) -> ss.Result:
        if run.script:
            sandbox.files.write(_SCRIPT, run.script.encode("utf-8", "surrogateescape"), 0o755)
        line_is_open = False

        def relay(text: str) -> None:
            nonlocal line_is_open
            line_is_open = not text.endswith("\n")
            self._say(text)

        result = sandbox.run(
            [*run.argv, _SCRIPT] if run.script else run.argv,
            env=run.env,
            user=run.user,
            timeout=self._timeout,
            on_stdout=relay,
            merge_stderr=True,
        )
        if line_is_open:
            self._say("\n")
        if not result.ok:
            raise StepFailed(result)
        return result
