"""What two common rules would make of the same votes. None sends the case to a person."""

from collections.abc import Sequence
from functools import cache
from math import exp, log

from votary.messages import Answer, Vote, WeighedVote
from votary.messages.base import one_number

_SUREST = 0.999


def majority(votes: Sequence[WeighedVote | Vote]) -> Answer | None:
    """The answer with most votes, unless there is a tie."""
    counts: dict[Answer | None, int] = {}
    for vote in votes:
        if not isinstance(vote.answer, dict):
            counts[vote.answer] = counts.get(vote.answer, 0) + 1
    most = max(counts.values(), default=0)
    leaders = [answer for answer, count in counts.items() if count == most]
    return leaders[0] if len(leaders) == 1 else None


def stated_confidence(
    votes: Sequence[WeighedVote | Vote], options: int, max_error: float
) -> Answer | None:
    """Take each confidence as an honest, independent chance, and hold the same error target."""
    scores: dict[Answer | None, float] = {}
    for vote in votes:
        if not isinstance(vote.answer, dict):
            odds = _log_odds(one_number(vote.confidence), options)
            scores[vote.answer] = scores.get(vote.answer, 0.0) + odds
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    top = max(0.0, scores[best])
    total = (options - len(scores)) * exp(-top) + sum(exp(each - top) for each in scores.values())
    return best if exp(scores[best] - top) >= (1 - max_error) * total else None


@cache
def _log_odds(confidence: float | None, options: int) -> float:
    chance = min(_SUREST, max(1 - _SUREST, 1 / options if confidence is None else confidence))
    return log(chance / (1 - chance) * (options - 1))
