"""Enters in the ledger what the fold emitted, and the answers that have gone out."""

from collections.abc import Callable, Iterable

from votary.ledger import Ledger
from votary.messages import AuditRequest, FinalAnswer, Outcome, Reject, Task, encode
from votary.messages.codec import FoldOutput
from votary.steward.verdicts import Settler


class Recorder:
    """`observe` is given each outcome once, and before its label is taught."""

    def __init__(
        self, ledger: Ledger, settler: Settler, observe: Callable[[Outcome], None]
    ) -> None:
        self._ledger, self._settler, self._observe = ledger, settler, observe

    def record(self, outputs: Iterable[FoldOutput], now: float) -> None:
        ledger, erasures = self._ledger, self._ledger.erasures
        for output in outputs:
            if output.task in erasures.tasks:
                continue
            if isinstance(output, Task):
                ledger.cases.add_request(output, now)
            elif isinstance(output, AuditRequest):
                ledger.cases.add_audit_request(output)
            elif isinstance(output, Reject):
                is_new = ledger.records.add_reject(erasures.without_text(output))
                if is_new and output.vote is not None:
                    self._settler.add_late_vote(output)
            elif (case := ledger.cases.add_outcome(output)) is not None:
                ledger.tallies.count(output)
                self._observe(output)
                self._settler.add_outcome(output, case)

    def announced(self, said: FinalAnswer | AuditRequest) -> None:
        if isinstance(said, FinalAnswer):
            self._ledger.feed.append(said.at, "answer", said.domain, said.task, encode(said))
        else:
            self._ledger.cases.add_audit_request(said)
