"""Fits for the whole panel and for its likely absences, each with its threshold.

Zeroing an absent model's vote miscalibrates the rest, so each likely absence gets weights of its
own, certified on past cases with that model's votes hidden. That covers an outage. The whole
panel's threshold is certified on the cases as the fold would route them, and no other threshold
is lower. That covers everyday refusals, which fall on harder cases than an outage does.
"""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from votary.consensus.fusion import cautious, nearest_fit
from votary.learning.arrays import Floats, Ints, Mask
from votary.learning.certify.bands import fit_bands
from votary.learning.certify.bound import Certificate, Evidence
from votary.learning.fit.attendance import WINDOW, Attendance
from votary.learning.fit.design import Design, Scored
from votary.learning.table import CaseTable
from votary.messages.weights import Fit

_MAX_SINGLE_ABSENCES = 16
_MAX_JOINT_ABSENCES = 3
# Over all absences, so that a version fits in one record however large the panel is.
_MAX_TOTAL_WEIGHTS = 1000
_LIKELY_SHARE = 0.02
_LEAST_LABELS_FOR_ABSENCES = 45
_LABELS_PER_ABSENCE = 2500
_ENOUGH_RECENT = 200
# A newcomer gets its weight once the panel automates nearly as much with it as without it.
_NEWCOMER_ALLOWANCE = 0.05


@dataclass(frozen=True)
class Panel:
    """`labels` counts those from times when all the present models were there."""

    regulars: tuple[str, ...]
    fits: tuple[Fit, ...]
    certificate: Certificate
    labels: int


