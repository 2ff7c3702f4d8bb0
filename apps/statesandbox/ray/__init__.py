"""Sandboxes on every node of a Ray cluster.

`_node` is the actor that holds a node's runtime; `_cluster` and `_sandbox` are the caller's side.
"""

from statesandbox import _extras

_extras.require("ray", "ray")

from ._cluster import Cluster  # noqa: E402
from ._link import NodeLost, PortableCheckpoint  # noqa: E402
from ._sandbox import RemoteFiles, RemoteSandbox, RemoteShell  # noqa: E402

__all__ = [
    "Cluster",
    "NodeLost",
    "PortableCheckpoint",
    "RemoteFiles",
    "RemoteSandbox",
    "RemoteShell",
]
