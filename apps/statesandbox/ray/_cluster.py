"""One actor on each node, and claims that take the nodes in turn."""

from __future__ import annotations

import contextlib
import functools
import os
import random
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import statesandbox as ss

from ._link import Link, NodeLost, PortableCheckpoint
from ._node import PIECE, Node
from ._sandbox import RemoteSandbox

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")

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
        self._links: list[Link] = []
        self._closed = False
        self._turn = 0
        self.refresh()
        if self._links:
            return
        if resource is None or self._live_nodes():
            raise NodeLost("every Ray node was lost while its runtime was opening")
        raise ss.NotFound(f"no live Ray node has the resource {resource!r}")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Otherwise every task's copy would begin with the same node.
        self.__dict__.update(state, _turn=random.SystemRandom().getrandbits(32))

    @property
    def nodes(self) -> list[str]:
        """The ids of the nodes that claims go to."""
        return [link.node for link in self._links]

    def refresh(self) -> None:
        """Starts a runtime on each live node that has none, and forgets the dead nodes."""
        self._check_open()
        live = self._live_nodes()
        known = {link.node: link for link in self._links if link.node in live}
        fresh = [self._start(node) for node in live if node not in known]
        opening = [link.actor.open.remote(*self._runtime) for link in fresh]
        for link, pending in zip(fresh, opening):
            with contextlib.suppress(NodeLost):
                link.finish(pending)
                known[link.node] = link
        self._links = list(known.values())

    def _live_nodes(self) -> list[str]:
        return [
            node["NodeID"]
            for node in ray.nodes()  # type: ignore[no-untyped-call]
            if node["Alive"] and (self._resource is None or self._resource in node["Resources"])
        ]

    @staticmethod
    def _start(node: str) -> Link:
        here = NodeAffinitySchedulingStrategy(node, soft=False)
        actor = _Actor.options(num_cpus=0, max_concurrency=_CALLS_AT_ONCE, scheduling_strategy=here)
        return Link(node, actor.remote())

    def _check_open(self) -> None:
        if self._closed:
            raise ss.SandboxClosed("the cluster is closed")

    def _on_next_node(self, work: Callable[[Link], T]) -> T:
        """Does `work` on the node whose turn it is, or on the next that answers."""
        self._check_open()
        links = self._links
        self._turn += 1
        start = self._turn % max(len(links), 1)
        for link in links[start:] + links[:start]:
            try:
                return work(link)
            except NodeLost as error:
                if isinstance(error.__cause__, ray.exceptions.ActorDiedError):
                    self._links = [other for other in self._links if other is not link]
        raise NodeLost("every node of the cluster was lost: add one, and call refresh()")

    def sandbox(
        self, *, checkpoint: PortableCheckpoint | None = None, **options: Any
    ) -> RemoteSandbox:
        """Claims a sandbox. Paths and names in `options` are those of the node that it lands on."""

        def claim(link: Link) -> RemoteSandbox:
            start = {} if checkpoint is None else {"checkpoint": link.send(checkpoint)}
            return RemoteSandbox(link, link.call("claim", options | start), checkpoint)

        return self._on_next_node(claim)

    def import_(self, path: str | os.PathLike[str]) -> PortableCheckpoint:
        """Reads an exported checkpoint from a file here."""
        with open(path, "rb") as archive:
            pieces = tuple(map(ray.put, iter(functools.partial(archive.read, PIECE), b"")))
        saved = self._on_next_node(lambda link: link.call("adopt", list(pieces)))
        return PortableCheckpoint(saved.id, saved.digest, saved.label, pieces)

    def delete(self, checkpoint: PortableCheckpoint) -> None:
        """Removes a checkpoint from the nodes' stores. Ray's copy lasts while referenced."""
        self._on_every_node("delete", checkpoint.id)

    def _on_every_node(self, method: str, *args: Any) -> None:
        calls = [(link, getattr(link.actor, method).remote(*args)) for link in self._links]
        for link, pending in calls:
            with contextlib.suppress(NodeLost):
                link.finish(pending)

    def close(self) -> None:
        """Closes every sandbox, and ends the actors."""
        self._closed = True
        try:
            self._on_every_node("close")
        finally:
            for link in self._links:
                ray.kill(link.actor)
            self._links = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
