"""Weights that undo the labels' lean toward hard cases, for curves, profiles and priors.

A labelled case counts for one over its chance of being labelled: for a decision, the audit rate
times the share of audits that are answered; for a review, the share of reviews that are.

Horvitz and Thompson (1952), "A generalization of sampling without replacement from a finite
universe".
"""

import numpy as np

from votary.learning.arrays import Floats
from votary.learning.kept import Route
from votary.learning.table import CaseTable

# A biased label has no say beside fair ones, yet serves a model that has no others.
_LAST_RESORT = 1e-4
_EXPECTED_AUDITS = 10


def inclusion_weights(table: CaseTable) -> Floats:
    """A weight for each case; zero if it has no label."""
    audit_rates = np.array([case.audit_rate for case in table.cases])
    reviews = table.routes == Route.REVIEW
    decisions = ~reviews & (table.routes != Route.HISTORY)
    answered = table.fair & table.recent
    review_chance = (np.sum(answered & reviews) + 1) / (np.sum(table.recent & reviews) + 1)
    audits_due = audit_rates[table.recent & decisions].sum()
    audit_chance = (np.sum(answered & decisions) + 1) / (audits_due + 1)

    weights = np.where(table.labelled, _LAST_RESORT, 0.0)
    weights[table.fair & (table.routes == Route.HISTORY)] = 1.0
    live = table.fair & (reviews | decisions)
    unaudited = np.sum(table.recent & decisions) > 10 * _EXPECTED_AUDITS and not any(
        live & decisions
    )
    if live.any() and not unaudited:
        chances = np.where(reviews, review_chance, audit_rates * audit_chance)[live].clip(1e-3, 1)
        # Live labels weigh what they are worth as a sample, so they do not drown the history.
        weights[live] = np.sum(1 / chances) / np.sum(1 / chances**2) / chances
    return weights
