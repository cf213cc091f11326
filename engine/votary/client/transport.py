"""What a client needs from a deployment, however it is reached."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from votary.errors import VotaryError
from votary.messages import FinalAnswer, Outcome, Reject, Task
from votary.messages.calibration import Calibrations
from votary.messages.codec import Announcement, EventType, FoldOutput, Submission

Event = FoldOutput | Announcement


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
