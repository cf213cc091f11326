"""The ledger's file: its migrations and the transaction that is always open."""

import sqlite3
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from votary.errors import VotaryError

LEDGER_NAME = "ledger.sqlite"
_APPLICATION_ID = int.from_bytes(b"VOTL")
# Script N takes a ledger from version N - 1 to version N. A released script never changes.
_MIGRATIONS = sorted((Path(__file__).parent / "schema").glob("*.sql"))
SCHEMA_VERSION = len(_MIGRATIONS)

_T = TypeVar("_T")


class LedgerError(VotaryError):
    """The ledger's file cannot be used."""


class Database:
    """One connection. Nothing reaches the file between commits, so a crash loses whole batches."""

    def __init__(self, path: Path | None) -> None:
        self.durable = path is not None
        try:
            # With no name, SQLite works in memory and spills to a private file, which bounds
            # the memory of a long simulation.
            self._connection = sqlite3.connect(path or "", check_same_thread=False)
            self._prepare(path)
        except sqlite3.Error as error:
            raise LedgerError(f"{path}: cannot open the ledger: {error}") from None
        self.execute = self._connection.execute
        self.executemany = self._connection.executemany

    def _prepare(self, path: Path | None) -> None:
        execute = self._connection.execute
        (version,) = execute("PRAGMA user_version").fetchone()
        (application,) = execute("PRAGMA application_id").fetchone()
        is_new = execute("SELECT 1 FROM sqlite_master").fetchone() is None
        if not is_new and application != _APPLICATION_ID:
            self.close()
            raise LedgerError(f"{path} is a SQLite database, but not a Votary ledger")
        if version > SCHEMA_VERSION:
            self.close()
            raise LedgerError(
                f"{path} has ledger version {version}, and this release reads version "
                f"{SCHEMA_VERSION}; run the release that wrote it, or a newer one"
            )
        execute("PRAGMA page_size = 16384")  # an outcome takes a few kilobytes
        execute("PRAGMA cache_size = -32768")
        execute(f"PRAGMA journal_mode = {'WAL' if self.durable else 'OFF'}")
        execute(f"PRAGMA synchronous = {'FULL' if self.durable else 'OFF'}")
        execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
        for reached, script in enumerate(_MIGRATIONS[version:], version + 1):
            self._connection.executescript(
                f"BEGIN; {script.read_text('utf-8')} PRAGMA application_id = {_APPLICATION_ID};"
                f"PRAGMA user_version = {reached}; COMMIT;"
            )

    @property
    def dirty(self) -> bool:
        return self._connection.in_transaction

    def value(self, query: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(query, parameters).fetchone()
        return None if row is None else row[0]

    def get(self, name: str, kind: type[_T]) -> _T | None:
        stored = self.value("SELECT value FROM state WHERE name = ?", name)
        return None if stored is None else msgspec.json.decode(stored, type=kind)

    def get_all(self, prefix: str, kind: type[_T]) -> list[_T]:
        rows = self.execute("SELECT value FROM state WHERE name GLOB ?", (f"{prefix}*",))
        return [msgspec.json.decode(stored, type=kind) for (stored,) in rows]

    def put(self, name: str, value: object) -> None:
        self.execute("REPLACE INTO state VALUES (?, ?)", (name, msgspec.json.encode(value)))

    def is_first(self, kind: str, identifier: str) -> bool:
        """Remember an id for ever, and say whether it is new."""
        query = "INSERT OR IGNORE INTO seen VALUES (?, ?)"
        return self.execute(query, (kind, identifier)).rowcount == 1

    def commit(self) -> None:
        self._connection.commit()

    def close(self) -> None:
        self._connection.close()
