"""What the routes share."""

from __future__ import annotations

import dataclasses

from statesandbox import aio

from .builds import Builds
from .keys import Keys, LoginThrottle
from .sandboxes import Sandboxes
from .tasks import Cutoff
from .templates import Templates


@dataclasses.dataclass
class Services:
    runtime: aio.Runtime
    keys: Keys
    sandboxes: Sandboxes
    templates: Templates
    builds: Builds
    url: str
    domain: str
    metrics_key: str
    is_behind_proxy: bool
    logins: LoginThrottle = dataclasses.field(default_factory=LoginThrottle)
    stopping: Cutoff = dataclasses.field(default_factory=Cutoff)
