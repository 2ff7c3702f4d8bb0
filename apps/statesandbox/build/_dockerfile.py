"""Finds and reads a context's Dockerfile and .dockerignore."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

import statesandbox as ss

from ._patterns import IgnoreRules
from ._syntax import LARGEST_FILE, decode
from ._trees import Context, resolve

_DEFAULT_NAMES = ("Dockerfile", "dockerfile", "Containerfile")


def read_dockerfile(context: Context, root: str, given: str | None) -> str:
    """Also gives `context`, which is at `root`, its rules for what to ignore."""
    with contextlib.ExitStack() as stack:
        tree, names = context, _DEFAULT_NAMES if given is None else (given,)
        if given is not None and os.path.isabs(given):
            inside = _path_inside(root, given)
            if inside is None:
                # The caller chose this file, so its own links are the caller's too.
                folder, inside = os.path.split(os.path.realpath(given))
                tree = stack.enter_context(contextlib.closing(Context(folder)))
            names = (inside,)
        elif given is not None and os.path.normpath(given).split("/")[0] == "..":
            raise ss.InvalidArgument(
                f"dockerfile: {given!r} is outside the context: give an absolute path"
            )
        for name in names:
            if (text := _read(tree, name)) is not None:
                rules = _read(tree, f"{name}.dockerignore")
                context.rules = IgnoreRules(
                    _read(context, ".dockerignore") or "" if rules is None else rules
                )
                return text
    raise ss.NotFound(
        f"there is no file {given or 'Dockerfile'!r} for the context {root!r}; "
        "a link that leads out of it is not followed"
    )


def _path_inside(root: str, path: str) -> str | None:
    for parent in reversed(Path(path).parents):
        with contextlib.suppress(OSError):
            if parent.samefile(root):
                inside = os.path.relpath(path, parent)
                return None if inside.split("/")[0] == ".." else inside
    return None


def _read(tree: Context, name: str) -> str | None:
    found = resolve(tree, name)
    if found is None or found[1].kind != "file":
        return None
    if found[1].size > LARGEST_FILE:
        raise ss.InvalidArgument(f"{name} is larger than {LARGEST_FILE >> 20} MiB")
    return decode(b"".join(tree.read(*found)))
