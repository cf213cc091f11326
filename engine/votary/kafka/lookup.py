"""Waiting for the record with a given key, whether it is stored already or still to come."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from math import inf
from typing import Any

from votary.kafka.connection import Connection
from votary.kafka.reader import Incoming, Reader

_MOST_KEYS_EXPECTED = 10_000
_FIRST_STEP_OFFSETS = 2000
_LARGEST_STEP_OFFSETS = 128_000
_CLOCKS_DIFFER_S = 600


class Lookup:
    """One reader follows the topics for all waiters, from the first use until `close`.

    Kafka has no index by key, so a stored record is searched for from the end backwards. The search
    stops at the time that `made_at` gives for what it found: a record can be sent again much later,
    and whatever replaces it lies after that time. A key that is not there costs the whole topics,
    unless `expect` was told of it before its record could exist, or the caller knows a `since`.
    """

    def __init__(
        self,
        connection: Connection,
        topics: Iterable[str],
        *,
        made_at: Callable[[Incoming], float] = lambda record: record.at,
        wanted: Callable[[Incoming], bool] = lambda record: True,
    ) -> None:
        self._connection = connection
        self._topics = tuple(topics)
        self._made_at = made_at
        self._wanted = wanted
        self._expected: OrderedDict[bytes, list[Incoming]] = OrderedDict()
        self._waiters: dict[bytes, set[asyncio.Future[Incoming]]] = {}
        self._follower: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()
        self._searching = asyncio.Lock()
        self._searches: list[tuple[bytes, float, asyncio.Future[list[Incoming]]]] = []
        self._exits = AsyncExitStack()

    async def expect(self, key: bytes) -> None:
        await self._follow()
        self._expected[key] = []
        if len(self._expected) > _MOST_KEYS_EXPECTED:
            self._expected.popitem(last=False)

    def expects(self, key: bytes) -> bool:
        return key in self._expected

    async def wait(self, key: bytes, since: float = -inf) -> list[Incoming]:
        """The key's stored records, or else the next one."""
        follower = await self._follow()
        arrival: asyncio.Future[Incoming] = asyncio.get_running_loop().create_future()
        self._waiters.setdefault(key, set()).add(arrival)
        try:
            if (known := self._expected.pop(key, None)) is None:
                known = await self.stored(key, since)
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

    async def stored(self, key: bytes, since: float = -inf) -> list[Incoming]:
        """Callers that arrive during one pass over the topics share the next."""
        result: asyncio.Future[list[Incoming]] = asyncio.get_running_loop().create_future()
        self._searches.append((key, since, result))
        async with self._searching:
            if not result.done():
                searches = list(self._searches)
                horizons: dict[bytes | None, float] = {}
                for each, earliest, _ in searches:
                    horizons[each] = min(earliest, horizons.get(each, inf))
                found = await self._search(horizons)
                del self._searches[: len(searches)]
                for each, _, waiting in searches:
                    waiting.set_result(sorted(found[each], key=lambda r: (r.at, r.offset)))
        return result.result()

    async def _search(
        self, horizons: dict[bytes | None, float]
    ) -> dict[bytes | None, list[Incoming]]:
        """Each key's records, back to its horizon, which rises as they are found."""
        found: dict[bytes | None, list[Incoming]] = {key: [] for key in horizons}
        async with Reader(self._connection, self._topics, start="end") as reader:
            beginnings, ends = await reader.beginnings(), await reader.positions()
            step = _FIRST_STEP_OFFSETS
            while ends := {place: end for place, end in ends.items() if end > beginnings[place]}:
                starts = {place: max(beginnings[place], end - step) for place, end in ends.items()}
                reader.pause_only(beginnings.keys() - ends.keys())
                for place, start in starts.items():
                    reader.seek(place, start)
                latest = dict.fromkeys(ends, -inf)
                async for records in reader.batches_until(ends):
                    for record in records:
                        place = record.topic, record.partition
                        if record.offset >= ends[place]:
                            continue
                        latest[place] = max(latest[place], record.at)
                        if (key := record.key) in found and self._wanted(record):
                            found[key].append(record)
                            horizons[key] = max(horizons[key], self._made_at(record))
                    positions = await reader.positions()
                    reader.pause_only(p for p in positions if positions[p] >= ends.get(p, 0))
                horizon = min(horizons.values()) - _CLOCKS_DIFFER_S
                # A step that held only markers says nothing about the time.
                ends = {p: start for p, start in starts.items() if not -inf < latest[p] < horizon}
                step = min(2 * step, _LARGEST_STEP_OFFSETS)
        return found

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
