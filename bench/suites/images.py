"""A Debian image: cold starts beside runc, and imports and checkpoints beside podman."""

import contextlib
import itertools
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import statesandbox as ss
from bench.harness import Case, Stopwatch, interleave, report, skip, timed
from bench.podman import Podman, private_podman
from bench.suites.peers import TRUE, become_ordinary, command, runc_bundle

# What scripts/images.sh makes.
MADE = Path(os.environ.get("SBX_TEST_IMAGES", "build/images")).resolve()
IMAGE = "localhost/bench:1"
NO_POOL = {"pools": {"default": {"min": 0, "max": 0}}}
INSTALLED = 400_000_000
# The image's /lib is a link, which a package's folder of that name must not replace.
UNPACK = 'for f in "$0"/*.tar; do tar -x --keep-directory-symlink -f "$f" -C "$1" || exit; done'
EDITED = "etc/debian_version"


def make_archives(podman: Podman, scratch: Path) -> dict[str, Path]:
    """One image of one layer: as `docker save` writes it, and in gzip as a registry holds it."""
    archives = {"plain": scratch / "plain.tar", "gzip": scratch / "gzip.tar"}
    podman("import", "--quiet", MADE / "debian.tar", IMAGE)
    podman("save", "--quiet", "--format=docker-archive", "--output", archives["plain"], IMAGE)
    podman("save", "--quiet", "--format=oci-archive", "--output", archives["gzip"], IMAGE)
    podman("rmi", "--all")
    return archives


def time_runc(argv: list[str | Path], home: Path) -> float:
    return command(argv, home)()


@contextlib.contextmanager
def runc_case() -> Iterator[Case]:
    """Timed in a process of an ordinary user, since root's runc would make cgroups."""
    # The suite's own folder is closed to that user.
    with (
        tempfile.TemporaryDirectory(prefix="sbx-bench-", dir="/var/tmp") as folder,
        ProcessPoolExecutor(1, initializer=become_ordinary, initargs=(Path(folder),)) as user,
    ):
        home = Path(folder)
        user.submit(os.mkdir, home / "rootfs").result()
        argv = user.submit(runc_bundle, home, []).result()
        owner = home.stat()
        with (MADE / "debian.tar").open("rb") as root:
            unpack = ["tar", "-x", "--no-same-owner", "--exclude=./dev/*", "-C", f"{home}/rootfs"]
            subprocess.run(unpack, stdin=root, user=owner.st_uid, group=owner.st_gid, check=True)
        yield lambda: user.submit(time_runc, argv, home).result()


def cold_starts(scratch: Path) -> None:
    # runc's process is forked first, while this one has no threads.
    with runc_case() as runc, ss.Runtime(scratch / "starts", config=NO_POOL) as runtime:
        runtime.images.import_(MADE / "debian.tar", IMAGE)

        def cold() -> None:
            with runtime.sandbox(image=IMAGE) as sandbox:
                sandbox.run(TRUE, check=True)

        interleave({"cold": timed(cold), "runc": runc}, 50, pause=0.01)


def imports(runtime: ss.Runtime, podman: Podman, archives: dict[str, Path]) -> None:
    """Each into an empty store."""

    def ours(archive: Path) -> float:
        with Stopwatch() as watch:
            runtime.images.import_(archive, IMAGE)
        runtime.images.delete(IMAGE)
        if not runtime.images.gc():
            raise RuntimeError("the image stayed in the store")
        return watch.seconds

    def theirs(archive: Path) -> float:
        with Stopwatch() as watch:
            podman("load", "--quiet", "--input", archive)
        podman("rmi", "--all")
        return watch.seconds

    cases: dict[str, Case] = {}
    for kind, archive in archives.items():
        cases[f"import_{kind}"] = partial(ours, archive)
        cases[f"podman_load_{kind}"] = partial(theirs, archive)
    interleave(cases, 2, warmup=0)


def decompress_packages(folder: Path, present: list[str]) -> int:
    """Writes a tar of each package, new ones first, up to INSTALLED bytes. Returns their size."""
    folder.mkdir()
    total = 0
    packages = sorted((MADE / "apt").glob("*.deb"))
    for package in sorted(packages, key=lambda path: path.name.partition("_")[0] in present):
        with (folder / f"{package.stem}.tar").open("w+b") as tar:
            subprocess.run(["dpkg-deb", "--fsys-tarfile", package], stdout=tar, check=True)
            tar.seek(0)
            with tarfile.open(fileobj=tar) as files:
                total += sum(entry.size for entry in files)
        if total >= INSTALLED:
            return total
    raise RuntimeError(f"the packages in {MADE / 'apt'} hold only {total} bytes")


def checkpoints(runtime: ss.Runtime, podman: Podman, archive: Path, scratch: Path) -> None:
    runtime.images.import_(archive, IMAGE)
    with runtime.sandbox(image=IMAGE) as sandbox:
        present = sandbox.run("dpkg-query -W -f '${Package} '", check=True).stdout.split()
    packages = scratch / "packages"
    report("installed", [decompress_packages(packages, present)], "B")

    podman("load", "--quiet", "--input", archive)
    container = podman("create", "--pull=never", "--network=none", IMAGE, *TRUE)
    root = podman("mount", container)
    podman.run_beside("sh", "-c", UNPACK, packages, root)
    edits = itertools.count()

    def commit() -> float:
        podman.run_beside("sh", "-c", f'echo {next(edits)} >>"$0"', f"{root}/{EDITED}")
        with Stopwatch() as watch:
            podman("commit", "--quiet", "--pause=false", container)
        return watch.seconds

    with runtime.sandbox(image=IMAGE, mounts=[ss.Mount(packages, "/mnt")]) as sandbox:
        sandbox.run(["sh", "-c", UNPACK, "/mnt", "/"], check=True)

        def checkpoint() -> float:
            sandbox.run(f"echo {next(edits)} >>/{EDITED}", check=True)
            with Stopwatch() as watch:
                sandbox.checkpoint()
            return watch.seconds

        report("first_checkpoint", [checkpoint()])
        report("checkpoint", [checkpoint() for _ in range(10)])
        # Once, since it takes seconds.
        report("podman_commit", [commit()])


def main() -> None:
    scratch = Path(tempfile.gettempdir())
    cold_starts(scratch)
    if os.geteuid() != 0:
        skip("podman", "it needs root, since an ordinary user's podman makes a cgroup")
        return
    with private_podman(scratch / "podman") as podman, ss.Runtime(config=NO_POOL) as runtime:
        archives = make_archives(podman, scratch)
        imports(runtime, podman, archives)
        checkpoints(runtime, podman, archives["plain"], scratch)


if __name__ == "__main__":
    main()
