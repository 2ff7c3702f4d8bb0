"""The exceptions, and how the library's error codes map onto them."""

from __future__ import annotations

import errno
import functools
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from ._values import Result


class SandboxError(Exception):
    """The library could not do what was asked. `step` names what failed, and may be empty."""

    step = ""


class SandboxWarning(UserWarning):
    """Something that a claim saw will not work in its sandbox. The message gives the cure."""


class SandboxClosed(SandboxError):
    """The sandbox, session or runtime has ended."""


class Unsupported(SandboxError):
    """This host cannot do it. The message gives the cure."""


class InvalidArgument(SandboxError, ValueError):
    """An argument, option or configuration key is wrong."""


class NotFound(SandboxError):
    """There is no such sandbox, pool, process, checkpoint, workspace or tenant."""


class Busy(SandboxError):
    """A pool stayed full, or another sandbox has the workspace."""


class Unauthenticated(SandboxError):
    """The token is unknown, expired or revoked."""


class Forbidden(SandboxError):
    """The token's scopes or its tenant do not allow it."""


class QuotaExceeded(SandboxError):
    """The tenant has used up one of its quotas."""

    @property
    def quota(self) -> str:
        return self.step


class PolicyDenied(SandboxError):
    """A policy rule refused the command."""

    @property
    def rule(self) -> str:
        return self.step


class Corrupt(SandboxError):
    """Stored or imported data fails its checks."""


class CommandFailed(SandboxError):
    """A command run with `check=True` did not succeed. `result` holds all that it did."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return self.result._failure()


# By sbx_code. Any other code is a plain SandboxError.
_KINDS: dict[int, type[SandboxError]] = {
    3: InvalidArgument,
    4: NotFound,
    5: Unsupported,
    6: SandboxClosed,
    7: Busy,
    10: Unauthenticated,
    11: Forbidden,
    12: QuotaExceeded,
    13: PolicyDenied,
    14: Corrupt,
}
_SYSTEM = 2
_TIMEOUT = 8


class _FromErrno(OSError):
    """Marks the classes that are both one of ours and the built-in one for an errno."""

    _made_from: tuple[int, int, str, str]

    def __str__(self) -> str:
        return str(self.strerror)

    def __reduce__(self) -> tuple[Any, ...]:
        return make_error, self._made_from


@functools.cache
def _combined(builtin: type, kind: type) -> Any:
    name = builtin.__name__ if kind is SandboxError else kind.__name__
    return type(name, (_FromErrno, builtin, kind), {"__module__": __package__})


def make_error(code: int, number: int, step: str, message: str) -> SandboxError:
    """The exception for an sbx_error. The extension calls this."""
    kind = _KINDS.get(code, SandboxError)
    if code == _TIMEOUT:
        number = errno.ETIMEDOUT
    if number or code == _SYSTEM:
        builtin: type = type(OSError(number, message))
        combined = _combined(builtin, cast(type, kind))(number, message)
        combined._made_from = code, number, step, message
        error = cast(SandboxError, combined)
    else:
        error = kind(message)
    error.step = step
    return error
