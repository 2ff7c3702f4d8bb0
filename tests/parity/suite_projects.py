"""Small projects that install a local dependency, build and test, as a user would type it.

Each is a script in projects/. Its head says what it needs and what it must print:

    # conda: go/bin/go     a program from conda-forge (scripts/conda.txt), passed in `tools`
    # expect: 1 passed     text that the output must have; there may be several such lines
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from jobs import PASSED, WHOLE, Job

SCRIPTS = Path(__file__).with_name("projects")
QUICK = {"c-make", "cpp-cmake", "perl", "python"}


@dataclass(frozen=True)
class Project(Job):
    text: str = ""

    def script(self, tests):
        return "set -euo pipefail\n" + self.text

    def outcomes(self, finished):
        outcome = finished.outcome()
        missing = [line for line in heads(self.text, "expect") if line not in finished.output]
        if outcome == PASSED and missing:
            outcome = f"it did not print {missing}"
        return {WHOLE: outcome}


def heads(text, key):
    return re.findall(rf"^# {key}: (.*)", text, re.MULTILINE)


def jobs():
    conda = os.environ.get("SBX_CONDA_DIR", "")
    found = []
    for path in sorted(SCRIPTS.glob("*.sh")):
        text = path.read_text()
        if not heads(text, "expect"):
            raise ValueError(f"{path} has no line `# expect: TEXT`")
        tools = tuple(f"{conda}/{program}" for program in heads(text, "conda"))
        found.append(Project(f"project:{path.stem}", path.stem in QUICK, tools, text=text))
    return found
