"""What the ledger stores of people's work: verdicts, labels, and the lanes that cases wait in."""

from typing import Literal

from msgspec import Struct

from votary.messages import Answer, Verdict

Lane = Literal["second_opinion", "review", "audit"]


class TimedVerdict(Struct, frozen=True):
    at: float
    verdict: Verdict


class Label(Struct, frozen=True):
    """What the learner is told about a task, and whether it counts toward the error bound.

    It `is_disputed` while a second opinion may be near.
    """

    truth: Answer
    in_bound: bool
    is_disputed: bool = False
