"""One run: start workers, send load, inflict faults, let it settle, and gather the evidence."""

import asyncio
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chaos.evidence import Evidence, Replay, read_published
from benchmarks.chaos.faults import Faults, published_offsets
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.load import Load
from tools.broker import Broker
from votary.kafka.connection import Connection, Credentials
from votary.kafka.reader import Reader
from votary.kafka.topics import INBOX, create_topics

PARTITIONS = 4


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The seed fixes the messages and the faults. It cannot fix where in a commit one lands."""

    seed: int
    faults: Sequence[str]
    votes: int
    records_per_s: int
    sabotage: str | None = None


async def run(
    plan: Plan, broker: Broker, logs: Path, say: Callable[[str], None] = print
) -> tuple[Evidence, Counter[str]]:
    """`broker` must be the caller's own, since it is killed. Also returns the faults inflicted."""
    connection = Connection(broker.address, f"chaos-{uuid.uuid4().hex[:8]}", Credentials())
    await create_topics(connection, PARTITIONS)
    fleet = Fleet(connection, logs, plan.sabotage)
    load = Load(connection, plan.seed, plan.records_per_s)
    faults = Faults(connection, PARTITIONS, fleet, broker, plan.seed)
    replay = Replay(PARTITIONS)

    def share_sent() -> float:
        return len(load.sent.votes) / plan.votes if plan.votes else 1.0

    try:
        fleet.add()
        fleet.add()
        async with asyncio.TaskGroup() as group:
            inflicting = group.create_task(faults.inflict(plan.faults, share_sent, say))
            group.create_task(load.run(inflicting, plan.votes))
        say("replaying inbox, and waiting for the last deadlines")
        # Sabotaged workers may never settle, so the wait for them is short.
        await _replay_until_settled(connection, replay, 10 if plan.sabotage else 60)
        await asyncio.gather(*(fleet.stop(worker) for worker in list(fleet.workers)))
    finally:
        fleet.kill_all()
    published = await read_published(connection)
    evidence = Evidence(load.sent, published, replay.streams, fleet.bad_exits, faults.stalls)
    return evidence, faults.done


async def _replay_until_settled(connection: Connection, replay: Replay, patience_s: float) -> None:
    """The harness sends no ticks, so the last cases close only if the workers see to it."""
    async with Reader(connection, [INBOX], committed=False) as reader:
        last_state, changed_at = None, time.monotonic()
        while time.monotonic() - changed_at < patience_s:
            async for records in reader.until_end():
                for record in records:
                    replay.feed(record)
            published = await published_offsets(connection, PARTITIONS)
            open_cases = sum(fold.open_cases for fold in replay.folds)
            if not open_cases and all(map(int.__ge__, published, replay.output_ends)):
                return
            if (published, open_cases) != last_state:
                last_state, changed_at = (published, open_cases), time.monotonic()
            await asyncio.sleep(0.25)
