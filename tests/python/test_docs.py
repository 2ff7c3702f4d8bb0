"""The README's and the docs' examples run as written. See snippets.py for which blocks do."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest
import snippets
from hosts import NO_POOL
from offline import run_offline
from test_agents import python_with_frameworks

import statesandbox as ss

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
EXTRAS = ("mcp", "inspect_ai", "ray")
# No registry can be reached, so a page that names one of these images finds a fixture in its place.
STAND_INS = {"python:3.12-slim": "python_image", "debian:12": "debian_image"}


def examples(page):
    return "\n".join(code for _, code in snippets.runnable(page.read_text(encoding="utf-8")))


def extras_used(page):
    return [name for name in EXTRAS if re.search(rf"(?m)^(from|import) {name}\b", examples(page))]


def case(page):
    marks = [pytest.mark.slow] if "ray" in extras_used(page) else []
    return pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in PAGES if examples(page)])
def test_examples_run(page, state_dir, tmp_path, request):
    for name in extras_used(page):
        if importlib.util.find_spec(name) is None:
            pytest.skip(f"{name} is not installed")
    for name, fixture in STAND_INS.items():
        if name in examples(page):
            with ss.Runtime(state_dir, NO_POOL) as rt:
                rt.images.import_(request.getfixturevalue(fixture), name)
    python = python_with_frameworks() if page.name == "agents.md" else [sys.executable]
    run_offline([*python, snippets.__file__, page], state_dir, tmp_path)


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        ("```python\nx = 1\n```\n\n- item\n  ```python\n  assert x == 2\n  ```\n", 'md", line 7'),
        ("```sh\nexit 3\n```\n```sh run\ntrue\nfalse | cat\ntrue\n```\n", "md:6: failed"),
    ],
    ids=["python", "shell"],
)
def test_a_broken_example_fails_at_its_line(text, failure, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(text)
    argv = [sys.executable, snippets.__file__, page]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert failure in done.stderr
