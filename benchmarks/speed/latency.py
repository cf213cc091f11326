"""From just before a task's last vote is sent, to its outcome at a committed reader."""

import asyncio
import gc
import time

from benchmarks.speed import engines, job
from benchmarks.speed.deployments import scratch_deployment
from votary.kafka.publisher import Publisher
from votary.kafka.reader import Reader
from votary.kafka.topics import OUTCOMES
from votary.messages.weights import Weights

VOTES_PER_S = 2000
_TASKS_PER_S = VOTES_PER_S // len(job.AGENTS)
_TASKS_PER_SEND = 2
_WARM_UP_S = 3


async def latencies_s(address: str, weights: Weights, duration_s: float) -> list[float]:
    """Sorted. Each counts from when its send was due, so a sender that falls behind adds to it."""
    first, last = _WARM_UP_S * _TASKS_PER_S, int((_WARM_UP_S + duration_s) * _TASKS_PER_S)
    arrivals: dict[bytes | None, float] = {}

    async def receive(reader: Reader) -> None:
        while len(arrivals) < last:
            records = await reader.poll()
            arrivals.update(dict.fromkeys((record.key for record in records), time.monotonic()))

    async with (
        scratch_deployment(address) as connection,
        Publisher(connection) as publisher,
        Reader(connection, OUTCOMES) as reader,
    ):
        await publisher.publish([weights])
        with engines.worker(connection) as worker:
            while not worker.events("worker ready"):
                worker.check_alive()
                await asyncio.sleep(0.1)
            gc.freeze()  # or this process's own collections would count as the worker's delay
            started_at = time.monotonic()

            def due_at(number: int) -> float:
                return started_at + (number - number % _TASKS_PER_SEND) / _TASKS_PER_S

            async with asyncio.timeout(duration_s + 120), asyncio.TaskGroup() as group:
                group.create_task(receive(reader))
                for number in range(0, last, _TASKS_PER_SEND):
                    votes = list(job.votes(weights, range(number, number + _TASKS_PER_SEND)))
                    await asyncio.sleep(due_at(number) - time.monotonic())
                    group.create_task(publisher.publish(votes))
    return sorted(arrivals[job.task_id(n).encode()] - due_at(n) for n in range(first, last))
