"""Follows this replica's share of the workers' partitions into the ledger."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NoReturn

import structlog

from votary.deployment import Clock
from votary.kafka.connection import Connection
from votary.kafka.errors import InputLost, Unavailable
from votary.kafka.host.announcements import announcement_records, answered_offsets, not_yet_sent
from votary.kafka.host.inputs import Inputs, named, places_in, read_output
from votary.kafka.publisher import Publisher
from votary.kafka.reader import Incoming, Place
from votary.kafka.replica.membership import RETRY_S, Membership
from votary.kafka.topics import FOLD_OUTPUTS
from votary.ledger import Event, Retention
from votary.ledger.batches import BatchLedger
from votary.ledger.database import DatabaseUnavailableError
from votary.ledger.postgres import Address, Postgres
from votary.messages import Message
from votary.steward.shared.bulletin import RemoteSteward
from votary.steward.shared.clerk import Clerk, OvertakenError, Unsent

_IDLE_S = 0.5
_TIDY_EVERY_S = 2.0
_SMALL_BATCH, _LONGEST_REST_S = 500, 1.0
_log = structlog.get_logger()


class Share:
    """`committed` is called after each commit, with the seconds that it took and its events."""

    def __init__(
        self,
        connection: Connection,
        address: Address,
        membership: Membership,
        steward: RemoteSteward,
        publisher: Publisher,
        clock: Clock,
        committed: Callable[[float, Sequence[Event]], None],
    ) -> None:
        self._connection, self._address, self._membership = connection, address, membership
        self._bulletin, self._pool = steward.learner, steward.ledger.database
        self._retention: Retention = steward.ledger.retention
        self._publisher, self._clock, self._committed = publisher, clock, committed
        self.lag = 0
        self.has_caught_up = False
        self.outage: str | None = None

    async def run(self, count: int) -> NoReturn:
        """Whatever goes wrong, it starts again from the positions that are stored."""
        while True:
            partitions = self._membership.partitions(count)
            try:
                if self._membership.outage is not None:
                    pass  # which it has logged
                elif partitions and self._bulletin.whole.phase != "new":
                    await self._follow(partitions, count)
                else:
                    self.lag, self.outage = 0, None
                    self.has_caught_up |= bool(self._membership.members) and not partitions
            except (OvertakenError, InputLost):
                pass
            except Unavailable as error:
                self.outage = str(error)
                _log.warning("Kafka is unavailable; trying again", problem=str(error))
            except DatabaseUnavailableError as error:
                _log.warning("a batch waits for the database", problem=str(error))
            await asyncio.sleep(RETRY_S / 5 if self.outage is None else RETRY_S)

    async def _follow(self, partitions: tuple[int, ...], count: int) -> None:
        """Until the partitions are dealt anew."""
        with closing(Postgres(self._address, self._membership.id)) as database:
            ledger = BatchLedger(database, partitions, self._retention)
            clerk = Clerk(ledger, self._bulletin, partitions, count)
            stored = places_in(self._connection, ledger.positions())
            # A new ledger meets decisions that have had their answers long ago.
            is_new = self._bulletin.whole.phase == "filling"
            self._answered = await answered_offsets(self._connection) if is_new else {}
            async with Inputs(self._connection, stored, FOLD_OUTPUTS, partitions) as inputs:
                await inputs.check_positions()
                _log.info("following", partitions=partitions)
                self._positions: dict[Place, int] = {}
                tidy_at, may_expire = 0.0, False
                while self._membership.partitions(count) == partitions:
                    if time.monotonic() >= tidy_at:
                        for unsent in clerk.left_unsent():
                            await self._send(unsent, unsent.said, {})
                        tidy_at = time.monotonic() + _TIDY_EVERY_S
                    started, taken = time.monotonic(), 0
                    async for records in inputs.until_end():
                        taken += len(records)
                        await self._take_in(clerk, inputs, records, may_expire)
                        if self._membership.partitions(count) != partitions:
                            return
                    has_expired = await self._take_in(clerk, inputs, [], may_expire)
                    self.has_caught_up, self.outage, may_expire = True, None, True
                    if taken < _SMALL_BATCH:
                        # Small batches must not take all of a busy machine, or of the lead's turns.
                        await asyncio.sleep(min(time.monotonic() - started, _LONGEST_REST_S))
                    await inputs.wait(0 if has_expired else _IDLE_S)

    async def _take_in(
        self, clerk: Clerk, inputs: Inputs, records: Sequence[Incoming], may_expire: bool
    ) -> bool:
        """Returns whether any case was due."""
        positions, self.lag = await inputs.positions(), await inputs.reader.lag()
        now, started = self._clock.now(), time.monotonic()
        due = clerk.due(now) if may_expire else []
        if not due and positions == self._positions:
            return False
        paced = clerk.ledger.database.paced(records)
        outputs = [each for record in paced if (each := read_output(self._connection, record))]
        unsent = clerk.commit(outputs, due, named(self._connection, positions), now)
        self._positions = positions
        self._committed(time.monotonic() - started, clerk.ledger.events)
        if unsent is not None:
            said: Sequence[Message] = unsent.said
            if self._answered:
                said = not_yet_sent(said, records, self._answered)
            await self._send(unsent, said, positions)
        return bool(due)

    async def _send(
        self, unsent: Unsent, said: Sequence[Message], positions: dict[Place, int]
    ) -> None:
        await self._publisher.send(announcement_records(said, positions))
        self._pool.execute("DELETE FROM outbox WHERE number = ?", (unsent.number,))
