"""The groups of methods on a runtime: `rt.pools`, `rt.checkpoints` and the rest."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _json, _native
from ._decorators import operation
from ._errors import InvalidArgument
from ._plans import Plan, call, call_for_data
from ._sandbox import changes
from ._values import (
    Change,
    Checkpoint,
    Cmd,
    Decision,
    Image,
    OnProgress,
    Path,
    Record,
    checkpoint_id,
    image_name,
)

if TYPE_CHECKING:
    from datetime import datetime


class Service:
    def __init__(self, runtime: _native.Runtime) -> None:
        self._runtime = runtime

    def _call(
        self, method: str, on_progress: OnProgress | None = None, /, **arguments: Any
    ) -> Plan[Any]:
        return call(self._runtime, method, arguments, on_progress)

    def _records(self, method: str, /, **arguments: Any) -> Plan[list[Record]]:
        return [Record(item) for item in (yield from self._call(method, **arguments))]


class PoolsBase(Service):
    @operation
    def add(self, /, name: str, **pool_config: Any) -> Plan[None]:
        """Takes the keys of a pool in the configuration. The pool fills in the background."""
        yield from self._call("pools.add", name=name, **_json.sandbox_options(pool_config))

    @operation
    def remove(self, name: str) -> Plan[None]:
        yield from self._call("pools.remove", name=name)

    @operation
    def list(self) -> Plan[builtins.list[Record]]:
        return self._records("pools.list")


class CheckpointsBase(Service):
    @operation
    def list(self) -> Plan[builtins.list[Checkpoint]]:
        return [Checkpoint(item) for item in (yield from self._call("checkpoints.list"))]

    @operation
    def get(self, id: Checkpoint | str) -> Plan[Checkpoint]:
        return Checkpoint((yield from self._call("checkpoints.get", id=checkpoint_id(id))))

    @operation
    def diff(self, a: Checkpoint | str, b: Checkpoint | str) -> Plan[builtins.list[Change]]:
        """What changed from `a` to `b`."""
        listing = yield from self._call("checkpoints.diff", a=checkpoint_id(a), b=checkpoint_id(b))
        return changes(listing)

    @operation
    def patch(
        self,
        a: Checkpoint | str,
        b: Checkpoint | str,
        exclude: Iterable[str] = (),
        *,
        workdir: Path | None = None,
    ) -> Plan[str]:
        """The workdir's changes from `a` to `b`, for `git apply`.

        In an image, give the `workdir` that the sandbox had, unless it was the image's own.
        """
        arguments = {
            "a": checkpoint_id(a),
            "b": checkpoint_id(b),
            "exclude": exclude,
            "workdir": workdir,
        }
        return (yield from call_for_data(self._runtime, "checkpoints.patch", arguments)).decode()

    @operation
    def read(self, id: Checkpoint | str, path: Path) -> Plan[bytes]:
        """One file, as a sandbox that started from the checkpoint would have it."""
        arguments = {"id": checkpoint_id(id), "path": path}
        return call_for_data(self._runtime, "checkpoints.read", arguments)

    @operation
    def delete(self, id: Checkpoint | str) -> Plan[None]:
        """Its space comes back at the next `gc`."""
        yield from self._call("checkpoints.delete", id=checkpoint_id(id))

    @operation
    def export(
        self, id: Checkpoint | str, path: Path, *, on_progress: OnProgress | None = None
    ) -> Plan[None]:
        """Writes the checkpoint to one file on the host."""
        yield from self._call("checkpoints.export", on_progress, id=checkpoint_id(id), path=path)

    @operation
    def import_(self, path: Path, *, on_progress: OnProgress | None = None) -> Plan[Checkpoint]:
        """Reads a file that `export` wrote."""
        return Checkpoint((yield from self._call("checkpoints.import", on_progress, path=path)))

    @operation
    def verify(self, *, on_progress: OnProgress | None = None) -> Plan[builtins.list[str]]:
        """The store's problems; none when it is sound."""
        return self._call("checkpoints.verify", on_progress)

    @operation
    def gc(self, *, on_progress: OnProgress | None = None) -> Plan[int]:
        """Drops the data that no checkpoint needs, and returns the bytes freed."""
        return self._call("checkpoints.gc", on_progress)


def _credentials(auth: object) -> object:
    if isinstance(auth, Mapping):
        return auth
    if isinstance(auth, (tuple, list)) and len(auth) == 2:
        return {"username": auth[0], "password": auth[1]}
    raise InvalidArgument("auth: expected a (username, password) pair, or a dict with those keys")


