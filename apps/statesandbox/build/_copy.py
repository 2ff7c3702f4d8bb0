"""Writes what COPY, ADD and WORKDIR make into a sandbox.

It uses only file calls, so the image needs no programs, and a link can lead only where it would
for a command in that sandbox.
"""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Iterable

import statesandbox as ss

from ._archives import members
from ._modes import changed_mode
from ._sources import Source
from ._steps import Copy, MakeDirectory
from ._trees import KERNEL_DIRECTORIES, Context, Node, SandboxTree, Tree, join, resolve

Owner = tuple[int, int]

_LARGEST_ACCOUNTS = 4 << 20
_LATEST = 9e9


def make_directory(sandbox: ss.Sandbox, action: MakeDirectory) -> None:
    owner = None
    # A USER may come before the RUN that adds it.
    with contextlib.suppress(ss.InvalidArgument):
        owner = _find_owner(sandbox, action.user)
    _Writer(sandbox, owner).make_directories(action.path)


def copy(sandbox: ss.Sandbox, action: Copy, tree: Tree, sources: list[Source]) -> None:
    writer = _Writer(sandbox, _find_owner(sandbox, action.chown), action.chmod)
    top = action.destination.rstrip("/")
    found = resolve(SandboxTree(sandbox), top)
    is_directory = top != action.destination or (found and found[1].kind == "directory")

    def put_file(name: str, node: Node, content: Iterable[bytes]) -> None:
        if is_directory:
            writer.put(f"{top}/{name}", node, content)
        elif len(sources) + len(action.heredocs) > 1:
            raise ss.InvalidArgument("with several sources, the destination must end with a /")
        else:
            writer.put("/" + found[0] if found else top, node, content)

    def unpack(source: Source) -> bool:
        if not action.unpack or not isinstance(tree, Context):
            return False
        with tree.open(source.path, source.node) as file:
            entries = members(file, source.name)
            if entries is None:
                return False
            writer.make_directories(top)
            for path, node, content in entries:
                if node.kind == "hardlink":
                    node = node._replace(target=f"{top}/{node.target}")
                if path:
                    writer.put(f"{top}/{path}", node, content)
        return True

    for source in sources:
        writer.first_names.clear()  # this source may replace the files that they name
        if source.node.kind == "directory":
            writer.make_directories(top)
            for path, node in source.beneath:
                writer.put(f"{top}/{path}", node, tree.read(join(source.path, path), node))
        elif not unpack(source):
            put_file(source.name, source.node, tree.read(source.path, source.node))
    for name, text in action.heredocs:
        content = [text.encode("utf-8", "surrogateescape")]
        put_file(posixpath.basename(name), Node("file", 0o644), content)
    writer.finish()


def _find_owner(sandbox: ss.Sandbox, spec: str) -> Owner | None:
    """Without a group, a name has its own, and a number has the group of the same number."""

    def look_up(name: str, file: str, fields: slice) -> list[int]:
        if name == "root" or (name.isdecimal() and len(name) < 10):
            return [0 if name == "root" else int(name)] * 2
        with contextlib.suppress(FileNotFoundError, ValueError):
            text = sandbox.files.read(file, size=_LARGEST_ACCOUNTS).decode("utf-8", "replace")
            for row in (line.split(":") for line in text.split("\n")):
                if row[0] == name and len(row) >= fields.stop:
                    return [int(number) for number in row[fields]]
        raise ss.InvalidArgument(f"--chown: {name!r} is not in the image's {file}")

    if not spec:
        return None
    user, _, group = spec.partition(":")
    uid, gid = look_up(user or "0", "/etc/passwd", slice(2, 4))
    return uid, look_up(group, "/etc/group", slice(2, 3))[0] if group else gid


class _Writer:
    """Paths are absolute, with "" for the root."""

    def __init__(self, sandbox: ss.Sandbox, owner: Owner | None, chmod: str = "") -> None:
        self._files = sandbox.files
        self._root = SandboxTree(sandbox)
        self._owner = owner
        self._chmod = chmod
        self._known = {""}  # directories, and links to them
        self._directories: dict[str, Node] = {}  # their times are set once they are full
        self.first_names: dict[object, str] = {}  # of hard-linked files, by `link_id`

    def make_directories(self, path: str) -> None:
        missing = []
        while path not in self._known and not self._files.exists(path):
            missing.append(path)
            path = path.rpartition("/")[0]
        if path not in self._known:
            self._files.mkdir(path)  # fails for a file, and makes what a dangling link names
        self._known.update(missing, [path])
        uid, gid = self._owner or (0, 0)
        for each in reversed(missing):
            self._files.mkdir(each)
            self._files.set_metadata(each, mode=0o755, uid=uid, gid=gid)

    def put(self, path: str, node: Node, content: Iterable[bytes]) -> None:
        """Replaces what is at `path`, but merges a directory with one that is there."""
        self.make_directories(path.rpartition("/")[0])
        if node.kind == "directory":
            return self._put_directory(path, node)
        first = self.first_names.setdefault(node.link_id, path) if node.link_id else path
        if node.kind == "hardlink" and node.target == path:
            return None
        self._clear(path)
        if node.kind == "hardlink" or first != path:
            return self._files.link(path, node.target if first == path else first, hard=True)
        if node.kind == "symlink":
            self._files.link(path, node.target)
        else:
            chunks = iter(content)
            self._files.write(path, next(chunks, b""))
            for data in chunks:
                self._files.write(path, data, append=True)
        return self._set_metadata(path, node)

    def finish(self) -> None:
        for path, node in self._directories.items():
            self._set_metadata(path, node)

    def _put_directory(self, path: str, node: Node) -> None:
        if path.lstrip("/") in KERNEL_DIRECTORIES:
            return
        present = self._files.stat(path).type if self._files.exists(path) else None
        if present == "symlink":
            found = resolve(self._root, path)
            if found and found[1].kind == "directory":
                return  # as /bin is, where it leads to /usr/bin
        if present != "directory":
            self._clear(path)
            self._files.mkdir(path)
        self._known.add(path)
        self._directories[path] = node

    def _clear(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._files.remove(path)
        self._known.discard(path)
        self._directories.pop(path, None)

    def _set_metadata(self, path: str, node: Node) -> None:
        uid, gid = self._owner or (node.uid, node.gid)
        mode = changed_mode(node.mode, self._chmod, node.kind == "directory")
        mtime = node.mtime if node.mtime is not None and 0 <= node.mtime <= _LATEST else None
        self._files.set_metadata(path, mode=mode, uid=uid, gid=gid, mtime=mtime)
