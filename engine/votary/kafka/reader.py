"""Reading topics without a consumer group: the caller keeps its own place."""

import asyncio
from collections.abc import AsyncIterator, Container, Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from votary.kafka.connection import REQUEST_TIMEOUT_S, Connection, steady
from votary.kafka.errors import InputLost, Unavailable
from votary.kafka.topics import partition_counts

Place = tuple[str, int]  # a topic's short name, and a partition

_POLL_RECORDS = 2000
_FETCH_WAIT_MS = 200
_CLOSE_TIMEOUT_S = 3


class Incoming(NamedTuple):
    topic: str  # short name
    partition: int
    offset: int
    at: float  # Unix seconds
    key: bytes | None
    value: bytes
    headers: tuple[tuple[str, bytes], ...]


class Reader:
    """Reads some topics: all their partitions, or those of the numbers in `only`.

    A partition starts at its entry in `offsets`, or else at `start`. Records of open or aborted
    transactions are left out unless `committed` is false.
    """

    def __init__(
        self,
        connection: Connection,
        topics: Iterable[str],
        *,
        start: Literal["beginning", "end"] = "beginning",
        offsets: Mapping[Place, int] | None = None,
        committed: bool = True,
        only: Container[int] | None = None,
    ) -> None:
        self._connection = connection
        self._topics = {connection.topic(name): name for name in topics}
        self._start = start
        self._only = only
        self._offsets = dict(offsets or {})
        self._isolation = "read_committed" if committed else "read_uncommitted"
        self._action = f"a read of {', '.join(self._topics)}"
        self._partitions: list[TopicPartition] = []
        self._consumer: Any = None

    async def __aenter__(self) -> Self:
        counts = await partition_counts(self._connection, self._topics.values())
        self._partitions = [
            TopicPartition(topic, partition)
            for topic, name in self._topics.items()
            for partition in range(counts[name])
            if self._only is None or partition in self._only
        ]
        self._consumer = AIOKafkaConsumer(
            **self._connection.client_options(),
            isolation_level=self._isolation,
            enable_auto_commit=False,
            auto_offset_reset="none",
            fetch_max_wait_ms=_FETCH_WAIT_MS,
        )
        try:
            with self._connection.explaining(self._action):
                await steady(self._consumer).start()
                self._consumer.assign(self._partitions)
            first = await (self.beginnings() if self._start == "beginning" else self.ends())
            for place, offset in first.items():
                self.seek(place, self._offsets.get(place, offset))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await stop_consumer(self._consumer)

    def seek(self, place: Place, offset: int) -> None:
        self._consumer.seek(self._partition(place), offset)

    def pause_only(self, places: Iterable[Place]) -> None:
        """Stop fetching these partitions, and fetch all the others."""
        wanted, paused = set(map(self._partition, places)), self._consumer.paused()
        self._consumer.pause(*wanted - paused)
        self._consumer.resume(*paused - wanted)

    async def beginnings(self) -> dict[Place, int]:
        """The first offset that retention has left in each partition."""
        with self._connection.explaining(self._action):
            return self._by_place(await self._consumer.beginning_offsets(self._partitions))

    async def ends(self) -> dict[Place, int]:
        """The offset after the last record that can be read now, in each partition."""
        with self._connection.explaining(self._action):
            return self._by_place(await self._consumer.end_offsets(self._partitions))

    async def refresh_leaders(self) -> None:
        """Call it before trusting `ends` with a grave matter: a former leader may still answer."""
        if not await self._consumer._client.force_metadata_update():
            raise Unavailable(f"{self._action} cannot find out which brokers lead")

    async def positions(self) -> dict[Place, int]:
        """The next offset to be read in each partition."""
        return self._by_place({p: await self._consumer.position(p) for p in self._partitions})

    async def lag(self) -> int:
        """How many offsets are unread, as of the last fetch."""
        return sum(
            [
                max(0, (self._consumer.highwater(p) or 0) - await self._consumer.position(p))
                for p in self._partitions
            ]
        )

    async def poll(self, timeout_s: float = 1.0) -> list[Incoming]:
        """The next records, in order within each partition; none if none came in time."""
        with self._connection.explaining(self._action):
            try:
                fetched = await self._consumer.getmany(
                    timeout_ms=timeout_s * 1000, max_records=_POLL_RECORDS
                )
            except OffsetOutOfRangeError as error:
                (partition, offset), *_ = error.args[0].items()
                raise InputLost(
                    f"{partition.topic} no longer holds offset {offset} of partition "
                    f"{partition.partition}: retention removed it, or the topic was recreated"
                ) from None
        return [
            Incoming(
                self._topics[r.topic],
                r.partition,
                r.offset,
                r.timestamp / 1000,
                r.key,
                r.value or b"",
                r.headers,
            )
            for records in fetched.values()
            for r in records
        ]

    async def until_end(self) -> AsyncIterator[list[Incoming]]:
        """Batches of records, until every partition has passed the end that it has now."""
        async for batch in self.batches_until(await self.ends()):
            if batch:
                yield batch

    async def batches_until(self, ends: Mapping[Place, int]) -> AsyncIterator[list[Incoming]]:
        """Yields whenever a position moves, which an empty batch may do."""
        clock = asyncio.get_running_loop().time
        positions, moved_at = await self.positions(), clock()
        while any(positions[place] < end for place, end in ends.items()):
            # Short, because moving past a commit marker does not end a poll.
            batch = await self.poll(0.05)
            if (latest := await self.positions()) != positions:
                positions = latest
                yield batch
                moved_at = clock()
            elif clock() - moved_at > REQUEST_TIMEOUT_S:
                raise Unavailable(f"{self._action} made no progress for {REQUEST_TIMEOUT_S} s")

    def _partition(self, place: Place) -> TopicPartition:
        return TopicPartition(self._connection.topic(place[0]), place[1])

    def _by_place(self, offsets: Mapping[TopicPartition, int]) -> dict[Place, int]:
        return {(self._topics[p.topic], p.partition): offset for p, offset in offsets.items()}


async def stop_consumer(consumer: Any) -> None:
    """In a task of its own: with the broker down, `stop` raises a cancellation that is not ours."""
    stopping = asyncio.create_task(consumer.stop())
    await asyncio.wait([stopping], timeout=_CLOSE_TIMEOUT_S)
    stopping.cancel()


async def read_all(connection: Connection, *topics: str) -> list[Incoming]:
    """Every committed record that the topics hold now."""
    async with Reader(connection, topics) as reader:
        return [record async for batch in reader.until_end() for record in batch]
