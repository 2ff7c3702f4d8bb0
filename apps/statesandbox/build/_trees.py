"""The two trees that files are copied from: the context on the host, and a sandbox's root.

Both are hostile. A tree's paths are relative to its root, which is "", and hold no link and no
"..": `resolve` follows those itself, as if the tree were all there is.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, Protocol

import statesandbox as ss

from ._patterns import IgnoreRules

CHUNK = 8 << 20
DEEPEST = 200
_MOST_LINKS = 40
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}
# Every sandbox has these, whatever its image.
_MACHINE_FILES = ("etc/hosts", "etc/hostname", "etc/resolv.conf")
KERNEL_DIRECTORIES = ("proc", "sys", "dev")


class Node(NamedTuple):
    kind: str  # "file", "directory" or "symlink"; in an archive also "hardlink"
    mode: int
    size: int = 0
    target: str = ""
    mtime: float | None = None
    uid: int = 0
    gid: int = 0
    link_id: object = None  # the same for hard links to one file
    version: object = None  # differs once the file has changed


class Tree(Protocol):
    title: str

    def describe(self, path: str) -> Node | None:
        """None if it is missing, or is of no kind that can be copied."""

    def names(self, path: str) -> list[str]: ...

    def read(self, path: str, node: Node) -> Iterator[bytes]: ...


def join(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory and name else directory or name


def resolve(tree: Tree, path: str) -> tuple[str, Node] | None:
    """Where `path` leads, and what is there."""
    here, links, pending = "", 0, path.split("/")[::-1]
    while pending:
        name = pending.pop()
        if name == "..":
            here = here.rpartition("/")[0]
        elif name not in ("", "."):
            node = tree.describe(join(here, name))
            if node is None:
                return None
            if node.kind != "symlink":
                here = join(here, name)
                continue
            if (links := links + 1) > _MOST_LINKS:
                raise ss.InvalidArgument(f"{path!r} leads through too many links")
            here = "" if node.target.startswith("/") else here
            pending += node.target.split("/")[::-1]
    node = tree.describe(here)
    return (here, node) if node else None


def _version(status: os.stat_result) -> object:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Context:
    """A directory on the host, less what `rules` ignore.

    Each call walks down from the root's descriptor and follows no link, so nothing that is swapped
    or moved meanwhile can lead it outside.
    """

    title = "the context, or .dockerignore excludes it"

    def __init__(self, path: str) -> None:
        try:
            self._root = os.open(path, os.O_PATH | os.O_DIRECTORY)
        except OSError as error:
            raise ss.InvalidArgument(f"the context {path!r}: {error.strerror}") from None
        self.rules = IgnoreRules()

    def close(self) -> None:
        os.close(self._root)

    @contextlib.contextmanager
    def _entry(self, path: str) -> Iterator[int]:
        """A descriptor that only names the entry, so a FIFO or a device is not opened."""
        if path.count("/") >= DEEPEST:
            raise ss.InvalidArgument(f"the context is more than {DEEPEST} directories deep")
        here = os.dup(self._root)
        try:
            for name in filter(None, path.split("/")):
                above, here = here, os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=here)
                os.close(above)
            yield here
        except OSError as error:
            error.filename = path
            raise
        finally:
            os.close(here)

    def describe(self, path: str) -> Node | None:
        try:
            with self._entry(path) as entry:
                status = os.fstat(entry)
                kind = _KINDS.get(stat.S_IFMT(status.st_mode))
                target = os.readlink("", dir_fd=entry) if kind == "symlink" else ""
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR):
                return None
            raise
        if not kind or (
            self.rules.ignores(path) and not (kind == "directory" and self._keeps_any(path))
        ):
            return None
        is_file = kind == "file"
        return Node(
            kind,
            stat.S_IMODE(status.st_mode),
            status.st_size if is_file else 0,
            target,
            status.st_mtime,
            link_id=(status.st_dev, status.st_ino) if is_file and status.st_nlink > 1 else None,
            version=_version(status),
        )

    def _keeps_any(self, path: str) -> bool:
        if not self.rules.may_keep_beneath(path):
            return False
        for name in self.names(path):  # noqa: SIM110, as a generator would deepen the recursion
            if self.describe(join(path, name)):
                return True
        return False

    def names(self, path: str) -> list[str]:
        with self._entry(path) as entry:
            listing = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=entry)
        try:
            return sorted(os.listdir(listing))
        finally:
            os.close(listing)

    @contextlib.contextmanager
    def open(self, path: str, node: Node) -> Iterator[BinaryIO]:
        """Fails unless the file is as `node` says, both before and after it is read."""

        def check(descriptor: int) -> None:
            if _version(os.fstat(descriptor)) != node.version:
                raise ss.Busy(f"{path!r} changed during the build: try again")

        with contextlib.ExitStack() as stack:
            with self._entry(path) as entry:
                check(entry)
                file = stack.enter_context(open(f"/proc/self/fd/{entry}", "rb"))
            yield file
            check(file.fileno())

    def read(self, path: str, node: Node) -> Iterator[bytes]:
        with self.open(path, node) as file:
            for offset in range(0, node.size, CHUNK):
                yield file.read(min(CHUNK, node.size - offset))


class SandboxTree:
    """The root of a sandbox in which nothing runs."""

    title = "the stage or image that --from names"

    def __init__(self, sandbox: ss.Sandbox) -> None:
        self._files = sandbox.files

    def describe(self, path: str) -> Node | None:
        if path in KERNEL_DIRECTORIES:
            return Node("directory", 0o755)
        if path.partition("/")[0] in KERNEL_DIRECTORIES or path in _MACHINE_FILES:
            return None
        try:
            found = self._files.metadata("/" + path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if found.type not in _KINDS.values():
            return None
        size = found.size if found.type == "file" else 0
        return Node(
            found.type,
            found.mode,
            size,
            found.target or "",
            found.mtime,
            found.uid,
            found.gid,
            found.link_id,
        )

    def names(self, path: str) -> list[str]:
        return (
            []
            if path in KERNEL_DIRECTORIES
            else [entry.name for entry in self._files.list("/" + path)]
        )

    def read(self, path: str, node: Node) -> Iterator[bytes]:
        for offset in range(0, node.size, CHUNK):
            yield self._files.read("/" + path, offset, CHUNK)
