"""Warm, isolated Linux sandboxes, inside your own process.

import statesandbox as ss

with ss.Sandbox() as sb:
    print(sb.run("echo hello").stdout)
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from . import _native
from ._blocking import (
    Client,
    Files,
    Follower,
    Forward,
    Interpreter,
    Process,
    Runtime,
    Sandbox,
    Shell,
    Watch,
    Writer,
)
from ._errors import (
    Busy,
    CommandFailed,
    Corrupt,
    Forbidden,
    InvalidArgument,
    NotFound,
    PolicyDenied,
    QuotaExceeded,
    SandboxClosed,
    SandboxError,
    SandboxWarning,
    Unauthenticated,
    Unsupported,
)
from ._runtime import doctor
from ._values import (
    Cell,
    CellError,
    Change,
    Checkpoint,
    Chunk,
    Decision,
    Entry,
    Identity,
    Image,
    Metadata,
    Mount,
    Progress,
    Record,
    Result,
    Secret,
    Usage,
)

__version__ = _native.version()
__all__ = [
    "Busy",
    "Cell",
    "CellError",
    "Change",
    "Checkpoint",
    "Chunk",
    "Client",
    "CommandFailed",
    "Corrupt",
    "Decision",
    "Entry",
    "Files",
    "Follower",
    "Forbidden",
    "Forward",
    "Identity",
    "Image",
    "Interpreter",
    "InvalidArgument",
    "Metadata",
    "Mount",
    "NotFound",
    "PolicyDenied",
    "Process",
    "Progress",
    "QuotaExceeded",
    "Record",
    "Result",
    "Runtime",
    "Sandbox",
    "SandboxClosed",
    "SandboxError",
    "SandboxWarning",
    "Secret",
    "Shell",
    "Unauthenticated",
    "Unsupported",
    "Usage",
    "Watch",
    "Writer",
    "doctor",
]

# Tracebacks and pickles name the public module, so the private ones are free to change.
for _name in __all__:
    globals()[_name].__module__ = __name__

if TYPE_CHECKING:
    from . import aio as aio
else:

    def __getattr__(name):
        # Importing asyncio takes longer than all of this package.
        if name == "aio":
            return importlib.import_module(".aio", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
