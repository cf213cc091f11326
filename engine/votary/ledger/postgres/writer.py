"""A connection that writes the ledger in batches, as SQLite's does."""

from collections.abc import Iterable, Sequence
from typing import Any

from votary.ledger.database import SCHEMA_VERSION, Database, Parameters
from votary.ledger.postgres.address import Address
from votary.ledger.postgres.dialect import statement
from votary.ledger.postgres.schema import migrate, version_of
from votary.ledger.postgres.session import Result, Session, Waiter

LOCKS = int.from_bytes(b"VOTL")  # the first key of each advisory lock. A partition's is its number.
CASES_LOCK, FEED_LOCK, ALONE_LOCK = -1, -2, -3
CHANNEL = "votary"


class Postgres(Database):
    """A transaction has the cases to itself, unless it is begun for some partitions only."""

    is_remote = True

    def __init__(self, address: Address, name: str = "votary") -> None:
        self.address = address
        self._wait = Waiter()
        self._unsent: dict[str, list[Sequence[object]]] = {}
        self._has_begun = False
        self.execute, self.executemany = self._execute, self._executemany
        self._session = self._wait(Session.open(address, name))
        try:
            if self._wait(version_of(self._session)) < SCHEMA_VERSION:
                self.begin()
                self._wait(migrate(self._session))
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
            locks = [f"pg_advisory_xact_lock({LOCKS}, {CASES_LOCK})"]
        else:
            locks = [f"pg_advisory_xact_lock_shared({LOCKS}, {CASES_LOCK})"]
            locks += (f"pg_advisory_xact_lock({LOCKS}, {each:d})" for each in sorted(partitions))
        self._wait(self._session.script("BEGIN" + "".join(f"; SELECT {each}" for each in locks)))
        self._has_begun = True

    def lock_feed(self) -> None:
        """It is held until the commit shows, so events show in the order of their numbers."""
        self._send()
        self._wait(self._session.script(f"SELECT pg_advisory_xact_lock({LOCKS}, {FEED_LOCK})"))

    def insert(self, target: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self._before_writing()
            self._unsent.setdefault(target, []).extend(rows)

    def for_all(self, statement: str, values: Iterable[str] | Iterable[int]) -> list[Any]:
        if not (listed := list(values)):
            return []
        return self.execute(statement.replace("IN (?)", "= ANY (?)"), (listed,)).fetchall()

    def commit(self) -> None:
        if self._has_begun:
            self._send()
            self._wait(self._session.script(f"NOTIFY {CHANNEL}; COMMIT"))
            self._has_begun = False

    def close(self) -> None:
        self._session.close()
        self._wait.close()

    def _execute(self, query: str, parameters: Parameters = (), /) -> Result:
        if not statement(query).is_read:
            self._before_writing()
        self._send(query)
        return self._wait(self._session.execute(query, parameters))

    def _executemany(self, query: str, rows: Iterable[Parameters]) -> None:
        if rows := list(rows):
            self._before_writing()
            self._send(query)
            self._wait(self._session.executemany(query, rows))

    def _before_writing(self) -> None:
        if not self._has_begun:
            self.begin()

    def _send(self, query: str | None = None) -> None:
        """Rows wait for the commit, or for a query that names their table."""
        for target in [*self._unsent]:
            if query is None or target.partition(" ")[0] in query:
                self._wait(self._session.copy(target, self._unsent.pop(target)))
