"""Feeding one partition's records to its fold, once each and in order. There is no I/O here."""

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

from aiokafka import ConsumerRecord

from votary.consensus.fold import Fold
from votary.messages.codec import FoldOutput
from votary.messages.outcomes import Reject
from votary.runtime.kafka.publisher import signature_of

_offset_of = attrgetter("offset")


class Folding:
    """Folds from `offset`, and holds back what an earlier owner published, up to `published`.

    The same fold on the same records repeats that output, so all of it is dropped. With another
    fold version or lost state it may not, and `settled` names the tasks that have their outcome.
    """

    def __init__(
        self, fold: Fold, offset: int, published: int, settled: dict[str, str] | None = None
    ) -> None:
        self.fold = fold
        self.next_offset = offset
        self._published = published
        self._settled = settled
        self._outputs: list[FoldOutput] = []
        self._close_settled_cases()

    @property
    def caught_up(self) -> bool:
        """Until then nothing may be committed, or `published` would go back."""
        return self.next_offset >= self._published

    def feed(self, records: Sequence[ConsumerRecord]) -> None:
        """Fold those of `records` that are new. The caller has made sure that none is missing."""
        if records[0].offset < self.next_offset:
            records = records[bisect_left(records, self.next_offset, key=_offset_of) :]
        if not self.caught_up:
            split = bisect_left(records, self._published, key=_offset_of)
            self._outputs += self._unpublished(self._fold_all(records[:split]))
            if records := records[split:]:
                self.next_offset = self._published
            self._close_settled_cases()
        self._outputs += self._fold_all(records)

    def take_outputs(self) -> list[FoldOutput]:
        outputs, self._outputs = self._outputs, []
        return outputs

    def _fold_all(self, records: Sequence[ConsumerRecord]) -> list[FoldOutput]:
        # The hot loop: all else in the driver runs once a fetch, or once an outcome.
        feed = self.fold.feed
        outputs: list[FoldOutput] = []
        for record in records:
            signature = signature_of(record.headers) if record.headers else None
            if given := feed(
                record.value or b"", record.timestamp / 1000, record.offset, signature
            ):
                outputs += given
        if records:
            self.next_offset = records[-1].offset + 1
        return outputs

    def _unpublished(self, outputs: list[FoldOutput]) -> list[FoldOutput]:
        if self._settled is None:
            return []
        return [
            output
            for output in outputs
            if not isinstance(output, Reject) and output.task not in self._settled
        ]

    def _close_settled_cases(self) -> None:
        if self._settled is not None and self.caught_up:
            for task, domain in self._settled.items():
                self.fold.forget_case(task, domain)
            self._settled = None
