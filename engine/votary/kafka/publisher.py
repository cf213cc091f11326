"""Writes to `inbox` and `verdicts`: signs each record and puts it on the right partition."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Self

from votary.consensus.partitioning import partition_for
from votary.kafka import producers
from votary.kafka.connection import Connection
from votary.kafka.errors import Unavailable
from votary.kafka.producers import Outgoing
from votary.kafka.topics import INBOX, VERDICTS, partition_counts
from votary.keys.signing import SIGNATURE_HEADER, Key
from votary.messages import Message, Task, Vote, encode
from votary.messages.codec import Broadcast, VerdictsRecord, check_size
from votary.messages.control import Tick

SEND_TIMEOUT_S = 60.0
_RECORDS_PER_SEND = 5000

Ends = dict[tuple[str, int], int]  # by topic and partition, an offset past all that was sent


def signature_of(headers: Iterable[tuple[str, bytes]]) -> bytes | None:
    return next((value for name, value in headers if name == SIGNATURE_HEADER), None)


class Publisher:
    """An idempotent producer that concurrent callers share, in the order of their calls.

    After `Unavailable` the records may or may not have arrived. Sending them again is safe, since
    a repeat is harmless, and uses a new producer.
    """

    def __init__(self, connection: Connection, *, timeout_s: float = SEND_TIMEOUT_S) -> None:
        self._connection = connection
        self._timeout_s = timeout_s
        self._partitions: dict[str, int] = {}
        self._producer: Any = None
        self._sent = 0
        self._waiting: list[tuple[Sequence[Outgoing], asyncio.Future[Ends]]] = []
        self._sender: asyncio.Task[None] | None = None
        self._asking = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._sender:
            self._sender.cancel()
            await asyncio.wait([self._sender])
        await self._retire_producer()

    async def partitions(self, topic: str = INBOX) -> int:
        """Asked on first use, because a caller's ACLs may cover only some topics."""
        async with self._asking:
            if topic not in self._partitions:
                self._partitions |= await partition_counts(self._connection, [topic])
        return self._partitions[topic]

    async def publish(self, messages: Iterable[Message], key: Key | None = None) -> Ends:
        """Sign with `key`, if given, and return once the broker has them all."""
        encoded = [(message, encode(message)) for message in messages]
        for _, value in encoded:
            check_size(value)
        return await self.send(
            [
                record
                for message, value in encoded
                for record in await self.route(
                    message, value, key.sender_of(message).sign(value) if key else None
                )
            ]
        )

    async def route(
        self, message: Message, value: bytes, signature: bytes | None
    ) -> list[Outgoing]:
        """Where `value`, the exact bytes of `message`, belongs."""
        headers = [(SIGNATURE_HEADER, signature)] if signature else []
        if isinstance(message, VerdictsRecord):
            return [Outgoing(VERDICTS, 0, None, value, headers)]
        count = self._partitions.get(INBOX) or await self.partitions()
        if isinstance(message, Task | Vote):
            partition = partition_for(message.task, count)
            return [Outgoing(INBOX, partition, message.task.encode(), value, headers)]
        if isinstance(message, Broadcast | Tick):
            return [Outgoing(INBOX, partition, None, value, headers) for partition in range(count)]
        raise TypeError(f"a {type(message).__name__} is something that only the engine sends")

    async def send(self, records: Sequence[Outgoing]) -> Ends:
        """Send records as they are. If one is too large, none is sent."""
        for record in records:
            producers.check_size(record)
        for topic in {record.topic for record in records} - self._partitions.keys():
            await self.partitions(topic)
        ends: Ends = {}
        for part in _parts(records):
            delivered = asyncio.get_running_loop().create_future()
            self._waiting.append((part, delivered))
            if self._sender is None or self._sender.done():
                self._sender = asyncio.create_task(self._send_waiting())
            ends |= await delivered
        return ends

    async def _send_waiting(self) -> None:
        """What callers add during one round trip goes out together in the next."""
        group: list[tuple[Sequence[Outgoing], asyncio.Future[Ends]]] = []
        try:
            while self._waiting:
                group, self._waiting = self._waiting, []
                try:
                    ends = await self._deliver([record for part, _ in group for record in part])
                except Exception as error:
                    await self._retire_producer()
                    _settle(group, error)
                else:
                    _settle(group, ends)
        finally:
            _settle(group + self._waiting, Unavailable("the publisher closed before sending"))
            self._waiting = []

    async def _deliver(self, records: list[Outgoing]) -> Ends:
        if self._sent + len(records) > producers.SEQUENCE_LIMIT:
            await self._retire_producer()
        names = ", ".join(map(self._connection.topic, {record.topic for record in records}))
        with self._connection.explaining(f"a write to {names}"):
            async with asyncio.timeout(self._timeout_s):
                if self._producer is None:
                    self._producer = await producers.start_producer(self._connection)
                self._sent += len(records)
                return await producers.send_records(self._producer, self._connection, records)

    async def _retire_producer(self) -> None:
        producer, self._producer, self._sent = self._producer, None, 0
        if producer is not None:
            await producers.discard_producer(producer)


def _parts(records: Iterable[Outgoing]) -> Iterator[list[Outgoing]]:
    """The timeout is for one part, so that a long send is not taken for a stuck one."""
    remaining = iter(records)
    while part := list(islice(remaining, _RECORDS_PER_SEND)):
        yield part


def _settle(group: Iterable[tuple[object, asyncio.Future[Ends]]], result: Ends | Exception) -> None:
    for _, delivered in group:
        if delivered.done():
            continue
        if isinstance(result, Exception):
            delivered.set_exception(result)
        else:
            delivered.set_result(result)
