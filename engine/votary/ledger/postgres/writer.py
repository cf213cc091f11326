"""A connection that writes the ledger in batches, as SQLite's does."""

import asyncio
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import psycopg

from votary.ledger.database import SCHEMA_VERSION, Database, Parameters
from votary.ledger.postgres.address import Address
from votary.ledger.postgres.dialect import for_list, statement
from votary.ledger.postgres.schema import migrate, version_of
from votary.ledger.postgres.session import (
    CASES_LOCK,
    CHANNEL,
    FEED_LOCK,
    LOCKS,
    Result,
    Session,
    wait,
)

_FOR_HEARTBEATS = ("ledger_version", "replicas", "duties")
_TURN_S = 0.02
_T = TypeVar("_T")


class Postgres(Database):
    """A transaction has the cases to itself, unless it is begun for some partitions only."""

    is_remote = True

    def __init__(self, address: Address, name: str = "votary") -> None:
        self.address = address
        self._unsent: dict[str, list[Sequence[object]]] = {}
        self.on_begin: Callable[[], None] = lambda: None
        self._has_begun = False
        self.execute, self.executemany = self._execute, self._executemany
        self._session = wait(Session.open(address, name))
        try:
            if wait(version_of(self._session)) < SCHEMA_VERSION:
                self.begin()
                wait(migrate(self._session))
                self.commit()
        except BaseException:
            self.close()
            raise

    @property
    def dirty(self) -> bool:
        return self._has_begun

    def begin(self, partitions: Iterable[int] | None = None) -> None:
        """Writers of different partitions work side by side, until they come to `lock_feed`."""
        if partitions is None:
            locks = [f"pg_advisory_xact_lock({CASES_LOCK})"]
        else:
            locks = [f"pg_advisory_xact_lock_shared({CASES_LOCK})"]
            locks += (f"pg_advisory_xact_lock({LOCKS}, {each:d})" for each in sorted(partitions))
        wait(self._session.script("BEGIN" + "".join(f"; SELECT {each}" for each in locks)))
        self._has_begun = True
        self.on_begin()

    def lock_feed(self) -> None:
        """It is held until the commit shows, so events show in the order of their numbers."""
        self._send()
        wait(self._session.script(f"SELECT pg_advisory_xact_lock({FEED_LOCK})"))

    def insert(self, target: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self._before_writing()
            self._unsent.setdefault(target, []).extend(rows)

    def for_all(self, statement: str, values: Iterable[str] | Iterable[int]) -> list[Any]:
        if not (listed := list(values)):
            return []
        return self.execute(for_list(statement), (listed,)).fetchall()

    def paced(self, items: Iterable[_T]) -> Iterator[_T]:
        turn_ends = time.monotonic() + _TURN_S
        for item in items:
            yield item
            if time.monotonic() >= turn_ends:
                wait(asyncio.sleep(0))
                turn_ends = time.monotonic() + _TURN_S

    def flush(self) -> None:
        self._send()

    def commit(self) -> None:
        if self._has_begun:
            self._send()
            wait(self._session.script(f"NOTIFY {CHANNEL}; COMMIT"))
            self._has_begun = False

    def compact(self) -> None:
        query = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'votary'"
        for (table,) in self.execute(query):
            if table not in _FOR_HEARTBEATS:
                wait(self._session.script(f"VACUUM FULL {table}"))

    def interrupt(self) -> None:
        """Make the call that is under way fail, in whatever thread, and every later one."""
        with suppress(OSError, psycopg.Error):
            descriptor = socket.dup(self._session.connection.fileno())
            with socket.socket(fileno=descriptor) as line:
                line.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._session.close()

    def _execute(self, query: str, parameters: Parameters = (), /) -> Result:
        if not statement(query).is_read:
            self._before_writing()
        self._send(query)
        return wait(self._session.execute(query, parameters))

    def _executemany(self, query: str, rows: Iterable[Parameters]) -> None:
        if rows := list(rows):
            self._before_writing()
            self._send(query)
            wait(self._session.executemany(query, rows))

    def _before_writing(self) -> None:
        if not self._has_begun:
            self.begin()

    def _send(self, query: str | None = None) -> None:
        """Rows wait for the commit, or for a query that names their table."""
        for target in [*self._unsent]:
            if query is None or target.partition(" ")[0] in query:
                wait(self._session.copy(target, self._unsent.pop(target)))
