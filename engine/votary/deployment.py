"""What `votary serve` runs on: a journal in this process, or Kafka with workers behind it."""

import asyncio
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

from votary.consensus.case import Case
from votary.errors import VotaryError
from votary.keys.signing import Key
from votary.ledger import Ledger
from votary.messages import Reject
from votary.messages.codec import Submission
from votary.steward.steward import Steward


class UnavailableError(VotaryError):
    """The deployment cannot take records now. Sending them again later is safe."""


class Deployment(ABC):
    """An async context manager that keeps a steward up to date and takes records for the log.

    Requests read the ledger on the same event loop. So a driver never awaits between changing the
    ledger and committing it, and nobody is shown what a crash could take back.
    """

    steward: Steward  # set on entry

    def __init__(self) -> None:
        self.observe_commit: Callable[[float], None] = lambda seconds: None
        self._changed = asyncio.Event()
        self._failed = asyncio.Event()
        self._error: BaseException | None = None

    @abstractmethod
    async def __aenter__(self) -> Self: ...

    @abstractmethod
    async def __aexit__(self, *exception: object) -> None: ...

    @abstractmethod
    async def submit(self, records: Sequence[Submission], key: Key | None) -> Sequence[Reject]:
        """Sign the records, append them to `inbox` or `verdicts`, and return once they are durable.

        Records for `verdicts` have reached the ledger by then. Returns the rejects that are
        already known, and raises `UnavailableError` if the records may not have been stored.
        """

    @property
    def ledger(self) -> Ledger:
        return self.steward.ledger

    @property
    def lag(self) -> int:
        """How many records wait to reach the ledger."""
        return 0

    @property
    def not_ready(self) -> str | None:
        """Why requests should go elsewhere for now, if they should."""
        return None if self._error is None else f"failed: {self._error}"

    def open_case(self, task: str) -> Case | None:
        """What the fold holds for an open task, if the fold runs in this process."""
        return None

    def check_running(self) -> None:
        """After a failure the ledger may hold what never reached the disk, so nobody may read."""
        if self._error is not None:
            raise UnavailableError(f"failed: {self._error}")

    def commit_looks(self) -> None:
        """Call it before votes go out to a reviewer, so that no crash forgets the look."""
        if self._error is None and self.ledger.dirty:
            try:
                self.steward.commit({})
            except sqlite3.Error as error:
                self.fail(VotaryError(f"cannot write to the ledger: {error}"))
            self.check_running()
            self.notify()

    def next_change(self) -> asyncio.Event:
        """Set at the ledger's next commit. Take it before reading, so that no change is missed."""
        return self._changed

    def notify(self) -> None:
        """A driver calls this after each commit of the ledger."""
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    def fail(self, error: BaseException) -> None:
        """A driver calls this when it cannot go on. The service then stops with that error."""
        self._error = self._error or error
        self._failed.set()

    async def failure(self) -> BaseException:
        await self._failed.wait()
        assert self._error is not None
        return self._error
