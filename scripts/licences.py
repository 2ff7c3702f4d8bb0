"""Copies a repaired wheel, and adds the licences of the conda-forge packages whose code it holds.

Usage: licences.py WHEEL FOLDER ENVIRONMENT...
"""

import json
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from auditwheel.wheeltools import InWheel  # type: ignore[import-untyped]

# These have no file of their own in the wheel.
COMPILED_IN = (
    "libarchive",
    "libstdcxx",
    "nlohmann_json",
    "pybind11",
    "sysroot_linux-*",  # glibc, in the static helper
    "tomlplusplus",
)
# The libraries that scripts/wheel.sh renames, by their packages' names for them.
RENAMED = {"libsbxz": "libz", "libsbxcxx": "libstdc++"}
INSTALLED_TEXT = r"share/(licenses/|doc/[^/]+/LICEN)"
# SQLite is in the public domain, and has no text to pass on.
NO_TEXT = "blessing"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    texts: tuple[Path, ...]
    libraries: frozenset[str]


def stem(library: str) -> str:
    """`libssl`, of `libssl.so.3` and of auditwheel's `libssl-0123abcd.so.3`."""
    name = re.sub(r"(-[0-9a-f]{8})?\.so.*", "", library)
    return RENAMED.get(name, name)


def packages_in(environment: Path) -> Iterator[Package]:
    for path in sorted(environment.glob("conda-meta/*.json")):
        record = json.loads(path.read_text())
        texts = [environment / file for file in record["files"] if re.search(INSTALLED_TEXT, file)]
        texts += Path(record["extracted_package_dir"], "info/licenses").rglob("*")
        shared = [file for file in record["files"] if re.fullmatch(r"lib/[^/]+\.so.*", file)]
        yield Package(
            record["name"],
            f"{record['version']} {record['build']}",
            record.get("license", ""),
            tuple(text for text in texts if text.is_file()),
            frozenset(stem(Path(file).name) for file in shared),
        )


def owners(libraries: set[str], packages: list[Package]) -> list[Package]:
    found = [next(p for p in packages if library in p.libraries) for library in libraries]
    found += [next(p for p in packages if fnmatch(p.name, name)) for name in COMPILED_IN]
    return sorted(set(found), key=lambda package: package.name)


def write_licences(folder: Path, carried: list[Package], packages: list[Package]) -> None:
    for package in carried:
        if not package.texts and package.licence != NO_TEXT:
            sys.exit(f"conda's cache has no licence of {package.name}: delete build/wheel")
        for text in package.texts:
            (folder / package.name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(text, folder / package.name / text.name)
    # libstdc++'s package has only its exception to the GPL. The linker's has the GPL itself.
    gpl = next(text for p in packages for text in p.texts if text.name == "COPYING3")
    shutil.copyfile(gpl, folder / "libstdcxx/COPYING3")
    rows = "".join(f"{p.name} {p.version}: {p.licence}\n" for p in carried)
    (folder / "PACKAGES.txt").write_text(
        "This wheel holds code from these packages of conda-forge. Each package's recipe names\n"
        f"its source. The shared libraries are in statesandbox.libs, and may be replaced.\n\n{rows}"
    )


def main() -> None:
    wheel, folder, *environments = (Path(argument).resolve() for argument in sys.argv[1:])
    packages = [package for place in environments for package in packages_in(place)]
    with InWheel(wheel, folder / wheel.name) as unpacked:
        libraries = {stem(file.name) for file in unpacked.glob("*.libs/*")}
        [information] = unpacked.glob("*.dist-info")
        write_licences(information / "licenses/bundled", owners(libraries, packages), packages)
    print(folder / wheel.name)


if __name__ == "__main__":
    main()
