"""Whether the tasks to decide look like the labelled ones, as the error target assumes.

Each model's habits need no labels, so they are compared between the two with a z-test. A difference
is reported only if it is both far beyond chance and large enough to matter.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from votary.messages import PastVote, Vote
from votary.messages.answers import normalise
from votary.messages.base import one_number

# Hundreds of habits may be tested at once, so the bar is high: 1 in 150,000 by chance.
_LEAST_Z = 4.5
_LEAST_STANDARD_DEVIATIONS = 0.25
_FEWEST_VOTES = 30

Votes = Sequence[PastVote | Vote]


@dataclass(frozen=True)
class Shift:
    model: str
    habit: str
    labelled: float
    unlabelled: float
    size: float


def shifts(labelled: Sequence[Votes], unlabelled: Sequence[Votes]) -> list[Shift]:
    """Takes the votes of each task. The largest shift comes first."""
    answers = Counter(_key(vote) for votes in (*labelled, *unlabelled) for vote in votes)
    commonest = [key for key, _ in answers.most_common(3) if key]
    before, after = _habits(labelled, commonest), _habits(unlabelled, commonest)
    found = []
    for name in sorted(before.keys() & after.keys()):
        old, new = np.array(before[name]), np.array(after[name])
        spread = float(np.concatenate([old, new]).std())
        if min(len(old), len(new)) < _FEWEST_VOTES or spread < 1e-9:
            continue
        size = abs(float(old.mean() - new.mean())) / spread
        if size > max(_LEAST_STANDARD_DEVIATIONS, _LEAST_Z * sqrt(1 / len(old) + 1 / len(new))):
            found.append(Shift(*name, float(old.mean()), float(new.mean()), size))
    return sorted(found, key=lambda shift: -shift.size)


def _habits(tasks: Iterable[Votes], commonest: Sequence[str]) -> dict[tuple[str, str], list[float]]:
    habits: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for votes in tasks:
        # Copies of a model are not independent evidence, so one speaks for all.
        by_model = {vote.model: vote for vote in votes}
        given = Counter(filter(None, map(_key, by_model.values())))
        others = given.total() - 1
        for model, vote in by_model.items():
            key = _key(vote)
            habits[model, "abstains"].append(not key)
            if not key:
                continue
            for answer in commonest:
                habits[model, f"answers {answer[:40]!r}"].append(key == answer)
            habits[model, "gives a confidence"].append(vote.confidence is not None)
            if (stated := one_number(vote.confidence)) is not None:
                habits[model, "stated confidence"].append(stated)
            if others:
                habits[model, "agrees with the others"].append((given[key] - 1) / others)
    return habits


def _key(vote: PastVote | Vote) -> str:
    return "" if vote.answer is None else normalise(vote.answer)
