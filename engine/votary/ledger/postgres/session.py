"""One connection, whose calls look blocking and are not.

The ledger's logic is plain code, which SQLite needs for its speed. Here each call suspends the task
that made it, by way of a greenlet, and the event loop goes on. So any call may let other tasks run.
"""

import asyncio
import logging
import re
from collections.abc import Coroutine, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Self, TypeVar

import greenback
import psycopg
from psycopg import AsyncConnection, AsyncRawCursor

from votary.ledger.database import DatabaseUnavailableError, LedgerError, Parameters
from votary.ledger.postgres.address import Address
from votary.ledger.postgres.dialect import ADAPTERS, statement

# Every query has its index. A plan made while a table was small must not outlive that.
_SETTINGS = """
    SET search_path = votary; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning
"""
# A failure to connect has no code. These are the ones that waiting would not cure.
_REFUSED = re.compile("authentication failed|no password supplied|does not exist|pg_hba.conf")
# Advisory locks have two keys. A partition's second is its number.
LOCKS = int.from_bytes(b"VOTL")
CASES_LOCK, FEED_LOCK, ALONE_LOCK = (f"{LOCKS}, {key}" for key in (-1, -2, -3))
CHANNEL = "votary"  # where each batch's commit is announced
_T = TypeVar("_T")

# It warns whenever a subscriber leaves in the middle of a query.
logging.getLogger("psycopg").setLevel(logging.ERROR)


class Result:
    def __init__(self, rows: list[Any], rowcount: int) -> None:
        self.rowcount = rowcount
        self._rows = iter(rows)

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchall(self) -> list[Any]:
        return list(self._rows)

    def close(self) -> None:
        pass

    def __iter__(self) -> Iterator[Any]:
        return self._rows


@contextmanager
def explaining(address: Address) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        passes = isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction)
        cause = " ".join((error.diag.message_primary or str(error)).split())
        passes = passes and (error.sqlstate is not None or not _REFUSED.search(cause))
        raise (DatabaseUnavailableError if passes else LedgerError)(f"{address}: {cause}") from None


class Session:
    """Each statement commits at once, unless one has begun a transaction."""

    def __init__(self, address: Address, connection: AsyncConnection[Any]) -> None:
        self.address = address
        self.connection = connection
        self._cursor = AsyncRawCursor(connection)
        self._types: dict[str, list[int]] = {}

    @classmethod
    async def open(cls, address: Address, name: str) -> Self:
        """`name` is what the server lists it under."""
        settings = {**address.settings, "application_name": name}
        with explaining(address):
            connection = await AsyncConnection.connect(
                autocommit=True, context=ADAPTERS, prepare_threshold=1, **settings
            )
        session = cls(address, connection)
        await session.script(_SETTINGS)
        return session

    async def script(self, text: str) -> None:
        with self._using():
            await self._cursor.execute(text, prepare=False)

    async def execute(self, query: str, parameters: Parameters = ()) -> Result:
        translated, cursor = statement(query), self._cursor
        with self._using():
            await cursor.execute(translated.text, translated.arguments(parameters), binary=True)
            has_rows = cursor.rownumber is not None
            return Result(await cursor.fetchall() if has_rows else [], cursor.rowcount)

    async def executemany(self, query: str, rows: Iterable[Parameters]) -> None:
        translated = statement(query)
        with self._using():
            await self._cursor.executemany(translated.text, map(translated.arguments, rows))

    async def copy(self, target: str, rows: Sequence[Sequence[object]]) -> None:
        table, _, columns = target.partition(" ")
        if target not in self._types:
            await self.execute(f"SELECT {columns.strip('()') or '*'} FROM {table} LIMIT 0")
            self._types[target] = [each.type_code for each in self._cursor.description or ()]
        with self._using():
            async with self._cursor.copy(f"COPY {target} FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types(self._types[target])
                for row in rows:
                    await copy.write_row(row)

    @property
    def is_idle(self) -> bool:
        return self.connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE

    @property
    def is_closed(self) -> bool:
        return self.connection.closed

    async def hear(self, timeout_s: float) -> None:
        """Wait for a commit. It needs `LISTEN` first."""
        with self._using():
            async for _ in self.connection.notifies(timeout=timeout_s, stop_after=1):
                pass

    def close(self) -> None:
        self.connection.pgconn.finish()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with explaining(self.address):
                yield
        except (DatabaseUnavailableError, asyncio.CancelledError):
            self.close()  # which frees its locks, wherever it had got to
            raise


def wait(call: Coroutine[Any, Any, _T]) -> _T:
    """Within the running event loop or, in a command or a thread that has none, in its own."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        with closing(asyncio.SelectorEventLoop()) as loop:
            return loop.run_until_complete(call)
    return greenback.await_(call)


async def allow_waiting() -> None:
    """Let this task and every later one of the running loop use the database."""

    async def within_portal(job: Coroutine[Any, Any, _T]) -> _T:
        return await greenback.with_portal_run(lambda: job)

    def new_task(loop: asyncio.AbstractEventLoop, job: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(within_portal(job), loop=loop, **options)
        task.add_done_callback(lambda _: job.close())  # it may be cancelled before it has begun
        return task

    asyncio.get_running_loop().set_task_factory(new_task)
    await greenback.ensure_portal()
