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
    templates,
    transfers,
    watches,
)

ROUTES = [
    *sandboxes.routes,
    *snapshots.routes,
    *templates.routes,
    *builds.routes,
    *processes.routes,
    *filesystem.routes,
    *watches.routes,
    *transfers.routes,
    *interpreter.routes,
    *checkpoints.routes,
    *operator.routes,
]
