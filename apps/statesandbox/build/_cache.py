"""Keeps the root as each step left it, under a key that covers all that led there.

An entry is a checkpoint, whose label holds the key. A checkpoint has every change since its image,
and starting from it writes those out again. So once they are large they are committed as a layer,
and the entry is an empty checkpoint of that image. The image then loses its name, and lasts for as
long as the checkpoint or an image that was built on it does.

A command may succeed though a host was refused, as `apt-get update` does. What comes of that is
kept only for builds with the same `allow`, so that allowing the host has an effect.
"""

from __future__ import annotations

import contextlib
import hashlib
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

import statesandbox as ss

_LABEL = "statesandbox build "
_LARGEST_CHECKPOINT = 256 << 10
_FILE_COST = 4 << 10


class Root(NamedTuple):
    """The files that a sandbox can start with: an image's, or a checkpoint's."""

    image: ss.Image | None = None
    checkpoint: ss.Checkpoint | None = None
    restricted: bool = False  # a step that led here was refused a host


def label_of(key: str, restricted: bool, options: Mapping[str, Any]) -> str:
    """For the checkpoint of a step, and the comment of a finished image."""
    if not restricted:
        return _LABEL + key
    return f"{_LABEL}{key} {hashlib.sha256(ascii(options.get('allow')).encode()).hexdigest()}"


def clear_cache(rt: ss.Client) -> int:
    """Deletes the checkpoints that builds have left, and returns their number."""
    entries = [each for each in rt.checkpoints.list() if (each.label or "").startswith(_LABEL)]
    for entry in entries:
        with contextlib.suppress(ss.NotFound):
            rt.checkpoints.delete(entry)
    return len(entries)


class Cache:
    """For one build. Without the scope `checkpoints`, each step is a layer and none is kept."""

    def __init__(self, rt: ss.Client, options: Mapping[str, Any], reuse: bool) -> None:
        self._rt = rt
        self._options = options
        self._temporary: list[ss.Image] = []
        self._entries: dict[str | None, Root] = {}  # by label
        try:
            listed = sorted(rt.checkpoints.list(), key=lambda each: each.created)
        except ss.Forbidden:
            self._has_checkpoints = False
        else:
            self._has_checkpoints = True
            if reuse:
                self._entries = {each.label: Root(checkpoint=each) for each in listed}

    def close(self) -> None:
        for image in self._temporary:
            with contextlib.suppress(ss.SandboxError):
                self._rt.images.delete(image)

    def find(self, key: str) -> Root | None:
        for restricted in (False, True):
            if root := self._entries.get(label_of(key, restricted, self._options)):
                return root._replace(restricted=restricted)
        return None

    def empty_root(self) -> Root:
        self._temporary.append(self._rt.images.create(_temporary_name()))
        return Root(self._temporary[-1])

    def claim(self, root: Root, workdir: str = "/") -> ss.Sandbox:
        start = {"image": root.image} if root.image else {"checkpoint": root.checkpoint}
        sandbox = self._rt.sandbox(
            **self._options, **start, pull="never", user="0:0", workdir=workdir
        )
        # A claim goes by the name, which another build may have taken since the key was made.
        if root.image and self._rt.images.get(root.image).id != root.image.id:
            sandbox.close()
            raise ss.Busy(f"the image {root.image.name} was replaced during the build: try again")
        return sandbox

    def save(self, key: str, sandbox: ss.Sandbox, start: Root, restricted: bool) -> Root:
        """`start` is what the sandbox was claimed with."""
        label = label_of(key, restricted, self._options)
        size = sandbox.usage().disk
        if start.checkpoint:
            size += start.checkpoint.size + start.checkpoint.files * _FILE_COST
        if self._has_checkpoints and size <= _LARGEST_CHECKPOINT:
            root = Root(checkpoint=sandbox.checkpoint(label))
        else:
            self._temporary.append(sandbox.commit(_temporary_name()))
            sandbox.close()
            root = Root(self._temporary[-1])
            if self._has_checkpoints:
                with self.claim(root) as unchanged:
                    root = Root(checkpoint=unchanged.checkpoint(label))
                self._rt.images.delete(self._temporary.pop())
        self._entries[label] = root
        return root._replace(restricted=restricted)


def _temporary_name() -> str:
    return f"localhost/statesandbox-build:{secrets.token_hex(8)}"
