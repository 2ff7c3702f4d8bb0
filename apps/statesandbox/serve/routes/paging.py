"""Listings that come in pages."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable
from typing import TypeVar

import pydantic

from ..call import Call
from ..errors import Refusal
from ..wire import Message

T = TypeVar("T")
Rank = tuple[float, str]

_RANK = pydantic.TypeAdapter(Rank)


class Page(Message):
    limit: int = pydantic.Field(100, ge=1, le=1000)
    next_token: str | None = None


async def answer_page(
    call: Call,
    page: Page,
    items: Iterable[T],
    rank: Callable[[T], Rank],
    show: Callable[[T], object],
) -> None:
    """The token is the last item's rank, so items that come or go shift no others."""
    ordered = sorted(items, key=rank)
    if page.next_token:
        try:
            last = _RANK.validate_json(base64.urlsafe_b64decode(page.next_token))
        except ValueError:
            raise Refusal(400, "nextToken: it is not one that this server gave") from None
        ordered = [item for item in ordered if rank(item) > last]
    headers = {}
    if len(ordered) > page.limit:
        token = _RANK.dump_json(rank(ordered[page.limit - 1]))
        headers["x_next_token"] = base64.urlsafe_b64encode(token).decode()
    await call.answer([show(item) for item in ordered[: page.limit]], 200, **headers)
