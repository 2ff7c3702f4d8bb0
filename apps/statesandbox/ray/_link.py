"""Calls to a node's actor, and copies of checkpoints to and from it."""

from __future__ import annotations

import contextlib
import dataclasses
import uuid
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import ray
from ray.exceptions import RayActorError, RayTaskError

import statesandbox as ss

from ._portable import Part, PortableCheckpoint, PortableImage, lasting_owners

Kind = Literal["checkpoints", "images"]
"""The group of a runtime's methods that exports a thing."""

# What this process has put into the object store, and still refers to. Each key starts with a
# cluster's id, since objects do not survive ray.shutdown().
_parts: weakref.WeakValueDictionary[tuple[str, bytes], Part] = weakref.WeakValueDictionary()
_images: weakref.WeakValueDictionary[tuple[str, str], PortableImage] = weakref.WeakValueDictionary()


class NodeLost(ss.SandboxClosed):
    """The sandbox's node has died, or cannot be reached. Resume from a checkpoint."""


def batches(keys: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    """A few parts at a time, so that no process holds a whole export."""
    return (keys[at : at + 8] for at in range(0, len(keys), 8))


@dataclasses.dataclass(frozen=True)
class Offer:
    """An export that a node holds open. `keys` are those of its parts, in order."""

    actor: Any
    ticket: str
    keys: list[bytes]

    def request(self, keys: Sequence[bytes]) -> Any:
        return self.actor.read_offer.remote(self.ticket, keys)


@dataclasses.dataclass(frozen=True)
class Link:
    """The way to one node."""

    cluster: str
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

    @contextlib.contextmanager
    def offer(self, kind: Kind, id: str) -> Iterator[Offer]:
        ticket = uuid.uuid4().hex
        try:
            yield Offer(self.actor, ticket, self.call("offer", ticket, kind, id))
        finally:
            self.actor.withdraw_offer.remote(ticket)

    def send(self, checkpoint: PortableCheckpoint) -> str:
        """Makes sure that the node has `checkpoint` and its image, and gives its id there."""
        if not isinstance(checkpoint, PortableCheckpoint):
            raise ss.InvalidArgument(
                f"a cluster takes what checkpoint() or import_() gave, not {checkpoint!r}"
            )
        # References travel as they are, and the node fetches those that it needs.
        return str(self.call("stored_as", checkpoint.id) or self.call("store", checkpoint))

    def fetch(self, saved: ss.Checkpoint, earlier: PortableCheckpoint | None) -> PortableCheckpoint:
        """Copies it off the node, less the parts that `earlier` or this process has already."""
        parts = self._fetch_parts("checkpoints", saved.id, earlier._parts if earlier else ())
        image = None
        if saved.image_id is not None:
            image = self.fetch_image(saved.image_id, earlier._image if earlier else None)
        return PortableCheckpoint(saved.id, saved.digest, saved.label, saved.image_id, parts, image)

    def fetch_image(self, id: str, earlier: PortableImage | None = None) -> PortableImage:
        if earlier and earlier.id == id and {p.owner for p in earlier.parts} <= lasting_owners():
            return earlier
        image = _images.get((self.cluster, id))
        if image is None:
            parts = self._fetch_parts("images", id, earlier.parts if earlier else ())
            name = self.call("find_image", id).name
            image = _images[self.cluster, id] = PortableImage(id, name, parts)
        return image

    def _fetch_parts(self, kind: Kind, id: str, earlier: Sequence[Part]) -> tuple[Part, ...]:
        owners = lasting_owners()
        shared = {part.key: part for part in earlier if part.owner in owners}
        with self.offer(kind, id) as offer:
            found = {key: shared.get(key) or _parts.get((self.cluster, key)) for key in offer.keys}
            parts = {key: part for key, part in found.items() if part}
            for batch in batches([key for key in found if key not in parts]):
                # What an actor returns stays on its node, and would be lost with it: put it here.
                for key, data in zip(batch, self.finish(offer.request(batch))):
                    parts[key] = _parts[self.cluster, key] = Part.put(data)
        return tuple(parts[key] for key in offer.keys)
