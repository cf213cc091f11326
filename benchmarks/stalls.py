"""How long `/health` takes while `votary serve` does its longest jobs, against its time at rest.

One job is a policy change that refits every domain. The other expires a backlog of reviews.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable
from itertools import islice

import httpx
import numpy as np

from benchmarks.synthetic import Model, Panel
from votary.client import Client
from votary.messages import Policy, PolicyChange, Task
from votary.messages.history import histories

TARGET_P99_S = 0.1
PANEL = Panel([Model(f"model-{number}", 0.9 - 0.05 * number) for number in range(5)])
_PROBE_EVERY_S = 0.01
_BATCH = 1000


async def probed(name: str, http: httpx.AsyncClient, job: Awaitable[object]) -> float:
    """A probe that is held up also counts for those that it kept from being sent."""
    waits, running, started = [], asyncio.ensure_future(job), time.perf_counter()
    while not running.done():
        sent = time.perf_counter()
        (await http.get("/health")).raise_for_status()
        waits += np.arange(time.perf_counter() - sent, 0, -_PROBE_EVERY_S).tolist()
        await asyncio.sleep(_PROBE_EVERY_S)
    await running
    median, p99, longest = np.percentile(waits, [50, 99, 100]) * 1000
    print(
        f"{name:28} took {time.perf_counter() - started:5.1f} s; /health: median {median:.0f} ms, "
        f"99th percentile {p99:.0f} ms, longest {longest:.0f} ms"
    )
    return p99 / 1000


async def until_waiting(http: httpx.AsyncClient, reviews: int) -> None:
    while True:
        lines = (await http.get("/metrics")).text.splitlines()
        depths = (line for line in lines if line.startswith("votary_queue_depth"))
        if sum(float(line.split()[-1]) for line in depths) == reviews:
            return
        await asyncio.sleep(1)


async def measure(url: str, domains: int, labels: int, reviews: int) -> list[float]:
    names = [f"domain-{number}" for number in range(domains)]
    cases = list(islice(PANEL.cases(0), labels))
    async with Client(url) as client, httpx.AsyncClient(base_url=url, timeout=300) as http:
        for name in names:
            await client.publish(*histories("history", name, cases))
        await asyncio.sleep(2)
        await probed("at rest", http, asyncio.sleep(3))
        stricter = [PolicyChange(id="p", domain=n, policy=Policy(max_error=0.04)) for n in names]
        refits = await probed(f"refitting {domains} domains", http, client.publish(*stricter))

        for start in range(0, reviews, _BATCH):
            numbers = range(start, min(start + _BATCH, reviews))
            await client.publish(*(Task(task=f"task-{n}", deadline_s=0.01) for n in numbers))
        await until_waiting(http, reviews)

        async def expire() -> None:
            await client.publish(PolicyChange(id="p", policy=Policy(review_expiry_s=0.001)))
            await until_waiting(http, 0)

        return [refits, await probed(f"expiring {reviews:,} reviews", http, expire())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--domains", type=int, default=50)
    parser.add_argument("--labels", type=int, default=4000)
    parser.add_argument("--reviews", type=int, default=100_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        command = (sys.executable, "-m", "votary", "serve", "--data", folder, "--port", "0")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().split()[-1]
                waits = asyncio.run(measure(url, given.domains, given.labels, given.reviews))
            finally:
                server.terminate()
    sys.exit(0 if max(waits) < TARGET_P99_S else 1)


if __name__ == "__main__":
    main()
