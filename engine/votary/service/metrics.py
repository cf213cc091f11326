"""Prometheus metrics. Counters follow the feed, and gauges are read from the ledger on demand."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from votary.deployment import Deployment
from votary.errors import UnavailableError
from votary.ledger import Event
from votary.messages import Budget, Calibrations
from votary.steward.views import domains_with_parts

# Senders choose domain names, so the series that they can create need a bound.
MAX_DOMAINS = 200
AUDIT_WINDOW_S = 7 * 86400
_OTHER_DOMAINS = "(other)"
_COMMIT_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

_COUNTERS = {
    "votes": ("Votes in outcomes, by the gate's status.", ["domain", "status"]),
    "outcomes": ("Outcomes, by type.", ["domain", "type"]),
    "field_outcomes": ("Outcomes of records' fields and tags, by type.", ["domain", "type"]),
    "review_reasons": ("Reasons for reviews. A review may have several.", ["domain", "reason"]),
    "spend": ("What the votes that were asked for cost.", ["domain"]),
    "saved": ("What the votes that were not asked for would have cost.", ["domain"]),
    "rejects": ("Records that had no effect.", ["cause"]),
}
_DOMAIN_GAUGES = {
    "queue_depth": "Cases that wait for a person.",
    "queue_oldest_age_seconds": "How long the oldest of them has waited.",
    "max_error": "The policy's error target.",
    "certified": "1 if a threshold is certified and its budget lets cases be decided.",
    "stale_after_seconds": "The age at which a calibration goes stale.",
    "audited_decisions": "Decisions of the last 7 days that have a blind verdict.",
    "audited_error": "The share of them that was wrong, weighted by the chance of audit.",
    "audited_target": "The error target that they were decided under, weighted alike.",
    "planned_rounds": "The rounds of the certified plan. At 0, everyone is asked.",
    "model_labels": "Labels of the last 7 days that a model gave. Errors are then by its word.",
    "model_reviewer_error": "The share of its verdicts that people's audits found wrong.",
}
# Targets, budgets and curves are by part, so a whole record has none that an alert could go by.
_OF_WHOLE_RECORDS = ("certified", "audited_decisions", "audited_error", "model_labels")
_BUDGET_GAUGES = {
    "budget_balance": "The errors that a limit allowed, less those that audits show were made.",
    "budget_margin": "The noise in that balance, in errors.",
    "budget_certified_threshold": "The threshold that the labels alone allow.",
    "budget_threshold": "The threshold as the budget has moved it. At 1, nothing is decided.",
    "budget_withheld": "The share of tasks that the budget sends to review.",
    "budget_unchecked": "1 if the limit is certified, but no audits are being answered.",
}
_MODEL_GAUGES = {
    "calibration_age_seconds": "The time since a model's curve was validated.",
    "model_drifted": "1 if a model's recent behaviour contradicts its curve.",
}


class _Vote(msgspec.Struct, gc=False):
    status: str


class _Field(msgspec.Struct, gc=False):
    type: str
    tags: "dict[str, _Field] | None" = None


class _Counted(msgspec.Struct, gc=False):
    fields: dict[str, _Field] | None = None
    votes: tuple[_Vote, ...] = ()
    reasons: tuple[str, ...] = ()
    cause: str = ""
    spend: float | None = None
    saved: float | None = None


_read_counted = msgspec.json.Decoder(_Counted).decode


class Metrics(Collector):
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._counts: defaultdict[tuple[str, ...], float] = defaultdict(int)
        self._domains: set[str] = set()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        deployment.observe_commit = Histogram(
            "votary_commit_seconds",
            "The time that one commit takes.",
            buckets=_COMMIT_BUCKETS_S,
            registry=self._registry,
        ).observe

    def include(self, collector: Collector) -> None:
        self._registry.register(collector)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def count(self, event: Event) -> None:
        if event.type == "reject":
            self._counts["rejects", _read_counted(event.body).cause] += 1
        elif event.type in ("decision", "review") and event.domain is not None:
            if len(self._domains) < MAX_DOMAINS:
                self._domains.add(event.domain)
            domain = event.domain if event.domain in self._domains else _OTHER_DOMAINS
            outcome = _read_counted(event.body)
            self._counts["outcomes", domain, event.type] += 1
            if outcome.spend is not None:
                self._counts["spend", domain] += outcome.spend
                self._counts["saved", domain] += outcome.saved or 0.0
            for vote in outcome.votes:
                self._counts["votes", domain, vote.status] += 1
            for reason in outcome.reasons:
                self._counts["review_reasons", domain, reason] += 1
            if outcome.fields and domain != _OTHER_DOMAINS:
                self._count_fields(domain, outcome.fields)

    def _count_fields(self, domain: str, fields: dict[str, _Field]) -> None:
        for name, each in fields.items():
            if each.tags:
                self._count_fields(f"{domain}.{name}", each.tags)
            else:
                self._counts["field_outcomes", f"{domain}.{name}", each.type] += 1

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Any] = {
            name: CounterMetricFamily(f"votary_{name}", text, labels=labels)
            for name, (text, labels) in _COUNTERS.items()
        }
        for gauges, names in (
            (_DOMAIN_GAUGES, ["domain"]),
            (_BUDGET_GAUGES, ["domain", "limit"]),
            (_MODEL_GAUGES, ["domain", "model"]),
        ):
            for name, text in gauges.items():
                families[name] = GaugeMetricFamily(f"votary_{name}", text, labels=names)
        deployment = self._deployment
        values = list(self._counts.items())
        with suppress(UnavailableError):  # `ready` then tells of the database
            values += self._gauges(deployment.clock.now())
        for (name, *labels), value in values:
            families[name].add_metric(labels, value)
        return [
            *families.values(),
            GaugeMetricFamily(
                "votary_lag_records", "Records not yet in the ledger.", deployment.lag
            ),
            GaugeMetricFamily("votary_ready", "1 if ready.", deployment.not_ready is None),
            GaugeMetricFamily("votary_learner", "1 if it is the learner.", deployment.is_learner),
            GaugeMetricFamily(
                "votary_clock_offset_seconds",
                "How far the service's time is ahead of the system clock.",
                deployment.clock.offset_s,
            ),
            *self._memory(),
        ]

    def _memory(self) -> Iterator[Metric]:
        """On Kafka the workers report these."""
        if (held := self._deployment.remembered_ids) is not None:
            limit = self._deployment.steward.rules.limits.remembered_ids
            yield GaugeMetricFamily("votary_remembered_ids", "Ids of closed tasks held.", held)
            yield GaugeMetricFamily("votary_remembered_ids_limit", "How many may be held.", limit)

    def _gauges(self, now: float) -> Iterator[tuple[tuple[str, ...], float]]:
        ledger, parts = self._deployment.ledger, domains_with_parts(self._deployment.steward)
        # Stray names must not crowd out a domain that decides, and so silence its alerts.
        domains = sorted(parts, key=lambda each: ledger.calibrations(each) is None)
        for domain in domains[:MAX_DOMAINS]:
            depth = ledger.queue.depth(domain)
            yield ("queue_depth", domain), depth.total
            yield ("queue_oldest_age_seconds", domain), now - (depth.oldest_at or now)
            for (name, *labels), value in self._standing(domain, now):
                if not parts[domain] or name in _OF_WHOLE_RECORDS:
                    yield (name, *labels), value
            for part in parts[domain]:
                yield from self._standing(part, now)

    def _standing(self, domain: str, now: float) -> Iterator[tuple[tuple[str, ...], float]]:
        ledger, learner = self._deployment.ledger, self._deployment.steward.learner
        max_error = learner.policy(domain).max_error
        audited = ledger.tallies.audited_error(domain, now - AUDIT_WINDOW_S, max_error)
        yield ("audited_decisions", domain), audited.audited
        if audited.rate is not None:
            yield ("audited_error", domain), audited.rate
            yield ("audited_target", domain), audited.target
        if (by_model := ledger.tallies.model_labels(domain, now - AUDIT_WINDOW_S)).labels:
            yield ("model_labels", domain), by_model.labels
        if by_model.checked:
            yield ("model_reviewer_error", domain), by_model.wrong / by_model.checked
        for budget in learner.budgets(domain):
            yield from _budget_gauges(domain, budget)
        if (live := ledger.calibrations(domain)) is not None:
            yield from _calibration_gauges(live, now)


def _budget_gauges(domain: str, budget: Budget) -> Iterator[tuple[tuple[str, ...], float]]:
    values = {
        "balance": budget.balance,
        "margin": budget.margin,
        "certified_threshold": budget.certified,
        "threshold": budget.threshold,
        "withheld": budget.withheld,
        "unchecked": budget.state == "unchecked",
    }
    limit = f"{budget.setting} {budget.answer or ''}".rstrip()
    for name, value in values.items():
        if value is not None:
            yield (f"budget_{name}", domain, limit), value


def _calibration_gauges(live: Calibrations, now: float) -> Iterator[tuple[tuple[str, ...], float]]:
    yield ("max_error", live.domain), live.policy.max_error
    yield ("stale_after_seconds", live.domain), live.policy.stale_after_s
    yield ("certified", live.domain), live.threshold is not None and live.threshold < 1
    if live.policy.asks_in_rounds:
        yield ("planned_rounds", live.domain), len(live.rounds)
    for model in live.models:
        yield ("calibration_age_seconds", live.domain, model.model), now - model.epoch
        yield ("model_drifted", live.domain, model.model), model.drifted
