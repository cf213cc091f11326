"""Each domain's drift alarms and its recoveries from them, which the learner does not keep."""

from msgspec import Struct

from votary.ledger.database import Database
from votary.messages import Calibrations, RecalibrationRequest
from votary.messages.calibration import AUDIT_ALARM

ALARMS_KEPT = 50


class Alarm(Struct):
    """`audits` is what the audits showed, if they raised it, and `models` what each model's own
    tests did. One model of a crowd can drift without a suspension.
    """

    at: float
    is_suspension: bool
    audits: str = ""
    models: dict[str, str] = {}
    ended_at: float | None = None


class Alarms:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, domain: str) -> list[Alarm]:
        """Oldest first."""
        return self._database.get(f"alarms/{domain}", list[Alarm]) or []

    def note_drift(self, request: RecalibrationRequest, live: Calibrations | None) -> None:
        """One alarm comes as a request for each model, all of the same time."""
        alarms = self.of(request.domain)
        if not alarms or alarms[-1].at < request.at:
            alarms.append(Alarm(request.at, is_suspension=live is None or live.threshold is None))
        if request.detail.startswith(AUDIT_ALARM):
            alarms[-1].audits = request.detail
        else:
            alarms[-1].models[request.model] = request.detail
        self._database.put(f"alarms/{request.domain}", alarms[-ALARMS_KEPT:])

    def note_version(self, live: Calibrations, now: float) -> None:
        alarms, drifted = self.of(live.domain), {m.model for m in live.models if m.drifted}
        ended = [
            each
            for each in alarms
            if each.ended_at is None
            and live.threshold is not None
            and (each.is_suspension or drifted.isdisjoint(each.models))
        ]
        for each in ended:
            each.ended_at = max(now, each.at)
        if ended:
            self._database.put(f"alarms/{live.domain}", alarms)
