"""OpenAI's Agents SDK pins an older e2b than the other tests use, so it runs in a process apart."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
SDK = HERE.parents[1] / "build/openai-agents"


def test_a_sandbox_agent_works_and_resumes_its_session(server, folder):
    if not (SDK / ".installed").exists():
        pytest.skip("needs the SDK that `./dev test serve` installs")
    env = os.environ | {"PYTHONPATH": str(SDK), "OPENAI_AGENTS_DISABLE_TRACING": "1"}
    argv = [sys.executable, HERE / "openai_agent.py", folder]
    subprocess.run(argv, env=env, timeout=150, check=True)
