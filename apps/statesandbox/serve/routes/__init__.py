"""The handlers, with a module for each noun."""

from . import (
    builds,
    checkpoints,
    filesystem,
    interpreter,
    operator,
    processes,
    sandboxes,
    snapshots,
    transfers,
    watches,
)

ROUTES = [
    *sandboxes.routes,
    *snapshots.routes,
    *builds.routes,
    *processes.routes,
    *filesystem.routes,
    *watches.routes,
    *transfers.routes,
    *interpreter.routes,
    *checkpoints.routes,
    *operator.routes,
]
