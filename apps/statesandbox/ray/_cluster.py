"""One actor on each node, and claims that take the nodes in turn."""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import statesandbox as ss

from ._images import ClusterImages
from ._link import Link, NodeLost
from ._node import Node
from ._portable import Part, PortableCheckpoint
from ._roster import Roster, on_each
from ._sandbox import RemoteSandbox
from ._split import split_checkpoint

if TYPE_CHECKING:
    from typing_extensions import Self

_Actor: Any = ray.remote(Node)

# A call mostly waits for its command, so the runtime's own limits are the ones that should bind.
_CALLS_AT_ONCE = 100_000


class Cluster:
    """A runtime on each node of the Ray cluster that this process has joined.

    Pass it to tasks and actors to claim from there. The runtimes last until it is closed, or the
    process that made it ends. `resource` keeps it to the nodes that have that Ray resource.
    """

    def __init__(
        self,
        state_dir: str | os.PathLike[str] | None = None,
        config: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        *,
        resource: str | None = None,
    ) -> None:
        if not ray.is_initialized():
            raise ss.InvalidArgument("call ray.init() before making a Cluster")
        self._runtime = (state_dir, config)
        self._resource = resource
        self._id = uuid.uuid4().hex
        self._roster = Roster()
        self.images = ClusterImages(self._roster)
        self.refresh()
        if self._roster.links:
            return
        if resource is None or self._live_nodes():
            raise NodeLost("every Ray node was lost while its runtime was opening")
        raise ss.NotFound(f"no live Ray node has the resource {resource!r}")

    @property
    def nodes(self) -> list[str]:
        """The ids of the nodes that claims go to."""
        return [link.node for link in self._roster.links]

    def refresh(self) -> None:
        """Starts a runtime on each live node that has none, and forgets the dead nodes."""
        self._roster.check_open()
        live = self._live_nodes()
        known = {link.node: link for link in self._roster.links if link.node in live}
        fresh = [self._start(node) for node in live if node not in known]
        known.update((link.node, link) for link, _ in on_each(fresh, "open", *self._runtime))
        self._roster.links = list(known.values())

    def _live_nodes(self) -> list[str]:
        return [
            node["NodeID"]
            for node in ray.nodes()  # type: ignore[no-untyped-call]
            if node["Alive"] and (self._resource is None or self._resource in node["Resources"])
        ]

    def _start(self, node: str) -> Link:
        here = NodeAffinitySchedulingStrategy(node, soft=False)
        actor = _Actor.options(num_cpus=0, max_concurrency=_CALLS_AT_ONCE, scheduling_strategy=here)
        return Link(self._id, node, actor.remote())

    def sandbox(
        self, *, checkpoint: PortableCheckpoint | None = None, **options: Any
    ) -> RemoteSandbox:
        """Claims a sandbox. Paths and workspaces in `options` belong to the node that it gets."""

        def claim(link: Link) -> RemoteSandbox:
            if options.get("pull") != "always":
                self.images._bring(link, options.get("image"))
            start = {} if checkpoint is None else {"checkpoint": link.send(checkpoint)}
            return RemoteSandbox(link, link.call("claim", options | start), checkpoint, self.images)

        return self._roster.on_next(claim)

    def import_(self, path: str | os.PathLike[str]) -> PortableCheckpoint:
        """Reads an exported checkpoint from a file here. Import its image first, if it has one."""
        with open(path, "rb") as bundle:
            parts = tuple(map(Part.put, split_checkpoint(bundle)))
        saved = self._roster.on_next(lambda link: link.call("adopt", parts))
        image = None if saved.image_id is None else self.images._fetch(saved.image_id)
        return PortableCheckpoint(saved.id, saved.digest, saved.label, saved.image_id, parts, image)

    def delete(self, checkpoint: PortableCheckpoint) -> None:
        """Removes a checkpoint from the nodes' stores. Ray's copy lasts while referenced."""
        on_each(self._roster.links, "delete", checkpoint.id)

    def close(self) -> None:
        """Closes every sandbox, and ends the actors."""
        self._roster.closed = True
        try:
            on_each(self._roster.links, "close")
        finally:
            for link in self._roster.links:
                ray.kill(link.actor)
            self._roster.links = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
