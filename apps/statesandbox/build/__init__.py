"""Builds an image from a Dockerfile, with each step in a sandbox. See docs/dockerfiles.md.

`_plan` turns the Dockerfile into steps, and `_builder` runs those that `_cache` lacks. For COPY and
ADD, `_sources` picks files out of one of the `_trees`, and `_copy` writes them into the sandbox.
"""

import sys

from statesandbox import _extras

if sys.version_info < (3, 11):
    raise ImportError("statesandbox.build needs Python 3.11 or later, as its parser does")
_extras.require("e2b_dockerfile_utils", "build")

from ._builder import build  # noqa: E402
from ._cache import clear_cache  # noqa: E402
from ._errors import StepFailed  # noqa: E402
from ._plan import plan  # noqa: E402

__all__ = ["StepFailed", "build", "clear_cache", "plan"]
