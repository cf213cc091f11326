"""The audit rate that keeps within `audits_per_day`, going by the last day's traffic."""

from msgspec import Struct

from votary.messages import Policy

_HOUR_S = 3600.0
_HOURS = 24
# A rate within this factor of the published one is not worth a new version.
_TOLERANCE = 1.15


class Traffic(Struct):
    """Outcomes in each of the last hours, by the hour's number."""

    counts: dict[int, int] = {}
    first_at: float | None = None
    latest_at: float = 0.0

    def count(self, at: float, outcomes: int = 1) -> None:
        self.latest_at = max(at, self.latest_at)
        hour = int(self.latest_at // _HOUR_S)
        if hour not in self.counts:
            self.counts = {h: count for h, count in self.counts.items() if h >= hour - _HOURS}
            self.counts[hour] = 0
            if self.first_at is None:
                self.first_at = at
        self.counts[hour] += outcomes

    def audit_rate(self, policy: Policy, doubted: float = 0.0) -> float:
        """Audits shrink doubt, so they are worth as much work as it causes, if that is allowed."""
        raised = min(round(policy.audit_rate + doubted, 6), policy.max_audit_rate or 0.0)
        rate = max(policy.audit_rate, raised)
        if policy.audits_per_day == 0:
            return 0.0
        if policy.audits_per_day is None or self.first_at is None:
            return rate
        start = max(self.first_at, (self.latest_at // _HOUR_S - _HOURS) * _HOUR_S)
        hours = max((self.latest_at - start) / _HOUR_S, 1.0)
        tasks_per_day = sum(self.counts.values()) * _HOURS / hours
        return min(rate, float(f"{policy.audits_per_day / tasks_per_day:.3g}"))

    def has_outgrown(self, rate: float, policy: Policy, doubted: float) -> bool:
        wanted = self.audit_rate(policy, doubted)
        is_close = rate / _TOLERANCE <= wanted <= rate * _TOLERANCE
        return not is_close or wanted == policy.audit_rate != rate
