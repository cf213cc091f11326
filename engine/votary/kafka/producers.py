"""aiokafka's producer, with its traps closed: unbounded waits, and errors that a commit hides."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.errors import ProducerClosed

from votary.kafka.connection import Connection, steady
from votary.kafka.errors import RecordTooLarge
from votary.kafka.topics import BATCH_LIMIT_BYTES, RECORD_LIMIT_BYTES

# aiokafka wraps a partition's sequence number wrongly at 2**31, so a producer retires before.
SEQUENCE_LIMIT = 2**31 - 2**24

_BATCH_BYTES = 2**19
_CLOSE_TIMEOUT_S = 2


class Outgoing(NamedTuple):
    topic: str  # short name
    partition: int
    key: bytes | None
    value: bytes
    headers: Sequence[tuple[str, bytes]] = ()


def check_size(record: Outgoing) -> None:
    size = len(record.value) + len(record.key or b"")
    size += sum(len(name) + len(value) for name, value in record.headers)
    if size > RECORD_LIMIT_BYTES:
        raise RecordTooLarge(
            f"a record for {record.topic} takes {size:,} bytes; the limit is {RECORD_LIMIT_BYTES:,}"
        )


async def start_producer(connection: Connection, transactional_id: str | None = None) -> Any:
    """An idempotent producer. With a transactional id, starting it fences the id's last owner.

    It waits for ever on a cluster that is down: call it under a timeout.
    """
    producer = AIOKafkaProducer(
        **connection.client_options(),
        enable_idempotence=True,
        transactional_id=transactional_id,
        max_batch_size=_BATCH_BYTES,
        max_request_size=BATCH_LIMIT_BYTES,
        retry_backoff_ms=10 if transactional_id else 100,
    )
    try:
        await steady(producer).start()
    except BaseException:
        await discard_producer(producer)
        raise
    return producer


async def discard_producer(producer: Any) -> None:
    """Close in bounded time and drop what is unsent; `stop()` alone would retry it for ever."""
    producer._closed = True
    accumulator = producer._message_accumulator
    unsent = [*accumulator._pending_batches, *chain(*accumulator._batches.values())]
    accumulator.fail_all(ProducerClosed())
    accumulator._batches.clear()
    for batch in unsent:  # or asyncio logs that nobody has looked at these errors
        for future in (batch.future, batch._drain_waiter):
            if not future.cancelled():
                future.exception()
    if sender := producer._sender.sender_task:
        # The first cancellation makes it wait for requests in flight, and the second ends those.
        for _ in range(2):
            sender.cancel()
            await asyncio.wait([sender], timeout=_CLOSE_TIMEOUT_S / 4)
    with suppress(TimeoutError):
        await asyncio.wait_for(producer.client.close(), _CLOSE_TIMEOUT_S)


async def send_records(
    producer: Any, connection: Connection, records: Iterable[Outgoing]
) -> dict[tuple[str, int], int]:
    """Send in order within each partition, and wait until the broker has every record.

    Returns the offset after the last record sent to each (topic, partition).
    """
    queues: dict[tuple[str, int], list[Outgoing]] = defaultdict(list)
    for record in records:
        queues[record.topic, record.partition].append(record)
    sends = [
        asyncio.ensure_future(_send_queue(producer, connection.topic(topic), partition, queue))
        for (topic, partition), queue in queues.items()
    ]
    try:
        return dict(zip(queues, await asyncio.gather(*sends), strict=True))
    finally:
        for send in sends:
            send.cancel()


async def _send_queue(producer: Any, topic: str, partition: int, queue: list[Outgoing]) -> int:
    async def deliver(batch: Any) -> int:
        delivery = await producer.send_batch(batch, topic, partition=partition)
        return int((await delivery).offset + batch.record_count())

    batch = producer.create_batch()
    for _, _, key, value, headers in queue:
        while batch.append(timestamp=None, key=key, value=value, headers=list(headers)) is None:
            await deliver(batch)
            batch = producer.create_batch()
    return await deliver(batch)
