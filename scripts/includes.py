"""Checks that includes point one way, from the C ABI down to the base layer."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')

_LINK = {"link", "loop", "wire", "isolation", "base"}
_VOLUMES = {"volumes", "limits", "store", "image", *_LINK}
_CONFIG = {"config", "pool", "net", "control", *_VOLUMES}
_INSTANCE = {"instance", "session", "exec", "files", *_CONFIG}
_RUNTIME = {"runtime", *_INSTANCE}

# The folders that each folder may include, besides itself. "sandbox" is the public headers'.
ALLOWED: dict[str, set[str]] = {
    "src/base": set(),
    "src/wire": {"base"},
    "src/isolation": {"base"},
    "src/store": {"base"},
    "src/image": {"store", "base"},
    "src/control": {"base"},
    "src/loop": {"base"},
    "src/helper": {"wire", "isolation", "base"},
    "src/link": _LINK,
    "src/pool": _LINK,
    "src/exec": _LINK,
    "src/files": _LINK,
    "src/session": {"exec", *_LINK},
    "src/limits": _LINK,
    "src/net": _LINK,
    "src/volumes": _VOLUMES,
    "src/config": _CONFIG,
    "src/instance": _INSTANCE,
    "src/runtime": _RUNTIME,
    "capi": {"sandbox", *_RUNTIME},
    "include/sandbox": set(),
    "bindings": {"sandbox"},
    "examples": {"sandbox"},
}


def included_file(root: Path, source: Path, target: str) -> Path | None:
    """The project's file that an include names, or None for a system header."""
    starts = (source.parent, root / "src", root / "include", root, root / "tests")
    return next((start / target for start in starts if (start / target).is_file()), None)


def included_folder(root: Path, source: Path, target: str) -> str | None:
    """The project's folder that an include lands in, or None for a system header."""
    if file := included_file(root, source, target):
        parts = Path(os.path.relpath(file, root)).parts
        return parts[1] if parts[0] in ("src", "include") else parts[0]
    return None


def violations(root: Path) -> Iterator[str]:
    for folder in sorted(root.glob("src/*/")):
        if folder.is_dir() and f"src/{folder.name}" not in ALLOWED:
            yield f"src/{folder.name}: give this folder its place in scripts/includes.py"
    for owner, allowed in ALLOWED.items():
        for source in sorted((root / owner).rglob("*")):
            if source.suffix not in (".c", ".h", ".cpp", ".hpp"):
                continue
            for number, line in enumerate(source.read_text().splitlines(), 1):
                if include := INCLUDE.match(line):
                    found = included_folder(root, source, include[1])
                    if found not in {None, Path(owner).name, *allowed}:
                        yield f"{source.relative_to(root)}:{number}: may not include {found}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path.cwd())) or None)
