"""The nodes that a cluster uses, and how a call finds one that answers."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import ray

import statesandbox as ss

from ._link import Link, NodeLost

T = TypeVar("T")


def on_each(links: Sequence[Link], method: str, *args: Any) -> list[tuple[Link, Any]]:
    """Calls them all at once, and gives the answers of those that are not lost."""
    calls = [(link, getattr(link.actor, method).remote(*args)) for link in links]
    answers = []
    for link, pending in calls:
        with contextlib.suppress(NodeLost):
            answers.append((link, link.finish(pending)))
    return answers


class Roster:
    def __init__(self) -> None:
        self.links: list[Link] = []
        self.closed = False
        self._turn = 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Otherwise every task's copy would begin with the same node.
        self.__dict__.update(state, _turn=random.SystemRandom().getrandbits(32))

    def check_open(self) -> None:
        if self.closed:
            raise ss.SandboxClosed("the cluster is closed")

    def on_next(self, work: Callable[[Link], T]) -> T:
        """Does `work` on the node whose turn it is, or on the next that answers."""
        self.check_open()
        links = self.links
        self._turn += 1
        start = self._turn % max(len(links), 1)
        for link in links[start:] + links[:start]:
            try:
                return work(link)
            except NodeLost as error:
                if isinstance(error.__cause__, ray.exceptions.ActorDiedError):
                    self.links = [other for other in self.links if other is not link]
        raise NodeLost("every node of the cluster was lost: add one, and call refresh()")
