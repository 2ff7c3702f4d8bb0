"""Warm interpreters and shell steps, against starting the same program with no sandbox."""

import shutil
import subprocess

import statesandbox as ss
from bench.harness import Case, Stopwatch, in_a_row, interleave, skip, timed

# The peers are the programs that a sandbox sees, and not a virtualenv's or a version manager's.
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def peer(program: str, code: str) -> Case:
    argv = [shutil.which(program, path=SYSTEM_PATH) or program, "-c", code]
    return timed(lambda: subprocess.run(argv, capture_output=True, check=True))


def compare_first_cell(series: str, against: str, preload: list[str], rounds: int) -> None:
    code = "".join(f"import {name}\n" for name in preload) + "6 * 7"
    python = peer("python3", code)
    try:
        python()
    except (OSError, subprocess.CalledProcessError):
        skip(series, f"the system's python3 cannot run {code!r}")
        return
    pool = {"min": 1, "max": 1, "interpreters": ["python"], "preload": preload}
    with ss.Runtime(config={"pools": {"default": pool}}) as runtime:

        def first_cell() -> float:
            with Stopwatch() as watch:
                sandbox = runtime.sandbox()
                cell = sandbox.run_code(code)
            assert sandbox.warm
            assert cell.value == "42"
            sandbox.close()
            # The refill must not run beside the peer.
            runtime.wait_ready(timeout=60)
            return watch.seconds

        runtime.wait_ready(timeout=60)
        interleave({series: first_cell, against: python}, rounds)


def compare_steps() -> None:
    with ss.Runtime() as runtime, runtime.sandbox() as sandbox:
        runtime.wait_ready(timeout=60)
        shell = sandbox.shell()
        cases = {
            "shell_step": timed(lambda: shell.run("echo hi", check=True)),
            "later_cell": timed(lambda: sandbox.run_code("6 * 7", check=True)),
            "bash": peer("bash", "echo hi"),
        }
        interleave(cases, rounds=500, warmup=10)
        bursts = {f"{name}_back_to_back": in_a_row(cases[name]) for name in ("shell_step", "bash")}
        interleave(bursts, rounds=20)


def main() -> None:
    compare_first_cell("first_cell", "python", [], rounds=50)
    compare_first_cell("first_pandas_cell", "python_pandas", ["pandas"], rounds=9)
    compare_steps()


if __name__ == "__main__":
    main()
