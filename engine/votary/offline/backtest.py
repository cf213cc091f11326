"""A backtest: the real engine meets a file's tasks in order, and is told a truth only on asking."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from msgspec.structs import replace

from votary.consensus.audits import model_answer
from votary.engine import Engine, steward_of
from votary.errors import InputError
from votary.files.cases import labelled, to_messages, with_truth
from votary.files.truth import TruthFile
from votary.files.votes import FileCase, VotesFile
from votary.messages import (
    Answer,
    AuditRequest,
    Budget,
    Calibration,
    Calibrations,
    Decision,
    LabelledCase,
    Message,
    Outcome,
    Policy,
    RecalibrationRequest,
    Reject,
    Review,
    Task,
    Verdict,
    Vote,
)
from votary.messages.answers import normalise
from votary.messages.policy import DAY_S
from votary.offline.deciding import OTHER_TARGETS
from votary.offline.priced import frontier
from votary.report.answers import Confusion
from votary.report.baselines import Performance
from votary.report.evaluated import Backtest
from votary.report.spending import Spending, TrueErrors
from votary.report.totals import TARGET_REASONS, Totals

_DEFAULT_TASKS_PER_DAY = 10_000
_HISTORY_SHARE, _LONGEST_DEFAULT_HISTORY = 0.3, 1000
_DEADLINE_S = 1e-4
# An estimate for other targets costs a refit, so it waits for this share of new labels.
_ESTIMATE_AFTER = 0.04


@dataclass(frozen=True)
class Stream:
    """Cases of one domain, each with a truth. The first `history_size` are history."""

    cases: Sequence[FileCase]
    truth: Mapping[str, Answer]
    history_size: int
    tasks_per_day: float | None = None


def stream_of(
    votes: VotesFile, truth: TruthFile, history: int | None, tasks_per_day: float | None
) -> Stream:
    cases = with_truth(votes, truth)
    if unlabelled := len(votes.cases) - len(cases):
        votes.notices.note(f"tasks with no truth are not replayed: {unlabelled:,}")
    if len(domains := sorted({case.domain for case in cases})) > 1:
        raise InputError(
            f"{votes.notices.path} has several domains; choose with --domain from"
            f" {', '.join(map(repr, domains[:12]))}"
        )
    if history is None:
        history = min(int(_HISTORY_SHARE * len(cases)), _LONGEST_DEFAULT_HISTORY)
    elif history >= len(cases):
        raise InputError(
            f"--history {history} leaves nothing to judge, as only {len(cases):,} tasks have a"
            " truth"
        )
    return Stream(cases, truth.answers, history, tasks_per_day)


def backtest(
    stream: Stream,
    policy: Policy,
    *,
    replay_each_target: bool,
    on_outcome: Callable[[Outcome], object],
    on_reject: Callable[[Reject], object],
    track: Callable[[Sequence[FileCase], float], Iterable[FileCase]],
    true_answers: Mapping[str, Answer] | None = None,
) -> Backtest:
    """People answer at once and rightly. `track` shows the progress of each target's run.

    Where a model is the reviewer, the stream's truths are its answers, and `true_answers` only
    serve to say how often it and the decisions were really wrong.
    """
    known = [
        labelled(_without(policy.reviewer, case), stream.truth[case.task]) for case in stream.cases
    ]
    true_errors = TrueErrors()
    history, judged = known[: stream.history_size], stream.cases[stream.history_size :]
    targets = [target for target in OTHER_TARGETS if target != policy.max_error]
    if policy.asks_in_rounds and not replay_each_target:
        targets = []  # another target has another plan, whose votes this run never sees

    run = _Run(stream, policy, history, () if replay_each_target else targets)
    for case in track(judged, policy.max_error):
        outcome, rejects = run.judge(case)
        on_outcome(outcome)
        if true_answers and case.task in true_answers:
            true_errors.add(outcome, stream.truth[case.task], true_answers[case.task])
        for reject in rejects:
            on_reject(reject)

    others = {}
    for target in targets:
        other = run
        if replay_each_target:
            other = _Run(stream, replace(policy, max_error=target), history, ())
            for case in track(judged, target):
                other.judge(case)
        others[target] = other.performance(target)
    return Backtest(
        history=history,
        judged=known[stream.history_size :],
        policy=policy,
        votary=run.performance(policy.max_error),
        audited=np.array(run.audited),
        other_targets=others,
        replayed=replay_each_target,
        alarms=run.alarms,
        budgets=run.budgets,
        confusion=run.confusion,
        totals=run.totals,
        spending=run.spending(),
        true_errors=true_errors,
    )


def _without(agent: str | None, case: FileCase) -> FileCase:
    if agent is None:
        return case
    return replace(case, votes=tuple(vote for vote in case.votes if vote.agent != agent))


class _Run:
    """One engine and its results. It also notes what the `estimated` targets would decide."""

    def __init__(
        self,
        stream: Stream,
        policy: Policy,
        history: Sequence[LabelledCase],
        estimated: Sequence[float],
    ) -> None:
        self.totals = Totals()
        self.audited: list[bool] = []
        self.alarms: list[tuple[int, RecalibrationRequest]] = []
        self.budgets: list[tuple[int, Sequence[Budget]]] = []
        self.confusion = Confusion()
        self._stream, self._policy, self._domain = stream, policy, stream.cases[0].domain
        self._scores: list[float] = []
        self._right: list[bool] = []
        self._decided: dict[float, list[bool]] = {t: [] for t in (policy.max_error, *estimated)}
        self._thresholds = dict.fromkeys(estimated, inf)
        self._labels_at_estimate = 0
        self._has_new_version = False
        self._calibrations: dict[str, Calibration] = {}
        self._engine = Engine({self._domain: policy}, start=0.0)
        if history:
            self._engine.calibrate(history, domain=self._domain)

    def judge(self, case: FileCase) -> tuple[Outcome, list[Reject]]:
        engine, truth = self._engine, self._stream.truth[case.task]
        days = (self.totals.tasks + 1) / (self._stream.tasks_per_day or _DEFAULT_TASKS_PER_DAY)
        self._follow(engine.advance(days * DAY_S))
        task, votes = to_messages(case, self._policy, self._calibrations)
        outputs = self._ask(replace(task, deadline_s=_DEADLINE_S, at_once=False), votes)
        rejects = [each for each in outputs if isinstance(each, Reject)]
        if rejects and rejects[0].agent is None:
            raise InputError(f"task {case.task!r}: {rejects[0].detail}")
        outcome = next(each for each in outputs if isinstance(each, Decision | Review))
        self._score(outcome, truth)
        self._follow(outputs)
        # An audit request that follows a verdict asks for a second opinion.
        reviewers = 0
        outputs = [] if model_answer(outcome) is not None else outputs
        while any(isinstance(each, Review | AuditRequest) for each in outputs):
            reviewers += 1
            verdict = Verdict(task=case.task, answer=truth, reviewer=f"reviewer-{reviewers}")
            outputs = engine.submit(verdict)
            self._follow(outputs)
        if outcome.audit.chosen or self._has_new_version or not self.budgets:
            budgets = steward_of(engine).learner.budgets(self._domain)
            self.budgets.append((self.totals.tasks, budgets))
            self._has_new_version = False
        return outcome, rejects

    def _ask(self, task: Task, votes: Sequence[Vote]) -> list[Message]:
        """Each vote is sent when its agent is asked, and an outsider's at the start."""
        engine, outputs = self._engine, self._engine.submit(task)
        later, said = {*(task.panel or self._policy.panel), self._policy.reviewer}, outputs
        while rounds := [each for each in said if isinstance(each, Task)]:
            asked = rounds[-1]
            is_first = asked.round <= 1
            due = [
                v for v in votes if v.agent in asked.panel or (is_first and v.agent not in later)
            ]
            said = engine.submit(*due)
            if not any(isinstance(each, Task | Decision | Review) for each in said):
                said += engine.advance(engine.now + _DEADLINE_S)
            outputs = outputs + said
        return outputs

    def spending(self) -> Spending | None:
        if not self.totals.spend:
            return None
        learner = steward_of(self._engine).learner
        planner = learner.planner(self._domain) if self._policy.asks_in_rounds else None
        weights = learner.weights(self._domain)
        assert weights is not None
        everyone = planner.everyone.automated if planner else None
        return Spending(weights, frontier(planner), everyone)

    def performance(self, target: float) -> Performance:
        columns = (self._scores, self._right, self._decided[target])
        return Performance("Votary", *(np.array(column) for column in columns))

    def _follow(self, outputs: Iterable[Message]) -> None:
        for output in outputs:
            if isinstance(output, Calibrations):
                self._calibrations = {each.model: each for each in output.models}
                self._has_new_version = True
                self._estimate(output.labels)
            elif isinstance(output, RecalibrationRequest) and output.reason == "drifted":
                self.alarms.append((self.totals.tasks - 1, output))

    def _estimate(self, labels: int) -> None:
        before = self._labels_at_estimate
        if self._thresholds and abs(labels - before) > _ESTIMATE_AFTER * before:
            self._labels_at_estimate = labels
            found = steward_of(self._engine).learner.certificates(self._domain, self._thresholds)
            for target, each in zip(self._thresholds, found, strict=True):
                self._thresholds[target] = inf if each.threshold is None else each.threshold

    def _score(self, outcome: Outcome, truth: Answer) -> None:
        answer = outcome.answer if isinstance(outcome, Decision) else outcome.best_guess
        self.totals.add(outcome)
        self.confusion.add(outcome, truth)
        self.audited.append(outcome.audit.chosen)
        self._scores.append(score := outcome.confidence.value)
        self._right.append(answer is not None and normalise(answer) == normalise(truth))
        self._decided[self._policy.max_error].append(isinstance(outcome, Decision))
        is_open = TARGET_REASONS.issuperset(outcome.reasons)
        is_verified = any(vote.status == "verified" for vote in outcome.votes)
        for target, threshold in self._thresholds.items():
            self._decided[target].append(is_open and (is_verified or score >= threshold))
