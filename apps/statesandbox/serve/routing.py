"""The table of routes, which each module in `routes` has a part of."""

from __future__ import annotations

import dataclasses
from collections.abc import Awaitable, Callable

from .call import Call

Step = Callable[[Call], Awaitable[None]]


@dataclasses.dataclass(frozen=True)
class Route:
    method: str
    path: str
    access: Step
    scopes: tuple[str, ...]
    handler: Step


class Routes(list[Route]):
    """Routes that are authenticated in one way. The key must have the `scopes`."""

    def __init__(self, access: Step, *scopes: str) -> None:
        super().__init__()
        self._access = access
        self._scopes = scopes

    def add(self, method: str, *paths: str, access: Step | None = None) -> Callable[[Step], Step]:
        def register(handler: Step) -> Step:
            for path in paths:
                self.append(Route(method, path, access or self._access, self._scopes, handler))
            return handler

        return register
