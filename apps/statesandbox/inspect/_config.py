"""The kinds of configuration that Inspect hands the provider, and what each one means."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inspect_ai.util import ComposeConfig, SandboxEnvironmentConfigType, is_dockerfile

import statesandbox as ss
from statesandbox._tasks import compose, files
from statesandbox._tasks.settings import Settings

METADATA_PREFIX = "SAMPLE_METADATA_"
VARIABLE = "STATESANDBOX_INSPECT_CONFIG"


class Config(Settings, frozen=True):
    """A task's sandboxes. A TOML or JSON file with the same keys does as well."""


def _is_dockerfile(path: str) -> bool:
    return is_dockerfile(path) or "dockerfile" in Path(path).name.lower().split(".")


def _is_compose(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def _is_ours(path: str) -> bool:
    return path.endswith((".toml", ".json"))


def is_dockers(config: SandboxEnvironmentConfigType | None) -> bool:
    if isinstance(config, str):
        return not _is_ours(config) and (_is_compose(config) or _is_dockerfile(config))
    return isinstance(config, ComposeConfig)


def settings_of(config: SandboxEnvironmentConfigType | None) -> Config:
    path = os.environ.get(VARIABLE)
    if config is None or is_dockers(config):
        return Config.read(path) if path else Config()
    if path:
        raise ss.InvalidArgument(
            f"{VARIABLE} holds your settings, and the task, a sample or --sandbox brings others: "
            "give only one of them"
        )
    if isinstance(config, Config):
        return config
    if isinstance(config, str) and _is_ours(config):
        return Config.read(config)
    raise ss.InvalidArgument(
        "the statesandbox provider takes a statesandbox.inspect.Config, a ComposeConfig, or the "
        f"path of a Dockerfile or of a .yaml, .toml or .json file, not {config!r}"
    )


def varies_by_sample(config: SandboxEnvironmentConfigType | None, settings: Settings) -> bool:
    if not isinstance(config, str) or not _is_compose(config) or not os.path.isfile(config):
        return False
    path = Path(config).absolute()
    return METADATA_PREFIX in files.read_text(settings.readable(path, path.parent, path.name))


def task_of(
    config: SandboxEnvironmentConfigType | None, settings: Settings, metadata: Mapping[str, Any]
) -> compose.Task:
    """For a configuration that `is_dockers`."""
    if isinstance(config, ComposeConfig):
        with compose.naming("the ComposeConfig"):
            document = config.model_dump(by_alias=True, exclude_unset=True)
            return _interpret(document, Path.cwd(), settings, {}, dotenv=False)
    path = Path(str(config)).absolute()
    with compose.naming(path):
        if not path.is_file():
            raise ss.NotFound("there is no such file")
        settings.readable(path, path.parent, "it")
        if not _is_compose(path.name):
            # What Inspect's Docker provider makes of a Dockerfile.
            service = {
                "build": {"dockerfile": path.name.replace("$", "$$")},
                "command": "tail -f /dev/null",
                "network_mode": "none",
            }
            document = {"services": {"default": service}}
            return _interpret(document, path.parent, settings, {}, dotenv=False)
        given = {METADATA_PREFIX + k.replace(" ", "_").upper(): str(v) for k, v in metadata.items()}
        return _interpret(files.read_yaml(path), path.parent, settings, given, dotenv=True)


def _interpret(
    document: Any, folder: Path, settings: Settings, given: Mapping[str, str], *, dotenv: bool
) -> compose.Task:
    task = compose.interpret(document, folder, settings, given, dotenv=dotenv)
    (written,) = document["services"].values()
    if str(written.get("x-local")).lower() == "true":
        task.service.pull_policy = "never"
    return task
