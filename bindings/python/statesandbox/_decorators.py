"""Marks the plans that `Blocking` and `Awaiting` make into methods, and types those methods."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec

    from ._loop import Awaiting, Opening
    from ._plans import Blocking, Plan

    T = TypeVar("T")
    P = ParamSpec("P")

    class operation(Generic[P, T]):
        """Marks a plan. To a type checker, it is whichever method the class makes of the plan."""

        def __init__(self, plan: Callable[Concatenate[Any, P], Plan[T]]) -> None: ...
        @overload
        def __get__(self, of: Blocking, owner: object) -> Callable[P, T]: ...
        @overload
        def __get__(self, of: Awaiting, owner: object) -> Callable[P, Coroutine[Any, Any, T]]: ...
        def __get__(self, of: object, owner: object) -> Any: ...

    class opener(Generic[P, T]):
        """The same, for a plan whose value can be closed: `async with` takes its call directly."""

        def __init__(self, plan: Callable[Concatenate[Any, P], Plan[T]]) -> None: ...
        @overload
        def __get__(self, of: Blocking, owner: object) -> Callable[P, T]: ...
        @overload
        def __get__(self, of: Awaiting, owner: object) -> Callable[P, Opening[T]]: ...
        def __get__(self, of: object, owner: object) -> Any: ...

else:

    def operation(plan):
        plan.is_plan = True
        return plan

    def opener(plan):
        plan.opens = True
        return operation(plan)
