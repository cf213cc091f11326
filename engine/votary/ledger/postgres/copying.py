"""Moves a SQLite ledger into an empty PostgreSQL one, in one transaction."""

from itertools import islice

from votary.errors import InputError
from votary.ledger.database import LedgerError
from votary.ledger.postgres.writer import Postgres
from votary.ledger.sqlite import Sqlite

_ROWS_AT_ONCE = 2000
_SELF_NUMBERED = """
    SELECT table_name::text, column_name::text FROM information_schema.columns
    WHERE table_schema = 'votary' AND is_identity = 'YES'
"""


def copy_ledger(source: Sqlite, target: Postgres) -> dict[str, int]:
    """Returns the number of rows of each table. The caller commits."""
    target.begin()
    if target.value("SELECT 1 FROM state LIMIT 1"):
        raise InputError(
            f"{target.address} already holds a ledger; give an empty database, or stop its"
            " replicas and run `DROP SCHEMA votary CASCADE` there"
        )
    numbered, copied = dict(target.execute(_SELF_NUMBERED)), {}
    tables = source.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid")
    for table in [name for (name,) in tables if not name.startswith("sqlite_")]:
        names = [column[1] for column in source.execute(f"PRAGMA table_info({table})")]
        columns = ", ".join(names + ["rowid"] * (numbered.get(table) == "rowid"))
        rows = iter(source.execute(f"SELECT {columns} FROM {table}"))
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            target.insert(f"{table} ({columns})", some)
            target.flush()
        count = f"SELECT count(*) FROM {table}"
        copied[table] = target.value(count)
        if copied[table] != source.value(count):
            raise LedgerError(f"the table {table} did not arrive whole, so nothing was copied")
        if column := numbered.get(table):
            sequence = f"pg_get_serial_sequence('{table}', '{column}')"
            target.execute(f"SELECT setval({sequence}, max({column})) FROM {table}")
    target.execute(f"ANALYZE {', '.join(copied)}")
    return copied
