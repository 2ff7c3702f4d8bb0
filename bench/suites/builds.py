"""A Dockerfile that installs packages on Debian, built and rebuilt beside buildah.

Each of our samples opens and closes a runtime, as buildah's starts a process, so nothing that an
earlier build left in memory helps.
"""

import itertools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import statesandbox as ss
from bench.buildah import private_buildah
from bench.harness import Case, interleave, report, skip, timed
from bench.suites.images import IMAGE, MADE, NO_POOL
from statesandbox.build import build

BUILT = "localhost/built:1"
PACKAGES = ["git", "jq", "libjq1", "libonig5", "libpython3.*-stdlib", "python3.*-minimal"]
DOCKERFILE = f"""\
FROM {IMAGE}
ENV LANG=C.UTF-8
COPY packages /tmp/packages
RUN for each in /tmp/packages/*; do dpkg-deb --extract $each /opt/tools; done && rm -r /tmp/packages
RUN useradd --create-home app
WORKDIR /app
COPY --chown=app:app src src
USER app
RUN echo VERSION >/home/app/version
"""


def write_context(context: Path) -> None:
    (context / "packages").mkdir(parents=True)
    for name in PACKAGES:
        shutil.copy(next((MADE / "apt").glob(f"{name}_*.deb")), context / "packages")
    (context / "src").mkdir()
    for number in range(200):
        (context / f"src/module{number}.py").write_text(f"value = {number}\n" * 300)
    (context / "Dockerfile").write_text(DOCKERFILE)


def main() -> None:
    if os.geteuid() != 0 or not shutil.which("buildah"):
        skip("buildah", "it needs buildah, and root to keep that apart from the machine")
        return
    scratch = Path(tempfile.gettempdir())
    context = scratch / "context"
    write_context(context)
    with ss.Runtime(config=NO_POOL) as runtime:
        runtime.images.import_(MADE / "debian.tar", IMAGE)
        runtime.images.export(IMAGE, scratch / "base.tar")
    versions = itertools.count()

    def ours() -> None:
        with ss.Runtime(config=NO_POOL) as runtime:
            build(runtime, context, BUILT, pull="never")

    def with_new_last_step(work: Callable[[], object]) -> Case:
        def case() -> float:
            (context / "Dockerfile").write_text(DOCKERFILE.replace("VERSION", str(next(versions))))
            return timed(work)()

        return case

    with private_buildah(scratch / "buildah") as buildah:
        buildah.load(scratch / "base.tar", IMAGE)

        def theirs() -> None:
            buildah.build(context, BUILT, "--layers")

        report("first", [timed(ours)()])
        report("buildah_first", [timed(theirs)()])
        interleave({"unchanged": timed(ours), "buildah_unchanged": timed(theirs)}, 5)
        changed = {"last_step": ours, "buildah_last_step": theirs}
        interleave({name: with_new_last_step(work) for name, work in changed.items()}, 5)


if __name__ == "__main__":
    main()
