"""The slow part of an erasure, which serves all the tasks that wait for it at once."""

import sqlite3
from collections.abc import Callable, Set
from typing import NamedTuple, Protocol

import structlog

from votary.ledger import Ledger, LedgerError
from votary.steward.lessons import Lessons

_RETRY_S = 60.0

log = structlog.get_logger()


class Files(Protocol):
    def compact(self) -> None:
        """Write the data anew, as no database overwrites all that it deletes."""

    def empty_log(self) -> bool:
        """Empty the write-ahead log, unless a reader still needs it."""


class Log(NamedTuple):
    """A driver's own log, if it can be rewritten."""

    erase: Callable[[Set[str]], None]
    files: Files


class Purger:
    """Each stage may be repeated, and the tasks are pending until the last, so a crash is safe."""

    def __init__(self, ledger: Ledger, lessons: Lessons, commit: Callable[[], None]) -> None:
        self._ledger = ledger
        self._lessons = lessons
        self._commit = commit
        self._cleared: list[str] = []
        self._compacted: list[str] = []
        self._retry_at = 0.0
        self.is_due = True

    def purge(self, now: float, own_log: Log | None) -> bool:
        """Returns whether there was anything to do."""
        if not (self.is_due and (tasks := self._ledger.erasures.pending())):
            self.is_due = False
            return False
        self._advance(tasks, now, own_log)
        return True

    def _advance(self, tasks: list[str], now: float, own_log: Log | None) -> None:
        erasures = self._ledger.erasures
        if tasks != self._cleared:
            if own_log is not None:
                own_log.erase(set(tasks))
            erasures.empty_events(set(tasks))
            self._lessons.erase(set(tasks), now)
            self._commit()
            self._cleared, self._retry_at = tasks, 0.0
        if now < self._retry_at:
            return
        stores: list[Files] = [self._ledger.database, *([own_log.files] if own_log else [])]
        self._commit()
        try:
            if tasks != self._compacted:
                for each in stores:
                    each.compact()
                self._compacted = tasks
        except (sqlite3.Error, LedgerError) as error:
            # It takes room for a copy. A disk that lacks it is no reason to stop deciding.
            log.error("cannot rewrite the files after an erasure", cause=str(error))
            self._retry_at = now + _RETRY_S
            return
        if all(each.empty_log() for each in stores):
            erasures.finish(tasks)
            self._commit()
            log.info("erased", tasks=len(tasks))
