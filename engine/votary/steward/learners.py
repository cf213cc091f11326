"""A learner for each domain, so that a fault in one stops neither the others nor the service.

A learner that has raised may be half way through a change, and may have missed an alarm. So it is
dropped, and its domain starts cold: a version with no threshold replaces the live one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import inf

import msgspec
import structlog

from votary.errors import VotaryError
from votary.learning.certify.bound import Certificate, fewest_labels
from votary.learning.learner import MAX_DOMAINS, Learner
from votary.messages import Answer, Outcome, Policy, RecalibrationRequest, Vote, encode
from votary.messages.codec import decode
from votary.messages.weights import Weights

log = structlog.get_logger()


class Learners:
    """`started_cold` is called with each version that a failure makes, which must be published."""

    def __init__(self, salt: str, started_cold: Callable[[Weights], None]) -> None:
        self._salt = salt
        self._started_cold = started_cold
        self._learners: dict[str, Learner] = {}
        self._cold: dict[str, Weights] = {}
        self._blank = Learner(salt=salt)
        self.next_due = inf

    def policy(self, domain: str) -> Policy:
        return self._learners.get(domain, self._blank).policy(domain)

    def weights(self, domain: str) -> Weights | None:
        return self._learners.get(domain, self._blank).weights(domain)

    def certificates(self, domain: str, max_errors: Iterable[float]) -> list[Certificate]:
        return self._learners.get(domain, self._blank).certificates(domain, max_errors)

    @contextmanager
    def changing(self, domain: str) -> Iterator[Learner]:
        """A failure in here is the caller's, who can reject the record that caused it."""
        if domain not in self._learners:
            self._learners[domain] = Learner(salt=self._salt)
        try:
            yield self._learners[domain]
        finally:
            self._note_due(self._learners[domain])

    @contextmanager
    def contained(self, domain: str, now: float) -> Iterator[Learner]:
        try:
            with self.changing(domain) as learner:
                yield learner
        except Exception:
            self._fail(domain, now)

    def observe(self, outcome: Outcome) -> None:
        """Runs for every outcome, and so does without a context manager."""
        if (learner := self._learners.get(outcome.domain)) is None:
            if len(self._learners) >= MAX_DOMAINS:
                return
            learner = self._learners[outcome.domain] = Learner(salt=self._salt)
        try:
            learner.observe(outcome)
        except Exception:
            self._fail(outcome.domain, outcome.closed_at)
        else:
            self._note_due(learner)

    def label(
        self,
        outcome: Outcome,
        truth: Answer | None,
        *,
        in_bound: bool,
        now: float,
        late_votes: Sequence[Vote],
    ) -> None:
        with self.contained(outcome.domain, now) as learner:
            learner.label(outcome, truth, in_bound=in_bound, now=now, late_votes=late_votes)

    def step(self, now: float, *, force: bool) -> list[Weights | RecalibrationRequest]:
        if now < self.next_due and not force:
            return []
        outputs, self.next_due = [], inf
        for domain in list(self._learners):
            with self.contained(domain, now) as learner:
                its_outputs = learner.step(now, force=force)
                for each in its_outputs:
                    decode(encode(each))  # or the fold would refuse it, and keep the old threshold
                outputs += its_outputs
        return outputs

    def start_from(self, weights: Weights) -> None:
        """Forget all else about the domain."""
        learner = self._learners[weights.domain] = Learner(salt=self._salt)
        learner.adopt(weights)
        self._cold[weights.domain] = weights

    def save(self) -> bytes:
        return msgspec.msgpack.encode({name: each.save() for name, each in self._learners.items()})

    def restore(self, state: bytes) -> None:
        try:
            states = msgspec.msgpack.decode(state, type=dict[str, bytes])
        except msgspec.DecodeError as error:
            raise VotaryError(f"the learner's saved state is damaged: {error}") from None
        for domain, its_state in states.items():
            with self.changing(domain) as learner:
                learner.restore(its_state)

    def _note_due(self, learner: Learner) -> None:
        if (due := learner.next_due) is not None and due < self.next_due:
            self.next_due = due

    def _fail(self, domain: str, now: float) -> None:
        log.exception("learner_failed", domain=domain, effect="its cases go to review")
        policy = self.policy(domain)
        last = self.weights(domain) or Weights(domain=domain, version=0, policy=Policy())
        if last == self._cold.get(domain) and policy == last.policy:
            self.start_from(last)  # a fault on every outcome must not flood the log with versions
            return
        cold = Weights(
            domain=domain,
            version=last.version + 1,
            policy=policy,
            policy_version=last.policy_version + (policy != last.policy),
            void_until=max(now, last.void_until or 0.0),
            labels_needed=fewest_labels(policy.max_error),
            audit_rate=min(last.audit_rate, policy.audit_rate),
            audit_salt=self._salt,
            includes=last.includes,
        )
        self.start_from(cold)
        self._started_cold(cold)
