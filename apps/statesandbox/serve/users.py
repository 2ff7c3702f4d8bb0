"""A sandbox's users, their homes, and the paths that start there."""

from __future__ import annotations

import contextlib
import posixpath
import re
from typing import Any

from statesandbox import aio

from .base_image import USER

_MOST_BYTES = 1 << 18


async def read_table(sandbox: aio.Sandbox, path: str) -> list[list[str]]:
    """The rows of /etc/passwd or /etc/group. A sandbox may have broken or removed it."""
    with contextlib.suppress(OSError, ValueError):
        text = (await sandbox.files.read(path, size=_MOST_BYTES)).decode(errors="replace")
        return [row for line in text.splitlines() if len(row := line.split(":")) >= 3]
    return []


async def _is_missing(sandbox: aio.Sandbox, path: str, user: str | None) -> bool:
    """A link that leads nowhere is not."""
    try:
        await sandbox.files.stat(path, user=user)
    except FileNotFoundError:
        return True
    return False


class Users:
    """`sandbox` is the operator's handle, since a key without `files` needs homes too."""

    def __init__(self, sandbox: aio.Sandbox, options: dict[str, Any]) -> None:
        self._sandbox = sandbox
        self._own: str = options["user"]
        self._workdir: str = options["workdir"]
        self._has_image = bool(options["image"])

    def choose(self, name: str | None) -> str | None:
        """The `user` of a call. Without an image the only user stands for the clients' `user`."""
        is_own = not name or name == self._own or (name == USER and not self._has_image)
        return None if is_own else name

    async def resolve(self, path: str, user: str | None) -> str:
        """An absolute path. A relative one starts at the workdir.

        If that is the home of the sandbox's own user, another user's paths start at their home.
        """
        start = self._workdir
        if path == "~" or path.startswith("~/"):
            start, path = await self._home(user), path[2:]
        elif user and not path.startswith("/") and start == await self._home(None):
            start = await self._home(user)
        return posixpath.normpath(posixpath.join(start, path))

    async def make_as_root(
        self, sandbox: aio.Sandbox, path: str, user: str | None, is_file: bool
    ) -> bool:
        """Makes a new directory or empty file, and its parents, where `user` may not, as theirs.

        E2B does so, and clients rely on it. Gives False, having made nothing, if the path exists.
        """
        row = await self._row(user) if self._has_image else None
        if row is None or not all(re.fullmatch("[0-9]{1,5}", id) for id in row[2:4]):
            return False
        missing = []
        while path != "/" and await _is_missing(sandbox, path, user):
            missing.append(path)
            path = posixpath.dirname(path)
        # A link of the user's could lead what a client means for the home into /etc.
        while path != "/":
            found = await sandbox.files.metadata(path, user=user)
            if found.target is not None and found.uid != 0:
                return False
            path = posixpath.dirname(path)
        for each in reversed(missing):
            if is_file and each == missing[0]:
                await sandbox.files.write(each, b"", append=True, user=0)
            else:
                await sandbox.files.mkdir(each, user=0)
            await sandbox.files.set_metadata(each, uid=int(row[2]), gid=int(row[3]), user=0)
        return bool(missing)

    async def _row(self, user: str | None) -> list[str] | None:
        name = (user or self._own).partition(":")[0]
        rows = await read_table(self._sandbox, "/etc/passwd")
        return next((row for row in rows if name in (row[0], row[2]) and len(row) > 5), None)

    async def _home(self, user: str | None) -> str:
        row = await self._row(user)
        return posixpath.join("/", row[5] if row else "")
