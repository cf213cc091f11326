"""The learner: outcomes and labels in, weights and recalibration requests out.

It is deterministic, and `step` changes nothing unless it returns something, so repeating its
inputs after `restore` gives the same versions again.
"""

import zlib
from collections.abc import Iterable, Sequence
from functools import cache

import msgspec
from threadpoolctl import ThreadpoolController

from votary.errors import VotaryError
from votary.learning.certify.bound import Certificate, fewest_labels
from votary.learning.domain import Domain
from votary.learning.schedule import NEVER
from votary.learning.versions import Versions
from votary.messages import (
    Answer,
    History,
    Outcome,
    Policy,
    PolicyChange,
    RecalibrationRequest,
    Vote,
)
from votary.messages.weights import Weights

STATE_VERSION = 1
# Past this many domains, only one that has a policy, a history or a label is followed.
MAX_DOMAINS = 1000


class _Saved(msgspec.Struct):
    version: int
    domains: bytes = b""


class Learner:
    def __init__(self, *, salt: str = "") -> None:
        self._salt = salt
        self._domains: dict[str, Domain] = {}
        self._next_due = NEVER

    @property
    def next_due(self) -> float | None:
        """When `step` next has work, even if nothing more comes in."""
        return None if self._next_due == NEVER else self._next_due

    def policy(self, domain: str) -> Policy:
        return self._domains[domain].policy if domain in self._domains else Policy()

    def weights(self, domain: str) -> Weights | None:
        """The latest version that was published."""
        return self._domains[domain].versions.published if domain in self._domains else None

    def set_policy(self, change: PolicyChange, now: float) -> None:
        domain = self._domain(change.domain)
        domain.set_policy(change, now)
        self._reschedule(domain)

    def add_history(self, history: History, now: float) -> None:
        """Takes in a fair sample of labelled cases. A task seen again replaces the earlier one."""
        domain = self._domain(history.domain)
        domain.add_history(history, now)
        self._reschedule(domain)

    def observe(self, outcome: Outcome) -> None:
        """Takes in an outcome. Each must come once, and before its label."""
        if outcome.domain in self._domains or len(self._domains) < MAX_DOMAINS:
            domain = self._domain(outcome.domain)
            if domain.observe(outcome):
                self._reschedule(domain)

    def label(
        self,
        outcome: Outcome,
        truth: Answer | None,
        *,
        in_bound: bool,
        now: float,
        late_votes: Sequence[Vote] = (),
    ) -> None:
        """Sets or corrects a task's label; None withdraws it.

        A label is `in_bound` if it was asked for and given blind. Any other helps to fit the
        weights, but neither certifies a threshold nor counts toward an alarm.
        """
        domain = self._domain(outcome.domain)
        domain.label(outcome, truth, in_bound, now, late_votes)
        self._reschedule(domain)

    def step(self, now: float, *, force: bool = False) -> list[Weights | RecalibrationRequest]:
        """Does what is due. With `force`, labels that wait for a scheduled refit are due too."""
        if now < self._next_due and not force:
            return []
        outputs = []
        with _blas().limit(limits=1):
            for domain in self._domains.values():
                if now >= domain.next_due or (force and domain.is_behind):
                    outputs += domain.step(now, force)
        self._reschedule_all()
        return outputs

    def certificates(self, domain: str, max_errors: Iterable[float]) -> list[Certificate]:
        """What the labels so far would certify for other targets. It costs one refit."""
        with _blas().limit(limits=1):
            result = self._domains[domain].fit() if domain in self._domains else None
        if result is None or result.panel is None:
            return [Certificate(None, labels_needed=fewest_labels(each)) for each in max_errors]
        return [result.panel.evidence.certify(each) for each in max_errors]

    def adopt(self, weights: Weights) -> None:
        """Goes on from a version that is already live, so that its curves stay recognised."""
        self._domain(weights.domain).adopt(weights)
        self._reschedule_all()

    def save(self) -> bytes:
        domains = zlib.compress(msgspec.json.encode(self._domains), 1)
        return msgspec.msgpack.encode(_Saved(STATE_VERSION, domains))

    def restore(self, state: bytes) -> None:
        try:
            saved = msgspec.msgpack.decode(state, type=_Saved)
            if saved.version > STATE_VERSION:
                raise VotaryError(
                    f"the learner's state has format version {saved.version}, and this Votary"
                    f" reads up to {STATE_VERSION}; upgrade Votary"
                )
            packed = zlib.decompress(saved.domains)
            self._domains = msgspec.json.decode(packed, type=dict[str, Domain])
        except (msgspec.DecodeError, zlib.error) as error:
            raise VotaryError(f"the learner's saved state is damaged: {error}") from error
        self._reschedule_all()

    def _domain(self, name: str) -> Domain:
        if name not in self._domains:
            blank = Weights(domain=name, version=0, policy=Policy(), audit_salt=self._salt)
            self._domains[name] = Domain(Versions(blank))
        return self._domains[name]

    def _reschedule(self, domain: Domain) -> None:
        self._next_due = min(self._next_due, domain.next_due)

    def _reschedule_all(self) -> None:
        self._next_due = min((domain.next_due for domain in self._domains.values()), default=NEVER)


@cache
def _blas() -> ThreadpoolController:
    """Threads would change the order of sums, and with it the bytes that a run gives."""
    return ThreadpoolController()