class ImagesBase(Service):
    @operation
    def pull(
        self,
        name: str,
        auth: tuple[str, str] | Mapping[str, str] | None = None,
        on_progress: OnProgress | None = None,
    ) -> Plan[Image]:
        """Fetches an image from its registry, by a name as Docker spells it.

        `auth` is a username and a password. The default comes from Docker's config.json.
        """
        given = {} if auth is None else {"auth": _credentials(auth)}
        return Image((yield from self._call("images.pull", on_progress, name=name, **given)))

    @operation
    def import_(
        self, path: Path, name: str, *, on_progress: OnProgress | None = None
    ) -> Plan[Image]:
        """Reads an OCI layout (a folder or an archive), a `docker save` file or a tar of a root."""
        return Image((yield from self._call("images.import", on_progress, path=path, name=name)))

    @operation
    def create(self, name: str) -> Plan[Image]:
        """An image with no files, as a Dockerfile's `FROM scratch` starts with."""
        return Image((yield from self._call("images.create", name=name)))

    @operation
    def list(self) -> Plan[builtins.list[Image]]:
        return [Image(item) for item in (yield from self._call("images.list"))]

    @operation
    def get(self, name: Image | str) -> Plan[Image]:
        """An image that is in the store, by its name or its `id`. It never pulls."""
        return Image((yield from self._call("images.get", name=image_name(name))))

    @operation
    def export(
        self, name: Image | str, path: Path, *, on_progress: OnProgress | None = None
    ) -> Plan[None]:
        """Writes the image to the host, as an OCI archive."""
        yield from self._call("images.export", on_progress, name=image_name(name), path=path)

    @operation
    def delete(self, name: Image | str) -> Plan[None]:
        """Removes the name. The space comes back at the next `gc`."""
        yield from self._call("images.delete", name=image_name(name))

    @operation
    def gc(self, *, on_progress: OnProgress | None = None) -> Plan[int]:
        """Drops what no name, checkpoint or sandbox needs, and returns the bytes freed."""
        return self._call("images.gc", on_progress)


class WorkspacesBase(Service):
    @operation
    def list(self) -> Plan[builtins.list[Record]]:
        return self._records("workspaces.list")

    @operation
    def delete(self, name: str) -> Plan[None]:
        yield from self._call("workspaces.delete", name=name)


class TenantsBase(Service):
    @operation
    def create(self, /, name: str, **quotas: Any) -> Plan[Record]:
        return Record((yield from self._call("tenants.create", name=name, **quotas)) or {})

    @operation
    def update(self, /, name: str, **quotas: Any) -> Plan[Record]:
        """Changes only what is given. None lifts a quota."""
        return Record((yield from self._call("tenants.update", name=name, **quotas)) or {})

    @operation
    def list(self) -> Plan[builtins.list[Record]]:
        return self._records("tenants.list")

    @operation
    def delete(self, name: str) -> Plan[None]:
        yield from self._call("tenants.delete", name=name)


class TokensBase(Service):
    @operation
    def issue(
        self, tenant: str, scopes: Iterable[str] | None = None, ttl: float | None = 86400
    ) -> Plan[str]:
        """A new token; by default with the scopes "run" and "files"."""
        chosen = {} if scopes is None else {"scopes": scopes}
        return self._call("tokens.issue", tenant=tenant, ttl=ttl, **chosen)

    @operation
    def revoke(self, token: str) -> Plan[None]:
        """Also closes the sandboxes that the token claimed."""
        yield from self._call("tokens.revoke", token=token)


class PolicyBase(Service):
    @operation
    def check(self, cmd: Cmd) -> Plan[Decision]:
        """What `run` would decide, without running anything."""
        return Decision((yield from self._call("policy.check", cmd=cmd)))


class AuditBase(Service):
    @operation
    def events(
        self,
        tenant: str | None = None,
        sandbox: str | None = None,
        action: str | None = None,
        since: float | datetime | None = None,
        after: int | None = None,
        limit: int | None = None,
    ) -> Plan[list[Record]]:
        """The matching events, oldest first, and at most `limit` of them.

        `since` is a datetime, or seconds since the epoch. To follow the log, pass the `seq` of the
        last event that you have as `after`.
        """
        instant = since.timestamp() if since is not None and hasattr(since, "timestamp") else since
        return self._records(
            "audit.events",
            tenant=tenant,
            sandbox=sandbox,
            action=action,
            since=instant,
            after=after,
            limit=limit,
        )

    @operation
    def verify(self) -> Plan[list[str]]:
        """The log's problems; none when its chain is whole."""
        return self._call("audit.verify")
