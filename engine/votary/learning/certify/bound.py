"""The threshold: the lowest score above which the error is under the target, at 90% confidence.

The 90% bound is `error_curve`'s. It trusts a smooth shape, so a plain count of the errors must
agree, at 60% confidence. Labels are densest among hard cases, so the count is post-stratified: each
run of labelled cases, in score order, stands for all the cases in its range. With those weights w:

    errors = Σ w × wrong / u      trials = Σ w / u      u = Σ w² q / Σ w q
    bound  = the 60% point of Beta(errors + 1, trials − errors)

q is a case's expected error, so u is the typical weight of an error. With equal weights this is
the Clopper-Pearson bound.

Holt and Smith (1979), "Post stratification"; Korn and Graubard (1998), "Confidence intervals for
proportions with small expected number of positive counts estimated from survey data".
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from votary.learning.arrays import Floats, Mask, cuts_between_runs, totals
from votary.learning.certify.error_curve import upper_errors

CONFIDENCE = 0.9
_COUNT_CONFIDENCE = 0.6
_RUN_SIZE = 20
_MAX_CUTS = 400
_GROWTH = np.geomspace(1.05, 4, 20)
# Keeps u honest where the fit claims that errors are almost impossible.
_LEAST_EXPECTED_ERROR = 0.005


@dataclass(frozen=True)
class Certificate:
    """A threshold, with the share of cases that reach it and their estimated error."""

    threshold: float | None
    automated: float = 0.0
    error: float = 0.0
    labels_needed: int = 0


def fewest_labels(max_error: float) -> int:
    """How many labels certify a target if none of them shows an error."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-max(max_error, 1e-12)))


@dataclass(frozen=True)
class Evidence:
    """Scores of labelled cases, and of a fair sample of all cases (the population).

    Held-out scores come from fits that never saw the case's fold. `final` has the population's
    scores under the fit to be published, and `recent` those of its latest cases.
    """

    held_out: Floats
    wrong: Mask
    population: Floats
    final: Floats
    recent: Floats

    def certify(self, max_error: float) -> Certificate:
        labels = len(self.held_out)
        if not labels or not len(self.population):
            return Certificate(None, labels_needed=fewest_labels(max_error))
        # However much room the target leaves, an answer that is likelier wrong is not decided.
        floor = min(0.5, 1 - max_error)
        cuts, errors, trials = self._tally(floor)
        passing = np.flatnonzero(
            (_belief(errors, trials, max_error) >= _COUNT_CONFIDENCE)
            & (trials.round(6) >= fewest_labels(max_error))
        )
        if len(passing):
            bounds = upper_errors(
                self.held_out, self.wrong, self.population, cuts[passing], max_error, CONFIDENCE
            )
            passing = passing[bounds <= max_error]
        if len(passing):
            lowest = passing[-1]
            threshold = self._final_threshold(cuts[lowest], floor, max_error)
            if threshold is not None:
                automated = float(np.mean(self.final >= threshold))
                return Certificate(threshold, automated, float(errors[lowest] / trials[lowest]))
        return Certificate(None, labels_needed=_labels_needed(errors, trials, labels, max_error))

    def weights(self) -> Floats:
        """How many of the population's cases each labelled case stands for."""
        edges = cuts_between_runs(self.held_out, max(_RUN_SIZE, len(self.held_out) // 100))
        strata = np.searchsorted(edges, self.held_out)
        sizes = np.bincount(np.searchsorted(edges, self.population), minlength=len(edges) + 1)
        weights: Floats = (np.maximum(sizes, 0.5) / np.bincount(strata))[strata]
        return weights

    def _tally(self, floor: float) -> tuple[Floats, Floats, Floats]:
        """Falling cuts, with the effective errors and trials at or above each."""
        negated, ties = np.unique(-self.held_out, return_inverse=True)
        weights = self.weights()
        expected = weights * (1 - self.held_out + _LEAST_EXPECTED_ERROR)
        count = int(np.searchsorted(negated, -floor))
        kept = np.unique(np.linspace(0, count - 1, min(count, _MAX_CUTS)).astype(np.intp))

        def above(values: Floats) -> Floats:
            return np.cumsum(totals(ties, values, len(negated)))[kept]

        unit = above(weights * expected) / above(expected)
        return -negated[kept], above(weights * self.wrong) / unit, above(weights) / unit

    def _final_threshold(self, cut: float, floor: float, max_error: float) -> float | None:
        """Admits no larger a share than was certified, and one that expects to meet the target.

        Cross-fitting spreads a tied score over several values, and the cut may fall among them.
        Matching shares keeps such a tie out unless all of it was certified.
        """
        negated, counts = np.unique(-self.final, return_counts=True)
        allowed = (np.cumsum(counts) <= np.sum(self.population >= cut)) & (-negated > floor)
        thresholds = -negated[allowed]
        recent = np.sort(-self.recent)
        reached = np.searchsorted(recent, -thresholds, side="right")
        expected_errors = np.append(0.0, np.cumsum(1 + recent))[reached]
        meeting = thresholds[expected_errors <= max_error * reached]
        return float(meeting[-1]) if len(meeting) else None


def _belief(errors: Floats, trials: Floats, max_error: float) -> Floats:
    """The confidence with which these counts put the error under the target."""
    return np.asarray(betainc(errors + 1, np.maximum(trials - errors, 1e-9), max_error), np.float64)


def _labels_needed(errors: Floats, trials: Floats, labels: int, max_error: float) -> int:
    """How many more labels would certify some cut, if errors went on at the rate seen so far."""
    least = fewest_labels(max_error) - labels
    # A run without errors is partly luck, so the new labels are expected to bring a few.
    rates = (errors + 0.5) / (trials + 2 / max_error)
    hopeful = np.flatnonzero(rates < max_error)
    hopeful = hopeful[:: len(hopeful) // 32 + 1]
    errors, trials, rates = errors[hopeful], trials[hopeful], rates[hopeful]
    for growth in _GROWTH:
        more = trials * (growth - 1)
        if np.any(_belief(errors + more * rates, trials + more, max_error) >= CONFIDENCE):
            break
    # Further than the last growth, the errors seen so far predict nothing.
    return max(least, math.ceil(labels * (growth - 1)))
