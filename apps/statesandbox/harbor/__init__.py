"""An environment for Harbor: `harbor run --env statesandbox.harbor:Environment`."""

# ruff: noqa: E402 (the check for the extra comes before its imports)

from __future__ import annotations

import asyncio
import posixpath
import warnings
from pathlib import Path
from typing import Any

import statesandbox as ss
from statesandbox import _extras, aio

_extras.require("harbor", "harbor")

from harbor.environments import definition
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import (
    EnvironmentCapabilities,
    EnvironmentResourceCapabilities,
)
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkMode, NetworkPolicy
from harbor.models.trial.config import ResourceMode
from pydantic import Field

from statesandbox._tasks.compose import Task
from statesandbox._tasks.launcher import Launcher
from statesandbox._tasks.settings import Settings

from . import _definition
from ._downloads import download

__all__ = ["Environment", "Options"]

_MAX_OUTPUT = "64M"
_ROOT = "0"  # by number, since an image need not have an /etc/passwd


class Options(EnvironmentOptions):
    """What `--ek` takes."""

    config: str | None = Field(default=None, description="A TOML or JSON file of settings.")


def _settings(options: EnvironmentOptions | None) -> Settings:
    path = options.config if isinstance(options, Options) else None
    return Settings.read(path) if path else Settings()


