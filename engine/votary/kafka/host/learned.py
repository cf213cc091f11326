"""The `learned` topic: every version that was issued, and which learner may issue the next.

A learner takes over by starting the one transactional producer, which fences the learner before
it, and then commits a `Takeover`. The old one stops at its next commit, or on reading that record.
"""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn
from uuid import uuid4

from votary.kafka import producers
from votary.kafka.connection import Connection
from votary.kafka.errors import Fenced, Misconfigured
from votary.kafka.host.signer import Signer
from votary.kafka.producers import Outgoing
from votary.kafka.reader import Incoming, Reader
from votary.kafka.topics import INBOX, LEARNED
from votary.keys.signing import Keyring
from votary.messages import Message, MessageError, encode
from votary.messages.codec import Broadcast, MessageReader
from votary.messages.control import Rules, VerifiedClaims
from votary.messages.weights import Weights

_PLACE = (LEARNED, 0)
_TIMEOUT_S = 45  # under the transaction's own 60 s, past which the broker would fence us


class Takeover(Message, frozen=True, kw_only=True, tag="takeover"):
    """From here on, `learner` is the active one. It found `partitions` in `inbox`."""

    learner: str
    partitions: int


class Issued(NamedTuple):
    at: float
    broadcast: Broadcast


_read = MessageReader[Broadcast | Takeover](Broadcast | Takeover).read


class LearnedLog:
    def __init__(self, connection: Connection, partitions: int) -> None:
        self._connection = connection
        self._takeover = Takeover(learner=uuid4().hex, partitions=partitions)
        self._producer: Any = None
        self.taken_over_at = 0  # the offset of our `Takeover`

    async def take_over(self, known_to: int, keyring: Keyring | None) -> list[Issued]:
        """Fence every other learner, and return what has been issued, oldest first.

        Of the versions before the offset `known_to`, only each slot's highest is returned.
        """
        known: dict[str | None, Issued] = {}
        unknown: list[Issued] = []

        async def read_on(reader: Reader) -> list[Issued]:
            async for records in reader.until_end():
                for record in records:
                    message = self._decode(record)
                    if isinstance(message, Takeover):
                        continue
                    if record.offset >= known_to:
                        unknown.append(Issued(record.at, message))
                    elif not isinstance(message, VerifiedClaims):
                        earlier = known.get(slot_of(message))
                        if earlier is None or message.version >= _version(earlier):
                            known[slot_of(message)] = Issued(record.at, message)
            return [*sorted(known.values(), key=lambda each: each.at), *unknown]

        async with Reader(self._connection, [LEARNED]) as reader:
            # Before fencing too, so that a learner which cannot run does not stop one that can.
            Signer(keyring, (each.broadcast for each in await read_on(reader)))
            await self._start_producer()
            issued = await read_on(reader)
        self.taken_over_at = await self._commit([self._takeover]) - 1
        return issued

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
        async with self._since_takeover() as reader:
            while True:
                self._check_ours(await reader.poll())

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

    async def _refuse_if_succeeded(self) -> None:
        async with self._since_takeover() as reader:
            async for records in reader.until_end():
                self._check_ours(records)

    def _since_takeover(self) -> Reader:
        return Reader(self._connection, [LEARNED], offsets={_PLACE: self.taken_over_at})

    def _check_ours(self, records: Sequence[Incoming]) -> None:
        messages = map(self._decode, records)
        if any(isinstance(each, Takeover) and each != self._takeover for each in messages):
            raise Fenced(
                f"another learner has taken over {self._connection.prefix!r}; "
                "run one `votary serve --kafka` for each deployment"
            )

    def _decode(self, record: Incoming) -> Broadcast | Takeover:
        message = read_learned(self._connection, record)
        if isinstance(message, Takeover) and message.partitions != self._takeover.partitions:
            raise Misconfigured(
                f"{self._connection.topic(INBOX)} has {self._takeover.partitions} partitions and "
                f"had {message.partitions}; the count cannot change, so move to a new --prefix"
            )
        return message


def read_learned(connection: Connection, record: Incoming) -> Broadcast | Takeover:
    try:
        return _read(record.value)
    except MessageError as error:
        place = f"offset {record.offset} of {connection.topic(LEARNED)}"
        raise Misconfigured(f"cannot read {place}: {error}") from None


def slot_of(broadcast: Weights | Rules) -> str | None:
    """Versions are counted for each domain's weights, and for the rules."""
    return broadcast.domain if isinstance(broadcast, Weights) else None


def _version(issued: Issued) -> int:
    return 0 if isinstance(issued.broadcast, VerifiedClaims) else issued.broadcast.version
