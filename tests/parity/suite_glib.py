"""GLib's installed tests. Each program reports its cases in TAP."""

import re
import shlex
from pathlib import Path

from jobs import PASSED, WHOLE, Job

DESCRIPTIONS = Path("/usr/share/installed-tests/glib")
QUICK = {"file", "fileutils", "g-file-info", "gsubprocess", "spawn-singlethread", "unix", "unix-fd"}
TAP_CASE = re.compile(r"^(ok|not ok) \d+ (?:- )?(?!#)(.+?)(?: # (.*)| - (.*))?$", re.MULTILINE)


class Program(Job):
    def script(self, tests):
        description = (DESCRIPTIONS / f"{self.program}.test").read_text()
        command = re.search(r"^Exec=(.*)", description, re.MULTILINE)[1]
        # Only the C programs, whose cases are paths, can run one case.
        if not tests or not all(test.startswith("/") for test in tests):
            return command
        # A process for each, since a program ends at its first failure.
        return "\n".join(f"{command} -p {shlex.quote(test)}" for test in tests)

    def outcomes(self, finished):
        found = {WHOLE: finished.outcome()}
        for case in TAP_CASE.finditer(finished.output):
            verdict, name, directive, _ = case.groups()
            name = re.sub(r"/seed:\d+$", "", name)  # which differs from run to run
            if verdict == "ok" and not (directive or "").upper().startswith(("SKIP", "TODO")):
                found.setdefault(name, PASSED)
            else:
                found[name] = case[0]
        if skipped := re.search(r"^1\.\.0\b.*", finished.output, re.MULTILINE):
            found[WHOLE] = f"skipped: {skipped[0]}"
        return found


def jobs():
    names = sorted(path.stem for path in DESCRIPTIONS.glob("*.test"))
    return [Program(f"glib:{name}", name in QUICK, timeout=400) for name in names]
