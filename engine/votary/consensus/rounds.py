"""Whom a case asks next, where a policy has prices, rounds or a model as the reviewer.

    each round of the plan    ends the case if its fit decides, or scores it as hopeless
    the rest of the panel     is asked if the plan cannot end it, or if there is no plan
    an audit                  asks the rest too, but only once the outcome is settled
    the reviewer              is asked last, about a review or an audit

Each step reads the plan of that moment, so a new version may come at any time.
"""

from collections.abc import Container, Iterable
from math import fsum, inf
from typing import NamedTuple

from msgspec.structs import replace

from votary.consensus.case import Asking, Case, HeldVote
from votary.consensus.digest import digest_of
from votary.consensus.gate import SET_ASIDE, fault_in, is_outage
from votary.consensus.judge import Judge
from votary.messages import Outcome, Review, Statement, Task, WeighedVote
from votary.messages.answers import normalise

# Only the whole panel's cases renew the curves, so everyone is asked before those go stale.
_PLANNED_SHARE_OF_FRESHNESS = 5 / 7
_DOUBTS = frozenset({"low_confidence", "tie"})


class _Stage(NamedTuple):
    """`agents` are those of this round and the earlier ones."""

    agents: tuple[str, ...]
    judge: Judge
    review_below: float


class Rounds:
    """Steers cases by one version of a domain."""

    def __init__(self, judge: Judge) -> None:
        weights, self.judge, self._policy = judge.weights, judge, judge.policy
        self._stages: list[_Stage] = []
        agents: tuple[str, ...] = ()
        for each in weights.rounds if self._policy.asks_in_rounds and weights.main_fit else ():
            agents += each.agents
            self._stages.append(_Stage(agents, judge.by_fit(each.fit), each.review_below))
        voiced = weights.fits[0].models if weights.fits else {}
        oldest = min((c.epoch for c in weights.calibrations if c.model in voiced), default=inf)
        self._planned_until = oldest + _PLANNED_SHARE_OF_FRESHNESS * self._policy.stale_after_s

    def begin(self, task: Task, case: Case, now: float) -> Task:
        """The task as the first round sees it."""
        first = task.panel
        if stages := self._plan_for(task, now):
            first = tuple(a for a in first if a in stages[0].agents or a in self._policy.verifiers)
        case.asking = Asking([first], tuple(agent for agent in task.panel if agent not in first))
        return replace(task, panel=first, round=1)

    def advance(
        self, task_id: str, case: Case, now: float, verified: Container[str]
    ) -> Task | Outcome:
        """A round has ended. Returns the task as the next one sees it, or the outcome."""
        asking = case.asking = case.asking or Asking([case.panel])
        if asking.settled is not None and self._is_overtaken(asking.settled, case):
            panel = tuple(agent for agent in _asked(asking) if agent != asking.reviewer)
            judged = _judged(self.judge, task_id, case, panel, now, verified)
            asking.settled = replace(judged, audit=asking.settled.audit)
        while agents := self._next(task_id, case, asking, now, verified):
            asking.rounds.append(agents)
            asking.unasked = tuple(agent for agent in asking.unasked if agent not in agents)
            if case.task is not None and (due := tuple(a for a in agents if a not in case.votes)):
                number = len(asking.rounds)
                return replace(case.task, panel=due, trial=(), round=number, asked_at=now)
        return self._finish(case, asking, now)

    def _is_overtaken(self, settled: Outcome, case: Case) -> bool:
        """Whether a verifier has spoken since, or decisions have stopped."""
        fit, heard = self.judge.weights.main_fit, {vote.agent for vote in settled.votes}
        has_stopped = not settled.reasons and (fit is None or fit.threshold in (None, 1.0))
        return has_stopped or any(
            a in case.votes and a not in heard for a in self._policy.verifiers
        )

    def _next(
        self, task_id: str, case: Case, asking: Asking, now: float, verified: Container[str]
    ) -> tuple[str, ...]:
        if asking.settled is None:
            step = self._by_plan(task_id, case, asking, now, verified)
            if isinstance(step, tuple):
                if step := step or asking.unasked:
                    return step
                step = _judged(self.judge, task_id, case, _asked(asking), now, verified)
            asking.settled = step
        is_audited, reviewer = asking.settled.audit.chosen, self._policy.reviewer
        if is_audited and asking.unasked:
            return asking.unasked
        can_answer = reviewer in case.votes or case.task is not None
        is_wanted = is_audited or isinstance(asking.settled, Review)
        if reviewer is not None and asking.reviewer is None and is_wanted and can_answer:
            asking.reviewer = reviewer
            return (reviewer,)
        return ()

    def _by_plan(
        self, task_id: str, case: Case, asking: Asking, now: float, verified: Container[str]
    ) -> Outcome | tuple[str, ...]:
        """The outcome, the next round, or nobody if the plan has no more to say."""
        stages, asked = self._plan_for(case.task, now), _asked(asking)
        reached = [stage for stage in stages if set(stage.agents).issubset(asked)]
        if reached:
            stage = reached[-1]
            outcome = _judged(stage.judge, task_id, case, stage.agents, now, verified)
            if not outcome.reasons or _is_hopeless(outcome, stage):
                return outcome
            if any(vote.status in SET_ASIDE for vote in outcome.votes):
                return ()
        following = stages[len(reached)].agents if len(reached) < len(stages) else ()
        return tuple(agent for agent in asking.unasked if agent in following)

    def _plan_for(self, task: Task | None, now: float) -> list[_Stage]:
        if task is None or task.at_once or now >= self._planned_until or not self._stages:
            return []
        return self._stages if set(self._stages[-1].agents).issubset(task.panel) else []

    def _finish(self, case: Case, asking: Asking, now: float) -> Outcome:
        assert asking.settled is not None
        outcome, rounds = asking.settled, asking.rounds
        numbers = {agent: n for n, agents in enumerate(rounds, start=1) for agent in agents}
        first = (*self._policy.trial, *self._policy.verifiers, *(() if rounds[0] else case.votes))
        numbers = dict.fromkeys(first, 1) | numbers
        judged, votes = {vote.agent: vote for vote in outcome.votes}, {}
        for agent, held in sorted(case.votes.items()):
            vote = judged.get(agent)
            is_ours = agent in numbers or agent in asking.unasked
            if vote is None or (vote.status == "shadow" and is_ours and agent not in first):
                vote = _without_a_say(agent, held, asking)
            if agent in numbers:
                cost = self._policy.prices.get(agent) if held.cost is None else held.cost
                vote = replace(vote, round=numbers[agent], cost=cost)
            votes[agent] = vote
        # Who was asked may have been paid, even if no vote came. A late review is counted later.
        missing = tuple(a for a in _asked(asking) if a not in votes and a != asking.reviewer)
        silent = (*missing, *(agent for agent in self._policy.trial if agent not in votes))
        spend = fsum(vote.cost or 0.0 for vote in votes.values()) + self._usual_cost(silent)
        review = votes.pop(asking.reviewer, None) if asking.reviewer else None
        if review is not None and review.answer is not None:
            options = {normalise(option) for option in outcome.options}
            if fault := fault_in(normalise(review.answer), "", options, outcome.kind):
                review = replace(review, answer=None, reason=fault)
        outcome = replace(
            outcome,
            votes=tuple(votes.values()),
            missing=missing,
            statement=self._qualified(outcome),
            closed_at=now,
            spend=float(f"{spend:.12g}"),
            saved=float(f"{self._usual_cost(asking.unasked):.12g}"),
            rounds=tuple(rounds[:-1] if asking.reviewer else rounds),
            unasked=asking.unasked,
            model_review=review,
        )
        return replace(outcome, digest=digest_of(outcome))

    def _qualified(self, outcome: Outcome) -> Statement:
        statement, reviewer = outcome.statement, self._policy.reviewer
        if reviewer is None or outcome.reasons or outcome.threshold is None:
            return statement
        text = f"{statement.text} The confidence is that the model {reviewer} would agree."
        return replace(statement, text=text)

    def _usual_cost(self, agents: Iterable[str]) -> float:
        costs, prices = self.judge.weights.costs, self._policy.prices
        return fsum(costs.get(agent, prices.get(agent, 0.0)) for agent in agents)


