"""The connections that requests share. Each statement commits at once, so none holds up a batch."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from greenback import await_

from votary.ledger.database import Database, DatabaseUnavailableError, Parameters
from votary.ledger.postgres.address import Address
from votary.ledger.postgres.dialect import for_list
from votary.ledger.postgres.session import ALONE_LOCK, Result, Session

POOL_SIZE = 8
_PATIENCE_S = 30
_T = TypeVar("_T")


class Pool(Database):
    is_remote = True

    def __init__(self, address: Address, name: str) -> None:
        self._address, self._name = address, name
        self._idle: list[Session] = []
        self._places = asyncio.Semaphore(POOL_SIZE)
        self._in_line = asyncio.Lock()
        self._pinned = ContextVar[Session | None]("pinned", default=None)
        self.execute, self.executemany = self._execute, self._executemany

    @property
    def dirty(self) -> bool:
        return False

    def insert(self, target: str, rows: Sequence[Sequence[object]]) -> None:
        self._call(lambda session: session.copy(target, rows))

    def for_all(self, statement: str, values: Iterable[str] | Iterable[int]) -> list[Any]:
        listed = list(values)
        return self.execute(for_list(statement), (listed,)).fetchall() if listed else []

    def commit(self) -> None:
        pass

    def close(self) -> None:
        """It opens others if it is used again."""
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self._between("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "COMMIT"):
            yield

    @contextmanager
    def alone(self) -> Iterator[None]:
        if self._pinned.get() is not None:
            yield
            return
        await_(self._in_line.acquire())  # or those who wait would take every connection
        try:
            lock, unlock = (
                f"SELECT pg_advisory_{verb}({ALONE_LOCK})" for verb in ("lock", "unlock")
            )
            with self._between(lock, unlock):
                yield
        finally:
            self._in_line.release()

    def _execute(self, query: str, parameters: Parameters = (), /) -> Result:
        return self._call(lambda session: session.execute(query, parameters))

    def _executemany(self, query: str, rows: Iterable[Parameters]) -> None:
        self._call(lambda session: session.executemany(query, rows))

    @contextmanager
    def _between(self, opening: str, closing: str) -> Iterator[None]:
        if self._pinned.get() is not None:
            yield
            return
        session = await_(self._in_time(self._take()))
        pinned = self._pinned.set(session)
        try:
            self._call(lambda session: session.script(opening))
            try:
                yield
            finally:
                if not session.is_closed:
                    self._call(lambda session: session.script(closing))
        finally:
            self._pinned.reset(pinned)
            self._give_back(session)

    def _call(self, use: Callable[[Session], Awaitable[_T]]) -> _T:
        async def with_any() -> _T:
            session = await self._take()
            try:
                return await use(session)
            finally:
                self._give_back(session)

        pinned = self._pinned.get()
        return await_(self._in_time(with_any() if pinned is None else use(pinned)))

    async def _in_time(self, call: Awaitable[_T]) -> _T:
        try:
            async with asyncio.timeout(_PATIENCE_S):
                return await call
        except TimeoutError:
            problem = f"{self._address} did not answer in {_PATIENCE_S} s"
            raise DatabaseUnavailableError(problem) from None

    async def _take(self) -> Session:
        await self._places.acquire()
        try:
            return self._idle.pop() if self._idle else await Session.open(self._address, self._name)
        except BaseException:
            self._places.release()
            raise

    def _give_back(self, session: Session) -> None:
        self._places.release()
        if session.is_idle:
            self._idle.append(session)
        else:
            session.close()
