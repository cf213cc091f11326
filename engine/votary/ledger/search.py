"""Finding tasks, newest first, in pieces small enough for an event loop."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

from votary.ledger.store import Ledger
from votary.messages.outcomes import Reason

_IDS_PER_PIECE = 50_000
_TASKS_PER_PIECE = 100

State = Literal["open", "decided", "reviewed", "waiting", "audited", "overturned", "unresolved"]

_STATES: dict[State, str] = {
    "open": "outcome IS NULL",
    "decided": "type = 'decision'",
    "reviewed": "type = 'review'",
    "waiting": "task IN (SELECT task FROM queue)",
    "audited": "audited",
    "overturned": "type = 'decision' AND source = 'person'",
    "unresolved": "source = 'unresolved'",
}
_NOT_BLIND = "NOT EXISTS (SELECT 1 FROM queue WHERE queue.task = cases.task AND blind)"


class Filter(Struct, frozen=True, kw_only=True):
    """`id` is any part of a task's id. `before` is the place where an earlier page ended."""

    id: Annotated[str, Meta(max_length=256)] | None = None
    domain: str | None = None
    state: State | None = None
    reason: Reason | None = None
    before: Annotated[int, Meta(ge=0, le=2**62)] | None = None


def search(
    ledger: Ledger, wanted: Filter, *, keep_audits_blind: bool
) -> Iterator[list[tuple[int, str]]]:
    """Pieces of the result, possibly empty, as (place, task). The ledger may change between them.

    To match a filter on its outcome would give a waiting audit away, so it can be left out.
    """
    conditions = ["id < :before AND id >= :before - :span"]
    if wanted.id:
        conditions.append("instr(lower(task), lower(:id))")
    if wanted.domain:
        conditions.append("domain = :domain")
    if wanted.state:
        conditions.append(_STATES[wanted.state])
    if wanted.reason:
        conditions.append("instr(' ' || reasons || ' ', ' ' || :reason || ' ')")
    if keep_audits_blind and (wanted.reason or wanted.state in ("decided", "reviewed")):
        conditions.append(_NOT_BLIND)
    query = (
        f"SELECT id, task FROM cases NOT INDEXED WHERE {' AND '.join(conditions)}"
        f" ORDER BY id DESC LIMIT {_TASKS_PER_PIECE}"
    )
    named = {"id": wanted.id, "domain": wanted.domain, "reason": wanted.reason}
    before = ledger.feed.last + 1 if wanted.before is None else wanted.before
    while newest := ledger.database.value("SELECT max(id) FROM cases WHERE id < ?", before):
        bounds = {"before": newest + 1, "span": _IDS_PER_PIECE}
        found = ledger.database.execute(query, named | bounds).fetchall()
        before = found[-1][0] if len(found) == _TASKS_PER_PIECE else newest + 1 - _IDS_PER_PIECE
        yield found
