"""A journal as a recorded log. Reading is safe while the service runs."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from votary.consensus.fold import Fold
from votary.errors import InputError
from votary.journal.store import JOURNAL_NAME, Journal
from votary.messages.log import LogEntry

_SQLITE_HEADER = b"SQLite format 3\0"
_OUTCOMES = (b'{"type":"decision"', b'{"type":"review"')


def is_journal(path: Path) -> bool:
    """Whether the path is a data folder or a SQLite file, and so not JSON Lines."""
    if not path.is_file():
        return path.is_dir()
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def read_journal(path: Path, *folds: Fold) -> Iterator[LogEntry]:
    """The inputs and outcomes that a data folder or journal file retains, in order.

    Retention may have removed the beginning. So before the first entry, each of the fresh `folds`
    is given the state that the journal starts from.
    """
    if path.is_dir():
        if not (path / JOURNAL_NAME).exists():
            raise InputError(f"{path} holds no {JOURNAL_NAME}; for Kafka, use --kafka")
        path /= JOURNAL_NAME
    with closing(Journal(path, read_only=True)) as journal:
        for start in journal.snapshots()[:1]:
            for fold in folds if start.position else ():
                journal.restore(fold, start)
            for each in journal.entries(start.position):
                emitted = each.stream == "emitted"
                if each.value.startswith(_OUTCOMES) if emitted else each.stream != "erased":
                    yield LogEntry.of(
                        each.value, each.at, signature=each.signature, emitted=emitted
                    )
