"""A sandbox as the environment of mini-swe-agent, in place of its Docker environment."""

from __future__ import annotations

import inspect
import os
import platform
import traceback
import weakref
from typing import Any

import statesandbox as ss
from statesandbox import _extras

_extras.require("minisweagent", "minisweagent")

from minisweagent.exceptions import Submitted  # noqa: E402
from pydantic import BaseModel, ConfigDict, Field  # noqa: E402

__all__ = ["Environment", "EnvironmentConfig"]

_SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


class EnvironmentConfig(BaseModel):
    """The keys under `environment`. All but the last two mean what they do for Docker."""

    # To ignore Docker's `run_args` would be to drop the limits and the user that they set.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    image: str | None = None
    cwd: str = ""
    env: dict[str, str] = {}
    forward_env: list[str] = []
    timeout: float = Field(30, gt=0)
    interpreter: list[str] = ["bash", "-lc"]
    max_output: int | str = "10M"
    sandbox: dict[str, Any] = Field({}, repr=False)
    """Options of the claim."""


def _swebench_image() -> str | None:
    """The image of the instance that the SWE-bench runner is making an environment for, if it is.

    The runner passes `image` only to the classes that it ships, and tells any other nothing about
    the instance. So this reads it from the runner's own frame, which is right for each thread.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        name_image = frame.f_globals.get("get_swebench_docker_image_name")
        # A caller's own script may import that function too.
        if getattr(name_image, "__globals__", None) is not frame.f_globals:
            continue
        if name_image is None or "instance" not in frame.f_locals:
            raise ss.Unsupported(
                "cannot tell the instance's image from this version of mini-swe-agent's SWE-bench "
                "runner: install mini-swe-agent 2.4"
            )
        return str(name_image(frame.f_locals["instance"]))
    return None


class Environment:
    """Claims a sandbox, and closes it at `cleanup()` or when this object is dropped.

    It takes the keys of `EnvironmentConfig`. The default `runtime` is the process's own.
    """

    def __init__(self, *, runtime: ss.Runtime | ss.Client | None = None, **config: Any) -> None:
        self.config = EnvironmentConfig(**config)
        self.config.image = _swebench_image() or self.config.image
        options = dict(self.config.sandbox)
        if self.config.image:
            options["image"] = self.config.image
        if self.config.cwd:
            options["workdir"] = self.config.cwd
        self.sandbox = runtime.sandbox(**options) if runtime else ss.Sandbox(**options)
        # The runners never call cleanup().
        self._close = weakref.finalize(self, self.sandbox.close)
        self._close.atexit = False  # sandboxes end with the process

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: float | None = None
    ) -> dict[str, Any]:
        """Raises `Submitted` if the command's output hands in the agent's work."""
        limit = timeout or self.config.timeout
        forwarded = {key: os.environ[key] for key in self.config.forward_env if key in os.environ}
        try:
            result = self.sandbox.run(
                [*self.config.interpreter, action.get("command", "")],
                cwd=cwd or None,
                env=forwarded | self.config.env,
                timeout=limit,
                max_output=self.config.max_output,
                merge_stderr=True,
            )
        except ss.SandboxClosed:
            raise
        except ss.SandboxError as error:
            return _failure("", type(error).__name__, str(error))
        if result.reason == "timeout":
            return _failure(result.stdout, "TimeoutExpired", f"timed out after {limit:g} seconds")
        if result.reason not in ("exited", "signaled"):
            return _failure(result.stdout, "Killed", f"the sandbox ended it ({result.reason})")
        first_line, _, submission = result.stdout.lstrip().partition("\n")
        if result.ok and first_line.strip() == _SUBMIT:
            if result.truncated:
                return _failure("", "TooLarge", f"the submission is over {self.config.max_output}")
            extra = {"exit_status": "Submitted", "submission": submission}
            raise Submitted({"role": "exit", "content": submission, "extra": extra})
        note = ""
        if result.denied and not result.ok:
            note = f"The sandbox does not allow connections to: {', '.join(result.denied)}"
        return {"output": result.stdout, "returncode": result.exit_code, "exception_info": note}

    def _public_config(self) -> dict[str, Any]:
        """Prompts and saved trajectories must not hold a secret's value."""
        return self.config.model_dump(mode="json", exclude={"sandbox": {"secrets"}}, fallback=repr)

    def get_template_vars(self, **more: Any) -> dict[str, Any]:
        return self._public_config() | platform.uname()._asdict() | more

    def serialize(self) -> dict[str, Any]:
        kind = f"{type(self).__module__}.{type(self).__name__}"
        config = {"environment": self._public_config(), "environment_type": kind}
        return {"info": {"config": config}}

    def cleanup(self) -> None:
        self._close()


def _failure(output: str, kind: str, reason: str) -> dict[str, Any]:
    """A command that did not run to its end, in the form that the other environments give."""
    return {
        "output": output,
        "returncode": -1,
        "exception_info": f"An error occurred while executing the command: {reason}",
        "extra": {"exception_type": kind, "exception": reason},
    }
