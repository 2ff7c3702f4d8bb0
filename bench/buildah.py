"""Buildah as a peer, in the namespaces that keep podman apart from the machine. It needs root.

Its commands run under chroot isolation, which makes no cgroup.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from bench.podman import Podman, private_podman


class Buildah:
    def __init__(self, home: Path, beside: Podman) -> None:
        self._home = home
        self._beside = beside

    def __call__(self, *arguments: str | Path) -> str:
        """Runs a command of buildah's, and returns what it printed."""
        options = [f"--{name}={self._home / name}" for name in ("root", "runroot")]
        return self._beside.run_beside("buildah", *options, "--storage-driver=overlay", *arguments)

    def load(self, layout: Path, name: str) -> None:
        """From an OCI layout or archive."""
        kind = "oci" if layout.is_dir() else "oci-archive"
        # Buildah makes an image's name of the path, and that of a temporary folder may be no valid
        # one, as in "x-_y". This /run is private.
        self._beside.run_beside("ln", "-sfn", layout.resolve(), "/run/layout")
        self("tag", self("pull", "--quiet", f"{kind}:/run/layout"), name)

    def build(self, context: Path, name: str, *options: str) -> str:
        # Only Docker's format has SHELL and HEALTHCHECK.
        fixed = ["--isolation=chroot", "--pull-never", "--format=docker", "--identity-label=false"]
        return self("build", "--quiet", *fixed, *options, f"--tag={name}", context)


@contextlib.contextmanager
def private_buildah(home: Path) -> Iterator[Buildah]:
    """Keeps its files in the new folder `home`."""
    with private_podman(home) as podman:
        yield Buildah(home, podman)
