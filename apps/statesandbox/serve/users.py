"""A sandbox's users, their homes, and the paths that start there."""

from __future__ import annotations

import contextlib
import posixpath

from statesandbox import aio

from .base_image import USER

_MOST_BYTES = 1 << 18


async def read_table(sandbox: aio.Sandbox, path: str) -> list[list[str]]:
    """The rows of /etc/passwd or /etc/group. A sandbox may have broken or removed it."""
    with contextlib.suppress(OSError, ValueError):
        text = (await sandbox.files.read(path, size=_MOST_BYTES)).decode(errors="replace")
        return [row for line in text.splitlines() if len(row := line.split(":")) >= 3]
    return []


class Users:
    def __init__(self, own: str, workdir: str, has_image: bool) -> None:
        self._own = own
        self._workdir = workdir
        self._has_image = has_image

    def choose(self, name: str | None) -> str | None:
        """The `user` of a call. Without an image the only user stands for the clients' `user`."""
        is_own = not name or name == self._own or (name == USER and not self._has_image)
        return None if is_own else name

    async def resolve(self, sandbox: aio.Sandbox, path: str, user: str | None) -> str:
        """An absolute path. A relative one starts at the workdir.

        If that is the home of the sandbox's own user, another user's paths start at their home.
        """
        start = self._workdir
        if path == "~" or path.startswith("~/"):
            start, path = await self._home(sandbox, user), path[2:]
        elif user and not path.startswith("/") and start == await self._home(sandbox, None):
            start = await self._home(sandbox, user)
        return posixpath.normpath(posixpath.join(start, path))

    async def _home(self, sandbox: aio.Sandbox, user: str | None) -> str:
        name = (user or self._own).partition(":")[0]
        rows = await read_table(sandbox, "/etc/passwd")
        homes = (row[5] for row in rows if name in (row[0], row[2]) and len(row) > 5)
        return posixpath.join("/", next(homes, "/"))
