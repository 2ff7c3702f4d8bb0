"""Checks the C ABI against its baseline. New functions, constants and last fields pass.

abidiff reads a model of the header: a C library with an empty body for each function, and an array
for each constant and field, as long as its value or its place. The real library would bring its C++
types along, which differ between compilers, so it is only held to export the header's functions.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
FUNCTION = re.compile(r"^(SBX_API [^;]*?(\w+)\([^;]*);", re.MULTILINE)
STRUCT = re.compile(r"typedef struct (\w+) \{(.*?)\}", re.DOTALL)


def model_of(header: str) -> str:
    lines = [FUNCTION.sub(r"\1 {}", header)]
    for constant in re.findall(r"\b(SBX_\w+) =", header):
        lines.append(f"char value_of_{constant}[{constant} + 1];")
    # A macro's value may be no array's length, so it is kept in a name.
    for macro, value in re.findall(r"^#define (SBX_(?!API)\w+) (.+)", header, re.MULTILINE):
        lines.append(f"char value_of_{macro}_{value.strip().encode().hex()};")
    for struct, body in STRUCT.findall(header):
        for field in re.findall(r"(\w+)(?:\[\w*\])?;", body):
            lines.append(f"char offset_of_{struct}_{field}[offsetof({struct}, {field}) + 1];")
            lines.append(f"__typeof__((({struct}*)0)->{field}) type_of_{struct}_{field};")
    return "\n".join(lines)


def write_abi(header: str, output: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "model.c").write_text(model_of(header))
        compile_model = ["gcc", "-std=c99", "-g", "-w", "-shared", "-fPIC", "-nostdlib", "model.c"]
        subprocess.run(compile_model, cwd=scratch, check=True)
        omitted = ["architecture", "corpus-path", "comp-dir-path", "show-locs", "parameter-names"]
        dump = ["abidw", *(f"--no-{each}" for each in omitted), "--type-id-style", "hash", "a.out"]
        output.write_bytes(subprocess.check_output(dump, cwd=scratch))


def breaks(header: str, baseline: Path) -> str:
    """abidiff's report of what would break a program built against the baseline."""
    # Only a struct that carries its own size may grow. This rule also hides other changes to such
    # a struct, which is why the model has each field's type and place as well.
    growing = [name for name, body in STRUCT.findall(header) if "struct_size;" in body]
    rule = f"[suppress_type]\nname_regexp = ^({'|'.join(growing)})$\n"
    rule += "has_data_member_inserted_at = end\n"
    with tempfile.TemporaryDirectory() as scratch:
        present, rules = Path(scratch, "present.xml"), Path(scratch, "rules")
        write_abi(header, present)
        rules.write_text(rule)
        options = ["--no-added-syms", "--no-default-suppression", "--suppressions", str(rules)]
        diff = subprocess.run(
            ["abidiff", *options, baseline, present], capture_output=True, text=True, check=False
        )
    return f"abidiff:\n{diff.stdout}{diff.stderr}" if diff.returncode else ""


def wrong_exports(header: str, library: Path) -> list[str]:
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    symbols = [line.split()[1:] for line in listing.splitlines()]
    # A version node is listed as an absolute symbol.
    exported = {name.partition("@")[0] for kind, name in symbols if kind != "A"}
    declared = {name for _, name in FUNCTION.findall(header)}
    return [f"{name} is declared, but not exported" for name in sorted(declared - exported)] + [
        f"{name} is exported, but not declared" for name in sorted(exported - declared)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--header", type=Path, default=HERE.parent / "include/sandbox/sandbox.h")
    parser.add_argument("--baseline", type=Path, default=HERE / "abi-baseline.xml")
    parser.add_argument("--library", type=Path, help="also check what this library exports")
    parser.add_argument("--renew", action="store_true", help="write the baseline")
    arguments = parser.parse_args()
    header = re.sub(r"/\*.*?\*/", "", arguments.header.read_text(), flags=re.DOTALL)
    if arguments.renew:
        write_abi(header, arguments.baseline)
    problems = [breaks(header, arguments.baseline)]
    if arguments.library:
        problems += wrong_exports(header, arguments.library)
    sys.exit("\n".join(filter(None, problems)) or None)


if __name__ == "__main__":
    main()
