"""API keys, which are tenants' tokens, and the accounts that they lead to."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import hmac
import time
import weakref
from collections.abc import Iterator

import statesandbox as ss
from statesandbox import aio

from .errors import UNCHECKED, Refusal, as_refusal
from .tasks import Cutoff

_STEWARD_SCOPES = ["run", "files", "checkpoints", "images", "network"]
_STEWARD_LIFE = 86400

_FAILURES_AT_ONCE = 200
_FAILURES_PER_SECOND = 10
_LONGEST_TURN = 2
_MOST_ADDRESSES = 10_000


class Allowance:
    """An amount that requests hold parts of while they last."""

    def __init__(self, most: int, what: str) -> None:
        self._left = self._most = most
        self._what = what

    @contextlib.contextmanager
    def hold(self, amount: int = 1) -> Iterator[None]:
        if amount > self._left:
            raise Refusal(429, f"this tenant has {self._most:,} {self._what}, which is the limit")
        self._left -= amount
        try:
            yield
        finally:
            self._left += amount


class Account:
    """A tenant. One that is deleted and made again is another account."""

    def __init__(self, runtime: aio.Runtime, tenant: str, id: str) -> None:
        self.tenant = tenant
        self.id = id
        self.requests = Allowance(1024, "requests under way")
        self.previews = Allowance(512, "previews open")
        self.followers = Allowance(128, "clients following commands")
        self.bodies = Allowance(256 << 20, "bytes of requests in the server's memory")
        self.has_garbage = False
        # For requests that must not overlap, by what they have in common.
        self.turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._runtime = runtime
        self._steward: tuple[float, aio.Client] | None = None

    async def settings(self) -> ss.Record:
        """As they are now. The tenant `default` has no quotas, and asks for no network."""
        for tenant in await self._runtime.tenants.list():
            if _account_id(tenant) == self.id:
                return tenant
        if self.id != "default":
            raise Refusal(401, f"the tenant {self.tenant!r} has been deleted")
        return ss.Record(allow=[], max_memory=None, max_cpus=None)

    async def steward(self) -> aio.Client:
        """The server's own handle as this tenant, to save and bring back sandboxes with.

        It has no `host` scope. Its token is left to expire, since revoking it would close them.
        """
        await self.settings()
        if self._steward is None or time.time() > self._steward[0]:
            token = await self._runtime.tokens.issue(self.tenant, _STEWARD_SCOPES, _STEWARD_LIFE)
            self._steward = time.time() + _STEWARD_LIFE / 2, self._runtime.client(token)
        return self._steward[1]


def _account_id(tenant: ss.Record) -> str:
    return f"{tenant.name}@{tenant.created!r}"


class Key:
    """A valid token. `cutoff` ends what runs under it once it is revoked or has expired."""

    def __init__(self, token: str, client: aio.Client, identity: ss.Record, account: Account):
        self.token = token
        self.client = client
        self.account = account
        self.cutoff = Cutoff()
        self.is_revoked = False
        self._identity = identity

    def require(self, *scopes: str) -> None:
        for scope in scopes:
            if not self.has(scope):
                raise Refusal(403, f"this key lacks the scope {scope!r}")

    def has(self, scope: str) -> bool:
        return scope in self._identity.scopes

    def derive(self, purpose: str) -> str:
        """A credential that dies with the key, tells nothing of it, and survives a restart."""
        return hmac.digest(self.token.encode(), purpose.encode(), "sha256").hex()

    async def verify(self) -> None:
        self.cutoff.check()
        try:
            await self.client.identity()
        except ss.Unauthenticated as error:
            if error.step == UNCHECKED:
                raise as_refusal(error) from None
            self.is_revoked = error.step == "revoked"
            self.cutoff.cut(Refusal(401, str(error)))
            self.cutoff.check()


class Keys:
    """Turns tokens into keys. It remembers the latest, and those that something uses."""

    def __init__(self, runtime: aio.Runtime) -> None:
        self.accounts: dict[str, Account] = {}
        self._runtime = runtime
        self._in_use: weakref.WeakValueDictionary[str, Key] = weakref.WeakValueDictionary()
        self._latest: collections.deque[Key] = collections.deque(maxlen=64)

    async def refresh_accounts(self) -> dict[str, Account]:
        """The present ones, by tenant."""
        ids = {each.name: _account_id(each) for each in await self._runtime.tenants.list()}
        return {
            name: self.accounts.setdefault(id, Account(self._runtime, name, id))
            for name, id in {**ids, "default": "default"}.items()
        }

    def in_use(self, token: str) -> Key | None:
        key = self._in_use.get(_canonical(token))
        return key if key and not key.cutoff.reason else None

    async def authenticate(self, token: str) -> Key:
        if key := self.in_use(token):
            await key.verify()
            return key
        token = _canonical(token)
        try:
            # Before the token is checked: a tenant that is made again later then matches no token.
            accounts = await self.refresh_accounts()
            client = self._runtime.client(token)
            identity = await client.identity()
            key = Key(token, client, identity, accounts[identity.tenant])
        except (ss.Unauthenticated, ss.InvalidArgument, KeyError) as error:
            if getattr(error, "step", None) == UNCHECKED:
                raise
            raise Refusal(401, "the API key is unknown, expired or revoked") from None
        self._in_use[token] = key = self.in_use(token) or key
        self._latest.append(key)
        return key

    async def verify_all(self) -> None:
        for key in list(self._in_use.values()):
            with contextlib.suppress(Refusal):
                await key.verify()


def _canonical(token: str) -> str:
    return "sbx_" + token[4:] if token.startswith("e2b_") else token


class LoginThrottle:
    """Bounds the failed logins of each address, and so what they cost in time and audit events.

    Past the bound an attempt waits its turn, so a right key still gets in from a shared address.
    """

    def __init__(self) -> None:
        # When each address will have paid off its failures.
        self._owed_until: collections.OrderedDict[str, float] = collections.OrderedDict()

    async def take_turn(self, address: str) -> bool:
        """Counts a failure in advance. Gives whether the address is past the bound."""
        wait = self._charge(address, 1) - _FAILURES_AT_ONCE / _FAILURES_PER_SECOND
        if wait > _LONGEST_TURN:
            self.forgive(address)
            raise self.refusal()
        if wait > 0:
            await asyncio.sleep(wait)
        return wait > 0

    def forgive(self, address: str) -> None:
        self._charge(address, -1)

    @staticmethod
    def refusal() -> Refusal:
        return Refusal(429, "too many requests from this address had wrong credentials")

    def _charge(self, address: str, failures: int) -> float:
        now = time.monotonic()
        until = max(now, self._owed_until.pop(address, now)) + failures / _FAILURES_PER_SECOND
        self._owed_until[address] = until
        if len(self._owed_until) > _MOST_ADDRESSES:
            self._owed_until.popitem(last=False)
        return until - now
