"""Waiting for the record with a given key, whether it is stored already or still to come."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from typing import Any

from votary.kafka.connection import Connection
from votary.kafka.reader import Incoming, Reader

_MOST_KEYS_EXPECTED = 10_000


class Lookup:
    """One reader follows the topics for all waiters, from the first use until `close`.

    Kafka has no index by key, so finding a stored record means reading the topics through. That
    is skipped for a key that `expect` was told of before its record could exist.
    """

    def __init__(
        self,
        connection: Connection,
        topics: Iterable[str],
        *,
        wanted: Callable[[Incoming], bool] = lambda record: True,
    ) -> None:
        self._connection = connection
        self._topics = tuple(topics)
        self._wanted = wanted
        self._expected: OrderedDict[bytes, list[Incoming]] = OrderedDict()
        self._waiters: dict[bytes, set[asyncio.Future[Incoming]]] = {}
        self._follower: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()
        self._searching = asyncio.Lock()
        self._searches: list[tuple[bytes, asyncio.Future[list[Incoming]]]] = []
        self._exits = AsyncExitStack()

    async def expect(self, key: bytes) -> None:
        await self._follow()
        self._expected[key] = []
        if len(self._expected) > _MOST_KEYS_EXPECTED:
            self._expected.popitem(last=False)

    def expects(self, key: bytes) -> bool:
        return key in self._expected

    async def wait(self, key: bytes) -> list[Incoming]:
        """The key's stored records, or else the next one."""
        follower = await self._follow()
        arrival: asyncio.Future[Incoming] = asyncio.get_running_loop().create_future()
        self._waiters.setdefault(key, set()).add(arrival)
        try:
            known = self._expected.pop(key) if key in self._expected else await self.stored(key)
            if known:
                return known
            either: list[asyncio.Future[Any]] = [arrival, follower]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not arrival.done():
                follower.result()
            return [arrival.result()]
        finally:
            self._waiters[key].discard(arrival)
            if not self._waiters[key]:
                del self._waiters[key]

    async def stored(self, key: bytes) -> list[Incoming]:
        """Callers that arrive during one pass over the topics share the next."""
        result: asyncio.Future[list[Incoming]] = asyncio.get_running_loop().create_future()
        self._searches.append((key, result))
        async with self._searching:
            if not result.done():
                searches = list(self._searches)
                found: dict[bytes | None, list[Incoming]] = {each: [] for each, _ in searches}
                async with Reader(self._connection, self._topics) as reader:
                    async for records in reader.until_end():
                        for record in records:
                            if record.key in found and self._wanted(record):
                                found[record.key].append(record)
                del self._searches[: len(searches)]
                for each, waiting in searches:
                    waiting.set_result(found[each])
        return result.result()

    async def close(self) -> None:
        if self._follower is not None:
            self._follower.cancel()
            await asyncio.gather(self._follower, return_exceptions=True)
            self._follower = None
        self._expected.clear()
        await self._exits.aclose()

    async def _follow(self) -> asyncio.Task[None]:
        async with self._starting:
            if self._follower is None or self._follower.done():
                await self.close()
                reader = Reader(self._connection, self._topics, start="end")
                await self._exits.enter_async_context(reader)
                self._follower = asyncio.create_task(self._dispatch(reader))
            return self._follower

    async def _dispatch(self, reader: Reader) -> None:
        while True:
            for record in await reader.poll():
                key = record.key or b""
                if (key in self._expected or key in self._waiters) and self._wanted(record):
                    if key in self._expected:
                        self._expected[key] = [*self._expected[key][:7], record]
                    for arrival in self._waiters.get(key, ()):
                        if not arrival.done():
                            arrival.set_result(record)
