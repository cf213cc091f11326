"""A data folder belongs to one process at a time."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from votary.errors import InputError, VotaryError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """SQLite's file lock works on every platform, and ends with the process however that ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = sqlite3.connect(folder / "lock", timeout=0)
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"{folder} cannot be used as a data folder: {error}") from None
    with closing(lock):
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise InputError(f"{folder} cannot be used as a data folder: {error}") from None
            raise VotaryError(
                f"another process is serving from {folder}; stop it, or give another --data"
            ) from None
        yield
