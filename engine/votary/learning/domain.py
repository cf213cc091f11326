"""One domain's learning: what it takes in, what an alarm does, and what it publishes.

After an alarm the domain is suspended, and all its cases so far are void. Every case then goes to
review, and the first refit on those labels brings the drifted models back. Decisions resume when
later labels alone certify a threshold.
"""

from collections.abc import Mapping, Sequence

import structlog
from msgspec import Struct, field
from msgspec.structs import replace

from votary.learning.casebook import Casebook
from votary.learning.certify.bound import fewest_labels
from votary.learning.drift.monitor import Monitor, joint_chances
from votary.learning.fit.refit import VALIDATION_LABELS, Refit
from votary.learning.job import FitJob, Fitted
from votary.learning.kept import (
    KeptCase,
    Route,
    case_from_history,
    case_from_outcome,
    key_of,
    models_answering,
    option_keys,
)
from votary.learning.registry import Registry
from votary.learning.roster import Roster
from votary.learning.schedule import CORRECTION, NEVER, Schedule
from votary.learning.traffic import Traffic
from votary.learning.versions import Versions
from votary.messages import (
    Answer,
    Decision,
    History,
    Outcome,
    Policy,
    PolicyChange,
    RecalibrationRequest,
    Vote,
)
from votary.messages.weights import Weights

log = structlog.get_logger()

Output = Weights | RecalibrationRequest

LABELS_AFTER_ALARM = 60
_LABELS_TO_JUDGE_BY = 100
_LABELS_TO_REPLACE_ADOPTED = 500


