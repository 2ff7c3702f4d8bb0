"""Copies files out of a sandbox to where Harbor will read and write them.

Harbor follows links in a trial's folder. A link from a sandbox, named `reward.txt` say, could
have it read or overwrite any file of the host's, so only links that lead downwards are kept.
"""

from __future__ import annotations

import asyncio
import logging
import os
import tempfile
from pathlib import Path

from statesandbox import aio


async def download(sandbox: aio.Sandbox, source: str, target: Path, log: logging.Logger) -> None:
    """Copies a file or a tree. A tree merges with the one at `target`."""
    target = target.resolve() if target.is_dir() else target
    # In the target's own file system, so that the files can be renamed into place.
    beside = target if target.is_dir() else target.parent
    beside.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=beside) as staging:
        staged = Path(staging, "copy")
        await sandbox.files.download(source, staged, user="0")
        if target.is_dir() and not staged.is_dir():
            raise NotADirectoryError(f"{source} is not a directory, and {target} is")
        await asyncio.to_thread(_merge, staged, target, log)


def _merge(staged: Path, target: Path, log: logging.Logger) -> None:
    if staged.is_symlink():
        link = staged.readlink()
        if link.is_absolute() or ".." in link.parts:
            log.warning("Left out %s: it is a link to %r, outside its folder", target, str(link))
            return
    is_tree = staged.is_dir() and not staged.is_symlink()
    if target.is_symlink() or (is_tree and target.is_file()):
        target.unlink()
    if is_tree:
        target.mkdir(exist_ok=True)
        for entry in staged.iterdir():
            _merge(entry, target / entry.name, log)
    elif target.is_dir():
        log.warning("Left out %s: the host has a directory of that name", target)
    else:
        os.replace(staged, target)
