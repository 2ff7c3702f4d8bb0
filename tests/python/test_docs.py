"""The README's and the docs' examples run as written. See snippets.py for which blocks do."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest
import snippets
from offline import run_offline

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
EXTRAS = ("mcp", "inspect_ai", "ray")


def examples(page):
    return "\n".join(code for _, code in snippets.runnable(page.read_text(encoding="utf-8")))


def extras_used(page):
    return [name for name in EXTRAS if re.search(rf"(?m)^(from|import) {name}\b", examples(page))]


def case(page):
    marks = [pytest.mark.slow] if "ray" in extras_used(page) else []
    return pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in PAGES if examples(page)])
def test_examples_run(page, state_dir, tmp_path):
    for name in extras_used(page):
        if importlib.util.find_spec(name) is None:
            pytest.skip(f"{name} is not installed")
    run_offline([sys.executable, snippets.__file__, page], state_dir, tmp_path)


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
