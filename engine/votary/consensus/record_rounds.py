"""Rounds for a record. Each part follows its own plan, and a round asks whomever any part needs.

A part is weighed on just the votes that its plan called for, since that is what was certified.
"""

from collections.abc import Callable, Container

from votary.consensus.case import Asking, Case
from votary.consensus.gate import SET_ASIDE
from votary.consensus.judge import Judge
from votary.consensus.records import Judged, RecordJudge
from votary.consensus.rounds import Rounds, asked_in, is_hopeless, with_panel
from votary.messages import Outcome, Task
from votary.messages.fields import RecordPart


class RecordRounds(Rounds):
    """`rounds_of` gives the rounds of a part's judge."""

    def __init__(self, judge: RecordJudge, rounds_of: Callable[[Judge], Rounds]) -> None:
        super().__init__(judge)
        self._record, self._rounds_of = judge, rounds_of

    def first_round(self, task: Task, now: float) -> tuple[str, ...]:
        wanted = {agent for own in self._by_part() for agent in own.first_round(task, now)}
        return tuple(agent for agent in task.panel if agent in wanted)

    def has_stopped(self, settled: Outcome) -> bool:
        stopped = {
            part.field
            for part, own in zip(self._record.parts, self._by_part(), strict=True)
            if own.decides_nothing
        }
        return any(name in stopped and not f.reasons for name, f in (settled.fields or {}).items())

    def _by_part(self) -> list[Rounds]:
        return [self._rounds_of(self._record.judge_for(part)) for part in self._record.parts]

    def _by_plan(
        self, task_id: str, case: Case, asking: Asking, now: float, verified: Container[str]
    ) -> Outcome | tuple[str, ...]:
        judged: list[Judged] = []
        wanted: set[str] = set()
        for part, own in zip(self._record.parts, self._by_part(), strict=True):
            step = self._follow(part, own, case, asking, now, verified)
            if isinstance(step, Judged):
                judged.append(step)
            else:
                wanted.update(step)
        if wanted:
            return tuple(agent for agent in asking.unasked if agent in wanted)
        return self._close(task_id, with_panel(case, asked_in(asking)), judged, now, verified)

    def _judged_again(
        self, task_id: str, case: Case, asking: Asking, now: float, verified: Container[str]
    ) -> Outcome:
        """What has overtaken one part leaves the others to their plans."""
        case, judged = with_panel(case, asked_in(asking)), []
        for part, own in zip(self._record.parts, self._by_part(), strict=True):
            step = self._follow(part, own, case, asking, now, verified)
            if not isinstance(step, Judged):
                step = self._record.assess_part(part, own.judge, case, now, verified)
            judged.append(step)
        return self._close(task_id, case, judged, now, verified)

    def _close(
        self, task_id: str, case: Case, judged: list[Judged], now: float, verified: Container[str]
    ) -> Outcome:
        return self._record.close(task_id, case, self._record.combine(case, judged, verified), now)

    def _follow(
        self,
        part: RecordPart,
        own: Rounds,
        case: Case,
        asking: Asking,
        now: float,
        verified: Container[str],
    ) -> Judged | list[str]:
        """The part's assessment, or the agents that it still waits for."""
        rounds: tuple[tuple[str, ...], ...] = ()
        heard: tuple[str, ...] = ()
        for stage in own.plan_for(case.task, now):
            if wanted := [agent for agent in stage.agents if agent in asking.unasked]:
                return wanted
            rounds, heard = (*rounds, stage.agents[len(heard) :]), stage.agents
            so_far = with_panel(case, heard)
            judged = self._record.assess_part(part, stage.judge, so_far, now, verified)
            found = judged.found
            if not found.reasons or (not so_far.awaited and is_hopeless(found, stage)):
                return judged._replace(rounds=rounds)
            if any(vote.status in SET_ASIDE for vote in found.votes):
                break
        if asking.unasked:
            return list(asking.unasked)
        everyone = asked_in(asking)
        if rounds and (rest := tuple(agent for agent in everyone if agent not in heard)):
            rounds += (rest,)
        whole = with_panel(case, everyone)
        return self._record.assess_part(part, own.judge, whole, now, verified)._replace(
            rounds=rounds
        )
