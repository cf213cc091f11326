"""The least that aiokafka can do exactly once: copy each fetch to another topic, and commit."""

import asyncio
import sys

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


async def copy(address: str, inbox: str, prefix: str) -> None:
    consumer = AIOKafkaConsumer(
        inbox,
        bootstrap_servers=address,
        group_id=prefix,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
    )
    producer = AIOKafkaProducer(
        bootstrap_servers=address,
        transactional_id=prefix,
        max_batch_size=2**19,
        retry_backoff_ms=10,
    )
    topic = f"{prefix}.decisions"
    async with consumer, producer:
        while True:
            fetched = await consumer.getmany(timeout_ms=1000)
            if not fetched:
                continue
            async with producer.transaction():
                sends = []
                for place, records in fetched.items():
                    batch = producer.create_batch()
                    for record in records:
                        while not batch.append(timestamp=None, key=record.key, value=record.value):
                            sends.append(
                                await producer.send_batch(batch, topic, partition=place.partition)
                            )
                            batch = producer.create_batch()
                    sends.append(await producer.send_batch(batch, topic, partition=place.partition))
                await asyncio.gather(*sends)
                offsets = {place: records[-1].offset + 1 for place, records in fetched.items()}
                await producer.send_offsets_to_transaction(offsets, prefix)


uvloop.run(copy(*sys.argv[1:4]))
