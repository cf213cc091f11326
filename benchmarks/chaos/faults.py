"""The faults, and the seeded order in which they come."""

import asyncio
import random
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from benchmarks.chaos.callers import Callers
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.learner import Learner
from benchmarks.chaos.progress import Pulse
from benchmarks.chaos.replicas import Replicas
from tools.broker import Broker
from votary.kafka.connection import Connection
from votary.kafka.errors import Unavailable
from votary.kafka.topics import check_topics
from votary.kafka.worker.faust_app import SESSION_TIMEOUT_S

DECK = (
    *["kill_worker"] * 4,
    *["freeze_worker"] * 3,
    *["add_worker", "remove_worker"] * 2,
    *["kill_learner"] * 2,
    "freeze_learner",
    "restart_learner",
    *["freeze_broker"] * 3,
    "kill_broker",
    "restart_broker",
)
REPLICA_DECK = ("kill_replica", "freeze_replica", "kill_database", "restart_database")
PATIENCE_S = 180

_MOST_WORKERS = 4


class Inflicted(NamedTuple):
    """`stalls_s` is by pulse, and None where the next fault came before work had resumed."""

    kind: str
    stalls_s: Mapping[str, float] | None


def schedule(seed: int, deck: Sequence[str]) -> Iterator[str]:
    """Shuffled decks, so that no kind of fault is left out for long."""
    chance = random.Random(seed)
    while True:
        yield from chance.sample(deck, len(deck))


class Faults:
    def __init__(
        self,
        connection: Connection,
        fleet: Fleet,
        service: Learner | Replicas | None,
        callers: Callers | None,
        brokers: Sequence[Broker],
        pulses: Mapping[str, Pulse],
        seed: int,
    ) -> None:
        self.done: list[Inflicted] = []
        self.stalls: list[str] = []
        self._connection = connection
        self._fleet = fleet
        self._service = service
        self._callers = callers
        self._brokers = brokers
        self._pulses = pulses
        self._chance = random.Random(seed)

    async def inflict(
        self,
        faults: Sequence[str],
        share_sent: Callable[[], float],
        say: Callable[[str], None],
        limit_s: float,
    ) -> None:
        """The faults keep pace with the load, so that they are spread over all of it."""
        stop_at = time.monotonic() + limit_s
        await self._wait_for_progress()
        self._take_stalls()
        for number, fault in enumerate(faults, 1):
            while share_sent() < number / len(faults):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            await asyncio.sleep(self._chance.uniform(0, 2))
            say(f"fault {number} of {len(faults)}: {fault.replace('_', ' ')}")
            await getattr(self, fault)()
            stalls_s = None
            # Most faults must hit workers that are committing; the rest hit a recovery.
            if self._chance.random() < 0.75 or fault.endswith("broker") or number == len(faults):
                await self._wait_for_progress()
                stalls_s = self._take_stalls()
                say("    stalls: " + ", ".join(f"{k} {s:.1f} s" for k, s in stalls_s.items()))
            self.done.append(Inflicted(fault, stalls_s))
            if stalls_s and time.monotonic() > stop_at:
                return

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

    async def kill_learner(self) -> None:
        learner = await self._learner()
        learner.kill()
        await self._wait_for_takeover()
        learner.start()

    async def freeze_learner(self) -> None:
        """A replica wakes after a takeover, believing that it is still the learner."""
        learner = await self._learner()
        learner.send_signal(signal.SIGSTOP)
        await asyncio.gather(self._wait_for_takeover(), asyncio.sleep(self._chance.uniform(2, 10)))
        learner.send_signal(signal.SIGCONT)

    async def restart_learner(self) -> None:
        await (await self._learner()).restart()

    async def kill_replica(self) -> None:
        (await self._other_replica()).replace()

    async def freeze_replica(self) -> None:
        replica = await self._other_replica()
        replica.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self._chance.uniform(2, 10))
        replica.send_signal(signal.SIGCONT)

    async def kill_database(self) -> None:
        await self._take_database_away(self._service.server.kill)

    async def restart_database(self) -> None:
        await self._take_database_away(self._service.server.stop)

    async def _take_database_away(self, end: Callable[[], None]) -> None:
        with self._service.database_away():
            await asyncio.to_thread(end)
            await asyncio.sleep(self._chance.uniform(0, 8))
            await asyncio.to_thread(self._service.server.start)

    async def _learner(self) -> Learner:
        """Among replicas, once another is ready to take over."""
        if isinstance(self._service, Learner):
            return self._service
        learner = await self._service.learner()
        while not any(each.is_sound for each in self._service.all if each is not learner):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        return learner

    async def _other_replica(self) -> Learner:
        learner = await self._service.learner()
        return self._chance.choice([each for each in self._service.all if each is not learner])

    async def _wait_for_takeover(self) -> None:
        if self._callers is None:
            return
        since = time.monotonic()
        while self._callers.acknowledged_sent_at < since:
            if time.monotonic() - since > PATIENCE_S:
                self.stalls.append(f"no learner took over after fault {len(self.done) + 1}")
                return
            await asyncio.sleep(0.05)
        self._callers.served.takeovers_s.append(time.monotonic() - since)

    async def freeze_broker(self) -> None:
        """Until work has resumed without it, so that it wakes believing that it still leads."""
        broker = await self._pick_broker()
        broker.freeze()
        await self._carry_on_without_one()
        broker.thaw()

    async def kill_broker(self) -> None:
        broker = await self._pick_broker()
        broker.kill()
        await self._carry_on_without_one()
        await asyncio.to_thread(broker.start)

    async def restart_broker(self) -> None:
        await asyncio.to_thread((await self._pick_broker()).restart)

    async def _pick_broker(self) -> Broker:
        """Once all are in sync: with two of three away, Kafka itself stops."""
        while True:
            try:
                if not (await check_topics(self._connection)).warnings:
                    return self._chance.choice(self._brokers)
            except Unavailable:
                pass
            await asyncio.sleep(0.5)

    async def _carry_on_without_one(self) -> None:
        if len(self._brokers) > 1:
            await self._wait_for_progress()

    async def _wait_for_progress(self) -> None:
        """Until every partition has closed another case, and every reader has heard of it."""
        since = time.time()
        while behind := [name for name, each in self._pulses.items() if not each.has_passed(since)]:
            if time.time() - since > PATIENCE_S:
                self.stalls.append(
                    f"{behind[0]} stood still for {PATIENCE_S} s after fault {len(self.done) + 1}"
                )
                return
            if self._service:
                self._service.revive()
            await asyncio.sleep(0.1)

    def _take_stalls(self) -> dict[str, float]:
        return {name: pulse.take_longest_s() for name, pulse in self._pulses.items()}
