"""What the service does on Kafka, whether it runs alone or as one of several replicas."""

import asyncio
from abc import abstractmethod
from collections.abc import Coroutine, Sequence
from contextlib import AsyncExitStack
from typing import Any, Self

import structlog

from votary.deployment import Deployment
from votary.kafka.connection import Connection
from votary.kafka.errors import Unavailable
from votary.kafka.publisher import Publisher
from votary.kafka.topics import check_topics
from votary.keys.signing import Key, Keyring
from votary.ledger.database import DatabaseUnavailableError
from votary.messages.codec import Broadcast, Submission

SUBMIT_TIMEOUT_S = 30.0
_RETRY_S = 2.0
_CANCEL_AGAIN_S = 4.0  # longer than a client may take to stop
_log = structlog.get_logger()


class OnKafka(Deployment):
    def __init__(self, connection: Connection, keyring: Keyring | None) -> None:
        super().__init__()
        self._connection, self._keyring = connection, keyring
        self._publisher = Publisher(connection, timeout_s=SUBMIT_TIMEOUT_S)
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        """Waits for a cluster or a database that is down or unsettled, as a worker does."""
        while True:
            try:
                await self._start()
            except (Unavailable, DatabaseUnavailableError) as error:
                what = "Kafka" if isinstance(error, Unavailable) else "the database"
                _log.warning(f"waiting for {what}", cause=str(error))
                await asyncio.sleep(_RETRY_S)
            else:
                return self

    async def __aexit__(self, *exception: object) -> None:
        await self._exits.aclose()

    @abstractmethod
    async def _open(
        self, exits: AsyncExitStack, partitions: int
    ) -> Sequence[Coroutine[Any, Any, None]]:
        """Returns the jobs to run until the exit. If one fails, so does the deployment."""

    async def _start(self) -> None:
        layout = await check_topics(self._connection)
        for warning in layout.warnings:
            _log.warning("the topics need a look", problem=warning)
        async with AsyncExitStack() as exits:
            for job in await self._open(exits, layout.partitions):
                task = asyncio.create_task(job)
                task.add_done_callback(self._job_ended)
                exits.push_async_callback(cancel, task)
            self._exits = exits.pop_all()

    def _job_ended(self, task: asyncio.Task[None]) -> None:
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
