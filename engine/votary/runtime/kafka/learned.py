"""The `learned` topic: every version that was issued, and which learner may issue the next.

A learner takes over by starting the one transactional producer, which fences the learner before
it, and then commits a `Takeover`. The old one stops at its next commit, or on reading that record.
"""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn
from uuid import uuid4

from votary.messages import Message, MessageError, encode
from votary.messages.codec import Broadcast
from votary.messages.codec import Reader as MessageReader
from votary.runtime.kafka import producers
from votary.runtime.kafka.connection import Connection
from votary.runtime.kafka.errors import Fenced, Misconfigured
from votary.runtime.kafka.producers import Outgoing
from votary.runtime.kafka.reader import Incoming, Reader
from votary.runtime.kafka.topics import INBOX, LEARNED

_PLACE = (LEARNED, 0)
_TIMEOUT_S = 45  # under the transaction's own 60 s, past which the broker would fence us


class Takeover(Message, frozen=True, kw_only=True, tag="takeover"):
    """From here on, `learner` is the active one. It found `partitions` in `inbox`."""

    learner: str
    partitions: int


class Issued(NamedTuple):
    at: float
    broadcast: Broadcast


_Record = tuple[float, Broadcast | Takeover]
_read = MessageReader[Broadcast | Takeover](Broadcast | Takeover).read


class LearnedLog:
    def __init__(self, connection: Connection, partitions: int) -> None:
        self._connection = connection
        self._takeover = Takeover(learner=uuid4().hex, partitions=partitions)
        self._producer: Any = None
        self.taken_over_at = 0  # the offset of our `Takeover`

    async def take_over(self, offset: int) -> list[Issued]:
        """Fence every other learner, and return the versions issued from `offset` on."""
        # Read first too, so that a learner which cannot run does not stop one that can.
        records, offset = await self._read_from(offset)
        await self._start_producer()
        records += (await self._read_from(offset))[0]
        self.taken_over_at = await self._commit([self._takeover]) - 1
        return [Issued(at, each) for at, each in records if not isinstance(each, Takeover)]

    async def append(self, broadcasts: Sequence[Broadcast]) -> None:
        """Commit new versions. After `Unavailable`, call it again: a repeat is harmless."""
        if self._producer is None:
            # Starting a producer would fence a successor, so look for one before and after.
            await self._refuse_if_succeeded()
            await self._start_producer()
            try:
                await self._refuse_if_succeeded()
            except BaseException:
                await self.close()
                raise
        await self._commit(broadcasts)

    async def watch(self) -> NoReturn:
        """Raise `Fenced` as soon as another learner takes over."""
        offsets = {_PLACE: self.taken_over_at}
        async with Reader(self._connection, [LEARNED], offsets=offsets) as reader:
            while True:
                self._check_ours([self._decode(record) for record in await reader.poll()])

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            await producers.discard_producer(producer)

    async def _start_producer(self) -> None:
        name = self._connection.learner_transactional_id
        with self._connection.explaining(f"the use of the transactional id {name}"):
            async with asyncio.timeout(_TIMEOUT_S):
                self._producer = await producers.start_producer(self._connection, name)

    async def _commit(self, messages: Sequence[Message]) -> int:
        records = [Outgoing(LEARNED, 0, None, encode(message)) for message in messages]
        for record in records:
            producers.check_size(record)
        try:
            with self._connection.explaining("the learner's commit"):
                async with asyncio.timeout(_TIMEOUT_S):
                    await self._producer.begin_transaction()
                    ends = await producers.send_records(self._producer, self._connection, records)
                    await self._producer.commit_transaction()
        except BaseException:
            await self.close()
            raise
        return ends[_PLACE]

    async def _read_from(self, offset: int) -> tuple[list[_Record], int]:
        async with Reader(self._connection, [LEARNED], offsets={_PLACE: offset}) as reader:
            records = [self._decode(each) async for batch in reader.until_end() for each in batch]
            return records, (await reader.positions())[_PLACE]

    async def _refuse_if_succeeded(self) -> None:
        self._check_ours((await self._read_from(self.taken_over_at))[0])

    def _check_ours(self, records: Sequence[_Record]) -> None:
        if any(isinstance(each, Takeover) and each != self._takeover for _, each in records):
            raise Fenced(
                f"another learner has taken over {self._connection.prefix!r}; "
                "run one `votary serve --kafka` for each deployment"
            )

    def _decode(self, record: Incoming) -> _Record:
        try:
            message = _read(record.value)
        except MessageError as error:
            place = f"offset {record.offset} of {self._connection.topic(LEARNED)}"
            raise Misconfigured(f"cannot read {place}: {error}") from None
        if isinstance(message, Takeover) and message.partitions != self._takeover.partitions:
            raise Misconfigured(
                f"{self._connection.topic(INBOX)} has {self._takeover.partitions} partitions and "
                f"had {message.partitions}; the count cannot change, so move to a new --prefix"
            )
        return record.at, message
