"""From weighted votes to the chance that the leading answer is right: a softmax over answers."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from math import exp, log
from operator import add
from typing import NamedTuple

from votary.messages import Interval
from votary.messages.weights import Fit, Weights

# Scores that differ by less than this many logits are a tie.
TIE_MARGIN = 0.05
# Scores shrink by this factor for a pattern of absent models that has no fit of its own.
_CAUTION = 0.75
_HIGHEST_CHANCE = 0.999999

# A vote with weight: its model, its normalised answer, its log-odds and its share of full weight.
Ballot = tuple[str, str, float, float]


class Tally(NamedTuple):
    """`answer` is the best that somebody gave; `outscored` if an answer nobody gave beats it."""

    answer: str
    confidence: Interval
    threshold: float | None
    tied: bool
    outscored: bool
    weights: list[float]


class Fusion:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._places = {option: place for place, option in enumerate(weights.options)}
        self._regulars = frozenset(weights.regulars)
        self._fits = {
            frozenset(fit.absent): (fit, [band.score for band in fit.bands]) for fit in weights.fits
        }

    def tally(self, ballots: Sequence[Ballot], options: Collection[str]) -> Tally | None:
        """Weigh ballots in the order given. `options` is empty if the task declares none.

        Returns None if there is nothing to weigh, or nothing to weigh it with.
        """
        if not ballots or frozenset() not in self._fits:
            return None
        copies: dict[str, int] = {}
        for ballot in ballots:
            copies[ballot[0]] = copies.get(ballot[0], 0) + 1
        fit, band_starts, caution = self._fit_for(self._regulars.difference(copies))
        threshold = fit.threshold
        if caution < 1 and threshold is not None:
            threshold = max(threshold, 1 - self._weights.policy.max_error)

        places = self._places
        if places and options and places.keys() != set(options):
            places, threshold = {}, None
        rivals = log(max(len(places or options) - 1, 1))
        class_scores = list(fit.priors) if places else []
        scores: dict[str, float] = {}
        weights = []
        for model, answer, odds, share in ballots:
            weight = 0.0
            if (terms := fit.models.get(model)) is not None:
                share /= copies[model]
                weight = share * (terms.slope * (odds + rivals) + terms.offset)
                if terms.confusion and answer in places:
                    row = terms.confusion[places[answer]]
                    scaled = row if share == 1 else [share * term for term in row]
                    class_scores = list(map(add, class_scores, scaled))
            scores[answer] = scores.get(answer, 0.0) + weight
            weights.append(weight)

        unvoted = [0.0] * (len(options) - len(scores)) if not places else []
        for option, score in zip(places, class_scores, strict=True):
            if option in scores:
                scores[option] += score
            else:
                unvoted.append(score)
        if not options and fit.none_score is not None:
            unvoted.append(fit.none_score)

        answer = max(scores, key=scores.__getitem__)
        best = scores.pop(answer)
        others = [*scores.values(), *unvoted]
        top = max([best, *others])
        total = exp(caution * (best - top))
        chance = total / (total + sum([exp(caution * (score - top)) for score in others]))
        value = min(round(chance, 6), _HIGHEST_CHANCE)
        low, high = 0.0, 1.0
        if band_starts:
            band = fit.bands[max(bisect_right(band_starts, value) - 1, 0)]
            low, high = min(band.low, value), max(band.high, value)
        tied = bool(scores) and best - max(scores.values()) < TIE_MARGIN
        return Tally(answer, Interval(value, low, high), threshold, tied, top > best, weights)

    def _fit_for(self, absent: frozenset[str]) -> tuple[Fit, list[float], float]:
        if absent in self._fits:
            return *self._fits[absent], 1.0
        nearest = max((pattern for pattern in self._fits if pattern <= absent), key=len)
        return *self._fits[nearest], _CAUTION
