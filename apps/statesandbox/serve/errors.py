"""Refusals, as the statuses that E2B's clients turn into their own exceptions."""

from __future__ import annotations

import errno
import logging

import statesandbox as ss

log = logging.getLogger("statesandbox.serve")

# The `step` of a token that may well be valid, but that the library cannot check just now.
UNCHECKED = "unchecked"

_RPC_CODES = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    408: "deadline_exceeded",
    409: "already_exists",
    413: "invalid_argument",
    415: "invalid_argument",
    429: "resource_exhausted",
    501: "unimplemented",
    502: "unavailable",
    503: "unavailable",
    507: "resource_exhausted",
}

_BY_KIND: dict[type[ss.SandboxError], int] = {
    ss.InvalidArgument: 400,
    ss.Unauthenticated: 401,
    ss.Forbidden: 403,
    ss.PolicyDenied: 403,
    ss.NotFound: 404,
    ss.QuotaExceeded: 429,
    ss.Unsupported: 501,
    ss.Busy: 503,
}

_BY_ERRNO = {
    **dict.fromkeys((errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP), 400),
    **dict.fromkeys((errno.EINVAL, errno.E2BIG, errno.ENOTEMPTY, errno.ENOEXEC), 400),
    **dict.fromkeys((errno.EXDEV, errno.EPIPE, errno.EBUSY, errno.ETXTBSY), 400),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), 403),
    errno.ENOENT: 404,
    errno.EEXIST: 409,
    errno.EAGAIN: 429,
    **dict.fromkeys((errno.EMFILE, errno.ENFILE, errno.ENOMEM), 503),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), 507),
}


class Refusal(Exception):
    """An answer other than success, with a message for the client."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message

    @property
    def rpc_code(self) -> str:
        return _RPC_CODES.get(self.status, "internal")


def no_sandbox(status: int, id: str, why: str = "") -> Refusal:
    """The API says this with 404, and a sandbox's own routes with 502. Clients match the words."""
    return Refusal(status, f"the sandbox {id[:64]!r} was not found{why}")


def unsupported(what: str) -> Refusal:
    return Refusal(501, f"{what} is not supported by statesandbox")


def as_refusal(error: Exception) -> Refusal:
    """What the client is told of `error`. An unforeseen one goes to the operator's log instead."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, ss.Unauthenticated) and error.step == UNCHECKED:
        return Refusal(503, str(error))
    if isinstance(error, ss.SandboxClosed):
        # The client asks for the sandbox's health next, and raises by what it hears.
        return Refusal(502, f"the sandbox has ended: {error}")
    if isinstance(error, ss.SandboxError):
        statuses = [status for kind, status in _BY_KIND.items() if isinstance(error, kind)]
        if status := _BY_ERRNO.get(getattr(error, "errno", None) or 0, *statuses[:1]):
            return Refusal(status, str(error))
    log.error("a request failed", exc_info=error)
    return Refusal(500, "the server failed; its log has the cause")
