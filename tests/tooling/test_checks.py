"""The project's own checks fail when they should."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from bench import display, results

ROOT = Path(__file__).parents[2]
HEADER = (ROOT / "include/sandbox/sandbox.h").read_text()


def run_script(name, *arguments, cwd=None):
    command = [sys.executable, ROOT / "scripts" / name, *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("pattern", "replacement", "complaint"),
    [
        (r"(?=typedef int32_t sbx_code;)", "SBX_API int sbx_new(void);\n", None),
        (r"SBX_OK = 0,", "SBX_OK = 0, SBX_NEW = 99,", None),
        (r"} sbx_command;", "uint64_t more; } sbx_command;", None),
        (r"} sbx_result;", "uint64_t more; } sbx_result;", None),
        (r"SBX_API const char\* sbx_version\(void\);", "", "sbx_version"),
        (r"sbx_version\(void\)", "sbx_version(int)", "sbx_version"),
        (r"SBX_BUSY = 7", "SBX_BUSY = 70", "SBX_BUSY"),
        (r"SBX_NO_TIMEOUT \(-1.0\)", "SBX_NO_TIMEOUT (-2.0)", "SBX_NO_TIMEOUT"),
        (r"const char\* cwd;", "int inserted; const char* cwd;", "sbx_command"),
        (r"} sbx_output;", "uint64_t more; } sbx_output;", "sbx_result"),
        (r"double timeout;(.*?)}", r"int64_t timeout;\1 uint64_t more; }", "timeout"),
        (r"pty_rows;(.*?)pty_cols;", r"pty_cols;\1pty_rows; uint64_t more;", "pty_rows"),
    ],
)
def test_the_abi_check_passes_only_additions(tmp_path, pattern, replacement, complaint):
    changed, count = re.subn(pattern, replacement, HEADER, count=1, flags=re.DOTALL)
    assert count == 1
    (tmp_path / "sandbox.h").write_text(changed)
    check = run_script("abi.py", "--header", tmp_path / "sandbox.h")
    assert check.returncode == bool(complaint), check.stderr
    assert not complaint or (check.stderr.startswith("abidiff:") and complaint in check.stderr)


@pytest.mark.parametrize(
    ("source", "include", "allowed"),
    [
        ("src/pool/a.cpp", '"link/loop.hpp"', True),
        ("src/store/a.cpp", "<link.h>", True),
        ("src/store/a.cpp", '"link/loop.hpp"', False),
        ("src/store/a.cpp", '"../link/loop.hpp"', False),
        ("src/helper/a.cpp", "<link/loop.hpp>", False),
        ("bindings/node/a.cpp", '"link/loop.hpp"', False),
    ],
)
def test_the_include_check_follows_the_layers(tmp_path, source, include, allowed):
    for name, text in {"src/link/loop.hpp": "", source: f"#include {include}\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    check = run_script("includes.py", cwd=tmp_path)
    assert check.returncode == (not allowed)
    assert allowed or check.stderr.startswith(f"{source}:1:")


def suite_of(**series):
    lines = [json.dumps({"name": n, "unit": "s", "samples": s}) for n, s in series.items()]
    return results.summarise(lines, None, 0)


@pytest.mark.parametrize(
    ("budget", "value", "verdict"),
    [
        ({"series": "ours", "against": "peer", "max": 0.5}, 0.5, "met"),
        ({"series": "ours", "against": "peer", "max": 0.49}, 0.5, "missed"),
        ({"series": "ours", "against": "peer", "min": 0.51}, 0.5, "missed"),
        ({"series": "ours", "against": "peer"}, 0.5, "shown"),
        ({"series": "ours.p99", "against": "ours", "max": 1.5}, 1.98, "missed"),
        ({"series": "ours", "max": 50}, 50, "met"),
        ({"series": "ours", "against": "absent", "max": 100}, None, "missed"),
    ],
)
def test_a_budget_is_judged_by_its_ratio(budget, value, verdict):
    row = results.judge("suite", suite_of(ours=list(range(101)), peer=[100]), budget)
    assert (row["value"], row["verdict"]) == (value, verdict)


def test_a_misspelt_bound_is_refused(tmp_path):
    (tmp_path / "budgets.toml").write_text("[[suite]]\nmaximum = 1\n")
    with pytest.raises(ValueError, match="maximum"):
        results.read_budgets(tmp_path / "budgets.toml")


def test_the_performance_page_shows_its_own_json(tmp_path):
    page = ROOT / "docs/performance.md"
    copy = Path(shutil.copy(page, tmp_path))
    display.publish(json.loads(page.with_suffix(".json").read_text()), copy)
    assert copy.read_text() == page.read_text()


def test_the_lock_file_names_no_registry():
    packages = json.loads((ROOT / "package-lock.json").read_text())["packages"]
    assert [name for name, entry in packages.items() if "resolved" in entry] == []
