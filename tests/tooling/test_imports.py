"""scripts/imports.py refuses circles, and bindings that import applications."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/imports.py"
BINDING = "bindings/python/pkg"
APPS = "apps/pkg"
NODE = "bindings/node/src"


def complaints(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    check = subprocess.run([sys.executable, SCRIPT], cwd=root, capture_output=True, text=True)
    assert check.returncode == bool(check.stderr)
    return check.stderr.splitlines()


@pytest.mark.parametrize(
    ("first", "forth", "second", "back"),
    [
        ("src/x/a.hpp", '#include "x/b.hpp"', "src/x/b.hpp", '#include "../x/a.hpp"'),
        ("include/x/a.h", "#include <x/b.hpp>", "include/x/b.hpp", '# include "a.h"'),
        ("tests/x/a.hpp", '#include "x/b.hpp"', "tests/x/b.hpp", '#include "x/a.hpp"'),
        *(
            (f"{BINDING}/a.py", "from . import b", f"{BINDING}/b.py", back)
            for back in [
                "import pkg.a",
                "from .a import name",
                "def later():\n    from pkg import a",
                "if TYPE_CHECKING:\n    from .a import Name",
                "importlib.import_module('.a', __package__)",
            ]
        ),
        (f"{APPS}/x/__init__.py", "from . import b", f"{APPS}/x/b.py", "from . import name"),
        (f"{APPS}/x/a.py", "from ..y import b", f"{APPS}/y/b.py", "import pkg.x.a"),
        *(
            (f"{NODE}/a.ts", 'import { b } from "./b.js";', f"{NODE}/b.ts", back)
            for back in [
                'import type {\n  A,\n} from "./a.js";',
                'export * from "./a.js";',
                'import "./a.js";',
                'const a = await import("./a.js");',
            ]
        ),
    ],
)
def test_a_circle_is_refused(tmp_path, first, forth, second, back):
    assert complaints(tmp_path, {first: forth, second: ""}) == []
    [found] = complaints(tmp_path, {second: back})
    assert found.startswith(f"{first} -> {second} -> {first}:")


def test_each_circle_is_named_in_the_order_of_its_imports(tmp_path):
    imports = {"a": "b", "b": "c", "c": "a", "d": "e", "e": "d"}
    files = {f"{APPS}/{name}.py": f"from . import {other}" for name, other in imports.items()}
    found = [line.partition(":")[0].replace(f"{APPS}/", "") for line in complaints(tmp_path, files)]
    assert found == ["a.py -> b.py -> c.py -> a.py", "d.py -> e.py -> d.py"]


def test_siblings_and_comments_make_no_circle(tmp_path):
    files = {
        f"{BINDING}/__init__.py": "from . import a",
        f"{BINDING}/a.py": '"""import pkg"""\nfrom . import b',
        f"{BINDING}/b.py": "import a",
        f"{NODE}/a.ts": 'import "./b.js";',
        f"{NODE}/b.ts": '// import "./a.js";\n/**\n * import "./a.js";\n */',
    }
    assert complaints(tmp_path, files) == []


@pytest.mark.parametrize("line", ["from . import cli", "from pkg.cli import main"])
def test_a_binding_may_not_import_an_application(tmp_path, line):
    files = {f"{APPS}/cli/__init__.py": "from pkg import a", f"{BINDING}/a.py": ""}
    assert complaints(tmp_path, files) == []
    [found] = complaints(tmp_path, {f"{BINDING}/b.py": line})
    assert found.startswith(f"{BINDING}/b.py: a binding may not import the application {APPS}/cli/")
