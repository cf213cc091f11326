"""How far a remembered answer can be trusted, from the evidence about its subject.

    trust = (1 − Π (1 − strength × freshness)) × Π (1 − 0.6 × strength)
                 sources for it                  sources against it

Each source speaks once, with its latest word. Support fades with age and objections do not, so
neither time nor a contradiction can raise the score. The score is a ranking, not a probability:
the engine calibrates it like any other stated confidence.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import Literal

How = Literal["inferred", "seen", "endorsed", "corrected", "verified", "denied"]

_STRENGTH: dict[How, float] = {
    "inferred": 0.4,
    "seen": 0.7,
    "denied": 0.7,
    "endorsed": 0.9,
    "corrected": 0.9,
    "verified": 0.9,
}
_OBJECTION_SHARE = 0.6
# These settle a dispute: they answer every earlier objection, and put each rival answer below the
# lowest band, however many sources gave it.
_SETTLING = ("corrected", "verified")
_LEFT_AFTER_SETTLING = 0.15


@dataclass(frozen=True, slots=True)
class Word:
    """One source's word about one answer. Repeats move `order` and `heard_at`, and add nothing."""

    answer: str
    origin: str
    how: How
    fresh_at: float
    heard_at: float
    order: int

    @property
    def strength(self) -> float:
        return _STRENGTH[self.how]

    @property
    def when(self) -> tuple[float, int]:
        return self.heard_at, self.order


@dataclass(frozen=True, slots=True)
class Credence:
    """An answer's score, with the evidence that counts for and against it, strongest first."""

    trust: float
    support: list[Word]
    objections: list[Word]


def standing_of(answer: str, evidence: Iterable[Word], now: float, half_life_s: float) -> Credence:
    def voice(each: Word) -> float:
        faded: float = 0.5 ** (max(0.0, now - each.fresh_at) / half_life_s)
        return each.strength * faded

    sides: dict[str, tuple[list[Word], list[Word]]] = {}
    settled = (-1.0, 0)
    for each in evidence:
        if each.answer == answer and each.how != "denied":
            sides.setdefault(each.origin, ([], []))[0].append(each)
            if each.how in _SETTLING:
                settled = max(settled, each.when)
        elif each.answer == answer or each.how != "denied":
            sides.setdefault(each.origin, ([], []))[1].append(each)

    support, objections = [], []
    for pro, contra in sides.values():
        last_contra = max((each.when for each in contra), default=(-1.0, 0))
        if current := [each for each in pro if each.when > last_contra]:
            support.append(max(current, key=voice))
        elif unanswered := [each for each in contra if each.when > settled]:
            objections.append(min(unanswered, key=_left_after))
    support.sort(key=voice, reverse=True)
    objections.sort(key=_left_after)
    trust = (1 - prod(1 - voice(each) for each in support)) * prod(map(_left_after, objections))
    return Credence(trust, support, objections)


def _left_after(objection: Word) -> float:
    if objection.how in _SETTLING:
        return _LEFT_AFTER_SETTLING
    return 1 - _OBJECTION_SHARE * objection.strength
