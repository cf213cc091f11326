"""How well confidences rank and match the answers that turned out right."""

from collections.abc import Sequence

import numpy as np

from votary.messages import Interval


def aurc(confidences: Sequence[float], right: Sequence[bool]) -> float:
    """The mean error over all cut-offs, in percent. Tied cases share their errors evenly."""
    _, ties, sizes = np.unique(-np.array(confidences), return_inverse=True, return_counts=True)
    errors = np.repeat(np.bincount(ties, weights=~np.array(right)) / sizes, sizes)
    return float(100 * np.mean(np.cumsum(errors) / np.arange(1, len(errors) + 1)))


def calibration_error(confidences: Sequence[float], right: Sequence[bool]) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal mass."""
    gaps = (np.array(confidences) - np.array(right))[np.argsort(confidences, kind="stable")]
    return float(np.mean([abs(part.mean()) for part in np.array_split(gaps, 10)]))


def interval_coverage(intervals: Sequence[Interval], right: Sequence[bool]) -> float:
    """The share of intervals that hold the accuracy of the tenth of cases nearest in confidence.

    That accuracy is itself a sample, so this somewhat understates the coverage.
    """
    values, lows, highs = np.array([(each.value, each.low, each.high) for each in intervals]).T
    ranked = np.sort(values)
    hits = np.append(0, np.cumsum(np.array(right)[np.argsort(values, kind="stable")]))
    firsts, ends = np.searchsorted(ranked, values), np.searchsorted(ranked, values, side="right")
    reach = np.maximum(len(values) // 10 - (ends - firsts), 0) // 2
    firsts, ends = np.maximum(firsts - reach, 0), np.minimum(ends + reach, len(values))
    accuracies = (hits[ends] - hits[firsts]) / (ends - firsts)
    return float(np.mean((lows <= accuracies) & (accuracies <= highs)))
