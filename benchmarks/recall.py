"""Recall from a memory of 100,000 facts on disk: its time, and whether it is ever wrong."""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

from votary_agents.memory import Memory

TARGET_MS = 10
ATTRIBUTES = ("owner", "port", "region", "release date", "support phone")


def subject(number):
    return f"{ATTRIBUTES[number % 5]} of service {number // 5}"


def fill(path, facts):
    with Memory(path) as memory:
        for number in range(facts):
            for source in range(3 if number % 10 == 0 else 1):
                memory.remember(subject(number), number, source=f"source-{source}")


def timed(call, questions):
    """The results, with the median and 99th percentile of wall time in milliseconds."""
    results, times_ms = [], []
    for question in questions:
        started = time.perf_counter()
        results.append(call(question))
        times_ms.append(1000 * (time.perf_counter() - started))
    return results, statistics.median(times_ms), statistics.quantiles(times_ms, n=100)[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", type=int, default=100_000)
    facts = parser.parse_args().facts
    medians_ms = {}
    for size in (max(1, facts // 100), facts):
        numbers = random.Random(0).choices(range(size), k=2000)
        with tempfile.TemporaryDirectory() as folder:
            fill(Path(folder, "facts.db"), size)
            with Memory(Path(folder, "facts.db")) as memory:
                known = timed(memory.recall, [f"What is the {subject(n)}?" for n in numbers])
                near = timed(memory.recall, [f"What is the former {subject(n)}?" for n in numbers])
                found = timed(memory.search, [ATTRIBUTES[n % 5] for n in numbers])
        right = sum(each.answer == n for each, n in zip(known[0], numbers, strict=True))
        abstained = sum(each is None for each in near[0])
        print(f"{size:,} facts, {len(numbers):,} calls each (target: recall under {TARGET_MS} ms)")
        for name, (_, median_ms, slow_ms), note in (
            ("recall", known, f"{right:,} right"),
            ("near miss", near, f"{abstained:,} abstained"),
            ("search", found, f"{len(found[0][0])} results each"),
        ):
            print(f"  {name:<10} median {median_ms:.3f} ms, p99 {slow_ms:.3f} ms; {note}")
        medians_ms[size] = known[1]
    print(f"100 times the facts: {medians_ms[facts] / medians_ms[min(medians_ms)]:.2f}x the time")


if __name__ == "__main__":
    main()
