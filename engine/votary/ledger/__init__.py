"""Outcomes, verdicts, final answers and the review queue, in SQLite or PostgreSQL."""

from votary.ledger.database import LEDGER_NAME, LedgerError
from votary.ledger.feed import Event, FeedGapError
from votary.ledger.queue import Depth, LeaseConflictError, Waiting
from votary.ledger.retention import Retention
from votary.ledger.store import Ledger
from votary.ledger.story import Story

__all__ = [
    "LEDGER_NAME",
    "Depth",
    "Event",
    "FeedGapError",
    "LeaseConflictError",
    "Ledger",
    "LedgerError",
    "Retention",
    "Story",
    "Waiting",
]
