"""Whether the target is held, going by the audits: overall, and answer by answer."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import betaincinv

from votary.ledger.tallies import AuditedError, Confused
from votary.messages import Budget, Interval, Policy
from votary.messages.answers import normalise
from votary.service.console.pages import Page

MOST_ANSWERS = 12
_AUDITS_TO_WARN_BY = 5


class AnswerRow(NamedTuple):
    """`given` audited decisions gave the answer, and it was the truth of `true` audited tasks.

    `decided_as` counts the latter by their decision, where None stands for a review.
    """

    answer: str
    given: int
    true: int
    precision: float | None
    missed: float | None
    decided_as: Counter[str | None]


class Accuracy(NamedTuple):
    """`target` is the mean of those that the audited decisions were made under."""

    audited: AuditedError
    error: Interval | None
    target: float
    answers: list[AnswerRow]
    neglected: list[AnswerRow]

    @property
    def is_over(self) -> bool:
        return self.error is not None and self.error.low > self.target


def accuracy_of(page: Page, domain: str, since: float) -> Accuracy:
    policy, tallies = page.deployment.steward.learner.policy(domain), page.ledger.tallies
    audited = tallies.audited_error(domain, since)
    rows = _by_answer(tallies.confusion(domain, since))
    target = tallies.mean_target(domain, since, policy.max_error)
    return Accuracy(audited, error_interval(audited), target, rows, _neglected(rows, policy))


def error_interval(audited: AuditedError) -> Interval | None:
    """A 90% Clopper-Pearson interval on the effective sample size (Korn and Graubard, 1998)."""
    if (rate := audited.rate) is None:
        return None
    wrong, right = rate * audited.effective_size, (1 - rate) * audited.effective_size
    low = float(betaincinv(wrong, right + 1, 0.05)) if audited.wrong else 0.0
    high = float(betaincinv(wrong + 1, right, 0.95)) if audited.wrong < audited.audited else 1.0
    return Interval(rate, low, high)


def limit_in_words(budget: Budget) -> str:
    if budget.answer is None:
        return "wrong decisions"
    return f"{'missed' if budget.setting == 'max_missed' else 'wrong'} “{budget.answer}”"


def _by_answer(cells: Sequence[Confused]) -> list[AnswerRow]:
    """Those with the most errors come first. Each audit weighs as the tasks that it stands for."""
    as_truth: dict[str, list[Confused]] = {}
    as_decision: dict[str | None, list[Confused]] = {}
    for cell in cells:
        as_truth.setdefault(cell.truth, []).append(cell)
        as_decision.setdefault(cell.decided, []).append(cell)
    rows = []
    for answer in sorted({*as_truth, *filter(None, as_decision)}):
        true, given = as_truth.get(answer, []), as_decision.get(answer, [])
        right = sum(cell.weight for cell in given if cell.truth == answer)
        missed = sum(cell.weight for cell in true if cell.decided not in (None, answer))
        rows.append(
            AnswerRow(
                answer,
                sum(cell.audits for cell in given),
                sum(cell.audits for cell in true),
                right / sum(cell.weight for cell in given) if given else None,
                missed / sum(cell.weight for cell in true) if true else None,
                Counter({cell.decided: cell.audits for cell in true}),
            )
        )
    if len(rows) > MOST_ANSWERS:
        rows.sort(key=lambda row: (-(row.missed or 0) * row.true, -row.true))
    return rows


def _neglected(rows: Sequence[AnswerRow], policy: Policy) -> list[AnswerRow]:
    limited = {normalise(answer) for answer, each in policy.answers.items() if each.max_missed}
    return [
        row
        for row in rows[:MOST_ANSWERS]
        if row.true >= _AUDITS_TO_WARN_BY and (row.missed or 0) > 0.5 and row.answer not in limited
    ]
