"""Checks that no include or import runs in a circle, and that no binding imports an application.

Every import counts, even one inside a function or only for types: a reader has to follow it too.
"""

import ast
import graphlib
import importlib.util
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from includes import INCLUDE, included_file

Graph = dict[Path, set[Path]]
"""The project's files that each file includes or imports."""

HEADER_FOLDERS = ["src", "include", "capi", "bindings", "bench", "examples", "tests"]
PYTHON_ROOTS = ["bindings/python", "apps"]
_TYPESCRIPT_IMPORT = re.compile(r"""\b(?:from|import|require)[\s(]*["'](\.[^"']*)\.(m?)js["']""")
_TYPESCRIPT_COMMENT = re.compile(r"^\s*(?://[^\n]*|/\*.*?\*/)", re.MULTILINE | re.DOTALL)


def header_graph(root: Path) -> Graph:
    graph: Graph = {}
    for folder, pattern in itertools.product(HEADER_FOLDERS, ["*.h", "*.hpp"]):
        for header in (root / folder).rglob(pattern):
            includes = filter(None, map(INCLUDE.match, header.read_text().splitlines()))
            found = (included_file(root, header, include[1]) for include in includes)
            graph[header] = {file.resolve() for file in found if file}
    return graph


def imported_names(source: Path, package: str) -> Iterator[str]:
    """The full name of all that `source` imports: modules, and names inside modules."""
    for node in ast.walk(ast.parse(source.read_text(), source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            name = node.args[0] if node.args else None
            if isinstance(name, ast.Constant) and isinstance(name.value, str):
                yield importlib.util.resolve_name(name.value, package)


def python_graph(root: Path) -> Graph:
    modules: dict[str, Path] = {}
    packages: dict[Path, str] = {}
    for folder, pattern in itertools.product(PYTHON_ROOTS, ["*.py", "*.pyi"]):
        for source in (root / folder).rglob(pattern):
            parts = source.relative_to(root / folder).with_suffix("").parts
            modules[".".join(parts).removesuffix(".__init__")] = source
            packages[source] = ".".join(parts[:-1])

    graph: Graph = {source: set() for source in packages}
    for source, package in packages.items():
        for name in imported_names(source, package):
            # Only the innermost module counts, or every package would circle with its own parts.
            while name and name not in modules:
                name = name.rpartition(".")[0]
            if name:
                graph[source].add(modules[name])
    return graph


def typescript_graph(root: Path) -> Graph:
    graph: Graph = {}
    for source in (root / "bindings/node/src").rglob("*.*ts"):
        imports = _TYPESCRIPT_IMPORT.findall(_TYPESCRIPT_COMMENT.sub("", source.read_text()))
        graph[source] = {(source.parent / f"{stem}.{m}ts").resolve() for stem, m in imports}
    return graph


def circles(graph: Graph) -> Iterator[list[Path]]:
    """Circles, each in the order of its imports, until the rest of the graph has none."""
    rest = {file: sorted(graph[file]) for file in sorted(graph)}
    while True:
        try:
            graphlib.TopologicalSorter(rest).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield circle
            # graphlib names only one, so this one is cut to find the next.
            rest[circle[0]].remove(circle[1])
        else:
            return


def violations(root: Path) -> Iterator[str]:
    graph = header_graph(root) | python_graph(root) | typescript_graph(root)
    for circle in circles(graph):
        files = " -> ".join(str(file.relative_to(root)) for file in circle)
        yield f"{files}: this is a circle; move what they share into a file that needs none of them"
    for source in sorted(graph):
        for target in sorted(graph[source]):
            if source.is_relative_to(root / "bindings") and target.is_relative_to(root / "apps"):
                yield (
                    f"{source.relative_to(root)}: a binding may not import the application "
                    f"{target.relative_to(root)}"
                )


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path.cwd())) or None)
