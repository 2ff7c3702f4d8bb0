"""A short `./dev soak --serve`."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_several_clients_work_with_no_error_and_no_leak():
    argv = [sys.executable, ROOT / "scripts/soak/served.py", "--serve", "6", "--seconds", "3"]
    env = os.environ | {"PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], str(ROOT)])}
    output = subprocess.check_output(argv, env=env, text=True, timeout=170)
    assert "The soak passed" in output
