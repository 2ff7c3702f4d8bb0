"""A sandbox as the backend of LangChain's deepagents."""

from __future__ import annotations

import errno

import statesandbox as ss
from statesandbox import _extras

_extras.require("deepagents", "deepagents")

from deepagents.backends.protocol import (  # noqa: E402
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
)
from deepagents.backends.sandbox import BaseSandbox  # noqa: E402

__all__ = ["Backend"]

_INVALID_PATH = "invalid_path"
_FILE_ERRORS: dict[int | None, str] = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.EROFS: "permission_denied",
    errno.EISDIR: "is_directory",
    errno.ENOTDIR: _INVALID_PATH,
    errno.ENAMETOOLONG: _INVALID_PATH,
    errno.ELOOP: _INVALID_PATH,
}
_TIMED_OUT = 124  # as timeout(1) and deepagents' own backends report it
_NOT_STARTED = 126


def _is_valid(path: str) -> bool:
    return path.startswith("/") and "\0" not in path


def _describe(error: ss.SandboxError) -> str:
    """What to tell the model. It can do nothing about a sandbox that has closed."""
    if isinstance(error, ss.SandboxClosed):
        raise error
    return _FILE_ERRORS.get(getattr(error, "errno", None), str(error))


class Backend(BaseSandbox):
    """Runs an agent's commands and file tools in `sandbox`, which stays yours to close.

    `timeout` is for a command that names none. `max_output` bounds each command's output.
    """

    def __init__(
        self, sandbox: ss.Sandbox, *, timeout: float | None = 120, max_output: int | str = "10M"
    ) -> None:
        if not isinstance(sandbox, ss.Sandbox):
            raise ss.InvalidArgument(
                f"Backend takes a statesandbox.Sandbox, even for an async agent, not {sandbox!r}"
            )
        self.sandbox = sandbox
        self._timeout = timeout
        self._max_output = max_output

    @property
    def id(self) -> str:
        return self.sandbox.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """A `timeout` of 0 means none. A command that is refused gets the reason as its output."""
        limit = self._timeout if timeout is None else timeout or None
        try:
            result = self.sandbox.run(
                command, timeout=limit, max_output=self._max_output, merge_stderr=True
            )
        except ss.SandboxClosed:
            raise
        except ss.SandboxError as error:
            return ExecuteResponse(f"Error: {error}", _NOT_STARTED)
        output, exit_code = result.stdout, result.exit_code
        if result.reason == "timeout":
            output += f"\nError: the command timed out after {limit} seconds."
            exit_code = _TIMED_OUT
        elif result.reason not in ("exited", "signaled"):
            output += f"\nError: the sandbox ended the command ({result.reason})."
        # Only on failure: the file tools parse the output of their own commands.
        if result.denied and not result.ok:
            output += f"\nThe sandbox does not allow connections to: {', '.join(result.denied)}"
        return ExecuteResponse(output, exit_code, result.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [FileUploadResponse(path, self._upload(path, data)) for path, data in files]

    def _upload(self, path: str, data: bytes) -> str | None:
        if not _is_valid(path):
            return _INVALID_PATH
        try:
            self.sandbox.files.write(path, data)
        except ss.SandboxError as error:
            return _describe(error)
        return None

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path, error=_INVALID_PATH)
        try:
            return FileDownloadResponse(path, self.sandbox.files.read(path))
        except ss.SandboxError as error:
            return FileDownloadResponse(path, error=_describe(error))
