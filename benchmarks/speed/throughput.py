"""Votes per CPU second on a backlog.

An engine's CPU time is read at moments when its committed output has just grown, so every mark
falls at the same point of its commit cycle. Start-up and warm-up lie before the first mark.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.speed.engines import Running
from benchmarks.speed.job import timeless
from votary.kafka.connection import Connection
from votary.kafka.reader import Place, Reader
from votary.kafka.topics import OUTCOMES

_POLL_S = 0.05
_STALL_S = 120
_FEWEST_COMPARED = 200


@dataclass(frozen=True)
class Mark:
    ends: Mapping[Place, int]
    cpu_s: float
    wall_s: float
    peak_mb: float
    votes: int = 0


@dataclass(frozen=True)
class Rate:
    votes: int
    per_cpu_s: float
    per_s: float
    peak_mb: float

    @classmethod
    def between(cls, first: Mark, last: Mark) -> "Rate":
        votes = last.votes - first.votes
        cpu_s, wall_s = last.cpu_s - first.cpu_s, last.wall_s - first.wall_s
        return cls(votes, votes / cpu_s, votes / wall_s, last.peak_mb)


async def take_marks(
    engine: Running, outputs: Connection, steps: Sequence[int], votes_per_record: int
) -> list[Mark]:
    """A mark each time that at least the next step's number of votes has gone through."""
    marks: list[Mark] = []
    async with Reader(outputs, OUTCOMES) as reader:
        seen, marked, moved_at = 0, 0, time.monotonic()
        while len(marks) < len(steps):
            await asyncio.sleep(_POLL_S)
            engine.check_alive()
            ends = await reader.ends()
            total, now = sum(ends.values()), time.monotonic()
            if total > seen:
                seen, moved_at = total, now
                if (total - marked) * votes_per_record >= steps[len(marks)]:
                    marks.append(Mark(ends, engine.cpu_s(), now, engine.peak_mb()))
                    marked = total
            elif now - moved_at > _STALL_S:
                raise RuntimeError(f"the engine committed nothing for {_STALL_S} s")
    return marks


async def count_and_check(
    outputs: Connection,
    marks: Sequence[Mark],
    votes_per_record: int,
    expected: Mapping[str, dict[str, Any]] | None,
) -> list[Mark]:
    """Count the records behind each mark, as offsets include commit markers.

    With `expected`, no task may have two outcomes, and those that it has must equal it.
    """
    counts = [0] * len(marks)
    keys: set[bytes | None] = set()
    compared = 0
    async with Reader(outputs, OUTCOMES) as reader:
        async for records in reader.until_end():
            for record in records:
                place = (record.topic, record.partition)
                for index, mark in enumerate(marks):
                    counts[index] += record.offset < mark.ends[place]
                if expected is None:
                    continue
                if record.key in keys:
                    raise RuntimeError(f"{record.key!r} has two outcomes")
                keys.add(record.key)
                if wanted := expected.get((record.key or b"").decode()):
                    compared += 1
                    _compare(timeless(record.value), wanted)
    if expected is not None and compared < _FEWEST_COMPARED:
        raise RuntimeError(f"only {compared} outcomes could be compared with the fold's")
    return [
        replace(mark, votes=count * votes_per_record)
        for mark, count in zip(marks, counts, strict=True)
    ]


def _compare(found: dict[str, Any], wanted: dict[str, Any]) -> None:
    for name in dict.fromkeys([*wanted, *found]):
        if found.get(name) != wanted.get(name):
            raise RuntimeError(
                f"{wanted['task']} has {name} {found.get(name)}; the fold gives {wanted.get(name)}"
            )
