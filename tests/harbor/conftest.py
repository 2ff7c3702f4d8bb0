"""These tests run on a Python that has Harbor, and share the helpers of tests/python."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
