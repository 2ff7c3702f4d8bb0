"""Checkpoints, restores and forks of a real tree, beside tar, restic, a shadow git and cp -a."""

import itertools
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import statesandbox as ss
from bench.harness import Case, Stopwatch, interleave, skip

FILES = 12_000
SOURCES = ("/usr/include", "/usr/lib/python3", "/usr/share")
# Work that a call leaves to the background must not be charged to the next case.
SETTLE = 0.5


def shell(script: str, cwd: Path) -> None:
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=cwd, check=True)


def system_files() -> Iterator[Path]:
    for source in SOURCES:
        for folder, folders, names in os.walk(source):
            folders.sort()
            paths = (Path(folder, name) for name in sorted(names))
            yield from (path for path in paths if path.is_file() and os.access(path, os.R_OK))


def build_tree(top: Path) -> list[Path]:
    """Copies real files from the system's directories, and returns their paths from `top`."""
    paths = [path.relative_to("/usr") for path in itertools.islice(system_files(), FILES)]
    for path in paths:
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2("/usr" / path, top / path, follow_symlinks=False)
    return paths


def loaded(runtime: ss.Runtime, tree: Path) -> ss.Sandbox:
    sandbox = runtime.sandbox()
    sandbox.files.upload(tree, ".")
    return sandbox


def peer(script: str, scratch: Path, before: str = ":") -> Case:
    """Times a script that writes `out`."""

    def case() -> float:
        shell(f"rm -rf out; {before}", scratch)
        with Stopwatch() as watch:
            shell(script, scratch)
        return watch.seconds

    return case


def whole_tree(scratch: Path) -> None:
    """Each sample has a new state directory, so nothing is stored, remembered or spare."""

    def first(call: Callable[[ss.Sandbox], object]) -> Case:
        def case() -> float:
            with tempfile.TemporaryDirectory() as state, ss.Runtime(state) as runtime:
                sandbox = loaded(runtime, scratch / "tree")
                with Stopwatch() as watch:
                    _kept_open = call(sandbox)
            return watch.seconds

        return case

    cases = {
        "first_checkpoint": first(lambda sandbox: sandbox.checkpoint()),
        "first_fork": first(lambda sandbox: sandbox.fork()),
        "tar": peer("tar -C tree -c . | zstd -q -1 -T2 -o out", scratch),
        "cp": peer("cp -a tree out", scratch),
    }
    if shutil.which("restic"):
        restic = "RESTIC_PASSWORD=bench restic -q --no-cache -r"
        shell(f"{restic} empty init >/dev/null", scratch)
        cases["restic"] = peer(f"{restic} out backup tree", scratch, "cp -a empty out")
    else:
        skip("restic", "restic is not installed")
    interleave(cases, 3, warmup=0)


def after_edit(edit: Callable[[str], object], work: Callable[[], object]) -> Case:
    def case() -> float:
        edit(f"{time.time_ns()}\n")
        with Stopwatch() as watch:
            work()
        return watch.seconds

    return case


def sandbox_cases(sandbox: ss.Sandbox, edited: Path, suffix: str) -> dict[str, Case]:
    def edit(text: str) -> None:
        sandbox.run(["tee", "-a", str(edited)], input=text, check=True)

    base = sandbox.checkpoint()
    return {
        "checkpoint" + suffix: after_edit(edit, sandbox.checkpoint),
        "restore" + suffix: after_edit(edit, lambda: sandbox.restore(base)),
    }


def git_cases(scratch: Path, edited: Path) -> dict[str, Case]:
    tree = scratch / "tree"
    settings = ["-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]

    def git(*commands: str) -> None:
        for command in commands:
            argv = ["git", "--git-dir=../shadow", "--work-tree=.", *settings, *command.split()]
            subprocess.run(argv, cwd=tree, check=True, stdout=subprocess.DEVNULL)

    def edit(text: str) -> None:
        with (tree / edited).open("a") as file:
            file.write(text)

    git("init -q", "add -A", "commit -qm base", "tag base")
    return {
        "git_checkpoint": after_edit(edit, lambda: git("add -A", "commit -qm step")),
        "git_restore": after_edit(edit, lambda: git("reset -q --hard base", "clean -qfd")),
    }


def one_edit(scratch: Path, paths: list[Path]) -> None:
    tree = scratch / "tree"
    edited = next(path for path in paths[len(paths) // 2 :] if not (tree / path).is_symlink())
    with ss.Runtime() as runtime:
        small = loaded(runtime, tree)
        large = loaded(runtime, tree)
        # Nine more copies of the tree's names. Their bytes would only slow the set-up.
        grow = "for i in {1..9}; do mkdir $i; cp -a --attributes-only [a-z]* $i; done"
        large.run(grow, check=True, timeout=None)
        cases = sandbox_cases(small, edited, "") | sandbox_cases(large, edited, "_10x")
        cases |= git_cases(scratch, edited)
        os.sync()
        interleave(cases, 20, warmup=2, pause=0.02)
        large.close()

        start = small.checkpoint()

        def start_again() -> float:
            with Stopwatch() as watch:
                sandbox = runtime.sandbox(checkpoint=start)
            with sandbox:
                sandbox.run(["tee", "-a", str(edited)], input="an attempt\n", check=True)
            return watch.seconds

        interleave({"start_again": start_again}, 10, warmup=2, pause=SETTLE)


def main() -> None:
    scratch = Path(tempfile.mkdtemp())
    paths = build_tree(scratch / "tree")
    if len(paths) <= 10_000:
        skip("first_checkpoint", f"the system's directories hold only {len(paths)} files")
        return
    whole_tree(scratch)
    one_edit(scratch, paths)


if __name__ == "__main__":
    main()
