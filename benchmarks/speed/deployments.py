"""Topics that last for one measurement."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from uuid import uuid4

from benchmarks.speed.job import PARTITIONS
from votary.kafka.connection import Connection
from votary.kafka.topics import create_topics


@asynccontextmanager
async def scratch_deployment(address: str) -> AsyncIterator[Connection]:
    connection = Connection(address, f"speed-{uuid4().hex[:10]}")
    await create_topics(connection, PARTITIONS)
    try:
        yield connection
    finally:
        async with connection.admin() as admin:
            # The peers name their changelogs after the prefix too.
            ours = [name for name in await admin.list_topics() if connection.prefix in name]
            await admin.delete_topics(ours)
