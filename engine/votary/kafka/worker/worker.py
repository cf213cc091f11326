"""One life of a worker: join the group, own what is assigned, and end at the first failure."""

import asyncio
from contextlib import suppress
from functools import partial
from time import monotonic, time
from typing import Any

import structlog

from votary.kafka import topics
from votary.kafka.connection import REQUEST_TIMEOUT_S, Connection
from votary.kafka.errors import Misconfigured, Unavailable
from votary.kafka.producers import discard_producer, start_producer
from votary.kafka.worker.context import Context
from votary.kafka.worker.faust_app import InboxApp
from votary.kafka.worker.fetches import Fetch
from votary.kafka.worker.metrics import WorkerMetrics
from votary.kafka.worker.partition import Partition
from votary.kafka.worker.recovery import group_checkpoints
from votary.kafka.worker.ticks import Ticker
from votary.keys.signing import Keyring

# Together under the 10 s that Docker allows by default.
SAVE_ON_STOP_S = 7
LEAVE_GROUP_S = 2

_WORKER_TOPICS = [name for name, topic in topics.TOPICS.items() if topic.follows_inbox]
_WATCH_INTERVAL_S = 0.25
_STALL_LIMIT_S = 90
_LOADING_LIMIT_S = 300
_FETCH_SILENCE_S = 10

_log = structlog.get_logger()


async def inspect_deployment(
    connection: Connection,
    keyring: Keyring | None = None,
    metrics: WorkerMetrics | None = None,
    *,
    accept_loss: bool = False,
) -> Context:
    """Refuse unsafe topics, and checkpoints of another release or count, before joining."""
    layout = await topics.check_topics(connection, _WORKER_TOPICS)
    for warning in layout.warnings:
        _log.warning("the topics need a look", problem=warning)
    for checkpoint in (await group_checkpoints(connection, range(layout.partitions))).values():
        checkpoint.check_usable(layout.partitions)
    closed_ms, inbox_ms = (layout.retention_ms[name] for name in (topics.CLOSED, topics.INBOX))
    return Context(
        connection=connection,
        partitions=layout.partitions,
        keyring=keyring,
        metrics=metrics,
        accept_loss=accept_loss,
        longest_memory_s=float("inf") if closed_ms < 0 else (closed_ms - max(inbox_ms, 0)) / 1000,
    )


