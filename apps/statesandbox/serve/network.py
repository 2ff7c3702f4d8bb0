"""E2B's network settings, as an allowlist and secrets."""

from __future__ import annotations

import hashlib
from typing import Any

import pydantic

import statesandbox as ss

from .errors import Refusal, unsupported
from .keys import Key
from .wire import Message

_ALL_TRAFFIC = "0.0.0.0/0"


class _Strict(Message):
    """A setting that was passed over could leave the network more open than the client thinks."""

    model_config = pydantic.ConfigDict(extra="forbid")


class _Transform(_Strict):
    headers: dict[str, str] = {}


class _Rule(_Strict):
    transform: _Transform = _Transform()


class Network(_Strict):
    """The `network` of a new sandbox, and the body of an update."""

    allow_out: list[str] | None = None
    deny_out: list[str] = []
    rules: dict[str, list[_Rule]] = {}
    allow_internet_access: bool | None = pydantic.Field(default=None, alias="allow_internet_access")
    allow_public_traffic: bool | None = None
    mask_request_host: str | None = pydantic.Field(
        default=None, pattern=r"^[A-Za-z0-9_.:${}\[\]-]{1,300}$"
    )
    expose_localhost_ports: bool | None = None
    egress_proxy: Any = None
    dns_servers: Any = None
    https_ports: Any = None

    def allow(self, key: Key) -> list[str] | None:
        """The names to allow. None stands for all that the tenant may reach."""
        for name in ("egress_proxy", "dns_servers", "https_ports"):
            if getattr(self, name):
                raise unsupported(f"the network setting {name}")
        if self.expose_localhost_ports is False:
            raise unsupported("hiding the sandbox's loopback ports from previews")
        if self.allow_out is not None and _ALL_TRAFFIC not in self.allow_out:
            if self.allow_out:
                key.require("network")
            return self.allow_out
        is_closed = self.allow_internet_access is False or _ALL_TRAFFIC in self.deny_out
        if is_closed and self.allow_out is None:
            return []
        if self.deny_out and self.allow_out is None:
            raise Refusal(
                400,
                "denyOut: sandboxes reach hosts only by name, so single addresses cannot be "
                "denied; list the names to allow in allowOut",
            )
        return None if key.has("network") else []

    def secrets(self) -> dict[str, ss.Secret]:
        """Each is named for its host and header, so that a new value reaches open connections."""
        return {
            "E2B_HEADER_" + hashlib.sha256(f"{host} {header}".lower().encode()).hexdigest()[:12]: (
                ss.Secret(value, [host], header=header)
            )
            for host, rules in self.rules.items()
            for rule in rules
            for header, value in rule.transform.headers.items()
        }
