"""Where the server listens, and by which names clients reach it."""

from __future__ import annotations

import dataclasses
import ipaddress
import re
import socket
import urllib.parse

import statesandbox as ss

_AUTHORITY = re.compile(r"(?P<host>[a-z0-9.-]+|\[[0-9a-f:.]+\])(:(?P<port>[0-9]{1,5}))?")


@dataclasses.dataclass(frozen=True)
class Settings:
    """The flags of `statesandbox serve`."""

    listen: str = "127.0.0.1:7070"
    tls_cert: str | None = None
    tls_key: str | None = None
    behind_proxy: bool = False
    url: str | None = None
    domain: str | None = None
    local_key: bool = True

    def bind(self) -> socket.socket:
        """A listening socket. Off the loopback, the traffic must be encrypted."""
        if self.tls_key and not self.tls_cert:
            raise ss.InvalidArgument("--tls-key needs --tls-cert")
        wanted = _AUTHORITY.fullmatch(self.listen.lower())
        if not wanted or not wanted["port"] or int(wanted["port"]) > 65535:
            raise ss.InvalidArgument(
                f"--listen: expected HOST:PORT, as in 127.0.0.1:7070, not {self.listen!r}"
            )
        try:
            family, _, _, _, address = socket.getaddrinfo(
                wanted["host"].strip("[]"), int(wanted["port"]), type=socket.SOCK_STREAM
            )[0]
        except (socket.gaierror, UnicodeError) as error:
            raise ss.InvalidArgument(f"--listen: {wanted['host']!r}: {error}") from None
        is_protected = self.tls_cert or self.behind_proxy
        if not is_protected and not ipaddress.ip_address(address[0]).is_loopback:
            raise ss.InvalidArgument(
                f"{self.listen} is not on the loopback, so keys would cross the network in clear: "
                "give --tls-cert and --tls-key, or --behind-proxy if a proxy in front has TLS"
            )
        listener = socket.create_server(address, family=family, backlog=2048)
        # Connections inherit this. Without it each answer's body would wait 40 ms behind its head.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def public_url(self, listener: socket.socket) -> str:
        if self.url is None:
            host = self.listen.rpartition(":")[0]
            if ipaddress.ip_address(listener.getsockname()[0]).is_unspecified:
                host = socket.gethostname()
            return f"{'https' if self.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"
        url = self.url.lower().removesuffix("/")
        scheme, _, authority = url.partition("://")
        if scheme not in ("http", "https") or not _AUTHORITY.fullmatch(authority):
            raise ss.InvalidArgument(
                f"--url: expected https://HOST[:PORT], with no path, not {self.url!r}"
            )
        return url

    def preview_domain(self, listener: socket.socket) -> str:
        """What follows `PORT-ID.` in a preview's host."""
        if self.domain is not None:
            if not _AUTHORITY.fullmatch(self.domain.lower()):
                raise ss.InvalidArgument(f"--domain: expected NAME[:PORT], not {self.domain!r}")
            return self.domain.lower()
        url = urllib.parse.urlsplit(self.public_url(listener))
        try:
            ipaddress.ip_address(url.hostname or "")
        except ValueError:
            return url.netloc
        return f"localhost:{url.port}" if url.port else "localhost"
