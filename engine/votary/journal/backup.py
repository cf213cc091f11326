"""A copy of a data folder that is good to start from, taken while the service runs."""

import sqlite3
import tarfile
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from votary.errors import InputError, VotaryError
from votary.files.paths import check_outputs, replacing
from votary.journal.store import JOURNAL_NAME
from votary.ledger import LEDGER_NAME

# The ledger's moment comes first, so it is never ahead of the journal. A start takes up the rest.
_FILES = (LEDGER_NAME, JOURNAL_NAME)


def back_up(folder: Path, archive: Path) -> None:
    """Write a gzipped tar file, which takes the place of `archive` only once it is whole."""
    if not all((folder / name).is_file() for name in _FILES):
        raise InputError(
            f"{folder} does not hold a journal and a ledger; give the --data of `votary serve`."
            " With --kafka, the topics hold the record"
        )
    if folder.resolve() in archive.resolve().parents:
        raise InputError(f"{archive} would be lost with the data; put it outside {folder}")
    check_outputs([archive], [])
    # The copies lie beside the archive, as the usual temporary folder may be held in memory.
    with (
        replacing(archive) as file,
        TemporaryDirectory(prefix=".votary-", dir=archive.parent) as scratch,
    ):
        _copy(folder, Path(scratch))
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as tar:
            for name in _FILES:
                tar.add(Path(scratch, name), name)


def _copy(folder: Path, target: Path) -> None:
    try:
        with ExitStack() as exits:
            sources = []
            for name in _FILES:
                source = sqlite3.connect(f"{(folder / name).resolve().as_uri()}?mode=ro", uri=True)
                sources.append(exits.enter_context(closing(source)))
                source.execute("BEGIN")
                source.execute("SELECT count(*) FROM sqlite_master")  # which fixes the moment
            for name, source in zip(_FILES, sources, strict=True):
                source.backup(exits.enter_context(closing(sqlite3.connect(target / name))))
    except sqlite3.Error as error:
        raise VotaryError(f"cannot copy {folder / name} to {target.parent}: {error}") from None
