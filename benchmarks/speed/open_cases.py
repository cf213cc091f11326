"""The memory that many open cases take, and how soon another worker can go on with them."""

import asyncio
import time
from dataclasses import dataclass
from datetime import datetime

from benchmarks.speed import engines, job
from benchmarks.speed.deployments import scratch_deployment
from votary.consensus.partitioning import partition_for
from votary.kafka.publisher import Publisher
from votary.kafka.reader import Reader
from votary.kafka.topics import OUTCOMES
from votary.messages.weights import Weights


@dataclass(frozen=True)
class Restores:
    peak_mb: float  # of any of the workers
    after_stop_s: float
    after_kill_s: float


async def hold_and_restore(address: str, weights: Weights, cases: int) -> Restores:
    """Every case has four of its five votes. A worker counts as restored when it has closed one
    of the old cases on every partition, which takes its fifth vote, sent after all the others."""
    unclosed: list[list[int]] = [[] for _ in range(job.PARTITIONS)]
    for number in range(cases):
        unclosed[partition_for(job.task_id(number), job.PARTITIONS)].append(number)

    async with (
        scratch_deployment(address) as connection,
        Publisher(connection) as publisher,
        Reader(connection, OUTCOMES) as reader,
    ):

        async def run_worker(*, clean_stop: bool) -> tuple[float, float]:
            for numbers in unclosed:
                number = numbers.pop()
                await publisher.publish(job.votes(weights, range(number, number + 1), range(4, 5)))
            with engines.worker(connection) as worker:
                outcomes = 0
                async with asyncio.timeout(180):
                    while outcomes < job.PARTITIONS:
                        worker.check_alive()
                        outcomes += len(await reader.poll(0.2))
                assigned = datetime.fromisoformat(
                    worker.events("partitions assigned")[0]["timestamp"]
                )
                took_s = time.time() - assigned.timestamp()
                if clean_stop:
                    await asyncio.sleep(6)  # so that the peak includes writing a snapshot
                peak_mb = worker.peak_mb()
                if clean_stop:
                    worker.stop()
                return took_s, peak_mb

        await job.load(connection, weights, cases, agents=range(4))
        runs = [await run_worker(clean_stop=stop) for stop in (False, True, False)]
    return Restores(max(peak_mb for _, peak_mb in runs), runs[2][0], runs[1][0])
