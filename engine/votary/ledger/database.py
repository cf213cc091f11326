"""The ledger's file: its tables, its version and the transaction that is always open."""

import sqlite3
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from votary.errors import VotaryError

LEDGER_NAME = "ledger.sqlite"
SCHEMA_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"VOTL")

_SCHEMA = """
CREATE TABLE state (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE seen (kind TEXT, id TEXT, PRIMARY KEY (kind, id)) WITHOUT ROWID;
CREATE TABLE learner (after_event INTEGER NOT NULL, state BLOB NOT NULL);
CREATE TABLE lessons (number INTEGER PRIMARY KEY, after_event INTEGER NOT NULL, body BLOB NOT NULL);

CREATE TABLE events (
    number INTEGER PRIMARY KEY, at REAL NOT NULL, type TEXT NOT NULL, domain TEXT, task TEXT,
    body BLOB NOT NULL
);

-- `request` and `outcome` are numbers of events, and `id` is that of the case's first event.
CREATE TABLE cases (
    id INTEGER PRIMARY KEY, task TEXT NOT NULL UNIQUE, domain TEXT NOT NULL, request INTEGER,
    outcome INTEGER, audit_asked_at REAL, closed_at REAL, since REAL NOT NULL,
    revision INTEGER NOT NULL, changed_at REAL NOT NULL, type TEXT, reasons TEXT, source TEXT,
    audited INTEGER
);
CREATE INDEX open_cases ON cases (request) WHERE outcome IS NULL;

CREATE TABLE verdicts (task TEXT NOT NULL, id TEXT, at REAL NOT NULL, body BLOB NOT NULL);
CREATE UNIQUE INDEX verdicts_by_task ON verdicts (task, id);
CREATE INDEX verdicts_by_time ON verdicts (at);
CREATE TABLE claim_verdicts (task TEXT NOT NULL, id TEXT, at REAL NOT NULL, body BLOB NOT NULL);
CREATE UNIQUE INDEX claim_verdicts_by_task ON claim_verdicts (task, id);
CREATE TABLE rejects (event INTEGER PRIMARY KEY, task TEXT, digest BLOB NOT NULL UNIQUE);
CREATE INDEX rejects_by_task ON rejects (task);

-- The engine's own answer is not here, as it can be read from the decision.
CREATE TABLE answers (
    task TEXT, revision INTEGER, body BLOB NOT NULL, PRIMARY KEY (task, revision)
) WITHOUT ROWID;

-- `audited` labels are the fair sample: drawn at random and given blind. Decisions have `wrong`.
CREATE TABLE labels (
    task TEXT PRIMARY KEY, domain TEXT NOT NULL, closed_at REAL NOT NULL, body BLOB NOT NULL,
    audited INTEGER NOT NULL, wrong INTEGER, audit_probability REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX audits ON labels (domain, closed_at, wrong, audit_probability) WHERE audited;

CREATE TABLE queue (
    task TEXT PRIMARY KEY, domain TEXT NOT NULL, lane TEXT NOT NULL, blind INTEGER NOT NULL,
    priority INTEGER NOT NULL, queued_at REAL NOT NULL, due_at REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX queue_by_turn ON queue (lane, priority DESC, queued_at, task, domain);
CREATE INDEX queue_of_audits ON queue (queued_at, task, domain) WHERE blind;
CREATE INDEX queue_by_age ON queue (domain, queued_at);
CREATE INDEX queue_by_due ON queue (due_at);
CREATE TABLE marks (
    task TEXT, reviewer TEXT, mark TEXT, PRIMARY KEY (task, reviewer, mark)
) WITHOUT ROWID;

CREATE TABLE tallies (
    minute INTEGER, domain TEXT, name TEXT, count INTEGER NOT NULL,
    PRIMARY KEY (minute, domain, name)
) WITHOUT ROWID;
"""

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
        if is_new:
            self._connection.executescript(
                f"BEGIN; {_SCHEMA} PRAGMA application_id = {_APPLICATION_ID};"
                f"PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;"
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
