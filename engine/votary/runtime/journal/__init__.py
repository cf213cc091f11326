"""The one-process driver: the fold and the steward on a SQLite journal."""

from votary.runtime.journal.driver import JournalDeployment
from votary.runtime.journal.reader import is_journal, read_journal

__all__ = ["JournalDeployment", "is_journal", "read_journal"]
