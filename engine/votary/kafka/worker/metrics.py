"""Prometheus metrics. Output is counted once it is committed, so a replay never counts."""

import collections
from collections.abc import Iterable
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from votary.consensus.fold import Fold
from votary.messages.codec import FoldOutput
from votary.messages.outcomes import Cause, Decision, Reason, Reject, Review, Status

_COMMIT_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 45)


class PendingCounts:
    """The labels of a partition's output that waits for its commit."""

    def __init__(self) -> None:
        self.statuses: list[str] = []
        self.types: list[str] = []
        self.reasons: list[str] = []
        self.causes: list[str] = []

    def add(self, output: FoldOutput) -> None:
        if isinstance(output, (Decision, Review)):
            self.statuses += [vote.status for vote in output.votes]
            self.types.append("decision" if type(output) is Decision else "review")
            self.reasons += output.reasons
        elif isinstance(output, Reject):
            self.causes.append(output.cause)


class WorkerMetrics:
    def __init__(self, restarts: int = 0) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, label: str, values: Iterable[str]) -> Counter:
            metric = Counter(f"votary_{name}", meaning, [label], registry=registry)
            for value in values:
                metric.labels(value)  # a series that starts at zero shows its first increase
            return metric

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"votary_{name}", meaning, ["partition"], registry=registry)

        self._votes = counter("votes", "Votes in outcomes.", "status", get_args(Status))
        self._outcomes = counter("outcomes", "Outcomes.", "type", ("decision", "review"))
        self._reasons = counter(
            "review_reasons", "Reviews, once for each reason.", "reason", get_args(Reason)
        )
        self._rejects = counter("rejects", "Rejected records.", "cause", get_args(Cause))
        self._lag = gauge("lag_records", "Records of inbox that are not yet folded.")
        self._open_cases = gauge("open_cases", "Cases that wait for votes or a deadline.")
        self._remembered = gauge("remembered_ids", "Ids of closed tasks that are held.")
        self._remembered_limit = gauge("remembered_ids_limit", "How many may be held.")
        self._commit_time = Histogram(
            "votary_commit_seconds",
            "Time from the start of a transaction to its commit.",
            buckets=_COMMIT_BUCKETS_S,
            registry=registry,
        )
        Counter("votary_restarts", "Times this worker restarted itself.", registry=registry).inc(
            restarts
        )

    def committed(self, pending: PendingCounts, seconds: float) -> None:
        """Empties `pending`."""
        self._commit_time.observe(seconds)
        for counter, labels in (
            (self._votes, pending.statuses),
            (self._outcomes, pending.types),
            (self._reasons, pending.reasons),
            (self._rejects, pending.causes),
        ):
            for label, count in collections.Counter(labels).items():
                counter.labels(label).inc(count)
            labels.clear()

    def observe(self, partition: int, lag: int, fold: Fold) -> None:
        self._lag.labels(partition).set(lag)
        self._open_cases.labels(partition).set(fold.open_cases)
        self._remembered.labels(partition).set(len(fold.closed))
        self._remembered_limit.labels(partition).set(fold.rules.limits.remembered_ids)

    def forget_partitions(self) -> None:
        for gauge in (self._lag, self._open_cases, self._remembered, self._remembered_limit):
            gauge.clear()
