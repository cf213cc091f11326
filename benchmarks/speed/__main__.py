"""python -m benchmarks.speed [PART ...] [--scale 0.2] [--kafka HOST:PORT]

Needs Linux, Java 17 and Maven. The first run fetches the peers into .cache/.
"""

import argparse
import asyncio
import logging
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed import engines, job
from benchmarks.speed.deployments import scratch_deployment
from benchmarks.speed.latency import VOTES_PER_S, latencies_s
from benchmarks.speed.open_cases import hold_and_restore
from benchmarks.speed.throughput import Rate, count_and_check, take_marks
from tools.broker import Broker
from votary.kafka.connection import Connection
from votary.keys.signing import Keyring
from votary.messages import encode


class Engine(NamedTuple):
    title: str
    warm_up: int  # votes
    measured: tuple[int, ...]  # votes from each mark to the next
    target: float | None = None  # Votary's votes per CPU second over this engine's


ENGINES = {
    "votary": Engine("Votary", 100_000, (200_000, 1_800_000)),
    "signed": Engine("Votary, signatures on", 50_000, (400_000,)),
    "faust": Engine("Faust with a Table, at least once", 5_000, (40_000,), 15),
    "quix": Engine("Quix Streams, exactly once", 20_000, (200_000,), 2.5),
    "streams": Engine("Kafka Streams, exactly once, warm", 1_200_000, (900_000,), 0.9),
    "copy": Engine("aiokafka transactional copy loop", 100_000, (1_000_000,), 0.2),
}
PARTS = (*ENGINES, "latency", "open-cases")

_SECRET = "a secret for one run of the benchmark"
_TASKS_COMPARED = 10_000
# Marks come late, by up to a commit, and the backlog must not run out before the last.
_SPARE_VOTES = {"quix": 600_000, "faust": 20_000}
_USUAL_SPARE_VOTES = 150_000


class Run:
    def __init__(self, address: str, scale: float, folder: Path) -> None:
        self._address, self._scale = address, scale
        self._weights = job.fitted_weights()
        self._weights_file = folder / "weights.json"
        self._weights_file.write_bytes(encode(self._weights))
        self._expected = job.expected_outcomes(self._weights, _TASKS_COMPARED)
        self._rates: dict[str, list[Rate]] = {}
        self._lines: list[str] = []

    async def measure(self, parts: Sequence[str]) -> None:
        unsigned = [name for name in ENGINES if name in parts and name != "signed"]
        if unsigned or "signed" in parts:
            print(f"{'':36}{'votes':>10}{'CPU µs a vote':>15}{'votes a second':>16}{'peak MB':>9}")
        await self._backlog(unsigned, None)
        await self._backlog([name for name in parts if name == "signed"], Keyring([_SECRET]))
        self._compare()
        if "latency" in parts:
            await self._latency()
        if "open-cases" in parts:
            await self._open_cases()
        print("", *self._lines, sep="\n")

    async def _backlog(self, names: Sequence[str], keyring: Keyring | None) -> None:
        """The engines take turns on one and the same backlog."""
        if not names:
            return
        votes = max(sum(self._steps(n)) + _SPARE_VOTES.get(n, _USUAL_SPARE_VOTES) for n in names)
        async with scratch_deployment(self._address) as backlog:
            await job.load(backlog, self._weights, votes // len(job.AGENTS), keyring=keyring)
            for name in names:
                if name in ("votary", "signed"):
                    await self._time(name, engines.worker(backlog, keyring and _SECRET), backlog)
                    continue
                async with scratch_deployment(self._address) as outputs:
                    places = [backlog.topic("inbox"), outputs.prefix, str(self._weights_file)]
                    command = [*engines.peer_command(name), self._address, *places]
                    await self._time(name, engines.Running(command), outputs)

    def _steps(self, name: str) -> list[int]:
        engine = ENGINES[name]
        return [int(votes * self._scale) for votes in (engine.warm_up, *engine.measured)]

    async def _time(self, name: str, engine: engines.Running, outputs: Connection) -> None:
        votes_per_record, expected = (1, None) if name == "copy" else (5, self._expected)
        with engine:
            marks = await take_marks(engine, outputs, self._steps(name), votes_per_record)
        first, *later = await count_and_check(outputs, marks, votes_per_record, expected)
        self._rates[name] = [Rate.between(first, mark) for mark in later]
        for rate in self._rates[name]:
            figures = f"{1e6 / rate.per_cpu_s:>15.1f}{rate.per_s:>16,.0f}{rate.peak_mb:>9.0f}"
            print(f"{ENGINES[name].title:36}{rate.votes:>10,}{figures}", flush=True)

    def _compare(self) -> None:
        if "votary" not in self._rates:
            return
        short, long = self._rates["votary"]
        for name, rates in self._rates.items():
            if name != "votary":
                what = f"votes per CPU second, over {ENGINES[name].title}"
                self._note(what, long.per_cpu_s / rates[-1].per_cpu_s, least=ENGINES[name].target)
        longer = f"at {long.votes / short.votes:.0f} times the votes"
        self._note(f"rate {longer}, over the first", long.per_cpu_s / short.per_cpu_s, least=0.9)
        self._note(f"peak memory {longer}, over the first", long.peak_mb / short.peak_mb, most=2)

    async def _latency(self) -> None:
        found = await latencies_s(self._address, self._weights, max(2, round(20 * self._scale)))
        what = f"ms from last vote to reader at {VOTES_PER_S:,} votes a second"
        self._note(f"{what}, median", 1000 * found[len(found) // 2])
        self._note(f"{what}, 99th percentile", 1000 * found[len(found) * 99 // 100], most=100)

    async def _open_cases(self) -> None:
        cases = int(100_000 * self._scale)
        found = await hold_and_restore(self._address, self._weights, cases)
        self._note(f"peak MB of a worker with {cases:,} open cases", found.peak_mb, most=500)
        self._note("seconds to restore them after a clean stop", found.after_stop_s, most=5)
        self._note("seconds to restore them after kill -9", found.after_kill_s, most=5)

    def _note(
        self, what: str, value: float, *, least: float | None = None, most: float | None = None
    ) -> None:
        target = ""
        if least is not None:
            target = f"at least {least:g}: {'met' if value >= least else 'MISSED'}"
        if most is not None:
            target = f"under {most:g}: {'met' if value < most else 'MISSED'}"
        self._lines.append(f"{what:70}{value:>8.2f}  {target}".rstrip())


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--scale", type=float, default=1.0, help="the targets are for 1")
    parser.add_argument("--kafka", help="a plain-text broker to use, in place of a new one")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}; choose from {', '.join(PARTS)}")
    if not 0.02 <= arguments.scale <= 10:
        parser.error("--scale must be from 0.02 to 10")
    if sys.platform != "linux":
        parser.error("CPU time and memory are read from Linux's /proc")
    logging.getLogger("aiokafka").setLevel(logging.ERROR)  # it warns of each retry on a new topic
    with ExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="votary-speed-")))
        address = arguments.kafka or exits.enter_context(Broker(folder / "broker")).address
        asyncio.run(Run(address, arguments.scale, folder).measure(arguments.parts or PARTS))


if __name__ == "__main__":
    main()
