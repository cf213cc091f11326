import time

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from votary.kafka import merge
from votary.kafka.errors import InputLost
from votary.kafka.merge import Merge
from votary.kafka.producers import Outgoing, discard_producer, send_records, start_producer
from votary.kafka.reader import Reader, read_all


async def test_only_committed_records_are_read(connection):
    producer = await start_producer(connection, connection.prefix)
    for value, end in ((b"aborted", "abort"), (b"kept", "commit"), (b"aborted too", "abort")):
        await producer.begin_transaction()
        await send_records(producer, connection, [Outgoing("decisions", 1, None, value)])
        await getattr(producer, f"{end}_transaction")()
    await discard_producer(producer)
    assert [record.value for record in await read_all(connection, "decisions")] == [b"kept"]


async def test_partitions_are_merged_by_time_though_fetched_unevenly(connection, monkeypatch):
    monkeypatch.setattr(merge, "_MOST_HELD_PER_PARTITION", 100)
    producer = await start_producer(connection)
    now_ms = int(time.time() * 1000)
    places = [("decisions", 0)] * 7 + [("decisions", 1), ("human-review", 0)]
    for number in range(4500):
        topic, partition = places[number % len(places)]
        value = b"%d" % number + b" " * 500
        await producer.send(connection.topic(topic), value, None, partition, now_ms + number)
    await producer.stop()
    async with Reader(connection, ["decisions", "human-review", "audits"]) as reader:
        batches = Merge(reader).until(await reader.ends())
        merged = [int(record.value) async for batch in batches for record in batch]
    assert merged == list(range(4500))


async def test_records_lost_to_retention_are_named(connection):
    producer = await start_producer(connection)
    await send_records(producer, connection, [Outgoing("answers", 0, None, b"x")] * 5)
    await discard_producer(producer)
    async with connection.admin() as admin:
        place = TopicPartition(connection.topic("answers"), 0)
        await admin.delete_records({place: RecordsToDelete(3)})
    async with Reader(connection, ["answers"], offsets={("answers", 0): 1}) as reader:
        with pytest.raises(InputLost, match="answers no longer holds offset 1 of partition 0"):
            await reader.poll(60)
