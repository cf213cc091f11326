"""Rejects of records on `verdicts`, kept for a while for senders who wait at other replicas."""

from collections.abc import Iterable
from hashlib import blake2b

import msgspec

from votary.ledger.database import Database
from votary.messages import Reject, encode

_KEPT_S = 300.0


def post(database: Database, value: bytes, reject: Reject, reached: int) -> None:
    database.execute("DELETE FROM refusals WHERE at < ?", (reject.at - _KEPT_S,))
    database.insert("refusals", [(_digest(value), reached, reject.at, reject.task, encode(reject))])


def of(database: Database, values: Iterable[bytes], since: int) -> list[Reject]:
    """`since` is how far `verdicts` had been read before they were sent."""
    query = "SELECT digest, body FROM refusals WHERE digest = ANY (?) AND reached >= ? ORDER BY at"
    bodies = dict(database.execute(query, (list(map(_digest, values)), since)))
    return [msgspec.json.decode(body, type=Reject) for body in bodies.values()]


def erase(database: Database) -> None:
    """One that names no task may quote any."""
    database.execute("DELETE FROM refusals WHERE task IS NULL OR task IN (SELECT task FROM erased)")


def _digest(value: bytes) -> bytes:
    return blake2b(value, digest_size=16).digest()
