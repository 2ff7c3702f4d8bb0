"""The project's own checks fail when they should."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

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


def test_the_lock_file_names_no_registry():
    packages = json.loads((ROOT / "package-lock.json").read_text())["packages"]
    assert [name for name, entry in packages.items() if "resolved" in entry] == []
