"""The asyncio task that owns one partition of `inbox`, from assignment to revocation."""

import asyncio
from collections import deque
from time import monotonic

import structlog

from votary.kafka.connection import REQUEST_TIMEOUT_S
from votary.kafka.producers import discard_producer, start_producer
from votary.kafka.topics import INBOX
from votary.kafka.worker.checkpoint import Span
from votary.kafka.worker.committer import Committer
from votary.kafka.worker.context import Context
from votary.kafka.worker.fetches import Fetch
from votary.kafka.worker.folding import Folding
from votary.kafka.worker.metrics import PendingCounts
from votary.kafka.worker.ranges import range_reader
from votary.kafka.worker.recovery import recover

SNAPSHOT_INTERVAL_S = 5.0
SNAPSHOT_INTERVAL_RECORDS = 25_000  # on a backlog, 5 s of records would take as long to fold again

# Not a count of fetches: small ones would fill it during each commit, and queue up in Faust.
_WAITING_BYTES = 3 * 2**20
# A big state is saved less often: once the time that passed, or the records that a restart would
# have to fold again, have paid for its bytes.
_SNAPSHOT_BYTES_PER_S = 500_000
_SNAPSHOT_BYTES_PER_RECORD = 100
# The broker is still writing a commit's markers when it answers, and makes a transaction that
# begins meanwhile retry. Waiting them out lowers latency; behind a backlog, the fold takes as long.
_MARKERS_S = 0.008
_BACKLOG_RECORDS = 500

_log = structlog.get_logger()


class Partition:
    def __init__(self, context: Context, number: int) -> None:
        self.number = number
        self.folding: Folding | None = None  # once the snapshot is loaded
        self.done_loading = asyncio.Event()
        self.published = 0
        self.active_at = monotonic()  # when it was last given records, or finished loading
        self._context = context
        self._pending = PendingCounts() if context.metrics else None
        self._fetches: deque[Fetch] = deque()
        self._work = asyncio.Event()
        self._room = asyncio.Event()
        self.leaving = False
        self._saved_at = 0.0
        self._saved_bytes = 0
        self._saved_offset: int | None = None
        self.task = asyncio.create_task(self._run(), name=f"partition-{number}")

    @property
    def ready(self) -> bool:
        return self.folding is not None and self.folding.caught_up and not self.task.done()

    async def put(self, fetch: Fetch) -> None:
        """Queue one fetch, waiting while the queue is full."""
        while self._is_full():
            self._room.clear()
            await self._room.wait()
        if not self.leaving:
            self._fetches.append(fetch)
            self._work.set()

    def save_if_due(self) -> None:
        """Lets a partition that has gone quiet save its last changes."""
        if self._needs_snapshot():
            self._work.set()

    def leave(self) -> None:
        """Make `task` end: at once if it has nothing to save, else after a last snapshot."""
        self.leaving = True
        self.done_loading.set()
        self._fetches.clear()
        self._room.set()
        self._work.set()
        if not self.ready:
            self.task.cancel()

    def _is_full(self) -> bool:
        return sum(fetch.size_bytes for fetch in self._fetches) >= _WAITING_BYTES

    async def _run(self) -> None:
        connection = self._context.connection
        started_at = monotonic()
        # The order matters: starting the producer fences the last owner and settles its
        # transaction, and only after that can the checkpoint no longer change.
        with connection.explaining(f"taking over partition {self.number}"):
            async with asyncio.timeout(REQUEST_TIMEOUT_S):
                identity = connection.worker_transactional_id(self.number)
                producer = await start_producer(connection, identity)
        try:
            resumption = await recover(self._context, self.number)
            committer = Committer(self._context, self.number, producer, resumption)
            folding = self.folding = Folding(self.number, resumption, self._pending)
            self.published = resumption.published
            self.active_at = monotonic()
            if resumption.checkpoint:
                self._saved_offset = resumption.offset
                self._saved_at = monotonic()
            _log.info(
                "partition restored",
                partition=self.number,
                offset=resumption.offset,
                published=resumption.published,
                open_cases=folding.fold.open_cases,
                seconds=round(monotonic() - started_at, 3),
            )
            del resumption
            self.done_loading.set()
            while not self.leaving:
                await self._work.wait()
                self._work.clear()
                await self._fold_waiting(folding, committer)
                before = committer.published
                await self._commit(folding, committer)
                if 0 < committer.published - before < _BACKLOG_RECORDS:
                    await asyncio.sleep(_MARKERS_S)
            await self._commit(folding, committer)
        finally:
            await discard_producer(producer)

    async def _fold_waiting(self, folding: Folding, committer: Committer) -> None:
        while self._fetches:
            fetch = self._fetches.popleft()
            self._room.set()
            self.active_at = monotonic()
            if fetch.start > folding.next_offset:
                await self._fold_across_gap(fetch, folding, committer)
                return
            folding.feed(fetch)

    async def _fold_across_gap(self, fetch: Fetch, folding: Folding, committer: Committer) -> None:
        """Faust skipped something: it dropped a fetch, or somebody moved the group's offset."""
        gap = Span(folding.next_offset, fetch.start)
        _log.warning("reading a gap again", partition=self.number, start=gap.start, end=gap.end)
        connection = self._context.connection
        async with range_reader(connection, self.number, committed=False) as reader:
            async for missed in reader.read(INBOX, gap):
                folding.feed(Fetch(folding.next_offset, missed[-1].offset + 1, missed))
                self.active_at = monotonic()
                await self._commit(folding, committer)
                if self.leaving:
                    return
        folding.feed(Fetch(folding.next_offset, fetch.end, fetch.records))
        self._work.set()

    async def _commit(self, folding: Folding, committer: Committer) -> None:
        await self._context.check_doubted_secrets()
        if not folding.caught_up:
            return
        outputs = folding.take_outputs()
        save = self._needs_snapshot()
        if not outputs and not save:
            return
        started_at = monotonic()
        await committer.commit(outputs, folding.next_offset, folding.fold if save else None)
        self.published = folding.next_offset
        if save:
            self._saved_offset = folding.next_offset
            self._saved_at, self._saved_bytes = monotonic(), committer.snapshot_bytes
        if self._context.metrics and self._pending:
            self._context.metrics.committed(self._pending, monotonic() - started_at)

    def _needs_snapshot(self) -> bool:
        folding = self.folding
        if folding is None or not folding.caught_up or folding.next_offset == self._saved_offset:
            return False
        if self.leaving or self._saved_offset is None:
            return True
        age_s, records = monotonic() - self._saved_at, folding.next_offset - self._saved_offset
        paid_bytes = age_s * _SNAPSHOT_BYTES_PER_S + records * _SNAPSHOT_BYTES_PER_RECORD
        is_due = age_s >= SNAPSHOT_INTERVAL_S or records >= SNAPSHOT_INTERVAL_RECORDS
        return is_due and paid_bytes >= self._saved_bytes
