"""The learner's inputs, in an order that says nothing about what the outcomes were.

Fetches bring decisions and reviews in long runs, as they lie on different topics. To the drift
tests a run of reviews looks like models that have begun to disagree. So the topics are merged by
the fold's own clock, and outcomes of the same instant are put in the order of a hash.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack
from typing import Self
from zlib import crc32

import msgspec

from votary.kafka.connection import Connection
from votary.kafka.merge import Merge
from votary.kafka.reader import Incoming, Place, Reader
from votary.kafka.topics import FOLD_OUTPUTS, OUTCOMES, VERDICTS

INPUTS = (*FOLD_OUTPUTS, VERDICTS)


class _Times(msgspec.Struct, gc=False):
    closed_at: float | None = None
    at: float | None = None
    asked_at: float | None = None


_decode_times = msgspec.json.Decoder(_Times).decode


class Inputs:
    def __init__(self, connection: Connection, offsets: Mapping[Place, int]) -> None:
        self.reader = Reader(connection, INPUTS, offsets=offsets)
        # It has its own sockets, where a question need not queue behind a waiting fetch.
        self._surveyor = Reader(connection, INPUTS, start="end")
        self._merge = Merge(self.reader, _log_time)
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            await exits.enter_async_context(self._surveyor)
            self._surveyor.pause_only(await self._surveyor.positions())
            await exits.enter_async_context(self.reader)
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    async def wait(self, timeout_s: float) -> bool:
        return await self._merge.wait(timeout_s)

    async def until_end(self) -> AsyncIterator[list[Incoming]]:
        async for batch in self._merge.until(await self._surveyor.ends()):
            yield sorted(batch, key=_turn)

    async def positions(self) -> dict[Place, int]:
        return await self._merge.positions()


def _log_time(record: Incoming) -> float:
    if record.topic == VERDICTS:
        return record.at
    try:
        times = _decode_times(record.value)
    except (msgspec.DecodeError, RecursionError):
        return record.at
    return times.closed_at or times.at or times.asked_at or record.at


def _turn(record: Incoming) -> tuple[float, int]:
    return record.at, crc32(record.key or b"") + 1 if record.topic in OUTCOMES else 0
