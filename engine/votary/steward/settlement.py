"""What a task's verdicts add up to: its final answer, its label, and whether it still waits.

This is a pure function of the outcome, the verdicts, the policy and the time, so the order in
which an outcome and its verdicts reach the ledger makes no difference.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from votary.ledger.labels import Label, Lane, TimedVerdict
from votary.messages import Answer, Decision, Outcome, Policy
from votary.messages.answers import normalise, same_answer

Source = Literal["engine", "person", "unresolved"]

# One reviewer's slip should not raise a drift alarm, so a disputed decision is kept from the
# learner while a second opinion may be near. Any longer, and the bound would see only agreement.
DISPUTE_GRACE_S = 900.0


class Standing(NamedTuple):
    """A null `source` means no final answer yet. A task with a `lane` waits until `due_at`."""

    source: Source | None
    answer: Answer | None
    label: Label | None = None
    lane: Lane | None = None
    due_at: float = 0.0


def engine_answer(outcome: Outcome) -> Answer | None:
    return outcome.answer if isinstance(outcome, Decision) else outcome.best_guess


def settle(
    outcome: Outcome, verdicts: Sequence[TimedVerdict], policy: Policy, now: float
) -> Standing:
    if not verdicts:
        return _unanswered(outcome, policy, now)
    opinions = _opinions(verdicts, policy)
    if not opinions:
        return _without_label(outcome)

    guess = engine_answer(outcome)
    latest = opinions[-1]
    truth = latest.verdict.answer
    disputed = False
    if policy.second_opinion and guess is not None and not same_answer(truth, guess):
        disputed = len(opinions) == 1
        if not disputed and same_answer(opinions[-2].verdict.answer, guess):
            truth = guess
    assert truth is not None
    truth = _as_offered(truth, outcome)
    label = Label(truth, _is_in_bound(truth, outcome, opinions))

    if disputed and now < (expiry := max(latest.at, outcome.closed_at) + policy.review_expiry_s):
        if not isinstance(outcome, Decision):
            return Standing(None, None, label, "second_opinion", expiry)
        grace = max(latest.at, outcome.closed_at) + DISPUTE_GRACE_S
        if now < grace:
            return Standing("engine", guess, None, "second_opinion", min(grace, expiry))
        return Standing("engine", guess, label, "second_opinion", expiry)
    if isinstance(outcome, Decision) and same_answer(truth, guess):
        return Standing("engine", guess, label)
    return Standing("person", truth, label)


def _unanswered(outcome: Outcome, policy: Policy, now: float) -> Standing:
    expiry = outcome.closed_at + policy.review_expiry_s
    if now >= expiry:
        return _without_label(outcome)
    if isinstance(outcome, Decision):
        return Standing(
            "engine", outcome.answer, None, "audit" if outcome.audit.chosen else None, expiry
        )
    return Standing(None, None, None, "review", expiry)


def _without_label(outcome: Outcome) -> Standing:
    if isinstance(outcome, Decision):
        return Standing("engine", outcome.answer)
    return Standing("unresolved", None)


def _opinions(verdicts: Sequence[TimedVerdict], policy: Policy) -> list[TimedVerdict]:
    """The verdicts that have an answer and were not corrected or withdrawn, oldest first."""
    if not policy.second_opinion:
        if verdicts[-1].verdict.answer is None:
            return []
        # Saying the same again after a look at the votes does not undo a blind verdict.
        return [each for each in verdicts if each.verdict.answer is not None]
    by_reviewer: dict[str | None, TimedVerdict] = {}
    for each in verdicts:
        earlier = by_reviewer.get(each.verdict.reviewer)
        if earlier is None or not same_answer(earlier.verdict.answer, each.verdict.answer):
            by_reviewer.pop(each.verdict.reviewer, None)
            by_reviewer[each.verdict.reviewer] = each
    return [each for each in by_reviewer.values() if each.verdict.answer is not None]


def _is_in_bound(truth: Answer, outcome: Outcome, opinions: Sequence[TimedVerdict]) -> bool:
    """Only an answer that Votary asked for, and that somebody gave blind, is a fair sample."""
    asked_for = outcome.audit.chosen or not isinstance(outcome, Decision)
    return asked_for and any(
        not (each.verdict.saw_votes or each.verdict.complaint)
        and same_answer(each.verdict.answer, truth)
        for each in opinions
    )


def _as_offered(answer: Answer, outcome: Outcome) -> Answer:
    """Whoever waits for the task gets the option as they spelt it."""
    key = normalise(answer)
    return next((option for option in outcome.options if normalise(option) == key), answer)
