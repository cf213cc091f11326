"""Forgetting, a little at a time. A case that waits for a person is never forgotten."""

from dataclasses import dataclass

from votary.ledger.database import Database
from votary.ledger.feed import Feed
from votary.messages.policy import DAY_S

_BATCH_EVENTS = 1000
_INTERVAL_S = 3600.0

_FORGOTTEN = """
    SELECT task FROM cases WHERE id < :boundary
    AND NOT EXISTS (SELECT 1 FROM queue WHERE queue.task = cases.task)
    AND CASE WHEN outcome IS NULL THEN changed_at < :horizon
    ELSE outcome < :boundary AND changed_at <= :up_to END
"""


@dataclass(frozen=True)
class Retention:
    """Events go when they are older than `keep_s` or the feed has more than `max_events`."""

    keep_s: float = 30 * DAY_S
    max_events: int = 10_000_000


class Pruner:
    def __init__(self, database: Database, feed: Feed, retention: Retention) -> None:
        self._database = database
        self._feed = feed
        self._retention = retention
        self._due_at = 0.0
        # No request waits for a remote database's work, but each round trip costs.
        self._batch = _BATCH_EVENTS * (20 if database.is_remote else 1)
        self._most_events = retention.max_events + min(self._batch, retention.max_events // 10)

    def is_due(self, now: float) -> bool:
        return now >= self._due_at or self._feed.appended - self._feed.first >= self._most_events

    def prune(self, now: float, *, up_to_event: int) -> None:
        feed, execute = self._feed, self._database.execute
        feed.flush()
        horizon = now - self._retention.keep_s
        end = min(up_to_event + 1, feed.first + self._batch)
        boundary = self._database.value(
            "SELECT min(number) FROM events WHERE number >= ? AND number < ? AND at >= ?",
            max(feed.first, feed.appended - self._retention.max_events + 1),
            end,
            horizon,
        )
        has_more = boundary is None and end <= up_to_event
        self._due_at = now if has_more else now + _INTERVAL_S
        boundary = max(end, feed.first) if boundary is None else boundary
        newest = self._database.value("SELECT at FROM events WHERE number = ?", boundary - 1)
        limits = {"boundary": boundary, "horizon": horizon, "up_to": max(horizon, newest or 0.0)}

        forgotten = [task for (task,) in execute(_FORGOTTEN, limits)]
        for table in ("cases", "verdicts", "claim_verdicts", "answers", "labels", "marks", "notes"):
            self._database.for_all(f"DELETE FROM {table} WHERE task IN (?)", forgotten)
        execute("DELETE FROM rejects WHERE event < :boundary", limits)
        execute(
            "DELETE FROM events WHERE number IN (SELECT number FROM events WHERE number < :boundary"
            " EXCEPT SELECT request FROM cases WHERE id < :boundary"
            " EXCEPT SELECT outcome FROM cases WHERE id < :boundary)",
            limits,
        )
        for table in ("verdicts", "claim_verdicts"):
            orphan = f"NOT EXISTS (SELECT 1 FROM cases WHERE cases.task = {table}.task)"
            execute(f"DELETE FROM {table} WHERE at < :horizon AND {orphan}", limits)
        execute("DELETE FROM tallies WHERE minute < ?", (int(horizon // 60),))
        feed.first = boundary
        self._database.put("first_event", boundary)
