"""Three tests for drift, each a CUSUM.

1. Each model's labelled answers against the joint chance that they are right. Its own curve would
   not do, as the cases that people label are the hard ones.
2. Each model's confidences, refusals and agreement with the others, which need no labels.
3. Audited decisions against `max_error`: the only test that sees all models go wrong together.
"""

from collections.abc import Mapping
from math import log, sqrt

from msgspec import Struct

from votary.learning.cases import REFUSED, Case
from votary.learning.cusum import advance
from votary.learning.habits import Habits

ANSWER_LIMIT = 12.0
HABIT_LIMIT = 14.0
AUDIT_LIMIT = 7.0

_ANSWER_SLACK = 0.3
_ANSWER_SHIFT = 1.2
# No fit is trusted when it calls an error rarer than this.
_LEAST_ERROR = 0.01
_HABIT_SLACK = 0.4
_HABIT_SHIFT = 1.0
_AUDIT_SHIFT = log(2.5)
_BLOCK_VOTES = 10

_HABIT_CHANGES = (
    "it refuses more often",
    "it states lower confidences",
    "it states higher confidences",
    "it states higher confidences",
    "it disagrees with the others more often",
    "it agrees with the others more often",
)
_AGREEMENT_TESTS = 2


class _Watch(Struct, array_like=True, gc=False):
    """One model's test statistics, and the counts of its current block of votes."""

    statistics: list[float]
    votes: int = 0
    answers: int = 0
    below: int = 0
    above: int = 0
    contests: int = 0
    dissents: int = 0


class Monitor(Struct):
    """Each test returns its alarms, as what it saw by model."""

    habits: dict[str, Habits] = {}
    watches: dict[str, _Watch] = {}
    answers: dict[str, float] = {}
    audits: float = 0.0
    compares_agreement: bool = True

    def expect(self, habits: dict[str, Habits], models: Mapping[str, object]) -> None:
        """Takes a new fit's baselines. The statistics carry on, or refits would hide slow drift."""
        self.habits = {model: usual for model, usual in habits.items() if model in models}
        self.watches = {
            model: _Watch(self.watches[model].statistics)
            if model in self.watches
            else _Watch([0.0] * len(_HABIT_CHANGES))
            for model in self.habits
        }
        self.answers = {model: value for model, value in self.answers.items() if model in models}
        self.compares_agreement = True

    def dismiss(self, model: str) -> None:
        """Stops watching a model. Agreement with it changed for all, through no fault of theirs."""
        self.habits.pop(model, None)
        self.watches.pop(model, None)
        self.answers.pop(model, None)
        self.compares_agreement = False

    def test_habits(self, case: Case, voiced: Mapping[str, object]) -> dict[str, str]:
        """`voiced` holds the models that have weight."""
        if not self.habits:
            return {}
        votes: dict[str, tuple[int, float]] = {}
        support = [0] * len(case.answers)
        for model, slot, confidence in zip(case.models, case.slots, case.confidences, strict=True):
            if slot >= REFUSED and model not in votes and model in voiced:
                votes[model] = slot, confidence
                if slot != REFUSED:
                    support[slot] += 1
        others = sum(support) - 1
        # Agreement is only comparable among the usual company.
        is_contest = others > 0 and (len(votes) == len(voiced) or len(voiced) > 2 * len(votes))

        alarms = {}
        for model, (slot, confidence) in votes.items():
            if (watch := self.watches.get(model)) is None:
                continue
            watch.votes += 1
            if slot != REFUSED:
                median = self.habits[model].median
                watch.answers += 1
                watch.below += confidence < median
                watch.above += confidence > median
                if is_contest:
                    watch.contests += 1
                    watch.dissents += 2 * (support[slot] - 1) < others
            if watch.votes >= _BLOCK_VOTES and (change := self._close_block(model, watch)):
                alarms[model] = change
        return alarms

    def test_answers(
        self, results: Mapping[str, tuple[bool, float]], labels: int
    ) -> dict[str, str]:
        """`results` has whether each model was right, and its chance by a fit on `labels`."""
        slack = _ANSWER_SLACK + 3 / sqrt(labels)
        alarms = {}
        for model, (is_right, chance) in results.items():
            self.answers[model] = statistic = advance(
                self.answers.get(model, 0.0),
                not is_right,
                1,
                max(1 - chance, _LEAST_ERROR),
                slack=slack,
                shift=_ANSWER_SHIFT,
            )
            if statistic >= ANSWER_LIMIT:
                alarms[model] = "it is wrong more often than its curve and its peers predict"
        return alarms

    def test_audit(self, is_wrong: bool, max_error: float) -> bool:
        self.audits = advance(self.audits, is_wrong, 1, max_error, slack=0.0, shift=_AUDIT_SHIFT)
        return self.audits >= AUDIT_LIMIT

    def _close_block(self, model: str, seen: _Watch) -> str:
        usual = self.habits[model]
        # For each of `_HABIT_CHANGES`: events and trials, first in this block and then as usual.
        tests = [
            (seen.votes - seen.answers, seen.votes, usual.votes - usual.answers, usual.votes),
            (seen.below, seen.answers, usual.below, usual.answers),
            (seen.answers - seen.below, seen.answers, usual.answers - usual.below, usual.answers),
            (seen.above, seen.answers, usual.above, usual.answers),
            (seen.dissents, seen.contests, usual.dissents, usual.contests),
            (
                seen.contests - seen.dissents,
                seen.contests,
                usual.contests - usual.dissents,
                usual.contests,
            ),
        ]
        statistics = [0.0] * len(tests)
        if not self.compares_agreement:
            del tests[-_AGREEMENT_TESTS:]
        for place, (events, trials, usual_events, usual_trials) in enumerate(tests):
            chance = (usual_events + 1) / (usual_trials + 2)
            if seen.statistics[place] or events > chance * trials:
                # The usual rate is itself an estimate, so two standard errors are tolerated too.
                slack = _HABIT_SLACK + 2 / sqrt((usual_trials + 2) * chance * (1 - chance))
                statistics[place] = advance(
                    seen.statistics[place], events, trials, chance, slack=slack, shift=_HABIT_SHIFT
                )
        self.watches[model] = _Watch(statistics)
        highest = max(statistics)
        return _HABIT_CHANGES[statistics.index(highest)] if highest >= HABIT_LIMIT else ""
