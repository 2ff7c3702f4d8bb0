"""Sandboxes on every node of a Ray cluster.

`_node` is the actor that holds a node's runtime, and `_depot` its half of each copy. `_split` cuts
exports into the parts that travel. The rest is the caller's side.
"""

from statesandbox import _extras

_extras.require("ray", "ray")

from ._cluster import Cluster  # noqa: E402
from ._images import ClusterImages  # noqa: E402
from ._link import NodeLost  # noqa: E402
from ._portable import PortableCheckpoint  # noqa: E402
from ._sandbox import RemoteFiles, RemoteSandbox, RemoteShell  # noqa: E402

__all__ = [
    "Cluster",
    "ClusterImages",
    "NodeLost",
    "PortableCheckpoint",
    "RemoteFiles",
    "RemoteSandbox",
    "RemoteShell",
]
