"""Runs many sandboxes, one after another or all at once.

It fails on a wrong answer, on a hang, and if the runtime holds more at the end than it did once it
had warmed up.
"""

import argparse
import resource
import tempfile
import time
from typing import Any

import crowd
import psutil
import turnover
from checks import check_for_leaks, expect, note_progress

import statesandbox as ss


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--sandboxes", type=int, default=10_000, help="each runs ten commands")
    mode.add_argument("--alive", type=int, nargs="?", const=1000, help="keep this many at once")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--image", required=True, help="an image with bash, for some of those")
    parser.add_argument("--require", action="append", default=[], help="a layer that must be hard")
    parser.add_argument("--cgroup-parent", help="as in the runtime's configuration")
    arguments = parser.parse_args()
    if arguments.sandboxes < turnover.ROUNDS:
        parser.error(f"--sandboxes must be at least {turnover.ROUNDS}")
    if arguments.alive is not None and arguments.alive < 1:
        parser.error("--alive must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # A pool of one size, so that every reading is of the same thing.
    size = 2 if arguments.alive else turnover.THREADS
    pool = {"min": size, "max": size, "limit": (arguments.alive or 0) + 100}
    config: dict[str, Any] = {"pools": {"default": pool}, "require": arguments.require}
    if arguments.cgroup_parent:
        config["cgroup_parent"] = arguments.cgroup_parent

    start = time.monotonic()
    note_progress()
    with tempfile.TemporaryDirectory(prefix="sbx-soak-") as state:
        with ss.Runtime(state_dir=state, config=config) as runtime:
            if arguments.alive:
                runtime.images.import_(arguments.image, crowd.IMAGE)
                readings = crowd.soak(runtime, state, arguments.alive, arguments.seed)
            else:
                readings = turnover.soak(runtime, state, arguments.sandboxes, arguments.seed)
            expect(runtime.checkpoints.verify(), [])
            expect(runtime.audit.verify(), [])
        expect(psutil.Process().children(), [])
    check_for_leaks(
        readings[: (crowd if arguments.alive else turnover).WARM_UP_ROUNDS], readings[-1]
    )
    print(f"The soak passed, in {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    main()
