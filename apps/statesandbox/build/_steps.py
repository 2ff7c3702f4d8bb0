"""What a Dockerfile comes to once it is planned: stages of steps, with every variable expanded."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Run:
    argv: list[str]
    env: dict[str, str]
    user: str
    workdir: str
    script: str | None = None  # a heredoc with a #! line, whose path is added to `argv`


@dataclass
class Copy:
    sources: list[str]  # patterns
    heredocs: list[tuple[str, str]]  # the name and content of each
    destination: str  # absolute, and with a final slash if it has to be a directory
    chown: str
    chmod: str
    unpack: bool


@dataclass
class MakeDirectory:
    path: str
    user: str


@dataclass
class Step:
    line: int
    text: str
    action: Run | Copy | MakeDirectory | None = None  # none if it changes only the configuration
    origin: Stage | None = None  # of COPY --from


@dataclass(eq=False)
class Stage:
    line: int
    text: str
    base: Stage | str | None  # an earlier stage, an image's name, or none for `scratch`
    config: dict[str, Any]  # as in `ss.Image.config`, after the last step
    steps: list[Step] = field(default_factory=list)
    args: dict[str, str] = field(default_factory=dict)  # a stage that starts from it inherits them
