"""How well confidences rank and match the answers that turned out right."""

from collections.abc import Sequence

import numpy as np


def aurc(confidences: Sequence[float], right: Sequence[bool]) -> float:
    """The mean error over all cut-offs, in percent. Tied cases share their errors evenly."""
    _, ties, sizes = np.unique(-np.array(confidences), return_inverse=True, return_counts=True)
    errors = np.repeat(np.bincount(ties, weights=~np.array(right)) / sizes, sizes)
    return float(100 * np.mean(np.cumsum(errors) / np.arange(1, len(errors) + 1)))


def calibration_error(confidences: Sequence[float], right: Sequence[bool]) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal mass."""
    gaps = (np.array(confidences) - np.array(right))[np.argsort(confidences, kind="stable")]
    return float(np.mean([abs(part.mean()) for part in np.array_split(gaps, 10)]))
