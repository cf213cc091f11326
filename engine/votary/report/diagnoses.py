"""Faults in the labelled tasks themselves, which more labels would not mend."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import sqrt

from votary.messages import LabelledCase
from votary.report.document import share
from votary.report.keys import key_in

_FEWEST_TASKS = 20
_RARE_AGREEMENT = 0.15
_SORTED_DEVIATIONS = 4


def on_disagreement(cases: Sequence[LabelledCase]) -> str:
    """Empty unless the models hardly ever give the same answer."""
    contested = agreed = 0
    for case in cases:
        said = {(v.model, key_in(case, v.answer)) for v in case.votes if v.answer is not None}
        if len({model for model, _ in said}) > 1:
            contested += 1
            agreed += len({key for _, key in said}) < len(said)
    if contested < _FEWEST_TASKS or agreed > _RARE_AGREEMENT * contested:
        return ""
    return (
        f"The models hardly ever agree: two gave the same answer on {share(agreed, contested)} of"
        " the labelled tasks, so more labels will not help. Answers must match but for case and"
        " spacing. Ask for a short form, such as a name or a number, or give the tasks options."
    )


def on_order(cases: Sequence[LabelledCase]) -> str:
    """Empty unless neighbours share a truth far more often than chance has it."""
    truths = [key_in(case, case.truth) for case in cases]
    pairs = len(truths) - 1
    chance = sum((count / len(truths)) ** 2 for count in Counter(truths).values())
    changes, expected = sum(one != other for one, other in pairwise(truths)), pairs * (1 - chance)
    if changes >= min(expected / 2, expected - _SORTED_DEVIATIONS * sqrt(expected * chance)):
        return ""
    return (
        "The likely cause is the file's order: it is sorted by answer, so the history is unlike the"
        " tasks that follow. Shuffle the tasks, unless they really come that way."
    )
