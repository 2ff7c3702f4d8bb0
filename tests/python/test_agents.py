"""The adapters for deepagents and mini-swe-agent, with the real frameworks and no network."""

import os
import sys
from pathlib import Path

import pytest
from offline import run_offline

HERE = Path(__file__).resolve().parent
SCENARIOS = [HERE / "deepagents_scenarios.py", HERE / "minisweagent_scenarios.py"]


def python_with_frameworks(folder="agents"):
    """The start of a command line. scripts/setup.sh fills the folder."""
    packages = HERE.parents[1] / "build" / folder
    if not (packages / ".installed").exists():
        pytest.skip(f"the agent frameworks are missing from {packages}: ./dev test installs them")
    search_path = os.pathsep.join([os.environ["PYTHONPATH"], str(packages)])
    return ["env", f"PYTHONPATH={search_path}", sys.executable]


def pytest_in(python):
    return [*python, "-m", "pytest", "-q", "-p", "no:cacheprovider"]


@pytest.mark.slow
def test_scripted_agents_work_in_sandboxes(state_dir, tmp_path):
    # The runner's command loads a data set, which takes the whole install: see agent_suites.py.
    argv = [*pytest_in(python_with_frameworks()), "-k", "not by_command", *SCENARIOS]
    run_offline(argv, state_dir, tmp_path)
