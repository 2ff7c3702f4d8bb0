"""The code interpreter's contexts: each is one of the library's interpreters, or a shell."""

from __future__ import annotations

import asyncio
import contextlib
import json
import re
import shlex
from collections.abc import Awaitable, Callable
from typing import Any

import statesandbox as ss
from statesandbox import aio

from .errors import Refusal
from .keys import Key
from .tasks import start

_LANGUAGES = {"python": "python", "javascript": "javascript", "js": "javascript", "bash": "bash"}
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# These cells read their arguments from stdin, which keeps them out of code and of the audit log.
_CHANGE_DIRECTORY = {
    "python": "__import__('os').chdir(__import__('json').loads(input()))",
    "javascript": "process.chdir(JSON.parse(require('fs').readFileSync(0, 'utf8')))",
    "bash": 'eval "cd -- $(cat)"',
}
_SET_VARIABLES = {
    "python": """exec('''import json, os, sys
new = json.loads(input())
sys._e2b_env = {name: os.environ.get(name) for name in new}
os.environ.update(new)''', {})""",
    "javascript": """{
const given = JSON.parse(require('fs').readFileSync(0, 'utf8'));
process._e2bEnv = Object.keys(given).map((name) => [name, process.env[name]]);
void Object.assign(process.env, given); }""",
    "bash": 'eval "$(cat)"',
}
_RESET_VARIABLES = {
    "python": """exec('''import os, sys
for name, old in vars(sys).pop("_e2b_env", {}).items():
    os.environ.pop(name, None) if old is None else os.environ.update({name: old})''', {})""",
    "javascript": """for (const [name, old] of process._e2bEnv ?? []) {
if (old === undefined) delete process.env[name]; else process.env[name] = old; }""",
    "bash": 'eval "${_e2b_env-}"; unset _e2b_env',
}

OnText = Callable[[str], Awaitable[None]]


def language_named(name: str | None) -> str:
    if language := _LANGUAGES.get((name or "python").lower()):
        return language
    raise Refusal(400, f"the language {name!r} is not supported: use python, javascript or bash")


class Context:
    """Its session opens at first use, and again if the key that opened it has ended."""

    def __init__(self, id: str, language: str, cwd: str) -> None:
        self.id = id
        self.language = language
        self.cwd = cwd
        self.executions = 0
        self.is_deleted = False
        self.turn = asyncio.Lock()
        self._session: aio.Interpreter | aio.Shell | None = None
        self._opener: Key | None = None

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    async def open(self, sandbox: aio.Sandbox, key: Key) -> aio.Interpreter | aio.Shell:
        """The caller holds `turn`."""
        if self._session and self._opener and not self._opener.cutoff.reason:
            return self._session
        if self.is_deleted:
            raise Refusal(404, f"context {self.id!r} not found")
        is_shell = self.language == "bash"
        session = await (sandbox.shell() if is_shell else sandbox.interpreter(self.language))
        self._session, self._opener, self.executions = session, key, 0
        try:
            place = shlex.quote(self.cwd) if is_shell else json.dumps(self.cwd)
            if not (await session.run(_CHANGE_DIRECTORY[self.language], input=place)).ok:
                raise Refusal(400, f"cwd: cannot enter {self.cwd!r}")
        except BaseException:
            await self.close()
            raise
        return session

    async def close(self) -> None:
        """Also ends the cell that is running."""
        session, self._session = self._session, None
        if session:
            with contextlib.suppress(ss.SandboxClosed, ss.Unauthenticated):
                await session.close()

    async def run(
        self, session: aio.Interpreter | aio.Shell, code: str, env: dict[str, str], **options: Any
    ) -> ss.Result:
        """`env` lasts for this cell. Cancelling this interrupts the cell, and keeps the state."""
        if not env:
            return await session.run(code, timeout=None, **options)
        try:
            if not (await session.run(_SET_VARIABLES[self.language], input=self._spell(env))).ok:
                raise Refusal(400, "env_vars: the interpreter did not take them")
            return await session.run(code, timeout=None, **options)
        finally:
            await asyncio.shield(start(session.run(_RESET_VARIABLES[self.language])))

    def _spell(self, env: dict[str, str]) -> str:
        if self.language != "bash":
            return json.dumps(env)
        if not all(map(_VARIABLE.fullmatch, env)):
            raise Refusal(400, "env_vars: bash takes only names of letters, digits and '_'")
        undo = "".join(f"unset {name}; ${{{name}+export {name}=${{{name}@Q}};}} " for name in env)
        values = " ".join(f"{name}={shlex.quote(value)}" for name, value in env.items())
        return f'_e2b_env="{undo}"; export {values}'
