"""What the server keeps across restarts, in the folder `serve` of the state directory."""

from __future__ import annotations

import asyncio
import concurrent.futures
import fcntl
import os
import sqlite3
from pathlib import Path
from typing import TypeVar

import pydantic

import statesandbox as ss

_VERSION = 1

Model = TypeVar("Model", bound=pydantic.BaseModel)


class Records:
    """JSON records by kind and id. A write is on disk when it returns. One server holds them."""

    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir / "serve"
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self._lock = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ss.Busy(f"another server uses {state_dir}: give each a --state-dir") from None
        path = self.folder / "records.db"
        try:
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                raise ss.Unsupported(f"{path} is from a later version of statesandbox")
            self._db.executescript(f"""
                CREATE TABLE IF NOT EXISTS records (
                    kind TEXT, id TEXT, body TEXT NOT NULL, PRIMARY KEY (kind, id));
                PRAGMA user_version = {_VERSION};
                PRAGMA secure_delete = ON;
            """)
        except sqlite3.Error as error:
            raise ss.Corrupt(f"{path}: {error}") from None
        # One thread, so that writes keep their order.
        self._writer = concurrent.futures.ThreadPoolExecutor(1)

    def load(self, kind: str, model: type[Model]) -> list[Model]:
        """Blocks, so it is for the start."""
        try:
            rows = self._db.execute("SELECT body FROM records WHERE kind = ?", [kind])
            return [model.model_validate_json(body) for (body,) in rows]
        except (sqlite3.Error, pydantic.ValidationError) as error:
            raise ss.Corrupt(f"{self.folder / 'records.db'}: {error}") from None

    async def put(self, kind: str, id: str, record: pydantic.BaseModel) -> None:
        await self._write(
            "REPLACE INTO records VALUES (?, ?, ?)", kind, id, record.model_dump_json()
        )

    async def delete(self, kind: str, id: str) -> None:
        await self._write("DELETE FROM records WHERE kind = ? AND id = ?", kind, id)

    async def _write(self, statement: str, *values: str) -> None:
        await asyncio.wrap_future(self._writer.submit(self._db.execute, statement, values))

    def read_secret(self, name: str) -> str:
        """The text of one of the folder's files, or "" if there is none."""
        path = self.folder / name
        return path.read_text("utf-8-sig", "replace").strip() if path.exists() else ""

    def write_secret(self, name: str, text: str) -> None:
        path = self.folder / name
        path.touch(0o600)
        path.write_text(text + "\n")

    def close(self) -> None:
        self._writer.shutdown()
        self._db.close()
        os.close(self._lock)
