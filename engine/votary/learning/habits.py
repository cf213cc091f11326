"""How each model usually behaves, in ways that can be seen without labels."""

import numpy as np
from msgspec import Struct

from votary.learning.arrays import Mask, totals
from votary.learning.cases import UNSTATED
from votary.learning.table import Table

_LEAST_VOTES = 100


class Habits(Struct, array_like=True, frozen=True, gc=False):
    """Counts over `votes` in which the model was heard, `answers` of them with an answer.

    `below` and `above` count answers with a confidence on either side of `median`. Of `contests`,
    the answers beside those of other models, `dissents` had fewer than half of them on their side.
    """

    median: float
    votes: int
    answers: int
    below: int
    above: int
    contests: int
    dissents: int


def measure_habits(table: Table, voiced: Mask) -> dict[str, Habits]:
    """`voiced` marks the answers that have weight. Copies of a model count once."""
    sampled = table.population[table.vote_cases]
    cells = table.vote_cases * len(table.models) + table.vote_models
    firsts = np.zeros(len(cells), dtype=bool)
    firsts[np.unique(cells, return_index=True)[1]] = True
    answers = voiced & sampled & firsts
    heard = table.vote_heard & sampled & firsts & (voiced | ~table.vote_answered)

    cases, candidates = table.vote_cases[answers], table.vote_candidates[answers]
    others = np.bincount(cases)[cases] - 1
    dissent = 2 * (np.bincount(candidates)[candidates] - 1) < others
    models, size = table.vote_models[answers], len(table.models)
    stated = np.nan_to_num(table.vote_confidences[answers], nan=UNSTATED)
    votes = np.bincount(table.vote_models[heard], minlength=size)
    contests, dissents = totals(models, others > 0, size), totals(models, dissent, size)

    habits = {}
    for place in np.flatnonzero(np.bincount(models, minlength=size) >= _LEAST_VOTES).tolist():
        own = np.sort(stated[models == place])
        median = float(own[len(own) // 2])
        habits[table.models[place]] = Habits(
            median,
            int(votes[place]),
            len(own),
            int(np.sum(own < median)),
            int(np.sum(own > median)),
            int(contests[place]),
            int(dissents[place]),
        )
    return habits
