"""What `votary serve --kafka` runs on: a gateway to the topics, and the learner's host."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, NoReturn, Self

import structlog

from votary.deployment import Deployment
from votary.errors import UnavailableError
from votary.kafka.connection import DEFAULT_PREFIX, Connection
from votary.kafka.errors import Unavailable
from votary.kafka.host.host import Host
from votary.kafka.host.learned import LearnedLog
from votary.kafka.publisher import Publisher
from votary.kafka.topics import LEARNED, VERDICTS, check_topics
from votary.keys.signing import Key, Keyring
from votary.ledger import LEDGER_NAME, Ledger
from votary.ledger.retention import Retention
from votary.messages import Reject, encode
from votary.messages.codec import Broadcast, Submission, VerdictsRecord
from votary.steward.fitter import Fitter
from votary.steward.steward import Steward

SUBMIT_TIMEOUT_S = 30.0
_RETRY_S = 2.0
_CANCEL_AGAIN_S = 4.0  # longer than a client may take to stop
_log = structlog.get_logger()


class KafkaDeployment(Deployment):
    """Entering it fences any other learner. The ledger lives in the folder `data`."""

    steward: Steward

    def __init__(
        self,
        bootstrap: str,
        *,
        prefix: str = DEFAULT_PREFIX,
        data: Path,
        keyring: Keyring | None = None,
        retention_s: float | None = None,
    ) -> None:
        super().__init__()
        self._connection = Connection(bootstrap, prefix)
        self._data = data
        self._keyring = keyring
        self._retention = Retention() if retention_s is None else Retention(keep_s=retention_s)
        self._publisher = Publisher(self._connection, timeout_s=SUBMIT_TIMEOUT_S)
        self._submissions: dict[object, tuple[set[bytes], list[Reject]]] = {}
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        """Waits for a cluster that is down or unsettled, as a worker does."""
        while True:
            try:
                await self._start()
            except Unavailable as error:
                _log.warning("waiting for Kafka", cause=str(error))
                await asyncio.sleep(_RETRY_S)
            else:
                return self

    async def _start(self) -> None:
        layout = await check_topics(self._connection)
        for warning in layout.warnings:
            _log.warning("the topics need a look", problem=warning)
        async with AsyncExitStack() as exits:
            self._data.mkdir(parents=True, exist_ok=True)
            ledger = Ledger(self._data / LEDGER_NAME, retention=self._retention)
            exits.callback(ledger.close)
            self.steward = Steward(ledger, keyring=self._keyring, fits=False)
            fitter = Fitter(self.steward)
            exits.push_async_callback(fitter.close)
            learned = LearnedLog(self._connection, layout.partitions, ledger.database)
            exits.push_async_callback(learned.close)
            await exits.enter_async_context(self._publisher)
            await self._publisher.partitions()
            self._host = Host(
                self._connection,
                self.steward,
                fitter,
                learned,
                self._publisher,
                self._keyring,
                self.clock,
                committed=self._committed,
                refused=self._refused,
            )
            known_to = self._host.positions.get((LEARNED, 0), 0)
            issued = await learned.take_over(known_to, self._keyring)
            for job in (self._host.run(issued), learned.watch()):
                task = asyncio.create_task(job)
                task.add_done_callback(self._job_ended)
                exits.push_async_callback(cancel, task)
            self._exits = exits.pop_all()

    async def __aexit__(self, *exception: object) -> None:
        await self._exits.aclose()

    @property
    def lag(self) -> int:
        return self._host.lag

    @property
    def not_ready(self) -> str | None:
        behind = None if self._host.is_caught_up else "the ledger is catching up with the topics"
        return super().not_ready or self._host.outage or behind

    async def submit(self, records: Sequence[Submission], key: Key | None) -> Sequence[Reject]:
        if failed := super().not_ready:
            raise UnavailableError(failed)
        for_learner = {encode(each) for each in records if isinstance(each, VerdictsRecord)}
        rejects: list[Reject] = []
        ticket = object()
        self._submissions[ticket] = (for_learner, rejects)
        try:
            ends = await self._publisher.publish(records, key)
            self._adopt(broadcasts_to_adopt(records, key, self._keyring))
            if for_learner:
                await asyncio.wait_for(self._applied(ends[VERDICTS, 0]), SUBMIT_TIMEOUT_S)
        except Unavailable as error:
            raise UnavailableError(str(error)) from error
        except TimeoutError:
            raise UnavailableError("Kafka has the records, but the learner is behind") from None
        finally:
            del self._submissions[ticket]
        return rejects

    def _adopt(self, broadcasts: Sequence[Broadcast]) -> None:
        if broadcasts:
            for broadcast in broadcasts:
                self.steward.adopt(broadcast, at=self.clock.now())
            self._host.commit({})

    async def _applied(self, end: int) -> None:
        while self._host.positions.get((VERDICTS, 0), 0) < end:
            await self.next_change().wait()

    def _committed(self, seconds: float) -> None:
        self.observe_commit(seconds)
        self.notify()

    def _refused(self, value: bytes, reject: Reject) -> None:
        for values, rejects in self._submissions.values():
            if value in values:
                rejects.append(reject)

    def _job_ended(self, task: asyncio.Task[NoReturn]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)


def broadcasts_to_adopt(
    records: Sequence[Submission], key: Key | None, keyring: Keyring | None
) -> list[Broadcast]:
    """From a published log. The learner's own versions must be higher, or folds ignore them."""
    may_publish = keyring is None or (key is not None and key.identity.role == "learner")
    return [each for each in records if may_publish and isinstance(each, Broadcast)]


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    """Again if need be, as Kafka's client can lose a cancellation that comes with a reply."""
    running = set(tasks)
    while running:
        for task in running:
            task.cancel()
        _, running = await asyncio.wait(running, timeout=_CANCEL_AGAIN_S)
