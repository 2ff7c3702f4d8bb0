"""CPython's own tests pass inside wherever they pass outside for an ordinary user."""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

PYTHON = "/usr/bin/python3"
MODULES = [
    f"test_{name}" for name in ("os", "posix", "shutil", "signal", "subprocess", "threading")
]
NOBODY = 65534


def documented_exceptions():
    """The first column of the manual's table."""
    page = (Path(__file__).parents[2] / "docs/compatibility.md").read_text()
    cells = re.findall(r"^\| (`test_.*?) \|", page, re.MULTILINE)
    return {name for cell in cells for name in re.findall(r"`(.*?)`", cell)}


def outcomes(report):
    """Maps each test's name to None if it passed, and else to what happened."""
    found = {}
    for case in ElementTree.fromstring(report).findall(".//testcase[@name]"):
        trouble = [x for x in case if x.tag in ("error", "failure", "skipped")]
        name = case.get("name").split()[0].removeprefix("test.")
        found[name] = f"{trouble[0].tag}: {trouble[0].text}" if trouble else found.get(name)
    return found


def argv(module, *more):
    return [PYTHON, "-m", "test", "-v", "--junit-xml", "report.xml", module, *more]


def run_outside(module):
    with tempfile.TemporaryDirectory() as home:
        user = {}
        if os.getuid() == 0:
            os.chown(home, NOBODY, NOBODY)
            user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        env = {"HOME": home, "TMPDIR": home, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        subprocess.run(
            argv(module),
            cwd=home,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            timeout=600,
            check=False,
            **user,
        )
        return outcomes(Path(home, "report.xml").read_bytes())


def run_inside(rt, module, *more):
    with rt.sandbox() as sb:
        result = sb.run(argv(module, *more), timeout=600, merge_stderr=True)
        assert sb.files.exists("report.xml"), result.stdout[-3000:]
        return outcomes(sb.files.read("report.xml"))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_cpython_suite_passes_inside_where_it_passes_outside(rt, need):
    need(PYTHON)
    stdlib = subprocess.check_output([PYTHON, "-c", "import os; print(os.__file__)"], text=True)
    need(Path(stdlib.strip()).parent / "test/test_os.py")

    # They mostly sleep, so all run at once.
    with ThreadPoolExecutor(2 * len(MODULES)) as threads:
        outer = threads.map(run_outside, MODULES)
        inner = threads.map(lambda module: run_inside(rt, module), MODULES)
        passed = {name for found in outer for name, trouble in found.items() if trouble is None}
        inside = {name: trouble for found in inner for name, trouble in found.items()}
    assert {name.split(".")[0] for name in passed} >= set(MODULES)

    differences = {}
    for name in sorted(passed - documented_exceptions()):
        if inside.get(name, "did not run") is not None:
            # Some depend on timing, which the crowd above can spoil.
            alone = run_inside(rt, name.split(".")[0], "-m", f"test.{name}")
            if trouble := alone.get(name, "did not run"):
                differences[name] = trouble
    print(f"{len(passed)} pass outside; {len(differences)} undocumented differences")
    assert not differences, "\n".join(f"{name}: {why}" for name, why in differences.items())
    assert not [name for name in documented_exceptions() if inside.get(name, "absent") is None]
