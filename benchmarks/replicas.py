"""The CPU that each of four replicas uses, as a share of what the workers use for the same tasks.

Workers and replicas run at once, on a real broker and a real PostgreSQL, while tasks and their
votes are sent. A tenth of the decisions is audited, and verdicts come over HTTP at a steady pace.
The measurement starts after a warm-up, and ends when the ledger has every outcome.
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import psycopg
from msgspec.structs import replace

from benchmarks.chaos.fleet import start_votary
from benchmarks.chaos.learner import Learner
from benchmarks.speed import job
from benchmarks.speed.deployments import scratch_deployment
from tools.broker import Broker
from tools.postgres import Server
from votary.kafka.connection import Connection
from votary.kafka.publisher import Publisher
from votary.messages import Task
from votary.messages.weights import Weights

TARGET = 0.5
REPLICAS, WORKERS = 4, 2
VERDICTS_PER_S = 5
_PART = 1000
_WARM_UP = 20_000


def cpu_s(pid: int) -> float:
    """With its children's, living or ended, such as the learner's fits."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        tasks = Path(f"/proc/{pid}/task").iterdir()
        children = [int(c) for each in tasks for c in (each / "children").read_text().split()]
    except OSError:
        return 0.0
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_s, children))


async def send(connection: Connection, weights: Weights, tasks: range) -> None:
    async with Publisher(connection) as publisher:
        for first in tasks[::_PART]:
            part = range(first, min(first + _PART, tasks.stop))
            asked = [
                Task(
                    task=job.task_id(n), domain=weights.domain, question="Where is my parcel? " * 5
                )
                for n in part
            ]
            await publisher.publish([*asked, *job.votes(weights, part)])


async def review(url: str, first: int) -> None:
    async with httpx.AsyncClient(timeout=60, trust_env=False) as http:
        for number in range(first, sys.maxsize):
            verdict = {"type": "verdict", "task": job.task_id(number), "answer": "refund"}
            await asyncio.gather(
                http.post(f"{url}/v1/verdicts", json=verdict), asyncio.sleep(1 / VERDICTS_PER_S)
            )


async def until_recorded(url: str, tasks: int) -> None:
    query = (
        "SELECT coalesce(sum(count), 0) FROM votary.tallies WHERE name IN ('decision', 'review')"
    )
    async with await psycopg.AsyncConnection.connect(url, autocommit=True) as ledger:
        while (await (await ledger.execute(query)).fetchone())[0] < tasks:  # noqa: ASYNC110
            await asyncio.sleep(0.25)


async def measure(broker: Broker, server: Server, folder: Path, tasks: int) -> float:
    url = server.create("ledger")
    # Its version is above the learner's own, which know too little to decide anything.
    weights = replace(job.fitted_weights(), version=1_000_000, audit_rate=0.1)
    async with scratch_deployment(broker.address) as connection:
        with ExitStack() as exits:
            replicas = [Learner(connection, folder, f"replica-{n}", url) for n in range(REPLICAS)]
            workers = [
                start_votary(["votary", "worker"], connection, folder / f"worker-{n}.log")
                for n in range(WORKERS)
            ]
            for process in (*workers, *(each.process for each in replicas)):
                exits.callback(process.wait)
                exits.callback(process.kill)
            while not all([await each.is_ready() for each in replicas]):  # noqa: ASYNC110
                await asyncio.sleep(0.5)
            async with Publisher(connection) as publisher:
                await publisher.publish([weights])
            reviewing = asyncio.create_task(review(replicas[0].url, 0))
            await send(connection, weights, range(_WARM_UP))
            await until_recorded(url, _WARM_UP)

            pids = [*(e.process.pid for e in replicas), server.pid, *(e.pid for e in workers)]
            before, started = list(map(cpu_s, pids)), time.monotonic()
            await send(connection, weights, range(_WARM_UP, _WARM_UP + tasks))
            await until_recorded(url, _WARM_UP + tasks)
            used = [cpu_s(pid) - earlier for pid, earlier in zip(pids, before, strict=True)]
            wall_s = time.monotonic() - started
            reviewing.cancel()
            names = [f"{e.name}{' (learner)' * await e.is_learner()}" for e in replicas]
    by_workers = sum(used[REPLICAS + 1 :])
    print(f"{tasks:,} tasks in {wall_s:.0f} s; the workers used {by_workers:.1f} s of CPU")
    for name, seconds in zip([*names, "PostgreSQL"], used, strict=False):
        each_us = 1e6 * seconds / tasks
        print(f"  {name:20} {seconds:5.1f} s, {each_us:3.0f} µs a task, {seconds / by_workers:.2f}")
    return max(used[:REPLICAS]) / by_workers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=100_000)
    tasks = parser.parse_args().tasks
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder) / "broker") as broker,
        Server() as server,
    ):
        busiest = asyncio.run(measure(broker, server, Path(folder), tasks))
    print(f"the busiest replica used {busiest:.2f} of the workers' CPU (target {TARGET})")
    sys.exit(busiest > TARGET)


if __name__ == "__main__":
    main()
