"""Calls to a node's actor, and checkpoints that outlive the node."""

from __future__ import annotations

import dataclasses
import os
import tempfile
from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError

import statesandbox as ss


class NodeLost(ss.SandboxClosed):
    """The sandbox's node has died, or cannot be reached. Resume from a checkpoint."""


@dataclasses.dataclass(frozen=True)
class PortableCheckpoint:
    """An exported checkpoint in Ray's object store, owned by the process that asked for it."""

    id: str
    digest: str
    label: str | None
    _pieces: tuple[Any, ...] = dataclasses.field(repr=False, compare=False)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes it to a file here, for `Cluster.import_` or `Runtime.checkpoints.import_`."""
        directory = os.path.dirname(os.path.abspath(path))
        with tempfile.TemporaryDirectory(dir=directory, prefix=".statesandbox-") as scratch:
            with open(os.path.join(scratch, "checkpoint"), "wb") as archive:
                for piece in self._pieces:
                    archive.write(ray.get(piece))
                archive.flush()
                os.fsync(archive.fileno())
            os.replace(archive.name, path)


@dataclasses.dataclass(frozen=True)
class Link:
    """The way to one node."""

    node: str
    actor: Any

    def call(self, method: str, *args: Any) -> Any:
        return self.finish(getattr(self.actor, method).remote(*args))

    def finish(self, pending: Any) -> Any:
        """Waits for a call, and raises what the library raised there, not Ray's wrapper of it."""
        try:
            return ray.get(pending)
        except RayTaskError as error:
            raise error.cause from None
        except RayActorError as error:
            raise NodeLost(f"Ray node {self.node} was lost") from error
        except KeyboardInterrupt:
            ray.cancel(pending)
            raise

    def send(self, checkpoint: PortableCheckpoint) -> str:
        """Makes sure that the node has `checkpoint`, and gives its id there."""
        if not isinstance(checkpoint, PortableCheckpoint):
            raise ss.InvalidArgument(
                f"a cluster takes what checkpoint() or import_() gave, not {checkpoint!r}"
            )
        # In a list, references travel as they are: a node that has it fetches nothing.
        return str(self.call("store", checkpoint.id, list(checkpoint._pieces)))

    def fetch(self, saved: ss.Checkpoint) -> PortableCheckpoint:
        try:
            # What an actor returns stays on its node, and would be lost with it: put a copy here.
            pieces = tuple(
                ray.put(self.call("read_export", saved.id, index))
                for index in range(self.call("start_export", saved.id))
            )
        finally:
            self.actor.end_export.remote(saved.id)
        return PortableCheckpoint(saved.id, saved.digest, saved.label, pieces)