class Domain(Struct):
    """`now` is the time of the latest input that came with one."""

    versions: Versions
    warn_at: float = NEVER
    now: float = 0.0
    history_at: float | None = None
    options_version: int = 0
    is_crowd: bool = False
    alarms: dict[str, str] = {}
    casebook: Casebook = field(default_factory=Casebook)
    registry: Registry = field(default_factory=Registry)
    monitor: Monitor = field(default_factory=Monitor)
    roster: Roster = field(default_factory=Roster)
    traffic: Traffic = field(default_factory=Traffic)
    schedule: Schedule = field(default_factory=Schedule)

    @property
    def policy(self) -> Policy:
        return self.versions.draft.policy

    @property
    def next_due(self) -> float:
        return min(self.schedule.due, self.warn_at, self.now if self.versions.is_due else NEVER)

    @property
    def is_behind(self) -> bool:
        """Whether something that came in is not yet published."""
        return self.schedule.is_waiting or self.versions.is_due

    def set_policy(self, change: PolicyChange, now: float) -> None:
        old, new = self.policy, change.policy
        self.now, version = now, self.versions.draft.policy_version + 1
        if (old.panel, old.trial) != (new.panel, new.trial):
            self.roster.shadows = {}
        if old.stale_after_s != new.stale_after_s:
            self.registry.warnings = {}
        self.versions.revise(policy=new, policy_version=version)
        self.versions.include(change.id)
        if old.options and option_keys(old.options) != option_keys(new.options):
            self.options_version, self.monitor = version, Monitor()
            self._void_certificate(hold=0)
        self.schedule.ask(now)

    def add_history(self, history: History, now: float) -> None:
        self.now, casebook = now, self.casebook
        at = now if self.history_at is None else self.history_at
        for past in history.cases:
            case = case_from_history(past, self.policy, at, casebook.next_sequence())
            casebook.add_labelled(past.task, case, self.policy.max_error)
            for model in models_answering(case):
                self.registry.count_label(model, now, self.policy)
        self.history_at = at if history.more else None
        self.schedule.pending += len(history.cases)
        if not history.more:
            self.versions.include(history.id)
            self.schedule.ask(now)

    def observe(self, outcome: Outcome) -> bool:
        """Returns whether `next_due` may have moved."""
        casebook, at = self.casebook, outcome.closed_at
        self.traffic.count(at)
        if outcome.policy_version < self.options_version or at < (casebook.void_until or 0):
            return False
        case = case_from_outcome(outcome, casebook.next_sequence())
        casebook.add_recent(outcome.task, case)
        if alarms := self.monitor.test_habits(case, self.versions.voiced):
            self._sound(alarms)
        if not self.roster.note(outcome):
            return bool(alarms)
        published = self.versions.published
        if self.roster.call_roll(published) and not self.schedule.hold:
            self.schedule.ask(self.now)
        if published and self.traffic.has_outgrown(published.audit_rate, self.policy):
            self.versions.is_due = True
        return True

    def label(
        self,
        outcome: Outcome,
        truth: Answer | None,
        in_bound: bool,
        now: float,
        late_votes: Sequence[Vote],
    ) -> None:
        self.now, casebook, task = now, self.casebook, outcome.task
        if outcome.policy_version < self.options_version or casebook.is_void(
            task, outcome.closed_at
        ):
            return
        old, seen = casebook.labelled.get(task), casebook.recent.get(task)
        if truth is None:
            if casebook.labelled.pop(task, None) is not None:
                self.schedule.count(len(casebook.labelled), now, worth=CORRECTION)
            return
        if seen is None or late_votes:
            known = seen or old
            seen = case_from_outcome(outcome, known.sequence if known else 0, late_votes)
        case = replace(seen, truth=key_of(truth), in_bound=in_bound)
        if case == old:
            return
        casebook.add_labelled(task, case, self.policy.max_error)
        worth = CORRECTION if old is not None and old.truth != case.truth else 1
        self.schedule.count(len(casebook.labelled), now, worth=worth)
        if not in_bound:
            return

        counted = models_answering(old) if old is not None and old.in_bound else {}
        for model in models_answering(case):
            is_ready = model not in counted and self.registry.count_label(
                model, case.at, self.policy
            )
            if is_ready and not self._is_gathering:
                self.schedule.ask(now)
        if not counted:
            self._test(outcome, case)

    def needs_fit(self, now: float, force: bool) -> bool:
        has_labels = bool(self.casebook.labelled) and not self._is_gathering
        return has_labels and self._is_refit_due(now, force)

    def job(self) -> FitJob:
        return FitJob(
            self.versions.draft.domain,
            self.policy,
            self.casebook,
            self.roster,
            self.registry.calibrations,
            self.schedule.pending,
        )

    def step(self, now: float, force: bool, fitted: Fitted | None) -> list[Output]:
        """`fitted` is the result of `job`, if the domain `needs_fit`."""
        self.now, registry, policy = now, self.registry, self.policy
        if fitted is not None or self._is_refit_due(now, force):
            name, labels = self.versions.draft.domain, self.casebook.fair_labels
            self._apply(fitted or Fitted(name, labels, self.schedule.pending), now)
        outputs: list[Output] = []
        if self.versions.is_due:
            weights = self.versions.publish(
                calibrations=tuple(registry.calibrations.values()),
                void_until=self.casebook.void_until,
                audit_rate=self.traffic.audit_rate(policy),
            )
            outputs.append(weights)
        outputs += [
            RecalibrationRequest(
                domain=self.versions.draft.domain,
                model=model,
                reason="drifted",
                detail=detail,
                labels_needed=LABELS_AFTER_ALARM
                if self.versions.draft.suspended
                else VALIDATION_LABELS,
                at=now,
            )
            for model, detail in self.alarms.items()
        ]
        self.alarms = {}
        outputs += registry.warn(self.versions.draft.domain, self.versions.voiced, policy, now)
        self._plan_warnings()
        return outputs

    def adopt(self, weights: Weights) -> None:
        if (weights.void_until or 0) > (self.casebook.void_until or 0):
            self.casebook.void(weights.void_until)
        self.registry.calibrations = {each.model: each for each in weights.calibrations}
        if self.versions.adopt(weights):
            self.schedule.ask(self.now)
        elif len(self.casebook.labelled) < weights.labels / 2:
            # Its labels are lost. It stands until there are enough to do better than a cold start.
            hold = min(weights.labels, _LABELS_TO_REPLACE_ADOPTED)
            self.schedule.restart(len(self.casebook.labelled), hold=hold)
        self._plan_warnings()

    @property
    def _is_gathering(self) -> bool:
        return self.versions.draft.suspended and len(self.casebook.labelled) < LABELS_AFTER_ALARM

    def _is_refit_due(self, now: float, force: bool) -> bool:
        registry, policy = self.registry, self.policy
        is_renewable = now >= self.warn_at and any(
            now >= registry.warning_due(model, policy)
            and registry.can_revalidate(model, now, policy)
            for model in self.versions.voiced
        )
        return now >= self.schedule.due or is_renewable or (force and self.schedule.is_waiting)

    def _apply(self, fitted: Fitted, now: float) -> None:
        if fitted.failure:
            log.error("refit_failed", domain=fitted.domain, cause=fitted.failure)
        came_since = self.schedule.pending - fitted.pending
        if (result := fitted.refit) is not None:
            self.registry.update(fitted.domain, result.measured, self.policy, now)
            self.roster.gone, self.is_crowd = result.gone, result.is_crowd
        if not self._is_gathering and not came_since:
            self.registry.drop_unused_labels(now, self.policy)
        self._certify(result, fitted.labels)
        if came_since:
            self.schedule.count(len(self.casebook.labelled), now, worth=came_since)

    def _certify(self, result: Refit | None, labels: int) -> None:
        if result is None or (panel := result.panel) is None:
            hold = LABELS_AFTER_ALARM if self._is_gathering else 0
            needed = max(max(fewest_labels(self.policy.max_error), hold) - labels, 1)
            self.versions.uncertify(labels, needed)
            self.schedule.restart(len(self.casebook.labelled), hold=hold)
            return
        needed = panel.certificate.labels_needed
        self.versions.revise(
            space=result.space,
            regulars=panel.regulars,
            fits=panel.fits,
            suspended=False,
            labels=labels,
            labels_needed=needed,
        )
        self.monitor.expect(result.habits, self.versions.voiced)
        self.schedule.restart(panel.labels, needed)

    def _test(self, outcome: Outcome, case: KeptCase) -> None:
        """The tests that need a label. The fit that they judge has not seen it."""
        known, voiced = self.registry.calibrations, self.versions.voiced
        alarms = {}
        if self.versions.draft.labels >= _LABELS_TO_JUDGE_BY or self.versions.draft.suspended:
            results = joint_chances(outcome, case, self.versions.fusion, voiced, known)
            alarms = self.monitor.test_answers(
                results, max(self.versions.draft.labels, _LABELS_TO_JUDGE_BY)
            )
        if isinstance(outcome, Decision) and case.route == Route.DECISION and outcome.audit.chosen:
            is_wrong = key_of(outcome.answer) != case.truth
            if self.monitor.test_audit(is_wrong, self.policy.max_error):
                detail = "audited decisions are wrong more often than the error target allows"
                suspects = [model for model in voiced if model in known]
                return self._sound(dict.fromkeys(suspects, detail) | alarms, everyone=True)
        return self._sound(alarms) if alarms else None

    def _sound(self, alarms: Mapping[str, str], *, everyone: bool = False) -> None:
        is_minor = (
            self.is_crowd
            and not everyone
            and alarms.keys().isdisjoint(self.versions.draft.regulars)
        )
        for model, detail in alarms.items():
            self.monitor.dismiss(model)
            if model in self.registry.calibrations:
                self.alarms[model] = detail
                self.registry.mark_drifted(model)
            if is_minor:
                self.casebook.forget_votes(model)
        self.versions.revise()  # which overtakes any fit that is under way
        if is_minor:
            # One of a crowd: the others' evidence still stands.
            self.schedule.ask(self.now)
        elif not self.versions.draft.suspended:
            self.versions.revise(suspended=True)
            self._void_certificate(hold=LABELS_AFTER_ALARM)

    def _void_certificate(self, hold: int) -> None:
        self.casebook.void(self.casebook.latest_at)
        self.monitor.audits, self.roster.gone = 0.0, ()
        self.registry.fresh = {}
        self.schedule.restart(0, hold=hold)
        self.versions.uncertify(0, max(fewest_labels(self.policy.max_error), hold))

    def _plan_warnings(self) -> None:
        due = (self.registry.warning_due(model, self.policy) for model in self.versions.voiced)
        self.warn_at = min(due, default=NEVER)
