"""A fold's state as records: all of it on `snapshots`, but closed ids once each, on `closed`."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator

import msgspec

from votary.consensus.fold import Fold
from votary.kafka.producers import Outgoing
from votary.kafka.topics import CLOSED, SNAPSHOTS
from votary.kafka.worker.checkpoint import SnapshotPlace, Span, Stored, decode_stored
from votary.kafka.worker.ranges import RangeReader

CHUNK_KEY = b"chunk"

_CHUNK_BYTES = 500_000
# An id has at most 256 characters, and JSON spends at most 6 bytes on one.
_IDS_PER_RECORD = 500


class ClosedRecord(Stored, frozen=True, kw_only=True):
    expiry: float
    ids: list[str]


class ClosedRange:
    """The part of `closed` that holds ids which the fold still remembers."""

    def __init__(self, end: int) -> None:
        self._end = end
        # Only rising expiries are kept: an earlier record that outlives a later one covers it.
        self._starts: deque[tuple[int, float]] = deque()

    def add(self, span: Span, expiry: float) -> None:
        if not self._starts or expiry > self._starts[-1][1]:
            self._starts.append((span.start, expiry))
        self._end = max(self._end, span.end)

    def needed(self, clock: float) -> Span:
        while self._starts and self._starts[0][1] <= clock:
            self._starts.popleft()
        return Span(self._starts[0][0] if self._starts else self._end, self._end)


def chunk_records(state: bytes, partition: int) -> list[Outgoing]:
    view = memoryview(state)  # a big state is not copied a second time
    return [
        Outgoing(SNAPSHOTS, partition, CHUNK_KEY, view[start : start + _CHUNK_BYTES])  # type: ignore[arg-type]
        for start in range(0, len(state), _CHUNK_BYTES)
    ]


def closed_records(groups: Iterable[tuple[float, list[str]]], partition: int) -> Iterator[Outgoing]:
    for expiry, ids in groups:
        for start in range(0, len(ids), _IDS_PER_RECORD):
            record = ClosedRecord(expiry=expiry, ids=ids[start : start + _IDS_PER_RECORD])
            yield Outgoing(CLOSED, partition, None, msgspec.json.encode(record))


async def read_state(
    reader: RangeReader, snapshot: SnapshotPlace, retained: Span | None = None
) -> bytes | None:
    """None if the chunks are gone, or are not the ones that were written."""
    retained = retained or await reader.retained(SNAPSHOTS)
    if not retained.start <= snapshot.chunks.start < snapshot.chunks.end <= retained.end:
        return None
    fetches = reader.read(SNAPSHOTS, snapshot.chunks)
    state = b"".join([chunk.value async for fetch in fetches for chunk in fetch])
    return state if zlib.crc32(state) == snapshot.crc32 else None


async def load_closed(reader: RangeReader, span: Span, fold: Fold, into: ClosedRange) -> None:
    async for fetch in reader.read(CLOSED, span):
        for record in fetch:
            group = decode_stored(record.value, ClosedRecord)
            if group and group.expiry > fold.clock:  # the live fold had forgotten the others
                fold.closed.load(group.expiry, group.ids)
                into.add(Span(record.offset, record.offset + 1), group.expiry)
