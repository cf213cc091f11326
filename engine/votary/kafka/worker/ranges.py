"""Reading known ranges of offsets from one partition number, beside Faust's own consumer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from votary.kafka.connection import REQUEST_TIMEOUT_S, Connection, steady
from votary.kafka.errors import InputLost
from votary.kafka.reader import stop_consumer
from votary.kafka.worker.checkpoint import Span

_FETCH_BYTES = 2**22
# Short, because a fetch that waits at the end of one range holds up the next request.
_FETCH_WAIT_MS = 20


class RangeReader:
    def __init__(self, connection: Connection, partition: int, consumer: Any) -> None:
        self._connection = connection
        self._partition = partition
        self._consumer = consumer

    async def retained(self, topic: str) -> Span:
        """The offsets that can be read now."""
        place = self._place(topic)
        starts = await self._consumer.beginning_offsets([place])
        ends = await self._consumer.end_offsets([place])
        return Span(starts[place], ends[place])

    async def read(self, topic: str, span: Span) -> AsyncIterator[list[ConsumerRecord]]:
        """The span's records, a fetch at a time. Markers and aborted records take offsets too."""
        if span.start >= span.end:
            return
        place = self._place(topic)
        self._consumer.assign([place])
        self._consumer.seek(place, span.start)
        position = span.start
        while position < span.end:
            records, position = await self._advance(place, position)
            if wanted := [record for record in records if record.offset < span.end]:
                yield wanted

    async def _advance(
        self, place: TopicPartition, position: int
    ) -> tuple[list[ConsumerRecord], int]:
        async with asyncio.timeout(REQUEST_TIMEOUT_S):
            while True:
                try:
                    fetched = await self._consumer.getmany(timeout_ms=_FETCH_WAIT_MS)
                except OffsetOutOfRangeError:
                    raise InputLost(
                        f"{place.topic} no longer holds offset {position} of partition "
                        f"{place.partition}"
                    ) from None
                if (reached := await self._consumer.position(place)) > position:
                    return fetched.get(place, []), reached

    def _place(self, topic: str) -> TopicPartition:
        return TopicPartition(self._connection.topic(topic), self._partition)


@asynccontextmanager
async def range_reader(
    connection: Connection, partition: int, *, committed: bool
) -> AsyncIterator[RangeReader]:
    consumer = AIOKafkaConsumer(
        **connection.client_options(),
        isolation_level="read_committed" if committed else "read_uncommitted",
        enable_auto_commit=False,
        auto_offset_reset="none",
        fetch_max_wait_ms=_FETCH_WAIT_MS,
        retry_backoff_ms=5,  # aiokafka waits this long before its first request about a topic
        max_partition_fetch_bytes=_FETCH_BYTES,
    )
    try:
        with connection.explaining(f"a read of partition {partition}"):
            await steady(consumer).start()
            yield RangeReader(connection, partition, consumer)
    finally:
        await stop_consumer(consumer)
