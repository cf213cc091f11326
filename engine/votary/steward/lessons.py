"""Keeps the learner through a crash without saving it at every commit.

Each call that changes the learner is written to the ledger as a lesson, in the same transaction
as its cause. Outcomes need none, as they are in the feed already. A restart takes the last saved
state and repeats what followed it, in the original order.
"""

from collections.abc import Callable
from heapq import merge
from time import process_time

import msgspec
from msgspec import Struct

from votary.learning.learner import Learner
from votary.ledger import Ledger
from votary.ledger.cases import read_outcome
from votary.ledger.labels import Label
from votary.messages import History, Outcome, PolicyChange, RecalibrationRequest, Vote, encode
from votary.messages.weights import Weights
from votary.steward.learners import Learners

# The state is saved before repeating the lessons would take more than a few seconds.
_MOST_INPUTS = 150_000  # events and lessons; a task makes about three
_MOST_FITTING_S = 2.0
_LONGEST_S = 3600.0  # retention may not pass the saved state


class Told(Struct, tag="told"):
    message: PolicyChange | History
    now: float


class Labelled(Struct, tag="labelled"):
    outcome: Outcome
    label: Label | None
    late_votes: list[Vote]
    now: float


class Adopted(Struct, tag="adopted"):
    weights: Weights


class _Stepped(Struct, tag="stepped"):
    now: float
    force: bool
    published: list[Weights]


class _StartedCold(Struct, tag="started_cold"):
    weights: Weights


_Lesson = Told | Labelled | Adopted | _Stepped | _StartedCold
_read_lesson = msgspec.json.Decoder[_Lesson](_Lesson).decode


class Lessons:
    """`publish` takes the versions that come from a learner's failure, and not from `step`."""

    def __init__(self, ledger: Ledger, salt: str, publish: Callable[[Weights], None]) -> None:
        self.learner = Learners(salt, self._started_cold)
        self._publish = publish
        self._failed_in_restore: dict[str, Weights] | None = None
        self._database, self._feed = ledger.database, ledger.feed
        self._saved_event = 0
        self._saved_at = 0.0
        self._inputs = 0
        self._fitting_s = 0.0
        self._restore()

    @property
    def safe_event(self) -> int:
        """No restart will need the feed up to here."""
        return self._saved_event if self._database.durable else self._feed.appended

    def teach(self, lesson: Told | Labelled | Adopted) -> None:
        """Raises only for what the learner was `Told`, whose sender can be given a reject."""
        if isinstance(lesson, Told):
            with self.learner.changing(lesson.message.domain) as learner:
                self._tell(learner, lesson)
            self._write(lesson)
        else:
            self._write(lesson)  # first, as a failure writes a lesson of its own
            self._apply(lesson)

    def step(self, now: float, *, force: bool) -> list[Weights | RecalibrationRequest]:
        if not self._database.durable:
            return self.learner.step(now, force=force)
        started = process_time()
        outputs = self.learner.step(now, force=force)
        if outputs:
            self._fitting_s += process_time() - started
            self._write(_Stepped(now, force, [each for each in outputs if type(each) is Weights]))
        return outputs

    def save_if_due(self, now: float) -> None:
        is_due = (
            self._inputs + self._feed.appended - self._saved_event >= _MOST_INPUTS
            or self._fitting_s >= _MOST_FITTING_S
            or now >= self._saved_at + _LONGEST_S
        )
        if not (is_due and self._database.durable):
            return
        if self._inputs or self._saved_event < self._feed.appended:
            state = (self._feed.appended, self.learner.save())
            self._database.execute("DELETE FROM lessons")
            self._database.execute("DELETE FROM learner")
            self._database.execute("INSERT INTO learner VALUES (?, ?)", state)
        self._saved_event, self._saved_at = self._feed.appended, now
        self._inputs, self._fitting_s = 0, 0.0

    def _write(self, lesson: _Lesson) -> None:
        if self._database.durable:
            query = "INSERT INTO lessons (after_event, body) VALUES (?, ?)"
            self._database.execute(query, (self._feed.appended, encode(lesson)))

    def _started_cold(self, weights: Weights) -> None:
        if self._failed_in_restore is not None:
            self._failed_in_restore[weights.domain] = weights
        else:
            self._inputs += 1
            self._write(_StartedCold(weights))
            self._publish(weights)

    def _restore(self) -> None:
        execute, self._failed_in_restore = self._database.execute, {}
        if saved := execute("SELECT after_event, state FROM learner").fetchone():
            self._saved_event, state = saved
            self.learner.restore(state)
        outcomes = ((n, False, body) for n, body in self._feed.outcomes_after(self._saved_event))
        lessons = execute("SELECT after_event, TRUE, body FROM lessons ORDER BY number")
        for _, is_lesson, body in merge(outcomes, lessons, key=lambda row: row[:2]):
            if is_lesson:
                self._apply(_read_lesson(body))
            else:
                self.learner.observe(read_outcome(body))
        failed, self._failed_in_restore = self._failed_in_restore, None
        for domain, weights in failed.items():
            if self.learner.weights(domain) == weights:
                self._started_cold(weights)

    def _apply(self, lesson: _Lesson) -> None:
        learners = self.learner
        self._inputs += 1
        match lesson:
            case Labelled(outcome, label, late_votes, now):
                truth, in_bound = (label.truth, label.in_bound) if label else (None, False)
                learners.label(outcome, truth, in_bound=in_bound, now=now, late_votes=late_votes)
            case Told(message, now):
                with learners.contained(message.domain, now) as learner:
                    self._tell(learner, lesson)
            case Adopted(weights):
                self._adopt(weights)
            case _Stepped(now, force, published):
                learners.step(now, force=force)
                for weights in published:
                    # After an upgrade the same lessons may give other weights than agents cite.
                    if learners.weights(weights.domain) != weights:
                        self._adopt(weights)
            case _StartedCold(weights):
                learners.start_from(weights)
                if self._failed_in_restore:
                    self._failed_in_restore.pop(weights.domain, None)  # it went out at the time

    def _adopt(self, weights: Weights) -> None:
        with self.learner.contained(weights.domain, weights.void_until or 0.0) as learner:
            learner.adopt(weights)

    def _tell(self, learner: Learner, told: Told) -> None:
        if isinstance(told.message, PolicyChange):
            learner.set_policy(told.message, told.now)
            self._inputs += 1
        else:
            learner.add_history(told.message, told.now)
            self._inputs += 1 + len(told.message.cases)
