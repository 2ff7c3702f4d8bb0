"""A sandbox on some node, as its caller sees it. Arguments are those of the local classes."""

from __future__ import annotations

import builtins
import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Union, cast

import statesandbox as ss

from ._images import ClusterImages
from ._link import Link, NodeLost
from ._portable import PortableCheckpoint

if TYPE_CHECKING:
    from typing_extensions import Self

_User = Union[str, int, None]


class _Remote:
    def __init__(self, link: Link, sandbox: str) -> None:
        self._link = link
        self._sandbox = sandbox

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return self._link.call("call", self._sandbox, method, args, kwargs)


def _without_callbacks(options: dict[str, Any]) -> dict[str, Any]:
    # Ray would send a copy of the function, and the caller would never see it run.
    for name, value in options.items():
        if callable(value):
            raise ss.Unsupported(f"{name} cannot be called from another node")
    return options


class RemoteFiles(_Remote):
    """As `Sandbox.files`, less `watch` and the calls that take a host path."""

    def write(
        self, path: str, data: str | bytes, mode: int | None = None, *, user: _User = None
    ) -> None:
        self._call("files.write", path, data, mode=mode, user=user)

    def read(
        self, path: str, offset: int = 0, size: int | None = None, *, user: _User = None
    ) -> bytes:
        return cast(bytes, self._call("files.read", path, offset=offset, size=size, user=user))

    def read_text(self, path: str, *, user: _User = None) -> str:
        return cast(str, self._call("files.read_text", path, user=user))

    def list(self, path: str = ".", *, user: _User = None) -> builtins.list[ss.Entry]:
        return cast("builtins.list[ss.Entry]", self._call("files.list", path, user=user))

    def stat(self, path: str, *, user: _User = None) -> ss.Entry:
        return cast(ss.Entry, self._call("files.stat", path, user=user))

    def exists(self, path: str, *, user: _User = None) -> bool:
        return cast(bool, self._call("files.exists", path, user=user))

    def mkdir(self, path: str, *, user: _User = None) -> None:
        self._call("files.mkdir", path, user=user)

    def remove(self, path: str, recursive: bool = False, *, user: _User = None) -> None:
        self._call("files.remove", path, recursive=recursive, user=user)

    def rename(self, old: str, new: str, *, user: _User = None) -> None:
        self._call("files.rename", old, new, user=user)


class RemoteShell(_Remote):
    """A shell that keeps its directory, variables and functions."""

    def __init__(self, link: Link, sandbox: str, user: _User = None) -> None:
        super().__init__(link, sandbox)
        self._key = link.call("open_shell", sandbox, user)

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return self._link.call("call_shell", self._sandbox, self._key, method, args, kwargs)

    def run(self, script: str, **options: Any) -> ss.Result:
        return cast(ss.Result, self._call("run", script, **_without_callbacks(options)))

    def interrupt(self) -> None:
        self._call("interrupt")

    def close(self) -> None:
        with contextlib.suppress(NodeLost):
            self._call("close")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class RemoteSandbox(_Remote):
    """Any call raises `NodeLost` once its node is gone."""

    def __init__(
        self, link: Link, sandbox: str, checkpoint: PortableCheckpoint | None, images: ClusterImages
    ) -> None:
        super().__init__(link, sandbox)
        self._images = images
        self._inherited: PortableCheckpoint | None = None  # a fork's, from its parent
        self.id = sandbox
        self.node = link.node
        self.files = RemoteFiles(link, sandbox)
        self.last_checkpoint = checkpoint
        """The one that it last took, restored whole or started from."""

    def run(self, cmd: str | Sequence[str], **options: Any) -> ss.Result:
        return cast(ss.Result, self._call("run", cmd, **_without_callbacks(options)))

    def run_code(self, code: str, **options: Any) -> ss.Cell:
        return cast(ss.Cell, self._call("run_code", code, **_without_callbacks(options)))

    def shell(self, *, user: _User = None) -> RemoteShell:
        return RemoteShell(self._link, self.id, user)

    def interrupt(self, language: str = "python") -> None:
        self._call("interrupt", language)

    def update(self, **options: Any) -> None:
        self._call("update", **options)

    def pause(self) -> None:
        self._call("pause")

    def resume(self) -> None:
        self._call("resume")

    def usage(self) -> ss.Usage:
        return cast(ss.Usage, self._call("usage"))

    def checkpoint(
        self, label: str | None = None, exclude: Sequence[str] = (), *, include: Sequence[str] = ()
    ) -> PortableCheckpoint:
        """Returns once the checkpoint is safely off the node."""
        saved = self._call("checkpoint", label=label, exclude=exclude, include=include)
        self.last_checkpoint = self._link.fetch(saved, self._similar)
        self._inherited = None
        return self.last_checkpoint

    @property
    def _similar(self) -> PortableCheckpoint | None:
        """The checkpoint that the next one is likely to share most of its parts with."""
        return self.last_checkpoint or self._inherited

    def commit(self, name: str) -> ss.Image:
        """Returns once every node has the new image."""
        return self._images._spread(self._link, self._call("commit", name))

    def restore(self, checkpoint: PortableCheckpoint, **options: Any) -> PortableCheckpoint | None:
        """Over a node's `directory`, returns a checkpoint of what was there."""
        replaced = self._call("restore", self._link.send(checkpoint), **_without_callbacks(options))
        if options.get("paths") is None:
            self.last_checkpoint = checkpoint
        return None if replaced is None else self._link.fetch(replaced, self._similar)

    def diff(self, checkpoint: PortableCheckpoint) -> list[ss.Change]:
        return cast("list[ss.Change]", self._call("diff", self._link.send(checkpoint)))

    def patch(self, checkpoint: PortableCheckpoint, exclude: Sequence[str] = ()) -> str:
        return cast(str, self._call("patch", self._link.send(checkpoint), exclude))

    def fork(self, **options: Any) -> RemoteSandbox:
        """The child is on the same node. To spread copies, claim from a checkpoint."""
        id = self._link.call("fork", self.id, _without_callbacks(options))
        child = RemoteSandbox(self._link, id, None, self._images)
        child._inherited = self._similar
        return child

    def close(self) -> None:
        with contextlib.suppress(NodeLost):
            self._link.call("release", self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<RemoteSandbox {self.id} on {self.node[:8]}>"
