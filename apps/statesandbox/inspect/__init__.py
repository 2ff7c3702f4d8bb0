"""The "statesandbox" sandbox provider for Inspect AI, which finds it by an entry point."""

# ruff: noqa: E402 (the check for the extra comes before its imports)

from __future__ import annotations

import contextlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, overload

import statesandbox as ss
from statesandbox import _extras, aio

_extras.require("inspect_ai", "inspect")

import anyio
import tomllib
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
from pydantic import BaseModel, Field, JsonValue, field_validator

__all__ = ["Config", "StateSandboxEnvironment"]


def _plain(value: Any) -> Any:
    if isinstance(value, ss.Image):
        return value.name
    if isinstance(value, ss.Mount):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


class Config(BaseModel, frozen=True, extra="forbid"):
    """A task's sandboxes. A TOML or JSON file with the same keys does as well."""

    sandbox: dict[str, JsonValue] = Field(default_factory=dict)
    """Claim options, for each sample."""
    runtime: dict[str, JsonValue] = Field(default_factory=dict)
    """The runtime's configuration."""
    state_dir: str | None = None

    @field_validator("sandbox", "runtime", mode="before")
    @classmethod
    def _as_json(cls, value: Any) -> Any:
        """Inspect keeps the configuration in its log, and reads it back to retry a task."""

        return _plain(value)

    def __hash__(self) -> int:
        return hash(json.dumps(self.model_dump(), sort_keys=True))


def _load(config: SandboxEnvironmentConfigType | None) -> Config:
    if config is None:
        return Config()
    if isinstance(config, Config):
        return config
    if isinstance(config, str) and config.endswith((".toml", ".json")):
        parse = json.loads if config.endswith(".json") else tomllib.loads
        return Config.model_validate(parse(Path(config).read_text(encoding="utf-8")))
    raise ss.InvalidArgument(
        f"the statesandbox provider takes a statesandbox.inspect.Config or the path of a .toml or "
        f".json file, not {config!r}"
    )


class _Runtimes:
    """One runtime for each configuration, kept warm from its task's start to its clean-up."""

    def __init__(self) -> None:
        self._open: dict[SandboxEnvironmentConfigType | None, tuple[aio.Runtime, Config]] = {}
        self._tasks: Counter[SandboxEnvironmentConfigType | None] = Counter()

    def get(self, key: SandboxEnvironmentConfigType | None) -> tuple[aio.Runtime, Config]:
        if key not in self._open:
            config = _load(key)
            self._open[key] = aio.Runtime(config.state_dir, config.runtime), config
        return self._open[key]

    def hold(self, key: SandboxEnvironmentConfigType | None) -> None:
        self.get(key)
        self._tasks[key] += 1

    async def release(self, key: SandboxEnvironmentConfigType | None) -> None:
        self._tasks[key] -= 1
        if self._tasks[key] <= 0:
            del self._tasks[key]
            if key in self._open:
                await self._open.pop(key)[0].close()


_runtimes = _Runtimes()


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
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        _runtimes.hold(config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        runtime, loaded = _runtimes.get(config)
        options: dict[str, Any] = {"metadata": {"task": task_name}, **loaded.sandbox}
        return {"default": cls(await runtime.sandbox(**options))}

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
        with anyio.CancelScope(shield=True):
            await _runtimes.release(config)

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
