"""What takes the frameworks with all their dependencies. `./dev test agents` runs this file."""

from collections import defaultdict
from xml.etree import ElementTree

import pytest
from offline import run_offline
from test_agents import HERE, SCENARIOS, pytest_in, python_with_frameworks

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def run_pytest(state_dir, tmp_path):
    start = pytest_in(python_with_frameworks("agents-whole"))
    return lambda *argv, wrapper=(): run_offline(
        [*wrapper, *start, *argv], state_dir, tmp_path, 890
    )


def test_the_scenarios_pass_with_the_swebench_command_too(run_pytest):
    run_pytest(*SCENARIOS)


def test_langchains_suite_passes_wherever_it_passes_with_no_sandbox(run_pytest, tmp_path):
    # Some of its tests fail on every side, which is pytest's exit status 1.
    wrapper = ["sh", "-c", '"$@" || [ $? = 1 ]', "sh"]
    options = ["--asyncio-mode=auto", "--tb=no", "--junit-xml=report.xml"]
    run_pytest(*options, HERE / "deepagents_suite.py", wrapper=wrapper)
    ran, passed = defaultdict(set), defaultdict(set)
    for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase"):
        side = case.get("classname").rpartition(".")[2]
        ran[side].add(case.get("name"))
        if len(case) == 0:
            passed[side].add(case.get("name"))
    for side in ran:
        print(f"{side}: {len(passed[side])} of {len(ran[side])} pass")
    assert len(passed["TestOutside"]) > 0.9 * len(ran["TestOutside"])
    assert passed["TestOutside"] - passed["TestWithoutAnImage"] == set()
    assert passed["TestOutside"] - passed["TestInAnImage"] == set()
