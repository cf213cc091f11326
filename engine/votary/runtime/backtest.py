"""A backtest: the real engine meets a file's tasks in order, and is told a truth only on asking."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf

import numpy as np
from msgspec.structs import replace

from votary.consensus.answers import normalise
from votary.errors import InputError
from votary.files.cases import labelled, to_messages
from votary.files.votes import FileCase
from votary.messages import (
    Answer,
    AuditRequest,
    Calibration,
    Calibrations,
    Decision,
    Message,
    Outcome,
    Policy,
    RecalibrationRequest,
    Reject,
    Review,
    Verdict,
)
from votary.messages.policy import DAY_S
from votary.report.baselines import Performance
from votary.report.evaluated import Backtest
from votary.report.tally import TARGET_REASONS, Tally
from votary.runtime.batch import OTHER_TARGETS
from votary.runtime.memory import Engine, steward_of

DEFAULT_TASKS_PER_DAY = 10_000

_DEADLINE_S = 1e-4


def backtest(
    cases: Sequence[FileCase],
    truth: Mapping[str, Answer],
    policy: Policy,
    *,
    history_size: int,
    tasks_per_day: float | None = None,
    emit: Callable[[Outcome | Reject], object] = lambda output: None,
) -> Backtest:
    """The cases are of one domain, and each has a truth. People answer at once and rightly."""
    domain, known = cases[0].domain, [labelled(case, truth[case.task]) for case in cases]
    run = _Run(domain, policy, emit)
    if history_size:
        run.take([run.engine.calibrate(known[:history_size], domain=domain)])
    interval_s = DAY_S / (tasks_per_day or DEFAULT_TASKS_PER_DAY)
    for position, case in enumerate(cases[history_size:], 1):
        run.judge(case, truth[case.task], at=position * interval_s)

    scores, right, decided, audited, *others = map(np.array, zip(*run.results, strict=True))
    return Backtest(
        history=known[:history_size],
        judged=known[history_size:],
        max_error=policy.max_error,
        votary=Performance("Votary", scores, right, decided),
        audited=audited,
        other_targets={
            target: Performance("Votary", scores, right, would_decide)
            for target, would_decide in zip(OTHER_TARGETS, others, strict=True)
        },
        alarms=run.alarms,
        labels_needed=run.labels_needed,
        tally=run.tally,
    )


class _Run:
    def __init__(
        self, domain: str, policy: Policy, emit: Callable[[Outcome | Reject], object]
    ) -> None:
        self.engine = Engine({domain: policy}, start=0.0)
        self.tally = Tally()
        self.results: list[tuple[float | bool, ...]] = []
        self.alarms: list[tuple[int, RecalibrationRequest]] = []
        self.labels_needed = 0
        self._domain, self._policy, self._emit = domain, policy, emit
        self._calibrations: dict[str, Calibration] = {}
        self._thresholds = [inf] * len(OTHER_TARGETS)
        self._labels_at_estimate = 0

    def judge(self, case: FileCase, truth: Answer, at: float) -> None:
        engine = self.engine
        self.take(engine.advance(at))
        task, votes = to_messages(case, self._policy, self._calibrations)
        thresholds = self._thresholds
        outputs = engine.submit(replace(task, deadline_s=_DEADLINE_S), *votes)
        outputs += engine.advance(engine.now + _DEADLINE_S)
        outcome = next((each for each in outputs if isinstance(each, Decision | Review)), None)
        if refusals := [e for e in outputs if isinstance(e, Reject) and e.agent is None]:
            raise InputError(f"task {case.task!r}: {refusals[0].detail}")
        assert outcome is not None
        self._score(outcome, truth, thresholds)
        self.take(outputs)
        # An audit request that follows a verdict asks for a second opinion.
        reviewers = 0
        while any(isinstance(each, Review | AuditRequest) for each in outputs):
            reviewers += 1
            verdict = Verdict(task=case.task, answer=truth, reviewer=f"reviewer-{reviewers}")
            outputs = engine.submit(verdict)
            self.take(outputs)

    def take(self, outputs: Iterable[Message]) -> None:
        for output in outputs:
            if isinstance(output, Calibrations):
                self._adopt(output)
            elif isinstance(output, Decision | Review | Reject):
                self._emit(output)
            elif isinstance(output, RecalibrationRequest) and output.reason == "drifted":
                self.alarms.append((len(self.results) - 1, output))

    def _adopt(self, live: Calibrations) -> None:
        self._calibrations = {each.model: each for each in live.models}
        self.labels_needed = live.labels_needed
        # An estimate costs a refit, so it waits until the labels have changed enough to matter.
        if abs(live.labels - self._labels_at_estimate) <= 0.04 * self._labels_at_estimate:
            return
        self._labels_at_estimate = live.labels
        others = steward_of(self.engine).learner.certificates(self._domain, OTHER_TARGETS)
        self._thresholds = [inf if each.threshold is None else each.threshold for each in others]

    def _score(self, outcome: Outcome, truth: Answer, thresholds: Sequence[float]) -> None:
        self.tally.add(outcome)
        answer = outcome.answer if isinstance(outcome, Decision) else outcome.best_guess
        is_right = answer is not None and normalise(answer) == normalise(truth)
        score, is_open = outcome.confidence.value, TARGET_REASONS.issuperset(outcome.reasons)
        is_verified = any(vote.status == "verified" for vote in outcome.votes)
        others = (is_open and (is_verified or score >= each) for each in thresholds)
        self.results.append((score, is_right, not outcome.reasons, outcome.audit.chosen, *others))
