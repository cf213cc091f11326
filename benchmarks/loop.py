"""The real fold and the real learner in a closed loop, with simulated people between them."""

import random
from collections.abc import Iterable
from dataclasses import dataclass, field

from votary.consensus.curves import stamp
from votary.consensus.fold import Fold
from votary.learning.learner import Learner
from votary.messages import (
    Calibration,
    Decision,
    History,
    LabelledCase,
    Outcome,
    PastVote,
    Policy,
    PolicyChange,
    RecalibrationRequest,
    Review,
    Task,
    Vote,
    encode,
)
from votary.messages.answers import normalise
from votary.messages.base import DEFAULT_DOMAIN
from votary.messages.control import Tick
from votary.messages.weights import Weights

START = 1_800_000_000.0


@dataclass
class Result:
    """What became of a run of cases. `right` is whether each answer or best guess was."""

    outcomes: list[Outcome] = field(default_factory=list)
    right: list[bool] = field(default_factory=list)

    @property
    def decided(self) -> int:
        return sum(isinstance(outcome, Decision) for outcome in self.outcomes)

    @property
    def wrong_decisions(self) -> int:
        pairs = zip(self.outcomes, self.right, strict=True)
        return sum(isinstance(outcome, Decision) and not right for outcome, right in pairs)

    @property
    def automated(self) -> float:
        return self.decided / len(self.outcomes)

    @property
    def error(self) -> float:
        return self.wrong_decisions / max(self.decided, 1)


def saved(learner: Learner) -> bytes:
    saving = learner.saving()
    while (state := saving.advance()) is None:
        pass
    return state


class Loop:
    """People answer at once and without error: every audit, and `review_share` of the reviews."""

    def __init__(
        self, policy: Policy, *, seed: int = 0, review_share: float = 1.0, interval_s: float = 1.0
    ) -> None:
        self.learner = Learner(salt=f"seed {seed}")
        self.review_share = review_share
        self.now = START
        self.tasks = 0
        self.labels = 0
        # Each request, with how many tasks had been judged by then.
        self.requests: list[tuple[int, RecalibrationRequest]] = []
        self._fold = Fold()
        self._people = random.Random(seed)
        self._interval_s = interval_s
        self._curves: dict[str, Calibration] = {}
        self.set_policy(policy)

    @property
    def weights(self) -> Weights:
        weights = self.learner.weights(DEFAULT_DOMAIN)
        assert weights is not None
        return weights

    def set_policy(self, policy: Policy) -> None:
        self.learner.set_policy(PolicyChange(id=f"policy {self.tasks}", policy=policy), self.now)
        self.step()

    def calibrate(self, history: Iterable[LabelledCase]) -> None:
        self.learner.add_history(History(id="history", cases=tuple(history)), self.now)
        self.step()

    def step(self, *, force: bool = False) -> None:
        for output in self.learner.step(self.now, force=force):
            if isinstance(output, RecalibrationRequest):
                self.requests.append((self.tasks, output))
                continue
            if refused := self._fold.feed(encode(output), self.now):
                raise RuntimeError(f"the fold refused the learner's weights: {refused}")
            self._curves = {each.model: each for each in output.calibrations}

    def judge(self, case: LabelledCase) -> Outcome:
        """One case through the fold, under a task id of its own. The learner sees nothing."""
        self.tasks += 1
        self.now += self._interval_s
        name = f"{self.tasks}/{case.task}"
        trial = self.weights.policy.trial
        panel = () if self.weights.rounds else tuple(vote.agent for vote in case.votes)
        task = Task(task=name, options=case.options, kind=case.kind, panel=panel, deadline_s=0.1)
        votes = sorted(case.votes, key=lambda vote: vote.agent not in trial)
        outputs = list(self._fold.feed(encode(task), self.now))
        while rounds := [each for each in outputs if isinstance(each, Task)]:
            outputs, asked = [], (*rounds[-1].panel, *trial)
            for past in votes:
                if past.agent in asked or not rounds[-1].round:
                    outputs += self._fold.feed(encode(self._vote(name, past)), self.now)
            trial = ()
            if not any(isinstance(each, Task | Outcome) for each in outputs):
                self.now += 0.1
                outputs += self._fold.feed(encode(Tick()), self.now)
        for output in outputs:
            if isinstance(output, Decision | Review):
                return output
        raise RuntimeError(f"the fold gave no outcome: {outputs}")

    def _vote(self, task: str, past: PastVote) -> Vote:
        vote = Vote(
            task=task,
            agent=past.agent,
            model=past.model,
            answer=past.answer,
            confidence=past.confidence,
        )
        return stamp(vote, self._curves.get(vote.model))

    def observe(self, outcome: Outcome) -> None:
        self.learner.observe(outcome)

    def run(self, cases: Iterable[LabelledCase], *, learn: bool = True) -> Result:
        result = Result()
        for case in cases:
            outcome = self.judge(case)
            answer = outcome.answer if isinstance(outcome, Decision) else outcome.best_guess
            result.outcomes.append(outcome)
            result.right.append(answer is not None and normalise(answer) == normalise(case.truth))
            if learn:
                self.observe(outcome)
                is_reviewed = isinstance(outcome, Review)
                if outcome.audit.chosen or (
                    is_reviewed and self._people.random() < self.review_share
                ):
                    self.labels += 1
                    self.learner.label(outcome, case.truth, in_bound=True, now=self.now)
                self.step()
        return result
