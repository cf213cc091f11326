"""When outcomes and the event feed last moved, as their readers see it."""

import asyncio
from contextlib import suppress
from time import time

from votary.client import Client
from votary.consensus.partitioning import partition_for
from votary.errors import VotaryError
from votary.kafka.connection import Connection
from votary.kafka.reader import Reader
from votary.kafka.topics import OUTCOMES
from votary.messages import decode


class Pulse:
    """Outcomes of several partitions. Each stalls alone, and the longest stall is what counts."""

    def __init__(self, partitions: int) -> None:
        self._heard_at = dict.fromkeys(range(partitions), time())
        self._closed_at = dict.fromkeys(range(partitions), 0.0)
        self._longest_s = 0.0

    def beat(self, partition: int, closed_at: float) -> None:
        self._longest_s = max(self._longest_s, time() - self._heard_at[partition])
        self._heard_at[partition], self._closed_at[partition] = time(), closed_at

    def has_passed(self, moment: float) -> bool:
        """Whether every partition has given an outcome that closed after `moment`."""
        return min(self._closed_at.values()) > moment

    def take_longest_s(self) -> float:
        """The longest silence of any partition that has ended since the last call."""
        longest_s, self._longest_s = self._longest_s, 0.0
        return longest_s


async def watch_outcomes(connection: Connection, pulse: Pulse) -> None:
    async with Reader(connection, OUTCOMES) as reader:
        while True:
            for partition, record in {r.partition: r for r in await reader.poll()}.items():
                pulse.beat(partition, decode(record.value).closed_at)


async def watch_feed(url: str, partitions: int, pulse: Pulse) -> None:
    while True:
        with suppress(VotaryError):  # the first learner is not up yet
            async with Client(url) as client, client.subscribe("decision", "review") as outcomes:
                async for outcome in outcomes:
                    pulse.beat(partition_for(outcome.task, partitions), outcome.closed_at)
        await asyncio.sleep(0.5)