class Worker:
    def __init__(self, context: Context) -> None:
        self.not_ready: str | None = "joining the group"  # why, for the readiness probe
        self._context = context
        self._app = InboxApp(context.connection, self)
        self._owned: dict[int, tuple[Partition, Ticker]] = {}
        self._tick_producer: Any = None
        self._unassigned_since: float | None = monotonic()
        self._stopping = False
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        """Work until cancelled, then save every partition. Any failure is raised."""
        connection = self._context.connection
        with connection.explaining("the worker's request"):
            async with asyncio.timeout(REQUEST_TIMEOUT_S):
                self._tick_producer = await start_producer(connection)
            tasks = [asyncio.create_task(self._app.start()), asyncio.create_task(self._watch())]
            for task in tasks:
                task.add_done_callback(partial(self._note_end, None))
            try:
                await asyncio.shield(self._failure)
            except asyncio.CancelledError:
                await self._save_before_stopping()
                raise
            finally:
                await self._shut_down(tasks)

    def on_assigned(self, partitions: list[int]) -> None:
        if self._stopping:
            return
        if partitions and partitions[-1] >= self._context.partitions:
            self._fail(Misconfigured("inbox was given more partitions; its count must not change"))
            return
        self._unassigned_since = None
        _log.info("partitions assigned", partitions=partitions)
        for number in partitions:
            partition = Partition(self._context, number)
            partition.task.add_done_callback(partial(self._note_end, partition))
            self._owned[number] = (
                partition,
                Ticker(self._context, partition, self._tick_producer),
            )

    async def on_revoked(self) -> None:
        self._unassigned_since = monotonic()
        await self._release_partitions()

    async def on_fetch(self, partition: int, fetch: Fetch) -> None:
        owned = self._owned.get(partition)
        # Loading takes dozens of round trips, and each would wait behind another's backlog.
        for each, _ in list(self._owned.values()):
            await each.done_loading.wait()
        if owned:
            await owned[0].put(fetch)

    def on_timer(self) -> None:
        if self._unassigned_since is not None or self._stopping:
            return
        try:
            for number, (partition, ticker) in self._owned.items():
                partition.save_if_due()
                ticker.attend(self._app.end_offset(number))
        except Exception as error:
            self._fail(error)

    async def _release_partitions(self) -> None:
        """End each partition's task, with a last snapshot, and drop its state."""
        for partition, ticker in self._owned.values():
            ticker.cancel()
            partition.leave()
        if self._owned:
            await asyncio.wait([partition.task for partition, _ in self._owned.values()])
        self._owned.clear()
        if metrics := self._context.metrics:
            metrics.forget_partitions()

    async def _save_before_stopping(self) -> None:
        self._stopping, self.not_ready = True, "stopping"
        with suppress(TimeoutError):
            await asyncio.wait_for(self._release_partitions(), SAVE_ON_STOP_S)
        if self._owned or self._failure.done():
            _log.warning(
                "stopping without a last snapshot; the next owner folds from the log",
                cause=str(self._failure.exception()) if self._failure.done() else "it timed out",
            )

    async def _shut_down(self, tasks: list[asyncio.Task[None]]) -> None:
        self._stopping, self.not_ready = True, "stopping"
        for partition, ticker in self._owned.values():
            ticker.cancel()
            partition.leave()
            partition.task.cancel()
        for task in tasks:
            task.cancel()
        # Leaving spares the other workers the session timeout, but is not needed for safety.
        closing = [
            asyncio.create_task(self._app.stop()),
            asyncio.create_task(discard_producer(self._tick_producer)),
            *(partition.task for partition, _ in self._owned.values()),
        ]
        await asyncio.wait(closing, timeout=LEAVE_GROUP_S)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_INTERVAL_S)
            await self._app.raise_if_failed()
            self._raise_if_stalled()
            was_ready = self.not_ready is None
            self.not_ready = self._why_not_ready()
            if self.not_ready is None and not was_ready:
                _log.info("worker ready", partitions=list(self._owned))
            self._observe()

    def _raise_if_stalled(self) -> None:
        if self._unassigned_since is not None:
            if monotonic() - self._unassigned_since > _STALL_LIMIT_S:
                raise Unavailable(f"the group gave no assignment in {_STALL_LIMIT_S} s")
        elif loading := [each for each, _ in self._owned.values() if each.folding is None]:
            # These hold up the fetches of the others, so silence means nothing yet.
            if monotonic() - loading[0].active_at > _LOADING_LIMIT_S:
                raise Unavailable(
                    f"partition {loading[0].number} did not load in {_LOADING_LIMIT_S} s"
                )
        else:
            for number, (partition, ticker) in self._owned.items():
                if max(ticker.unanswered_s, self._silence_s(partition)) > _STALL_LIMIT_S:
                    raise Unavailable(f"partition {number} gave no records in {_STALL_LIMIT_S} s")

    def _why_not_ready(self) -> str | None:
        if self._stopping:
            return "stopping"
        if self._unassigned_since is not None:
            return "joining the group"
        for number, (partition, _) in self._owned.items():
            if not partition.ready:
                return f"restoring partition {number}"
            if self._silence_s(partition) > _FETCH_SILENCE_S:
                return f"Kafka has not answered a fetch of partition {number}"
        return None

    def _silence_s(self, partition: Partition) -> float:
        """Even an idle partition's fetch is answered every second or two."""
        since_fetch_s = time() - (self._app.fetched_at(partition.number) or 0)
        return min(since_fetch_s, monotonic() - partition.active_at)

    def _observe(self) -> None:
        if (metrics := self._context.metrics) and self._unassigned_since is None:
            for number, (partition, _) in self._owned.items():
                if folding := partition.folding:
                    lag = max(0, (self._app.end_offset(number) or 0) - folding.next_offset)
                    metrics.observe(number, lag, folding.fold)

    def _note_end(self, partition: Partition | None, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            if error := task.exception():
                self._fail(error)
        elif not self._stopping and not (partition and partition.leaving):
            # aiokafka can leak a cancellation, which would end the task with no error.
            self._fail(Unavailable(f"{task.get_name()} was cancelled by the Kafka client"))

    def _fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_exception(error)
