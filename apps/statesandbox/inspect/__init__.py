"""The "statesandbox" sandbox provider for Inspect AI, which finds it by an entry point."""

# ruff: noqa: E402 (the check for the extra comes before its imports)

from __future__ import annotations

import contextlib
import logging
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, overload

import statesandbox as ss
from statesandbox import _extras, aio

_extras.require("inspect_ai", "inspect")

import anyio
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from statesandbox._tasks.launcher import Launcher

from . import _config
from ._config import Config

__all__ = ["Config", "StateSandboxEnvironment"]


class _Launchers:
    """Each configuration's launcher, kept from its task's start to its clean-up."""

    def __init__(self) -> None:
        self._open: dict[SandboxEnvironmentConfigType | None, Launcher] = {}
        self._tasks: Counter[SandboxEnvironmentConfigType | None] = Counter()

    def get(self, key: SandboxEnvironmentConfigType | None) -> Launcher:
        if key not in self._open:
            warm = not _config.is_dockers(key)
            self._open[key] = Launcher.hold(_config.settings_of(key), warm=warm)
        return self._open[key]

    def hold(self, key: SandboxEnvironmentConfigType | None) -> Launcher:
        launcher = self.get(key)
        self._tasks[key] += 1
        return launcher

    async def release(self, key: SandboxEnvironmentConfigType | None) -> None:
        self._tasks[key] -= 1
        if self._tasks[key] <= 0:
            del self._tasks[key]
            if key in self._open:
                with anyio.CancelScope(shield=True):
                    await self._open.pop(key).release()


_launchers = _Launchers()
_log = logging.getLogger("statesandbox")


@contextlib.contextmanager
def _in_inspects_terms() -> Iterator[None]:
    """Translates the errors for a user whom the sandbox lacks, and for a sandbox that has ended."""
    try:
        yield
    except (ss.Unsupported, ss.InvalidArgument) as error:
        if error.step != "user":
            raise
        raise SandboxUserUnsupportedError(str(error)) from error
    except ss.SandboxClosed as error:
        raise SandboxUnavailableError(str(error)) from error


@sandboxenv(name="statesandbox")
class StateSandboxEnvironment(SandboxEnvironment):
    """One sample's sandbox. `sandbox` gives the rest of its surface, such as checkpoints."""

    def __init__(self, sandbox: aio.Sandbox) -> None:
        super().__init__()
        self.sandbox = sandbox

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return Config.model_validate(config)

    @classmethod
    def config_files(cls) -> list[str]:
        """What Inspect looks for beside a task that names no configuration, as for Docker."""
        stems = ("compose", "docker-compose")
        return [*(stem + end for stem in stems for end in (".yaml", ".yml")), "Dockerfile"]

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        launcher = _launchers.hold(config)
        if _config.is_dockers(config) and not os.environ.get(_config.VARIABLE):
            # Inspect drops the settings of --sandbox for a sample's own file, and says nothing.
            _log.warning(
                "%s runs from its Docker files with the default settings, so its builds, and a "
                "service with a network, can reach the internet. Only %s changes that.",
                task_name,
                _config.VARIABLE,
            )
        try:
            # Now, so that a refusal comes before any sample, and a build takes no sample's time.
            if _config.is_dockers(config) and not _config.varies_by_sample(
                config, launcher.settings
            ):
                await launcher.image(_config.task_of(config, launcher.settings, {}).service)
        except BaseException:
            await _launchers.release(config)
            raise

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        launcher = _launchers.get(config)
        settings, tags = launcher.settings, {"task": task_name}
        if _config.is_dockers(config):
            task = _config.task_of(config, settings, metadata)
            sandbox = await launcher.start(task, settings.internet if task.online else [], tags)
        else:
            options: dict[str, Any] = {"metadata": tags, **settings.sandbox}
            sandbox = await launcher.runtime.sandbox(**options)
        return {"default": cls(sandbox)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                await environment.as_type(StateSandboxEnvironment).sandbox.close()

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        # `cleanup=False` asks to leave sandboxes running, but none outlives this process.
        await _launchers.release(config)

    def default_polling_interval(self) -> float:
        return 0.2

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        with _in_inspects_terms():
            try:
                result = await self.sandbox.run(
                    cmd,
                    input=input,
                    cwd=cwd,
                    env=env,
                    timeout=timeout or None,
                    max_output=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
                    user=user,
                )
            except ss.PolicyDenied as error:
                # Inspect shows this one to the model; most other exceptions end the sample.
                raise PermissionError(str(error)) from error
            except PermissionError:
                raise
            except OSError as error:
                code = 127 if isinstance(error, FileNotFoundError) else 126
                return ExecResult(success=False, returncode=code, stdout="", stderr=f"{error}\n")
        if result.reason == "timeout":
            raise SandboxTimeoutError(
                f"Command timed out after {timeout} seconds",
                truncated_output=result.stdout + result.stderr,
                reason="command",
            )
        if result.truncated:
            raise OutputLimitExceededError(
                SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, result.stdout + result.stderr
            )
        stderr = result.stderr
        if result.reason in ("out_of_memory", "disk_full"):
            stderr += f"statesandbox: killed: {result.reason}\n"
        return ExecResult(
            success=result.ok, returncode=result.exit_code, stdout=result.stdout, stderr=stderr
        )

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        with _in_inspects_terms():
            await self.sandbox.files.write(file, contents, user=user)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with _in_inspects_terms():
            data = await self.sandbox.files.read(file, size=limit + 1, user=user)
        if len(data) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else data
