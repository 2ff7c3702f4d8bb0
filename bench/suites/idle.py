"""What 1,000 sandboxes cost while they do nothing."""

import resource
import time
from pathlib import Path

import psutil

import statesandbox as ss
from bench.harness import report

COUNT = 1000
SETTLE_SECONDS = 3
WATCH_SECONDS = 5


def cpu_seconds(processes: list[psutil.Process]) -> float:
    """From the scheduler's nanosecond counts, since clock ticks would miss short wake-ups.

    This thread does the measuring, and is left out.
    """
    own = str(psutil.Process().pid)
    tasks = [task for each in processes for task in Path(f"/proc/{each.pid}/task").iterdir()]
    counts = [(task / "schedstat").read_text().split()[0] for task in tasks if task.name != own]
    return sum(map(int, counts)) / 1e9


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ss.Runtime(config={"pools": {"default": {"max": 4, "limit": 2 * COUNT}}}) as runtime:
        runtime.wait_ready()
        time.sleep(SETTLE_SECONDS)
        before = psutil.virtual_memory().available
        for _ in range(COUNT):
            runtime.sandbox().run(["/bin/true"], check=True)
        time.sleep(SETTLE_SECONDS)
        report("memory", [(before - psutil.virtual_memory().available) / COUNT], "B")

        host = psutil.Process()
        outside = [host, *host.children()]
        inside = [each for each in host.children(recursive=True) if each not in outside]
        if len(runtime.sandboxes()) != COUNT or len(inside) < COUNT:
            raise RuntimeError("some sandboxes are not alive")
        groups = {"cpu": inside, "runtime_cpu": outside}
        start = {name: cpu_seconds(group) for name, group in groups.items()}
        time.sleep(WATCH_SECONDS)
        for name, group in groups.items():
            report(name, [100 * (cpu_seconds(group) - start[name]) / WATCH_SECONDS], "%")


if __name__ == "__main__":
    main()
