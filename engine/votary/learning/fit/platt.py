"""A model's curve: Platt scaling on both the logit and the rank of its stated confidence.

    logit P(right) = a + b × logit(confidence) + c × rank + d × (rank² − 1)

Real confidences pile up at 0.999 and 1.0, or are not probabilities at all, so the logit alone is
not enough. The terms are standardised and fitted on quantile bins, with a Gaussian prior. The
interval is the 90% range of the Laplace approximation.

Platt (1999), "Probabilistic outputs for support vector machines".
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from votary.learning.arrays import DECIMALS, FOLDS, Floats, Ints, Mask, totals
from votary.messages.base import Interval
from votary.messages.calibration import Curve

MAX_BINS = 64
_CLIP = 1e-5
_LEAST_CHANCE = 0.0005
_Z_90 = 1.645
# Intercept, logit, rank, squared rank, and the shift for votes that state no confidence.
PENALTIES = np.array([0.7, 2.0, 2.0, 10.0, 2.0])


@dataclass(frozen=True)
class FittedCurve:
    """A curve, with each vote's chance by it and by the curve that never saw the vote's fold."""

    curve: Curve
    chances: Floats
    held_out_chances: Floats


def fit_curve(
    confidences: Floats,
    right: Mask,
    weights: Floats,
    folds: Ints,
    *,
    prior_accuracy: float,
    penalties: Floats = PENALTIES,
    max_bins: int = MAX_BINS,
) -> FittedCurve:
    """Fits one model. NaN is an unstated confidence. `weights` are each vote's worth in labels."""
    edges = _edges(confidences[~np.isnan(confidences)], max_bins)
    bins = _bins(edges, confidences)
    features = _features(confidences, bins, len(edges) + 1)
    size = len(features)

    cells = folds * size + bins
    seen = _without_each_fold(totals(cells, weights, FOLDS * size).reshape(FOLDS, size))
    hits = _without_each_fold(totals(cells, weights * right, FOLDS * size).reshape(FOLDS, size))
    parameters, hessian = _regress(features, seen, hits, float(logit(prior_accuracy)), penalties)

    logits = parameters @ features.T
    spread = _Z_90 * np.sqrt(np.einsum("bi,ij,bj->b", features, np.linalg.inv(hessian), features))
    chances = _chances(logits)
    whole = logits[FOLDS]
    rows = np.column_stack([chances[FOLDS], _chances(whole - spread), _chances(whole + spread)])
    intervals = [Interval(*row) for row in rows.tolist()]
    curve = Curve(edges=tuple(edges.tolist()), bins=tuple(intervals[:-1]), unstated=intervals[-1])
    return FittedCurve(curve, chances[FOLDS, bins], chances[folds, bins])


def apply_curve(curve: Curve, confidences: Floats) -> FittedCurve:
    """Reads a curve that was fitted on other labels."""
    values = np.array([interval.value for interval in (*curve.bins, curve.unstated)])
    chances = values[_bins(np.array(curve.edges), confidences)]
    return FittedCurve(curve, chances, chances)


def _edges(stated: Floats, max_bins: int) -> Floats:
    values, counts = np.unique(stated, return_counts=True)
    last = np.arange(len(values) - 1)
    if len(values) > max_bins:
        quantiles = np.arange(1, max_bins) * len(stated) / max_bins
        middles = np.cumsum(counts) - counts / 2
        last = np.unique(np.searchsorted(middles, quantiles).clip(1, len(values) - 1)) - 1
    return np.unique(np.round((values[last] + values[last + 1]) / 2, 9))


def _bins(edges: Floats, confidences: Floats) -> Ints:
    stated = np.searchsorted(edges, confidences, side="right")
    return np.where(np.isnan(confidences), len(edges) + 1, stated)


def _features(confidences: Floats, bins: Ints, size: int) -> Floats:
    """A row for each of `size` bins, and a last one for unstated confidence."""
    stated = bins < size
    features = np.zeros((size + 1, len(PENALTIES)))
    features[:, 0] = 1.0
    if stated.any():
        counts = np.bincount(bins[stated], minlength=size)
        shares = counts / counts.sum()
        logits = logit(confidences[stated].clip(_CLIP, 1 - _CLIP))
        mean_logits = totals(bins[stated], logits, size) / np.maximum(counts, 1)
        centred = mean_logits - shares @ mean_logits
        ranks = (np.cumsum(shares) - shares / 2 - 0.5) * np.sqrt(12)
        features[:size, 1] = (centred / (np.sqrt(shares @ centred**2) + 1e-6)).clip(-5, 5)
        features[:size, 2] = ranks
        features[:size, 3] = ranks**2 - shares @ ranks**2
        features[size, 4] = 1.0
    return features


def _without_each_fold(per_fold: Floats) -> Floats:
    """A row for each fold with the sum of the other folds, then a row with the sum of all."""
    whole = per_fold.sum(axis=0)
    return np.vstack([whole - per_fold, whole])


def _regress(
    features: Floats, seen: Floats, hits: Floats, centre: float, penalties: Floats
) -> tuple[Floats, Floats]:
    """Newton's method on all rows at once. Returns their parameters and the last row's Hessian."""
    prior = np.zeros(len(PENALTIES))
    prior[0] = centre
    parameters = np.zeros((len(seen), len(prior)))
    parameters[:, 0] = logit((hits.sum(axis=1) + 1) / (seen.sum(axis=1) + 2))
    for _ in range(40):
        chances = expit(parameters @ features.T)
        gradients = (seen * chances - hits) @ features + penalties * (parameters - prior)
        curvature = seen * chances * (1 - chances)
        hessians = (features.T * curvature[:, None, :]) @ features + np.diag(penalties)
        steps = np.linalg.solve(hessians, gradients[..., None])[..., 0]
        longest = np.abs(steps).max(axis=1, keepdims=True)
        parameters -= steps / np.maximum(longest, 1.0)
        if longest.max() < 1e-3:
            break
    return parameters, hessians[-1]


def _chances(logits: Floats) -> Floats:
    chances: Floats = expit(logits).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE).round(DECIMALS)
    return chances
