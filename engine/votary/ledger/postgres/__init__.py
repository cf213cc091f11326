"""The ledger in PostgreSQL, which several replicas share. It needs the `postgres` extra."""

from votary.errors import InputError

try:
    from votary.ledger.postgres.address import Address
    from votary.ledger.postgres.pool import Pool
    from votary.ledger.postgres.writer import Postgres
except ImportError as error:
    raise InputError(f"PostgreSQL needs `pip install 'votary[postgres]'`: {error}") from None

__all__ = ["Address", "Pool", "Postgres"]
