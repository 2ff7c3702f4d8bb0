"""Commands, scripts and claims from Python, against subprocess.run."""

import subprocess

import statesandbox as ss
from bench.harness import Case, Stopwatch, in_a_row, interleave, timed

TRUE = ["/bin/true"]
SCRIPT = "echo hi"
PAUSE = 0.01


def bare(argv: list[str]) -> Case:
    return timed(lambda: subprocess.run(argv, capture_output=True, check=True))


def main() -> None:
    with ss.Runtime() as runtime, runtime.sandbox() as sandbox:
        runtime.wait_ready()
        command = timed(lambda: sandbox.run(TRUE, check=True))
        interleave({"command": command, "subprocess": bare(TRUE)}, 2000, warmup=50)

        script = timed(lambda: sandbox.run(SCRIPT, check=True))
        bash = bare(["/bin/bash", "-c", SCRIPT])
        interleave({"script": script, "bash": bash}, 200, warmup=5, pause=PAUSE)
        bursts = {"script_back_to_back": in_a_row(script), "bash_back_to_back": in_a_row(bash)}
        interleave(bursts, 20)

        def warm_claim() -> float:
            with Stopwatch() as watch:
                claimed = runtime.sandbox()
                claimed.run(TRUE, check=True)
            assert claimed.warm
            claimed.close()
            return watch.seconds

        claims = {"warm_claim": warm_claim, "subprocess_after_pause": bare(TRUE)}
        interleave(claims, 400, warmup=5, pause=PAUSE)


if __name__ == "__main__":
    main()
