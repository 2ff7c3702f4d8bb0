"""Grades patches as a coding benchmark does: installs once, then starts each attempt afresh.

    python benchmark_attempts.py debian:12

Any image with apt will do. Only the installation has a network.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

import statesandbox as ss

INSTALL = "apt-get update && apt-get install -y --no-install-recommends git jq"

# A benchmark would clone a repository, at the commit before a bug was fixed.
REPOSITORY = {
    "total.sh": "jq 'map(.price) | add'\n",
    "test.sh": """[ "$(echo '[{"price": 2, "count": 3}, {"price": 5, "count": 1}]' |
  sh total.sh)" = 11 ]
""",
}
COMMIT = (
    "git init -q && git add . && git -c user.name=me -c user.email=me@example.com commit -m Bug"
)


def patch_to(line: str) -> str:
    return f"--- a/total.sh\n+++ b/total.sh\n@@ -1 +1 @@\n-{REPOSITORY['total.sh']}+{line}\n"


# A model would write these. One damages the system, which no other attempt notices.
PATCHES = {
    "no change": "",
    "skips the last item": patch_to("jq '.[:-1] | map(.price * .count) | add'"),
    "removes jq": patch_to("rm /usr/bin/jq"),
    "multiplies by the count": patch_to("jq 'map(.price * .count) | add'"),
}


def prepare(runtime: ss.Runtime, image: str, allow: list[str]) -> ss.Checkpoint:
    """Saves the whole root: the packages as well as the repository."""
    with runtime.sandbox(image=image, user="root", workdir="/testbed", allow=allow) as sandbox:
        sandbox.run(INSTALL, timeout=600, check=True)
        for name, text in REPOSITORY.items():
            sandbox.files.write(name, text)
        sandbox.run(COMMIT, check=True)
        return sandbox.checkpoint(label="installed")


def passes(runtime: ss.Runtime, installed: ss.Checkpoint, patch: str) -> bool:
    """The sandbox shares the checkpoint's files, and its own changes end with it."""
    with runtime.sandbox(checkpoint=installed, user="root", workdir="/testbed") as sandbox:
        applied = sandbox.run("git apply --allow-empty", input=patch)
        return applied.ok and sandbox.run("sh test.sh", timeout=60).ok


def main() -> None:
    parser = argparse.ArgumentParser(description="Grades four patches in an image.")
    parser.add_argument("image", help="its name, as Docker spells it")
    parser.add_argument("--allow", action="append", help="a host that apt needs (default: any)")
    parser.add_argument("--config", help="a file that configures the runtime")
    arguments = parser.parse_args()

    with ss.Runtime(config=arguments.config) as runtime:
        installed = prepare(runtime, arguments.image, arguments.allow or ["*"])
        print(f"installed: {installed.files} files, {installed.size >> 20} MiB")
        with ThreadPoolExecutor(2) as threads:
            results = threads.map(lambda patch: passes(runtime, installed, patch), PATCHES.values())
            for name, passed in zip(PATCHES, results):
                print("passed" if passed else "failed", name)
        runtime.checkpoints.delete(installed.id)


if __name__ == "__main__":
    main()