class Environment(BaseEnvironment):
    """One trial's sandbox. `sandbox` gives the rest of its surface, such as checkpoints."""

    options_model = Options

    _launcher: Launcher | None = None
    _sandbox: aio.Sandbox | None = None
    _offline = False  # whatever the phase's policy is, because the compose file says so

    @staticmethod
    def type() -> str:
        return "statesandbox"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            dynamic_network_policy=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(
            cpu_limit=True, memory_limit=True, fractional_cpus=True
        )

    @classmethod
    def preflight(cls, kwargs: dict[str, Any] | None = None) -> None:
        """Reports bad settings, or a host that cannot run images, once and not in each trial."""
        settings = _settings(cls.parse_options(kwargs))
        images = ss.doctor(settings.state_dir, settings.runtime)["images"]
        if not images["ok"]:
            raise ss.Unsupported(f"images do not work: {images['detail']}; {images['cure']}")
        if images["users"] != "real":
            message = f"users are emulated here, so every user of a task is root: {images['cure']}"
            warnings.warn(message, ss.SandboxWarning, stacklevel=2)

    @property
    def sandbox(self) -> aio.Sandbox:
        if self._sandbox is None:
            raise ss.SandboxClosed("this environment is not running")
        return self._sandbox

    def _validate_definition(self) -> None:
        definition.require_agent_environment_definition(
            self.environment_dir, docker_image=self.task_env_config.docker_image
        )

    def _read_task(self, settings: Settings, force_build: bool) -> Task:
        config = self.task_env_config
        prebuilt = definition.should_use_prebuilt_docker_image(
            self.environment_dir, docker_image=config.docker_image, force_build=force_build
        )
        cpus = self._resource_limit_value("cpu", auto_mode=ResourceMode.LIMIT)
        memory = self._resource_limit_value("memory", auto_mode=ResourceMode.LIMIT)
        limits = {
            "cpus": cpus,
            "memory": memory and f"{memory}M",
            "disk": config.storage_mb and f"{config.storage_mb}M",
        }
        env = self._startup_env()
        given = {**env, "CPUS": str(cpus or ""), "MEMORY": str(limits["memory"] or "")}
        image = config.docker_image if prebuilt else None
        task = _definition.read(self.environment_dir, image, settings, given)
        task.options |= {name: value for name, value in limits.items() if value}
        task.options["env"] = {**task.options.get("env", {}), **env}
        # These come from the job's configuration, which is the operator's.
        for mount in self._host_mounts:
            if mount["type"] != "bind":
                raise ss.Unsupported(f"mounts: {mount['target']} is not a bind mount")
            bound = ss.Mount(mount["source"], mount["target"], not mount.get("read_only"))
            task.options.setdefault("mounts", []).append(bound)
        return task

    def _allow(self, settings: Settings, policy: NetworkPolicy) -> list[str]:
        if self._offline or policy.network_mode == NetworkMode.NO_NETWORK:
            return []
        if policy.network_mode == NetworkMode.PUBLIC:
            return settings.internet
        return settings.allow_for(policy.allowed_hosts)

    async def start(self, force_build: bool) -> None:
        settings = _settings(self.options)
        task = self._read_task(settings, force_build)
        self._offline = not task.online
        allow = self._allow(settings, self.network_policy)
        for policy in self._phase_network_policies:
            self._allow(settings, policy)  # a refusal comes now, and not after the agent's work
        tags = {"task": self.environment_name, "trial": self.session_id}
        self._launcher = Launcher.hold(settings)
        try:
            self._sandbox = await self._launcher.start(task, allow, tags)
            if workdir := self.task_env_config.workdir:
                await self.sandbox.files.mkdir(workdir, user=_ROOT)
            await self._upload_environment_dir_after_start()
            bound = {mount["target"] for mount in self._host_mounts}
            logs = [x for x in self._mount_targets(writable_only=True) if x not in bound]
            made = await self.ensure_dirs(logs)
            if made and made.return_code != 0:
                raise ss.SandboxError(f"cannot make {', '.join(logs)}: {made.stdout}")
        except BaseException:
            await asyncio.shield(self.stop(delete=True))
            raise

    async def stop(self, delete: bool) -> None:
        """No sandbox outlives the run, and images stay as a cache, whatever `delete` is."""
        sandbox, launcher = self._sandbox, self._launcher
        self._sandbox = self._launcher = None
        try:
            if sandbox:
                await sandbox.close()
        finally:
            if launcher:
                await launcher.release()

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        if self._launcher:
            asked = self._allow(self._launcher.settings, network_policy)
            await self.sandbox.update(allow=self._launcher.allow(asked))

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        """Gives what Harbor's Docker environment does: one stream, and an error at a timeout."""
        user = self._resolve_user(user)
        callback = self._output_callback()
        try:
            result = await self.sandbox.run(
                command,
                cwd=cwd or self.task_env_config.workdir,
                env=self._merge_env(env),
                timeout=timeout_sec or None,
                max_output=_MAX_OUTPUT,
                merge_stderr=True,
                on_stdout=(lambda text: callback(text, "stdout")) if callback else None,
                user=None if user is None else str(user),
            )
        except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
            return ExecResult(stdout=f"{error}\n", return_code=126)
        if result.reason == "timeout":
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        output = result.stdout
        if result.reason in ("out_of_memory", "disk_full"):
            output += f"statesandbox: killed: {result.reason}\n"
            self.logger.warning("A command was killed: %s", result.reason)
        if result.denied:
            self.logger.debug("Network destinations refused: %s", ", ".join(result.denied))
        return ExecResult(stdout=output or None, return_code=result.exit_code)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        """As with `docker cp`, a target that is a directory gets the file under its own name."""
        inside = posixpath.join(target_path, Path(source_path).name)
        if target_path.endswith("/") or await self.is_dir(target_path, user=_ROOT):
            target_path = inside
        await self.sandbox.files.upload(source_path, _from_root(target_path), user=_ROOT)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self.sandbox.files.upload(source_dir, _from_root(target_dir), user=_ROOT)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        target = Path(target_path)
        if target.is_dir():
            target /= posixpath.basename(source_path)
        await download(self.sandbox, _from_root(source_path), target, self.logger)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await download(self.sandbox, _from_root(source_dir), Path(target_dir), self.logger)


def _from_root(path: str) -> str:
    """`docker cp` starts a relative path at the root, and not at the workdir."""
    return posixpath.join("/", path)
