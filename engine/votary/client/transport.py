"""What a client needs from a deployment, however it is reached."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from votary.errors import VotaryError
from votary.messages import FinalAnswer, Outcome, PastVote, Reject, Task, Vote
from votary.messages.calibration import Calibrations
from votary.messages.codec import Announcement, EventType, FoldOutput, Submission

Event = FoldOutput | Announcement

_POLL_S = 0.1


class UnreachableError(VotaryError):
    """The deployment did not answer in time. Sending the same messages again is safe."""


class RefusedError(VotaryError):
    """The deployment refused a request, and would refuse it again."""


class Transport(Protocol):
    """Retries what is safe to retry, and raises `UnreachableError` when it gives up."""

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def send(self, messages: Sequence[Submission]) -> Sequence[Reject]:
        """Return once all are durable, in order, with the rejects that are known by then."""

    async def decide(self, task: Task, votes: Sequence[Vote | PastVote]) -> Outcome:
        """Stamp the votes, send them with the task, and wait for the outcome that holds them."""

    def events(
        self, types: Collection[EventType], *, from_start: bool = False
    ) -> AbstractAsyncContextManager[AsyncIterator[Event]]:
        """Every event after entry, or all that are retained, with no gap on reconnecting."""

    def tasks(self, agent: str) -> AbstractAsyncContextManager[AsyncIterator[Task]]:
        """Tasks that name the agent on `panel` or `trial`, or have no panel.

        Callers that give the same agent share them. A task may come twice. It is due at
        `asked_at + deadline_s`, so one that was published late has its `deadline_s` raised.
        """

    async def calibrations(self) -> dict[str, Calibrations]:
        """Each domain's live version."""

    async def outcome(self, task: str) -> Outcome:
        """Wait for the task's outcome. A stored one is returned at once."""

    async def final_answer(self, task: str) -> FinalAnswer:
        """Wait for the task's first final answer, or return the highest stored revision."""


async def live_with(transport: Transport, awaited: Mapping[str, str]) -> dict[str, Calibrations]:
    """Wait until each domain's live version includes the change or history with that id."""
    while True:
        live = await transport.calibrations()
        if all(domain in live and id in live[domain].includes for domain, id in awaited.items()):
            return {domain: live[domain] for domain in awaited}
        await asyncio.sleep(_POLL_S)
