"""The work, which is the same for every runtime. nitro.py imports it from another Python."""

from pathlib import Path

PROJECT = "/testbed"
EDITED = "networkx/utils/union_find.py"
EDIT = "# edited\n"
ENV = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}
# Five of the project's tests. Starting pytest would take several times as long as they do.
TEST = """
    began=$EPOCHREALTIME
    python3 -c 'from networkx.utils.tests import test_unionfind as tests
for name in dir(tests): name.startswith("test_") and getattr(tests, name)()' &&
    echo $began $EPOCHREALTIME"""

NUMPY = "/usr/lib/python3/dist-packages/numpy"
JOBS = {
    "compile": f"gcc -O2 -c -I/usr/include/python3.11 -I{NUMPY}/core/include"
    f" {NUMPY}/f2py/src/fortranobject.c -o /tmp/object.o",
    "tests": "python3 -m pytest -q -p no:cacheprovider networkx/classes/tests/test_graph.py",
    "npm": "cd $(mktemp -d) && echo {} >package.json && npm install --offline --ignore-scripts"
    " --no-audit --no-fund --no-update-notifier --cache cache /srv/tarballs/[ab]*.tgz",
}


def edited_text(root: Path) -> str:
    return Path(f"{root}{PROJECT}", EDITED).read_text() + EDIT


def overhead(seconds: float, tested: str, patch: str) -> float:
    """An episode's time less its test's, given what TEST printed. Raises if the work is undone."""
    if f"\n+{EDIT}" not in patch + "\n":
        raise RuntimeError(f"the patch lacks the edit: {patch!r}")
    began, ended = map(float, tested.split()[:2])
    return seconds - (ended - began)
