"""The gate alone, with the wall clock as its default time."""

from time import time

from votary.consensus.evaluation import Evaluation, evaluate
from votary.messages import Calibrations, Vote


def evaluate_vote(
    vote: Vote, calibrations: Calibrations | None, *, now: float | None = None
) -> Evaluation:
    """Check a vote against its domain's registered calibrations, as the engine would.

    `calibrations` comes from `Engine.calibrations` or `Client.calibrations`.
    """
    return evaluate(vote, calibrations, time() if now is None else now)
