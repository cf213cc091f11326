"""Records what the workers have published on some partitions, and expires the cases there."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from votary.consensus.partitioning import partition_for
from votary.ledger.batches import BatchLedger
from votary.messages import AuditRequest, FinalAnswer
from votary.messages.codec import FoldOutput
from votary.steward.recorder import Recorder
from votary.steward.shared import mail
from votary.steward.shared.bulletin import Bulletin
from votary.steward.shared.sampler import Sampler
from votary.steward.verdicts import Settler

_EXPIRIES_PER_BATCH = 1000

Said = FinalAnswer | AuditRequest
_read_said = msgspec.json.Decoder(list[Said]).decode


class OvertakenError(Exception):
    """Another replica has read further on one of the partitions."""


class Unsent(NamedTuple):
    """A row of the outbox."""

    number: int
    said: Sequence[Said]


class Clerk:
    """For `partitions`, of the `count` that there are."""

    def __init__(
        self, ledger: BatchLedger, bulletin: Bulletin, partitions: Sequence[int], count: int
    ) -> None:
        self.ledger, self._database, self._bulletin = ledger, ledger.database, bulletin
        self._partitions, self._count = list(partitions), count
        self._sampler = Sampler(self._database.get("salt", str) or "", len(partitions) / count)
        self._said: list[Said] = []
        self._settler = Settler(ledger, bulletin, self._sampler.teach, self._said.append)
        self._recorder = Recorder(ledger, self._settler, self._sampler.observe)

    def due(self, now: float) -> list[str]:
        tasks = self.ledger.queue.due(now, _EXPIRIES_PER_BATCH)
        return [task for task in tasks if partition_for(task, self._count) in self._partitions]

    def commit(
        self,
        outputs: Sequence[FoldOutput],
        due: Sequence[str],
        positions: Mapping[str, int],
        now: float,
    ) -> Unsent | None:
        """All or nothing. `positions` has each input of the partitions, as after `outputs`."""
        ledger, before = self.ledger, self.ledger.positions()
        ledger.begin({*due, *(each.task for each in outputs if each.task is not None)})
        stored = ledger.stored_positions()
        if any(stored.get(name) != before.get(name) for name in positions):
            raise OvertakenError
        self._bulletin.refresh(self._database)
        self._settler.expire(due, now)  # first, as it reads the cases as they are stored
        self._recorder.record(self._database.paced(outputs), now)
        if letters := self._sampler.take():
            mail.send(self._database, letters)
        said, unsent = self._said.copy(), None
        self._said.clear()
        for each in said:
            self._recorder.announced(each)
        if said:
            query = "INSERT INTO outbox (partitions, body) VALUES (?, ?) RETURNING number"
            number = self._database.value(query, self._partitions, msgspec.json.encode(said))
            unsent = Unsent(number, said)
        ledger.commit(positions)
        return unsent

    def left_unsent(self) -> list[Unsent]:
        """By this replica or by another that had any of the partitions."""
        query = "SELECT number, body FROM outbox WHERE partitions && ? ORDER BY number"
        erased = self.ledger.erasures.tasks
        return [
            Unsent(number, [each for each in _read_said(body) if each.task not in erased])
            for number, body in self._database.execute(query, (self._partitions,))
        ]
