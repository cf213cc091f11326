"""python -m benchmarks.chaos: the long run, on a broker of its own. Exits 1 on a violation."""

import argparse
import asyncio
import logging
import shutil
import signal
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from benchmarks.chaos.faults import schedule
from benchmarks.chaos.invariants import violations
from benchmarks.chaos.run import Plan, run
from benchmarks.chaos.sabotage import SABOTAGES
from tools.broker import Broker

TARGET_FAULTS = 50
TARGET_VOTES = 1_000_000


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=TARGET_FAULTS)
    parser.add_argument("--votes", type=int, default=TARGET_VOTES, help="at least this many")
    parser.add_argument("--rate", type=int, default=2000, help="records a second")
    parser.add_argument("--sabotage", choices=SABOTAGES, help="break the protocol on purpose")
    arguments = parser.parse_args()
    plan = Plan(
        seed=arguments.seed,
        faults=list(islice(schedule(arguments.seed), arguments.faults)),
        votes=arguments.votes,
        records_per_s=arguments.rate,
        sabotage=arguments.sabotage,
    )
    for library in ("aiokafka", "asyncio"):  # each broker fault makes our own clients complain
        logging.getLogger(library).setLevel(logging.CRITICAL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no process is left behind
    folder = Path(tempfile.mkdtemp(prefix="votary-chaos-"))
    started_at = time.monotonic()

    def say(text: str) -> None:
        print(f"{time.monotonic() - started_at:5.0f} s  {text}", flush=True)

    say(f"seed {plan.seed}; the workers' logs are in {folder}")
    try:
        with Broker(folder / "broker") as broker:
            evidence, faults = asyncio.run(run(plan, broker, folder, say))
    finally:
        shutil.rmtree(folder / "broker" / "data", ignore_errors=True)

    kinds = ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in faults.most_common())
    sent, published = evidence.sent, evidence.published
    say("done\n")
    print(f"faults    {faults.total():,} (target {TARGET_FAULTS}): {kinds}")
    print(f"votes     {len(sent.votes):,} (target {TARGET_VOTES:,}): ", end="")
    print(f"{len(published.counted):,} counted, ", end="")
    print(f"{len(published.rejected - published.counted):,} rejected")
    print(f"tasks     {len(sent.tasks):,}, with {published.outcomes.total():,} outcomes")
    print(f"compared  {sum(map(len, published.streams.values())):,} published records\n")
    found = violations(evidence)
    for name, broken in found.items():
        verdict = f"BROKEN {len(broken):,} times, first: {broken[0]}" if broken else "holds"
        print(f"{name:32} {verdict}")
    return 1 if any(found.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
