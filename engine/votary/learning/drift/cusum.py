"""A one-sided CUSUM test for events that have become likelier than expected.

    S ← max(0, S + log(P(what happened | odds × e^(slack + shift)) / P(… | odds × e^slack)))

`slack`, in logits, is the change that is tolerated, and `shift` the further change that the test
finds fastest. An alarm is S at or over a limit h; within the slack, at least e^h observations pass
between false alarms on average.

Page (1954), "Continuous inspection schemes"; Steiner, Cook, Farewell and Treasure (2000),
"Monitoring surgical performance using risk-adjusted cumulative sum charts".
"""

from math import exp, log


def advance(
    statistic: float, events: int, trials: int, chance: float, *, slack: float, shift: float
) -> float:
    """The statistic after `events` in `trials`, each of which had the given chance.

    >>> round(advance(0.0, 1, 1, 0.05, slack=0.0, shift=1.0), 2)
    0.92
    """
    tolerated = 1 - chance + chance * exp(slack)
    shifted = 1 - chance + chance * exp(slack + shift)
    return max(0.0, statistic + events * shift - trials * log(shifted / tolerated))
