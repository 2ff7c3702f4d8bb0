"""Reads a Harbor task's environment as the compose service that Harbor would give Docker."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import statesandbox as ss
from statesandbox._tasks import compose, files
from statesandbox._tasks.settings import Settings

_LOGS = ("agent", "verifier", "artifacts")


def read(
    folder: Path, image: str | None, settings: Settings, given: Mapping[str, str]
) -> compose.Task:
    """`image` is the prebuilt one to use, if any, and `given` has the trial's variables."""
    folder = folder.absolute()
    if folder.exists():
        folder = settings.readable(folder, folder.parent, folder.name)
    path = folder / "docker-compose.yaml"
    written = path.exists()
    with compose.naming(path if written else folder):
        document = files.read_yaml(settings.readable(path, folder, path.name)) if written else {}
        services = (document.get("services") or {}) if isinstance(document, dict) else None
        if not isinstance(services, dict) or not isinstance(services.get("main") or {}, dict):
            raise ss.InvalidArgument("it is not a compose file")
        main = _main(services.get("main") or {}, folder, image)
        document = {**document, "services": {**services, "main": main}}
        variables = {**given, "CONTEXT_DIR": str(folder), "MAIN_IMAGE_NAME": "main"}
        # Older tasks mount the logs themselves. These make each a named volume.
        for name in _LOGS:
            key = name.upper() if name == "artifacts" else f"{name.upper()}_LOGS"
            variables |= {f"HOST_{key}_PATH": name, f"ENV_{key}_PATH": f"/logs/{name}"}
        return compose.interpret(document, folder, settings, variables, dotenv=written)


def _main(written: dict[str, Any], folder: Path, image: str | None) -> dict[str, Any]:
    main = {"command": ["sh", "-c", "sleep infinity"], **written}
    if image:
        if "build" in main or not main.get("image"):
            main |= {"image": image.replace("$", "$$"), "build": None}
    elif (folder / "Dockerfile").exists() or not main.get("image"):
        main.setdefault("build", ".")
    return main