class PanelFitter:
    def __init__(
        self,
        table: CaseTable,
        design: Design,
        attendance: Attendance,
        voiced: Mask,
        max_error: float,
    ) -> None:
        """`voiced` says whether each case has a weighted vote from each model."""
        self._table, self._design, self._attendance = table, design, attendance
        self._voiced, self._max_error = voiced, max_error
        self._everyone: Mask = voiced.any(axis=0) & ~attendance.gone

    def fit(self) -> tuple[Panel, Evidence]:
        table = self._table
        models, whole = self._choose_models()
        regular = models & self._attendance.regular
        patterns, pattern_of = _distinct_rows(regular & ~self._voiced)
        absences = self._likely_absences(whole.fit, regular, patterns, pattern_of)

        # Routing depends on the whole fit's influences alone, so it can come before the others.
        outlines = [whole.fit, *(replace(whole.fit, absent=self._names(a)) for a in absences)]
        absent_sets = [frozenset(self._names(pattern)) for pattern in patterns]
        routes = np.array([nearest_fit(outlines, absent)[0] for absent in absent_sets])[pattern_of]
        sampled = table.lots < 2**32 * _LABELS_PER_ABSENCE / max(table.labelled.sum(), 1)

        final, held_out, wrong = whole.final.copy(), whole.held_out.copy(), whole.wrong.copy()
        fits = [whole.fit]
        for place, absent in enumerate(absences, start=1):
            cases, routed = sampled & self._attended(models & ~absent), routes == place
            scored = self._design.fit(
                models & ~absent, cases & table.labelled, cases | routed, whole.parameters
            )
            evidence = self._evidence(scored.final, scored.held_out, scored.wrong, cases)
            threshold = evidence.certify(self._max_error).threshold
            bands = fit_bands(evidence.held_out, evidence.wrong)
            names = self._names(absent)
            fits.append(replace(scored.fit, absent=names, threshold=threshold, bands=bands))
            final[routed], held_out[routed] = scored.final[routed], scored.held_out[routed]
            wrong[routed] = scored.wrong[routed]

        attended = self._attended(models)
        bands = fit_bands(held_out[attended & table.in_bound], wrong[attended & table.in_bound])
        fits[0] = replace(whole.fit, threshold=0.0, bands=bands)
        least = np.array([_least_score(fits, absent) for absent in absent_sets])[pattern_of]
        evidence = self._evidence(
            final * (final >= least), held_out * (held_out >= least), wrong, attended
        )
        certificate = evidence.certify(self._max_error)
        usual = np.bincount(routes[-WINDOW:]).argmax()
        fits = [
            replace(fit, threshold=_at_least(fit.threshold, certificate.threshold))
            if place != usual or not place or certificate.threshold is not None
            else fit
            for place, fit in enumerate(fits)
        ]
        labels = int(np.sum(table.labelled & self._attended(self._everyone)))
        return Panel(self._names(regular), tuple(fits), certificate, labels), evidence

    def _choose_models(self) -> tuple[Mask, Scored]:
        """Everyone who is still here, unless newcomers have too few labels to certify with."""
        labelled, everyone = self._table.labelled, self._everyone
        veterans = everyone & (self._attendance.away[labelled].mean(axis=0) < 0.5)
        with_all = self._fit_whole(everyone)
        if not veterans.any() or np.array_equal(veterans, everyone):
            return everyone, with_all
        without = self._fit_whole(veterans)
        gain = self._automated(with_all, everyone) - self._automated(without, veterans)
        return (everyone, with_all) if gain >= -_NEWCOMER_ALLOWANCE else (veterans, without)

    def _fit_whole(self, models: Mask) -> Scored:
        train = self._attended(models) & self._table.labelled
        return self._design.fit(models, train, np.ones(self._table.size, dtype=bool))

    def _automated(self, scored: Scored, models: Mask) -> float:
        cases = self._attended(models)
        evidence = self._evidence(scored.final, scored.held_out, scored.wrong, cases)
        return evidence.certify(self._max_error).automated

    def _likely_absences(
        self, whole: Fit, regular: Mask, patterns: Mask, pattern_of: Ints
    ) -> list[Mask]:
        if len(whole.models) < 2 or self._table.labelled.sum() < _LEAST_LABELS_FOR_ABSENCES:
            return []
        names = self._table.models
        ranked = sorted(np.flatnonzero(regular), key=lambda m: -whole.models[names[m]].influence)
        singles = [np.arange(len(names)) == model for model in ranked[:_MAX_SINGLE_ABSENCES]]
        latest = pattern_of[-10 * WINDOW :]
        counts = np.bincount(latest, minlength=len(patterns))
        joint = [
            patterns[place]
            for place in np.argsort(-counts, kind="stable")
            if counts[place] >= max(_LIKELY_SHARE * len(latest), 3)
            and 1 < patterns[place].sum() < len(whole.models)
        ]
        return (singles + joint[:_MAX_JOINT_ABSENCES])[: _MAX_TOTAL_WEIGHTS // len(whole.models)]

    def _attended(self, models: Mask) -> Mask:
        """The cases from times when none of these models was away."""
        return np.asarray(~self._attendance.away[:, models].any(axis=1))

    def _evidence(self, final: Floats, held_out: Floats, wrong: Mask, cases: Mask) -> Evidence:
        table = self._table
        labelled, population = cases & table.in_bound, cases & table.population
        recent = cases & table.recent
        return Evidence(
            held_out[labelled],
            wrong[labelled],
            held_out[population],
            final[population],
            final[recent if recent.sum() >= _ENOUGH_RECENT else population],
        )

    def _names(self, models: Mask) -> tuple[str, ...]:
        return tuple(self._table.models[model] for model in np.flatnonzero(models).tolist())


def _distinct_rows(rows: Mask) -> tuple[Mask, Ints]:
    """The distinct rows, and which of them each row is."""
    packed = np.ascontiguousarray(np.packbits(rows, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], inverse


def _least_score(fits: list[Fit], absent: frozenset[str]) -> float:
    """Below this, a case with these absences goes to review whatever the panel's threshold."""
    place, lacking = nearest_fit(fits, absent)
    threshold = cautious(fits[place].threshold, lacking)
    return np.inf if threshold is None else threshold


def _at_least(threshold: float | None, floor: float | None) -> float | None:
    return None if threshold is None or floor is None else max(threshold, floor)
