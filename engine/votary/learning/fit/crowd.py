"""What a crowd's labels say about a worker before any label of its own does.

Workers' accuracies are taken to follow a beta distribution around the crowd's, and the slopes of
their accuracy on their confidence a normal one around zero. The width of each is averaged over a
grid by the likelihood of all the workers' records. So workers are told apart, and their
confidences believed, only as far as the labels show a reason to.

Efron and Morris (1975), "Data analysis using Stein's estimator and its generalizations".
"""

import numpy as np
from scipy.special import betaln, softmax

from votary.learning.arrays import Floats, totals
from votary.learning.fit.platt import PENALTIES
from votary.learning.table import CaseTable

# How many of a worker's own labels the prior may be worth.
_STRENGTHS = np.geomspace(2, 2000, 31)[:, None]


def crowd_penalties(table: CaseTable, votes: Floats, cases: Floats, accuracy: float) -> Floats:
    """The penalties for each worker's curve, given the weights of all votes and of all cases."""
    workers, variance = table.vote_models, accuracy * (1 - accuracy)

    def per_worker(values: Floats) -> Floats:
        return totals(workers, values, len(table.models))

    # Unequal weights carry less evidence than their sum (Kish's effective sample size).
    worth = per_worker(votes) / np.maximum(per_worker(votes * cases[table.vote_cases]), 1e-9)
    labels = votes * worth[workers]
    seen, hits = per_worker(labels), per_worker(labels * table.vote_right)
    right, wrong = _STRENGTHS * accuracy, _STRENGTHS * (1 - accuracy)
    level = _likeliest(betaln(right + hits, wrong + seen - hits) - betaln(right, wrong))

    stated = labels * ~np.isnan(table.vote_confidences)
    said, count = np.nan_to_num(table.vote_confidences), np.maximum(per_worker(stated), 1e-9)
    said -= (per_worker(stated * said) / count)[workers]
    said /= np.sqrt(per_worker(stated * said**2) / count)[workers] + 1e-6
    scores, sizes = per_worker(stated * said * table.vote_right), per_worker(stated * said**2)
    slope = _likeliest(
        (scores**2 / variance / (sizes + _STRENGTHS) - np.log1p(sizes / _STRENGTHS)) / 2
    )
    # The logit and the rank each carry half of a slope's variance.
    penalties: Floats = np.maximum(PENALTIES, variance * np.array([level, *[2 * slope] * 3, 0.0]))
    return penalties


def _likeliest(log_likelihoods: Floats) -> float:
    """The posterior's geometric mean, from a row for each strength and a column for each worker."""
    return float(np.exp(softmax(log_likelihoods.sum(axis=1)) @ np.log(_STRENGTHS[:, 0])))
