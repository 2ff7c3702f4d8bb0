"""Building templates."""

from __future__ import annotations

from .. import access
from ..routing import Routes

routes = Routes(access.api_key, "run")
