"""The message for an extra whose dependency is not installed."""

from __future__ import annotations

import importlib.util


def require(module: str, extra: str) -> None:
    """Raises ModuleNotFoundError, with the install command, unless `module` can be imported."""
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(
            f"statesandbox.{extra} needs the {module} package: pip install 'statesandbox[{extra}]'",
            name=module,
        )
