"""The plain values that calls take and return. None holds a handle, so all can be pickled."""

from __future__ import annotations

import binascii
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Union

if TYPE_CHECKING:
    from ._native import Event

Path = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]
Cmd = Union[str, bytes, Sequence[Path]]
Data = Union[str, bytes, bytearray, memoryview]
Env = Mapping[str, Path]
Size = Union[int, str, None]
# A name or a uid, either perhaps with ":group". None is the sandbox's own user.
User = Union[str, int, None]
Config = Union[Mapping[str, Any], Path, None]
OnText = Callable[[str], object]
OnProgress = Callable[["Progress"], object]


class Mount(NamedTuple):
    """A host path that appears inside at `target`."""

    source: Path
    target: Path
    writable: bool = False


class Secret:
    """A value that a sandbox can have sent to `hosts`, in the headers of HTTPS, and cannot read.

    With `header`, every request to them gets it as that header.
    """

    def __init__(self, value: str, hosts: Sequence[str], header: str | None = None) -> None:
        self.value = value
        self.hosts = hosts
        self.header = header

    def __repr__(self) -> str:
        return f"Secret(..., hosts={self.hosts!r}, header={self.header!r})"


class Chunk(NamedTuple):
    """A piece of a process's output. `skipped` counts the bytes dropped just before it."""

    stream: str
    data: bytes
    skipped: int


class Change(NamedTuple):
    """An absolute path inside that was "added", "modified" or "deleted"."""

    path: str
    kind: str


class Record(dict[str, Any]):
    """A report from the library: a dict whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.items())
        return f"{type(self).__name__}({fields})"


class Entry(Record):
    """A file, directory or link."""

    name: str
    type: str
    size: int
    mode: int
    mtime: float


class Metadata(Entry):
    """`target` is a symbolic link's. Hard links to one file have the same `link_id`."""

    uid: int
    gid: int
    target: str | None
    link_id: str | None
    attributes: dict[str, str]


class Checkpoint(Record):
    """Saved files. Equal trees have an equal `digest`."""

    id: str
    digest: str
    label: str | None
    created: float
    files: int
    size: int
    bytes_added: int
    image_id: str | None

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.id)


def checkpoint_id(checkpoint: object) -> object:
    return checkpoint.id if isinstance(checkpoint, Checkpoint) else checkpoint


class Image(Record):
    """A root file system in the store, and what its sandboxes start with.

    `digest` is its manifest's, as a registry knows it, and `id` is its configuration's.
    """

    name: str
    id: str
    digest: str
    size: int
    created: float
    env: dict[str, str]
    workdir: str
    user: str
    entrypoint: list[str]
    cmd: list[str]
    config: dict[str, Any]
    comment: str

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.id)


def image_name(image: object) -> object:
    return image.name if isinstance(image, Image) else image


class Usage(Record):
    """What a sandbox holds now, and what it has used since its claim. In bytes and seconds."""

    memory: int
    cpu_time: float
    disk: int
    processes: int
    bytes_sent: int
    bytes_received: int


class Identity(Record):
    """Whom a client acts for. The operator has no `token_id`. `expires` is since the epoch."""

    tenant: str
    scopes: list[str]
    token_id: str | None
    expires: float | None


class Decision(Record):
    """What policy says of a command: "allow", "warn" or "deny"."""

    action: str
    rule: str | None
    reason: str | None


class Progress(Record):
    """How far a long call has come."""

    phase: str
    done: int
    total: int | None


class CellError(Record):
    """The exception that ended a cell."""

    name: str
    message: str
    traceback: str


def _brief(text: str) -> str:
    return repr(text) if len(text) <= 200 else f"{text[:200]!r}..."


class Result:
    """What a command did."""

    def __init__(self, event: Event) -> None:
        (
            self.reason,
            self.exit_code,
            signal,
            self.truncated,
            self.restarted,
            (self.stdout, self.stdout_bytes, self.stdout_size),
            (self.stderr, self.stderr_bytes, self.stderr_size),
            self.duration,
            cpu_time,
            peak_memory,
            more,
        ) = event.result()
        self.signal = signal or None
        self.cpu_time = cpu_time if cpu_time >= 0 else None
        self.peak_memory = peak_memory if peak_memory >= 0 else None
        self._read_more(json.loads(more) if more and more != "{}" else {})

    def _read_more(self, more: dict[str, Any]) -> None:
        self.denied: list[str] = more.get("denied") or []

    @property
    def ok(self) -> bool:
        return self.reason == "exited" and self.exit_code == 0

    def _failure(self) -> str:
        how = "failed" if self.reason == "exited" else f"ended ({self.reason})"
        last_words = (self.stderr or self.stdout)[-2000:].strip()
        summary = f"the command {how} with exit code {self.exit_code}"
        return f"{summary}:\n{last_words}" if last_words else summary

    def __repr__(self) -> str:
        return (
            f"Result(reason={self.reason!r}, exit_code={self.exit_code}, "
            f"stdout={_brief(self.stdout)}, stderr={_brief(self.stderr)})"
        )


def _content(value: Any) -> Any:
    if isinstance(value, dict) and "base64" in value:
        return binascii.a2b_base64(value["base64"])
    return value


class Cell(Result):
    """What a cell of code did."""

    def _read_more(self, more: dict[str, Any]) -> None:
        super()._read_more(more)
        self.value: str | None = more.get("value")
        self.error = CellError(more["error"]) if more.get("error") else None
        self.outputs: list[dict[str, str | bytes]] = [
            {mime: _content(value) for mime, value in output.items()}
            for output in more.get("outputs") or []
        ]

    @property
    def ok(self) -> bool:
        return super().ok and self.error is None

    def _failure(self) -> str:
        if self.error is None:
            return super()._failure()
        return f"the cell raised {self.error.name}: {self.error.message}"

    def __repr__(self) -> str:
        return (
            f"Cell(reason={self.reason!r}, value={self.value and _brief(self.value)}, "
            f"error={self.error!r}, stdout={_brief(self.stdout)}, stderr={_brief(self.stderr)})"
        )
