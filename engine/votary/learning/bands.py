"""An outcome's interval: how often labelled cases of similar score were right.

Labelled cases are cut into runs by held-out score, and each run gets the 90% Clopper-Pearson
interval of its share of right answers.

Clopper and Pearson (1934), "The use of confidence or fiducial limits illustrated in the case of
the binomial".
"""

import numpy as np
from scipy.special import betaincinv

from votary.learning.arrays import DECIMALS, Floats, Mask, cuts_between_runs, totals
from votary.messages.weights import Band

COVERAGE = 0.9
_LEAST_LABELS = 40
_MAX_BANDS = 24


def fit_bands(scores: Floats, wrong: Mask) -> tuple[Band, ...]:
    edges = cuts_between_runs(scores, max(_LEAST_LABELS, len(scores) // _MAX_BANDS))
    runs = np.searchsorted(edges, scores)
    misses = totals(runs, wrong, len(edges) + 1)
    hits = totals(runs, ~wrong, len(edges) + 1)
    tail = (1 - COVERAGE) / 2
    lows = np.where(hits > 0, betaincinv(np.maximum(hits, 1), misses + 1, tail), 0.0)
    highs = np.where(misses > 0, betaincinv(hits + 1, np.maximum(misses, 1), 1 - tail), 1.0)
    rows = zip([0.0, *edges.tolist()], lows.tolist(), highs.tolist(), strict=True)
    return tuple(
        Band(round(score, 7), round(low, DECIMALS), round(high, DECIMALS))
        for score, low, high in rows
    )
