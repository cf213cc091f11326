"""The faults, and the seeded order in which they come."""

import asyncio
import random
import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from benchmarks.chaos.fleet import Fleet
from tools.broker import Broker
from votary.kafka.connection import Connection
from votary.kafka.errors import Unavailable
from votary.kafka.worker.faust_app import SESSION_TIMEOUT_S
from votary.kafka.worker.recovery import group_checkpoints

DECK = (
    *["kill_worker"] * 4,
    *["freeze_worker"] * 3,
    *["add_worker", "remove_worker"] * 2,
    "kill_broker",
    "restart_broker",
)
PATIENCE_S = 180

_MOST_WORKERS = 4


def schedule(seed: int) -> Iterator[str]:
    """Shuffled decks, so that no kind of fault is left out for long."""
    chance = random.Random(seed)
    while True:
        yield from chance.sample(DECK, len(DECK))


async def published_offsets(connection: Connection, partitions: int) -> list[int]:
    """Zeros while the broker cannot say."""
    found = {}
    with suppress(Unavailable):
        found = await group_checkpoints(connection, range(partitions))
    return [found[p].published if p in found else 0 for p in range(partitions)]


class Faults:
    def __init__(
        self, connection: Connection, partitions: int, fleet: Fleet, broker: Broker, seed: int
    ) -> None:
        self.done: Counter[str] = Counter()
        self.stalls: list[str] = []
        self._connection = connection
        self._partitions = partitions
        self._fleet = fleet
        self._broker = broker
        self._chance = random.Random(seed)
        self._highest = [0] * partitions

    async def inflict(
        self, faults: Sequence[str], share_sent: Callable[[], float], say: Callable[[str], None]
    ) -> None:
        """The faults keep pace with the load, so that they are spread over all of it."""
        await self._wait_for_progress()
        for number, fault in enumerate(faults, 1):
            while share_sent() < number / len(faults):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            await asyncio.sleep(self._chance.uniform(0, 2))
            say(f"fault {number} of {len(faults)}: {fault.replace('_', ' ')}")
            await getattr(self, fault)()
            self.done[fault] += 1
            # Most faults must hit workers that are committing; the rest hit a recovery.
            if self._chance.random() < 0.75:
                await self._wait_for_progress()

    async def kill_worker(self) -> None:
        self._fleet.kill(self._chance.choice(self._fleet.workers))
        self._fleet.add()

    async def freeze_worker(self) -> None:
        """Mostly past its session, so that it wakes believing that it still owns partitions."""
        worker = self._chance.choice(self._fleet.workers)
        worker.send_signal(signal.SIGSTOP)
        await asyncio.sleep(SESSION_TIMEOUT_S + self._chance.choice((-3, 2, 3, 4)))
        worker.send_signal(signal.SIGCONT)

    async def add_worker(self) -> None:
        if len(self._fleet.workers) == _MOST_WORKERS:
            await self.remove_worker()
        self._fleet.add()

    async def remove_worker(self) -> None:
        """There are always two, so that a frozen one has a rival."""
        await self._fleet.stop(self._chance.choice(self._fleet.workers))
        if len(self._fleet.workers) < 2:
            self._fleet.add()

    async def kill_broker(self) -> None:
        self._broker.kill()
        await asyncio.to_thread(self._broker.start)

    async def restart_broker(self) -> None:
        await asyncio.to_thread(self._broker.restart)

    async def _wait_for_progress(self) -> None:
        """Until every partition has committed again."""
        before = await self._observe()
        try:
            async with asyncio.timeout(PATIENCE_S):
                while any(a <= b for a, b in zip(await self._observe(), before, strict=True)):  # noqa: ASYNC110
                    await asyncio.sleep(0.25)
        except TimeoutError:
            self.stalls.append(
                f"a partition committed nothing for {PATIENCE_S} s after fault {self.done.total()}"
            )

    async def _observe(self) -> list[int]:
        latest = await published_offsets(self._connection, self._partitions)
        self._highest = list(map(max, self._highest, latest))
        return self._highest
