"""Deciding a file: the learner fits the history once, and the fold judges each remaining task."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from votary.consensus.fold import Fold
from votary.errors import InputError, VotaryError
from votary.files.cases import to_messages
from votary.files.saved import DomainFit, Label
from votary.files.votes import FileCase
from votary.learning.learner import Learner
from votary.messages import (
    Decision,
    History,
    LabelledCase,
    Outcome,
    Policy,
    PolicyChange,
    Reject,
    Review,
    Task,
    encode,
)
from votary.messages.control import Tick
from votary.messages.weights import Weights
from votary.report.answers import Confusion
from votary.report.decided import DecidedDomain
from votary.report.shift import Shift, Votes, shifts
from votary.report.totals import Totals

OTHER_TARGETS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2)

# A file has no clock, and the same file must give the same bytes. Time starts at zero, and passes
# only to close a case whose panel will never be complete.
_START = 0.0
_DEADLINE_S = 1e-6
# A file names each task once, so no closed id need be remembered for long.
_TASKS_PER_FOLD = 100_000
_FEWEST_COMPARED, _TASKS_COMPARED = 30, 3000
_TASKS_CONFUSED = 10_000
_RESULTS = (Decision, Review, Reject)


def by_domain(cases: Iterable[FileCase]) -> dict[str, list[FileCase]]:
    domains: dict[str, list[FileCase]] = {}
    for case in cases:
        domains.setdefault(case.domain, []).append(case)
    return domains


def fit(domain: str, policy: Policy, labels: Sequence[Label]) -> DomainFit:
    with threadpool_limits(1):  # the matrices are too small for threads
        return DomainFit(_learn(domain, policy, [label.case for label in labels])[1], labels)


def learn(
    domain: str, policy: Policy, history: Sequence[LabelledCase], ahead: Sequence[FileCase] = ()
) -> DecidedDomain:
    """`ahead` are the cases to be decided, which are only checked for being like the history."""
    learner, weights = _learn(domain, policy, history)
    looser = [target for target in OTHER_TARGETS if target > policy.max_error]
    automated = (each.automated for each in learner.certificates(domain, looser))
    by_target = dict(zip(looser, automated, strict=True))
    confusion, _ = _judge_history(history, weights)
    return DecidedDomain(history, weights, by_target, shifts_between(history, ahead), confusion)


def recall(fitted: DomainFit, ahead: Sequence[FileCase]) -> DecidedDomain:
    """As `learn`, where the weights are already known."""
    history, weights = fitted.history, fitted.weights
    confusion, _ = _judge_history(history, weights)
    return DecidedDomain(history, weights, {}, shifts_between(history, ahead), confusion)


def on_its_own_labels(fitted: DomainFit) -> DecidedDomain:
    history, weights = fitted.history, fitted.weights
    return DecidedDomain(history, weights, {}, (), *_judge_history(history, weights))


def shifts_between(history: Sequence[LabelledCase], ahead: Sequence[FileCase]) -> list[Shift]:
    return shifts(_sample(history), _sample(ahead)) if len(ahead) >= _FEWEST_COMPARED else []


def decide(cases: Iterable[FileCase], weights: Sequence[Weights]) -> Iterator[Outcome | Reject]:
    """One outcome for each case, in order, and a reject for whatever the fold refused."""
    domains = {w.domain: (w.policy, {each.model: each for each in w.calibrations}) for w in weights}
    tick = encode(Tick())
    for position, case in enumerate(cases):
        if position % _TASKS_PER_FOLD == 0:
            fold = _fold_with(weights)
        task, votes = to_messages(case, *domains[case.domain])
        feed, now = fold.feed, fold.clock
        outputs = list(feed(encode(replace(task, deadline_s=_DEADLINE_S)), now))
        if not fold.open_cases:
            refusal = next(each for each in outputs if isinstance(each, Reject))
            raise InputError(f"task {case.task!r}: {refusal.detail}")
        for vote in votes:
            outputs += feed(encode(vote), now, record=vote)  # its reader has checked it
        while (deadline := fold.next_deadline) is not None:
            outputs += feed(tick, deadline)
        for output in outputs:
            if isinstance(output, _RESULTS):
                yield output


def _learn(domain: str, policy: Policy, history: Sequence[LabelledCase]) -> tuple[Learner, Weights]:
    learner = Learner()
    learner.set_policy(PolicyChange(id="policy", domain=domain, policy=policy), _START)
    if history:
        learner.add_history(History(id="history", domain=domain, cases=tuple(history)), _START)
    learner.step(_START, force=True)
    weights = learner.weights(domain)
    assert weights is not None
    return learner, weights


def _judge_history(history: Sequence[LabelledCase], weights: Weights) -> tuple[Confusion, Totals]:
    sample = Random(0).sample(history, min(len(history), _TASKS_CONFUSED))
    domain, cases = weights.domain, []
    for past in sample:
        details = Task(task=past.task, domain=domain, options=past.options, kind=past.kind)
        cases.append(FileCase(past.task, domain, past.votes, details=details))
    confusion, totals, truths = Confusion(), Totals(), {each.task: each.truth for each in sample}
    for output in decide(cases, [weights]):
        if not isinstance(output, Reject):
            confusion.add(output, truths[output.task])
            totals.add(output)
    return confusion, totals


def _sample(cases: Sequence[LabelledCase | FileCase]) -> list[Votes]:
    return [case.votes for case in Random(0).sample(cases, min(len(cases), _TASKS_COMPARED))]


def _fold_with(weights: Sequence[Weights]) -> Fold:
    fold = Fold()
    for each in weights:
        for output in fold.feed(encode(each), _START):
            if isinstance(output, Reject):
                raise VotaryError(f"the weights of {each.domain!r} were refused: {output.detail}")
    return fold
