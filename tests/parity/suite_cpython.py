"""CPython's own tests, with regrtest's default resources, which leave out the network."""

import glob
import re
import shlex
import subprocess
from xml.etree import ElementTree

from jobs import PASSED, WHOLE, Finished, Job

PYTHON = "/usr/bin/python3"
QUICK = {"test_os", "test_posix", "test_shutil", "test_signal", "test_subprocess", "test_threading"}
LEFT_OUT = (
    "*VSOCK*",  # no network namespace confines these sockets, which reach the hypervisor
    "*UDPLITE*",  # on a kernel without UDP-Lite, these crash regrtest and take test_socket along
)
REPORT_FOLLOWS = "\n==== report.xml\n"


class Module(Job):
    def script(self, tests):
        argv = [PYTHON, "-m", "test", "-v", "--junit-xml", "report.xml", self.program]
        for pattern in LEFT_OUT:
            argv += ["--ignore", pattern]
        for test in tests:
            argv += ["-m", "*" + glob.escape(test)]
        return f"""
            {shlex.join(argv)}
            status=$?
            printf %s '{REPORT_FOLLOWS}'
            cat report.xml
            exit $status
        """

    def outcomes(self, finished):
        log, _, report = finished.output.rpartition(REPORT_FOLLOWS)
        found = {WHOLE: Finished(finished.status, log or report).outcome()}
        # regrtest exits with 0 after it has skipped a whole module.
        if skipped := re.search(rf"^{re.escape(self.program)} skipped -- .*", log, re.MULTILINE):
            found[WHOLE] = skipped[0]
        if not report.startswith("<testsuites"):
            return found
        # regrtest copies characters into its report that XML forbids.
        report = re.sub(r"[\0-\x08\x0b-\x1f]|&#(5[5-7]\d{3}|6553[45]);", "?", report)
        prefix = f"test.{self.program}."
        for case in ElementTree.fromstring(report).iterfind(".//testcase[@name]"):
            name = case.get("name").split()[0].removeprefix(prefix)
            trouble = [part for part in case if part.tag in ("error", "failure", "skipped")]
            if trouble:
                found[name] = f"{trouble[0].tag}: {(trouble[0].text or '')[-400:].strip()}"
            else:
                found.setdefault(name, PASSED)
        # The report leaves out the name of a test whose subtest failed.
        for failed in re.finditer(rf"^(?:ERROR|FAIL): \w+ \({prefix}(\S+)\).*", log, re.MULTILINE):
            found.setdefault(failed[1], failed[0])
        return found


def jobs():
    listing = subprocess.check_output([PYTHON, "-m", "test", "--list-tests"], text=True, cwd="/")
    return [Module(f"cpython:{name}", name in QUICK, timeout=1500) for name in listing.split()]
