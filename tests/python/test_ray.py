"""The Ray extra, on a real cluster of two nodes."""

import importlib.util
import sys
from pathlib import Path

import pytest
from offline import run_offline


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="ray is not installed")
def test_two_nodes_run_rollouts_and_survive_losing_one(state_dir, tmp_path):
    scenarios = Path(__file__).with_name("ray_scenarios.py")
    output = run_offline([sys.executable, scenarios], state_dir, tmp_path)
    print(output)  # with the bytes that each step moved
    assert "all scenarios passed" in output
