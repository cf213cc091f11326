"""Outcomes counted by the minute, so that an overview never reads the cases themselves."""

from collections import Counter
from typing import Literal, NamedTuple

from votary.ledger.database import Database
from votary.messages import Decision, Outcome

Window = Literal["hour", "day", "week", "month"]

_WINDOWS_S: dict[Window, int] = {"hour": 3600, "day": 86400, "week": 604_800, "month": 2_592_000}
_BUFFER_ROWS = 1024


def start_of(window: Window, now: float) -> float:
    """A whole minute, so that a list of the window's tasks agrees with their tally."""
    return (now - _WINDOWS_S[window]) // 60 * 60


class AuditedError(NamedTuple):
    """Audited decisions with a blind verdict.

    The audit rate can change, so `rate` weighs each by the decisions that it stands for, and
    `effective_size` is what that sample is worth in equal draws (Kish, 1965).
    """

    audited: int
    wrong: int
    rate: float | None
    effective_size: float


class Confused(NamedTuple):
    """The audits of one normalised truth and decision, which is None for a review. They stand for
    `weight` tasks.
    """

    truth: str
    decided: str | None
    audits: int
    weight: float


class Tallies:
    """Counts have the names `decision`, `review` and those of the reasons."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._buffer: Counter[tuple[int, str, str]] = Counter()

    def count(self, outcome: Outcome) -> None:
        minute, domain = int(outcome.closed_at // 60), outcome.domain
        for name in ("decision",) if type(outcome) is Decision else ("review", *outcome.reasons):
            self._buffer[minute, domain, name] += 1
        if len(self._buffer) >= _BUFFER_ROWS:
            self.flush()

    def flush(self) -> None:
        if self._buffer:
            self._database.executemany(
                "INSERT INTO tallies VALUES (?, ?, ?, ?)"
                " ON CONFLICT (minute, domain, name) DO UPDATE SET count = count + excluded.count",
                [(*key, count) for key, count in self._buffer.items()],
            )
            self._buffer.clear()

    def first_at(self, domain: str, since: float) -> int | None:
        self.flush()
        query = "SELECT minute * 60 FROM tallies WHERE minute >= ? AND domain = ? ORDER BY minute"
        first: int | None = self._database.value(f"{query} LIMIT 1", int(since // 60), domain)
        return first

    def by_period(self, domain: str, since: float, period_s: int) -> dict[int, Counter[str]]:
        """The counts of each period that has any, by the time at which it starts."""
        self.flush()
        rows = self._database.execute(
            "SELECT minute * 60 / ?1 * ?1, name, sum(count) FROM tallies"
            " WHERE minute >= ?2 AND domain = ?3 GROUP BY 1, 2 ORDER BY 1",
            (period_s, int(since // 60), domain),
        )
        periods: dict[int, Counter[str]] = {}
        for start, name, count in rows:
            periods.setdefault(start, Counter())[name] = count
        return periods

    def audited_error(self, domain: str, since: float = 0.0) -> AuditedError:
        audited, wrong, weight, wrong_weight, squares = self._database.execute(
            "SELECT count(*), total(wrong), total(1 / audit_probability),"
            " total(wrong / audit_probability), total(1 / audit_probability / audit_probability)"
            " FROM labels WHERE audited AND wrong IS NOT NULL AND closed_at >= ? AND domain = ?",
            (since, domain),
        ).fetchone()
        if not weight:
            return AuditedError(0, 0, None, 0.0)
        return AuditedError(audited, int(wrong), wrong_weight / weight, weight**2 / squares)

    def mean_target(self, domain: str, since: float, today: float) -> float:
        """The `max_error` that the same decisions were made under. Old labels have none stored."""
        mean = self._database.value(
            "SELECT sum(coalesce(max_error, ?) / audit_probability) / sum(1 / audit_probability)"
            " FROM labels WHERE audited AND wrong IS NOT NULL AND closed_at >= ? AND domain = ?",
            today,
            since,
            domain,
        )
        return today if mean is None else float(round(mean, 9))

    def confusion(self, domain: str, since: float) -> list[Confused]:
        rows = self._database.execute(
            "SELECT truth, decided, count(*), sum(1 / audit_probability) FROM labels"
            " WHERE audited AND truth IS NOT NULL AND closed_at >= ? AND domain = ?"
            " GROUP BY truth, decided",
            (since, domain),
        )
        return list(map(Confused._make, rows))
