"""Checkpoints, and their images, as parts in Ray's object store, where they outlive a node."""

from __future__ import annotations

import dataclasses
import os
import tempfile
import uuid
from collections.abc import Iterable
from typing import Any

import ray

import statesandbox as ss

from ._split import key_of

_THIS_PROCESS = uuid.uuid4().hex


def _mode() -> object:
    return getattr(ray.get_runtime_context().worker, "mode", None)  # Ray Client has none


def _driver() -> str:
    return f"driver of job {ray.get_runtime_context().get_job_id()}"


def lasting_owners() -> set[str]:
    """The processes whose objects last for as long as this one runs.

    Ray drops an object when its owner dies, so a new checkpoint may share only their parts. A job's
    workers end with its driver, except for detached actors, which are reached by name.
    """
    mode = _mode()
    if mode == ray.SCRIPT_MODE or (
        mode == ray.WORKER_MODE and not ray.get_runtime_context().get_actor_name()
    ):
        return {_THIS_PROCESS, _driver()}
    return {_THIS_PROCESS}


@dataclasses.dataclass(frozen=True)
class Part:
    """A stretch of an export. Equal bytes have an equal `key`."""

    key: bytes
    reference: Any
    owner: str

    @classmethod
    def put(cls, data: bytes) -> Part:
        owner = _driver() if _mode() == ray.SCRIPT_MODE else _THIS_PROCESS
        return cls(key_of(data), ray.put(data), owner)


def write_whole(path: str | os.PathLike[str], contents: Iterable[bytes]) -> None:
    """If it fails, an earlier file at `path` stays as it was."""
    directory = os.path.dirname(os.path.abspath(path))
    with tempfile.TemporaryDirectory(dir=directory, prefix=".statesandbox-") as scratch:
        with open(os.path.join(scratch, "export"), "wb") as archive:
            archive.writelines(contents)
            archive.flush()
            os.fsync(archive.fileno())
        os.replace(archive.name, path)


@dataclasses.dataclass(frozen=True)
class PortableImage:
    id: str
    name: str
    parts: tuple[Part, ...]


@dataclasses.dataclass(frozen=True)
class PortableCheckpoint:
    """An exported checkpoint in Ray's object store, which lasts while the caller's process does."""

    id: str
    digest: str
    label: str | None
    image_id: str | None
    _parts: tuple[Part, ...] = dataclasses.field(repr=False, compare=False)
    _image: PortableImage | None = dataclasses.field(repr=False, compare=False)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes it to a file here, for `Cluster.import_` or `Runtime.checkpoints.import_`."""
        write_whole(path, (ray.get(part.reference) for part in self._parts))

    def export_image(self, path: str | os.PathLike[str]) -> None:
        """Writes its image to a file here, as an OCI archive."""
        if self._image is None:
            raise ss.NotFound(f"checkpoint {self.id} holds no image")
        write_whole(path, (ray.get(part.reference) for part in self._image.parts))
