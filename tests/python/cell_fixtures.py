"""Fixtures that run a test of cells on each Python: the system's, the oldest and the newest."""

from pathlib import Path

import pytest

PYTHONS = Path(__file__).resolve().parents[2] / "build/pythons"


@pytest.fixture(params=["system", "3.8", "3.14"])
def python_tools(request, need):
    """The `tools` of a claim whose python3 is that one."""
    if request.param == "system":
        need("python3")
        return []
    program = PYTHONS / request.param / "bin/python3"
    if not program.exists():
        pytest.skip(f"no Python {request.param}: `./dev test python` installs it with micromamba")
    return [str(program)]


@pytest.fixture
def box(rt, python_tools):
    """A sandbox with that Python."""
    with rt.sandbox(tools=python_tools) as sandbox:
        yield sandbox


@pytest.fixture
def run(box):
    """`run(code)` gives the result of a cell that must succeed."""
    return succeeding(box)


def succeeding(sandbox):
    def run(code, **options):
        __tracebackhide__ = True
        cell = sandbox.run_code(code, **{"timeout": 120, **options})
        assert cell.ok, cell.error.traceback if cell.error else cell
        return cell

    return run


def traceback_lines(cell):
    """Without the first line, and without those that only underline."""
    return [line.strip() for line in cell.error.traceback.splitlines()[1:] if line.strip(" ^~")]
