"""Runs a Markdown page's examples in order: `python snippets.py PAGE`.

Every ```python block runs, all in one namespace. A shell block runs if it opens with ```sh run.
A block that opens with ```python client needs a server, so tests/serve runs it instead.
"""

import re
import subprocess
import sys
import textwrap
import types
from pathlib import Path

_FENCE = re.compile(
    r"^[ \t]*(?P<fence>`{3,})[ \t]*(?P<info>[^`\n]*)\n(?P<code>.*?)^[ \t]*(?P=fence)`*[ \t]*$",
    re.MULTILINE | re.DOTALL,
)


def runnable(text, client=False):
    """Each block as (language, code). Blank lines in front keep the page's line numbers."""
    for block in _FENCE.finditer(text):
        language, *marks = block["info"].split() or [""]
        code = "\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"])
        if client != ("client" in marks):
            continue
        if language in ("python", "python3", "py"):
            yield "python", code
        elif language in ("sh", "bash", "shell") and "run" in marks:
            yield "sh", code


def run(page):
    # As a script's would be, so that what the page defines can be pickled.
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    for language, code in runnable(Path(page).read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page, "exec"), vars(script))
        else:
            report = """trap 'echo "$0:$LINENO: failed: $BASH_COMMAND" >&2' ERR;"""
            if subprocess.call(["bash", "-e", "-o", "pipefail", "-c", report + code, page]):
                sys.exit(1)


if __name__ == "__main__":
    this_module = sys.modules["__main__"]  # outlives its replacement
    run(sys.argv[1])
