"""Each model's registered calibration: its epoch, its earlier hashes, and when it needs labels."""

from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from votary.consensus.curves import register
from votary.learning.fit.refit import VALIDATION_LABELS, Measured
from votary.learning.schedule import NEVER
from votary.messages import Calibration, Policy, RecalibrationRequest
from votary.messages.base import MAX_PANEL
from votary.messages.calibration import SupersededCurve
from votary.messages.policy import DAY_S

SUPERSEDED_S = DAY_S
WARNING_S = 2 * DAY_S
_MAX_SUPERSEDED = 64
_MAX_TOTAL_SUPERSEDED = 1200
# A model that has long stopped voting is forgotten after this many freshness windows.
_WINDOWS_REMEMBERED = 8
_UNWARNED, _EXPIRING, _STALE = range(3)


class Registry(Struct):
    """`fresh` has the times of each model's latest labelled answers since its epoch."""

    calibrations: dict[str, Calibration] = {}
    fresh: dict[str, list[float]] = {}
    warnings: dict[str, int] = {}

    def count_label(self, model: str, at: float, policy: Policy) -> bool:
        """Returns whether this label completes a validation that somebody is waiting for."""
        known = self.calibrations.get(model)
        if known is not None and at <= known.epoch and not known.drifted:
            return False
        if model not in self.fresh and len(self.fresh) >= 2 * MAX_PANEL:
            del self.fresh[next(iter(self.fresh))]
        times = self.fresh.setdefault(model, [])
        times.append(at)
        del times[:-VALIDATION_LABELS]
        is_awaited = (
            known is None
            or known.drifted
            or model in self.warnings
            or at >= known.epoch + policy.stale_after_s
        )
        return is_awaited and self.can_revalidate(model, at, policy)

    def drop_unused_labels(self, now: float, policy: Policy) -> None:
        """Labels that a refit could not use must not ask for another one at once."""
        self.fresh = {
            model: times
            for model, times in self.fresh.items()
            if not self.can_revalidate(model, now, policy)
        }

    def update(
        self, domain: str, measured: Mapping[str, Measured], policy: Policy, now: float
    ) -> None:
        """Registers new curves. The epoch moves only on enough fresh labels."""
        for model, each in measured.items():
            old = self.calibrations.get(model)
            if old is None or old.drifted or self.can_revalidate(model, now, policy):
                epoch = min(max(self.fresh.pop(model, [now])), now)
                self.warnings.pop(model, None)
            else:
                epoch = old.epoch
            new = register(domain, model, each.curve, each.profile, epoch, each.labels)
            self.supersede(replace(new, needs_confidence=each.needs_confidence), len(measured), now)

        oldest = now - _WINDOWS_REMEMBERED * policy.stale_after_s
        kept = sorted(
            (c for c in self.calibrations.values() if c.model in measured or c.epoch > oldest),
            key=lambda c: (c.model not in measured, -c.epoch),
        )
        self.calibrations = {c.model: c for c in sorted(kept[:MAX_PANEL], key=lambda c: c.model)}
        self.warnings = {m: level for m, level in self.warnings.items() if m in self.calibrations}

    def supersede(self, new: Calibration, models: int, now: float) -> None:
        """Votes may cite the earlier one for a while. The more `models`, the fewer are kept."""
        old = self.calibrations.get(new.model)
        earlier = list(old.superseded) if old else []
        if old is not None and old.hash != new.hash:
            until = now + SUPERSEDED_S
            earlier.append(
                SupersededCurve(hash=old.hash, epoch=old.epoch, profile=old.profile, until=until)
            )
        citable = [curve for curve in earlier if curve.until > now and curve.hash != new.hash]
        limit = min(_MAX_SUPERSEDED, max(_MAX_TOTAL_SUPERSEDED // models, 2))
        self.calibrations[new.model] = replace(new, superseded=tuple(citable[-limit:]))

    def mark_drifted(self, model: str) -> None:
        self.calibrations[model] = replace(self.calibrations[model], drifted=True)
        self.fresh.pop(model, None)

    def can_revalidate(self, model: str, now: float, policy: Policy) -> bool:
        return self._fresh_labels(model, now, policy) >= VALIDATION_LABELS

    def warning_due(self, model: str, policy: Policy) -> float:
        known = self.calibrations.get(model)
        level = self.warnings.get(model, _UNWARNED)
        if known is None or known.drifted or level == _STALE:
            return NEVER
        notice_s = min(WARNING_S, policy.stale_after_s * 2 / 7) if level == _UNWARNED else 0.0
        return known.epoch + policy.stale_after_s - notice_s

    def warn(
        self, domain: str, models: Iterable[str], policy: Policy, now: float
    ) -> list[RecalibrationRequest]:
        requests = []
        for model in models:
            if now < self.warning_due(model, policy):
                continue
            left_s = self.calibrations[model].epoch + policy.stale_after_s - now
            self.warnings[model] = _EXPIRING if left_s > 0 else _STALE
            needed = max(VALIDATION_LABELS - self._fresh_labels(model, now, policy), 1)
            state = f"goes stale in {left_s / 3600:.3g} hours" if left_s > 0 else "is stale"
            requests.append(
                RecalibrationRequest(
                    domain=domain,
                    model=model,
                    reason="expiring" if left_s > 0 else "stale",
                    detail=f"its curve {state}; {needed} more labels will revalidate it",
                    labels_needed=needed,
                    at=now,
                )
            )
        return requests

    def _fresh_labels(self, model: str, now: float, policy: Policy) -> int:
        oldest = now - policy.stale_after_s
        return sum(at > oldest for at in self.fresh.get(model, ()))
