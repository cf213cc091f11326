"""When a partition needs a tick. Time reaches the fold only through `inbox`.

A tick queues behind any backlog, so lag never expires a task whose votes came in time. A lost or
repeated tick is harmless, so a failed send needs nothing but the usual restart.
"""

import asyncio
from time import monotonic, time
from typing import Any

from votary.kafka.topics import INBOX
from votary.kafka.worker.committer import COMMIT_TIMEOUT_S
from votary.kafka.worker.context import Context
from votary.kafka.worker.partition import Partition
from votary.keys.signing import SIGNATURE_HEADER
from votary.messages.codec import encode
from votary.messages.control import Tick

_START_SPACING_S = 0.25  # between ticks that only start deadlines; each costs a fetch
_REPEAT_SPACING_S = 1.0  # before a tick that changed nothing is sent again
_UNREAD_PATIENCE_S = 3.0


class Ticker:
    """Keeps at most one tick on its way through one partition."""

    def __init__(self, context: Context, partition: Partition, producer: Any) -> None:
        self._context = context
        self._partition = partition
        self._producer = producer
        self._sending: asyncio.Task[None] | None = None
        self._sent_at = float("-inf")
        self._sent_for: tuple[float | None, int | None] | None = None
        self._offset = -1
        self._broker_ahead_s = 0.0  # deadlines are on the broker's clock

    @property
    def unanswered_s(self) -> float:
        """How long the partition has been given nothing, although a tick is on its way."""
        folding = self._partition.folding
        if folding is None or folding.next_offset > self._offset:
            return 0.0
        return monotonic() - max(self._sent_at, self._partition.active_at)

    def attend(self, end_offset: int | None) -> None:
        """Start sending a tick if one is due. Raises the error of a send that has failed."""
        if self._sending is not None:
            if not self._sending.done():
                return
            sending, self._sending = self._sending, None
            if not sending.cancelled():
                sending.result()
        folding = self._partition.folding
        if folding is None or folding.next_offset <= self._offset:
            return
        waits_for = (folding.fold.next_deadline, folding.fold.oldest_unstarted)
        since_last_s = monotonic() - self._sent_at
        if waits_for == self._sent_for and since_last_s < _REPEAT_SPACING_S:
            return
        idle_s = monotonic() - self._partition.active_at
        # A tick also shows a gap at the end of the log, which no later record may ever do.
        has_unread = (end_offset or 0) > folding.next_offset and idle_s > _UNREAD_PATIENCE_S
        if (
            has_unread
            or idle_s > self._context.renew_after_s
            or (folding.caught_up and self._is_awaited(*waits_for, since_last_s))
        ):
            self._sent_at, self._sent_for = monotonic(), waits_for
            tick = Tick(published=self._partition.published if folding.caught_up else 0)
            self._sending = asyncio.create_task(
                self._send(encode(tick), folding.fold.rules.secrets)
            )

    def cancel(self) -> None:
        if self._sending is not None:
            self._sending.cancel()

    def _is_awaited(self, deadline: float | None, unstarted: int | None, since_s: float) -> bool:
        if deadline is not None and deadline <= time() + self._broker_ahead_s:
            return True
        announced = unstarted is not None and unstarted < self._partition.published
        return announced and since_s >= _START_SPACING_S

    async def _send(self, tick: bytes, secret_ids: tuple[str, ...]) -> None:
        connection, keyring = self._context.connection, self._context.keyring
        headers = []
        if keyring is not None:
            # During a rotation our first secret may be one that the log does not accept yet.
            key = keyring.issue("worker", "worker", secret_id=next(iter(secret_ids), None))
            headers.append((SIGNATURE_HEADER, key.sign(tick)))
        number = self._partition.number
        with connection.explaining(f"a tick for partition {number}"):
            async with asyncio.timeout(COMMIT_TIMEOUT_S):
                appended = await self._producer.send_and_wait(
                    connection.topic(INBOX), tick, partition=number, headers=headers
                )
        self._offset = appended.offset
        if appended.timestamp > 0:  # a retried send may be answered without it
            self._broker_ahead_s = appended.timestamp / 1000 - time()
