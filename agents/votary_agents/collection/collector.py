"""Puts each task to the agents that have not answered it yet."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from votary.errors import VotaryError
from votary.messages import Task, Vote
from votary_agents.collection.output import VotesOutput
from votary_agents.definition import Agent, is_asked
from votary_agents.voter import Voter, at_work

_FAILURES_IN_A_ROW = 20
_DEFAULT_TIMEOUT_S = 600.0


@dataclass
class Progress:
    """One agent's part in a run. Failures are not written, so the next run tries them again."""

    earlier: int = 0
    answered: int = 0
    abstained: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    failures_in_a_row: int = 0


class Collector:
    def __init__(self, agents: Sequence[Agent], output: VotesOutput) -> None:
        self._agents = agents
        self._output = output
        # Apart from the voter's own, so that waiting for a turn is not counted as a timeout.
        self._turns = {agent.name: asyncio.Semaphore(agent.concurrency) for agent in agents}
        self.progress = {agent.name: Progress() for agent in agents}

    async def collect(self, tasks: Sequence[Task], on_progress: Callable[[], object]) -> None:
        """Votes are written in the order of the tasks, which a backtest relies on."""
        ahead = 2 * max(agent.concurrency for agent in self._agents)
        in_hand: deque[tuple[Task, asyncio.Future[list[Vote]]]] = deque()

        async def write_oldest() -> None:
            task, votes = in_hand[0]
            self._write(task, await votes)
            in_hand.popleft()
            on_progress()

        for agent in self._agents:
            done = sum((task.task, agent.name) in self._output.done for task in tasks)
            self.progress[agent.name].earlier = done
        needed = [each for each in self._agents if any(self._owes(each, task) for task in tasks)]
        async with at_work(*needed) as voters:
            try:
                for task in tasks:
                    asked = [
                        self._vote(each, task) for each in voters if self._owes(each.agent, task)
                    ]
                    in_hand.append((task, asyncio.gather(*asked)))
                    if len(in_hand) >= ahead:
                        await write_oldest()
                while in_hand:
                    await write_oldest()
            finally:
                for _, votes in in_hand:
                    votes.cancel()
                await asyncio.gather(*(votes for _, votes in in_hand), return_exceptions=True)

    def _owes(self, agent: Agent, task: Task) -> bool:
        return is_asked(agent, task) and (task.task, agent.name) not in self._output.done

    async def _vote(self, voter: Voter, task: Task) -> Vote:
        async with self._turns[voter.agent.name]:
            return await voter.vote(task, voter.agent.timeout_s or _DEFAULT_TIMEOUT_S)

    def _write(self, task: Task, votes: Sequence[Vote]) -> None:
        self._output.add(task, [vote for vote in votes if not _is_failure(vote)])
        for vote in votes:
            progress = self.progress[vote.agent]
            progress.failures_in_a_row = progress.failures_in_a_row + 1 if _is_failure(vote) else 0
            if vote.answer is not None:
                progress.answered += 1
            elif _is_failure(vote):
                progress.failed[vote.reason] += 1
            else:
                progress.abstained[vote.reason.partition(":")[0]] += 1
            # An agent that has answered before may just be meeting the tasks that it failed then.
            working = progress.answered or not progress.earlier
            if working and progress.failures_in_a_row >= _FAILURES_IN_A_ROW:
                raise VotaryError(
                    f"agent {vote.agent!r} failed {_FAILURES_IN_A_ROW} times in a row"
                    f" ({vote.reason}); put that right and run the same command to go on"
                )


def _is_failure(vote: Vote) -> bool:
    """An outage says nothing about the model, so it must not enter its refusal rate."""
    return vote.reason.partition(":")[0] in ("error", "timeout")
