"""E2B's API, served from one runtime. It uses only the package's public asyncio API.

`server` starts and stops it, and `app` leads each request to a handler in `routes`. Those share
`sandboxes`, `templates` and `keys`, which know nothing of HTTP but its statuses.
"""

from statesandbox._extras import require

for _module in ("starlette", "uvicorn", "pydantic", "python_multipart", "websockets"):
    require(_module, "serve")

from .server import serve  # noqa: E402
from .settings import Settings  # noqa: E402

__all__ = ["Settings", "serve"]
