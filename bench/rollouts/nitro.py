"""Episodes in nitrobox, under its own Python: reads "new" or "reset", and prints the overhead."""

import importlib
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.rollouts import task
else:
    import task


def work(box: Any, text: str) -> tuple[str, str]:
    box.write_file(f"{task.PROJECT}/{task.EDITED}", text)
    return box.run(task.TEST)[0], box.run("git diff")[0]


def main(root: str) -> None:
    nitrobox = importlib.import_module("nitrobox")
    # Even for a folder, it would ask BuildKit, Docker and a registry for settings that it lacks.
    store = importlib.import_module("nitrobox.image.store")
    store._image_store_populate(root, {"working_dir": task.PROJECT})
    if store._image_store_get(root) is None:
        sys.exit("nitrobox has not taken the root's settings")
    config = nitrobox.SandboxConfig(
        image=root, environment=task.ENV, net_isolate=True, env_base_dir=str(Path.cwd() / "boxes")
    )
    text = task.edited_text(Path(root))
    with nitrobox.Sandbox(config, "kept") as kept:
        for line in sys.stdin:
            start = time.perf_counter()
            if line.strip() == "reset":
                printed = work(kept, text)
                kept.reset()
            else:
                with nitrobox.Sandbox(config, "new") as box:
                    printed = work(box, text)
            print(task.overhead(time.perf_counter() - start, *printed), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