def _asked(asking: Asking) -> tuple[str, ...]:
    return tuple(agent for agents in asking.rounds for agent in agents)


def _judged(
    judge: Judge,
    task_id: str,
    case: Case,
    panel: tuple[str, ...],
    now: float,
    verified: Container[str],
) -> Outcome:
    case = replace(case, panel=panel, awaited=sum(agent not in case.votes for agent in panel))
    return judge.close(task_id, case, judge.assess(case, now, verified), now)


def _is_hopeless(outcome: Outcome, stage: _Stage) -> bool:
    """A low score says that more votes will not help only if nobody was out of order."""
    is_heard = not outcome.missing and not any(
        vote.status in SET_ASIDE or (vote.status == "abstained" and is_outage(vote.reason))
        for vote in outcome.votes
    )
    is_low = outcome.confidence.value < stage.review_below
    return is_heard and is_low and _DOUBTS.issuperset(outcome.reasons)


def _without_a_say(agent: str, held: HeldVote, asking: Asking) -> WeighedVote:
    reason = "the outcome did not need it"
    if agent == asking.reviewer:
        reason = "the reviewer"
    elif agent in asking.unasked:
        reason = "its round had not come"
    return WeighedVote(
        agent=agent,
        model=held.stamp.model,
        answer=held.answer,
        status="shadow",
        weight=0.0,
        confidence=held.confidence,
        confidence_interval=None,
        calibration_curve_hash=held.stamp.hash,
        reason=held.reason if held.answer is None and held.reason else reason,
        rationale=held.rationale,
    )
