"""What is recalled about one subject, in words that are no firmer than its trust."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from votary.consensus.claims import rank, unsupported
from votary.consensus.statements import level_for, shorten, with_sources, word
from votary.messages import Answer, Claim, Statement
from votary.messages.outcomes import Level
from votary_agents.memory.trust import Credence, How, Word, standing_of

_MAX_CLAIMS = 64
# A rival with this share of the leader's trust makes the choice between them a guess.
_TOO_CLOSE = 0.8
_VERBS: dict[How, str] = {
    "inferred": "inferred from",
    "seen": "seen in",
    "endorsed": "endorsed by",
    "corrected": "given by",
    "verified": "verified against",
}
_UNITS_S = (("year", 365 * 86400), ("day", 86400), ("hour", 3600), ("minute", 60))


class StoredFact(NamedTuple):
    """A claim, with the normalised answer that it backs and the source that it counts as."""

    answer: str
    origin: str
    spelling: Answer
    claim: Claim


@dataclass(frozen=True, kw_only=True)
class Recollection:
    """`answer` is None where the statement's level is `unknown`, so that nobody acts on it."""

    subject: str
    answer: Answer | None
    trust: float
    claims: tuple[Claim, ...]
    _doubt: str = field(repr=False)
    _spellings: tuple[Answer, ...] = field(default=(), repr=False)

    @property
    def statement(self) -> Statement:
        return self._worded(self.answer)

    def reworded(self, content: str) -> Statement:
        """The statement with other content, such as a language model's, in the same form."""
        return self._worded(None if self.answer is None else content)

    def _worded(self, content: Answer | None) -> Statement:
        in_doubt = unsupported(self.claims)
        contested = any(claim.status in ("disputed", "ambiguous") for claim in in_doubt)
        at_most: Level = "provisional" if contested else "direct"
        statement = word(content, self.trust, self._doubt, at_most=at_most)
        return statement if content is None else with_sources(statement, self.claims, in_doubt)


def recollect(
    subject: str,
    evidence: Sequence[Word],
    stored: Sequence[StoredFact],
    now: float,
    half_life_s: float,
) -> Recollection:
    standings = {
        answer: standing_of(answer, evidence, now, half_life_s)
        for answer in sorted({each.answer for each in stored})
    }
    best, *rivals = sorted(standings, key=lambda answer: -standings[answer].trust)
    standing = standings[best]
    # Origins are normalised, so show each as it was written.
    names = {each.origin: shorten(each.claim.source) for each in stored if each.claim.source}
    doubt = _doubt(standing, names, now)
    spellings = tuple(each.spelling for each in stored if each.answer == best)
    answer: Answer | None = spellings[0]
    if rivals and standings[rivals[0]].trust >= _TOO_CLOSE * standing.trust:
        answer, doubt = None, "the sources disagree, and none clearly prevails"
    elif level_for(standing.trust) == "unknown":
        answer = None
    claims = _claims(best, stored)
    return Recollection(
        subject=subject,
        answer=answer,
        trust=standing.trust,
        claims=claims,
        _doubt=doubt,
        _spellings=spellings,
    )


def _claims(best: str, stored: Sequence[StoredFact]) -> tuple[Claim, ...]:
    """Should there be too many for a vote, the checked records and the weakest ones stay."""
    ordered = sorted(
        stored,
        key=lambda each: (
            each.answer != best,
            not each.claim.verification,
            rank(each.claim.status),
        ),
    )
    return tuple(
        replace(each.claim, relied_on=each.answer == best) for each in ordered[:_MAX_CLAIMS]
    )


def _doubt(standing: Credence, names: dict[str, str], now: float) -> str:
    def name(evidence: Word) -> str:
        return names.get(evidence.origin) or shorten(evidence.origin) or "an unnamed source"

    if not standing.support:
        return "its sources have withdrawn it"
    strongest, *others = standing.support
    doubt = f"it was {_VERBS[strongest.how]} {name(strongest)} {_age(now - strongest.fresh_at)}"
    if standing.objections:
        return f"{doubt} and {name(standing.objections[0])} contradicts it"
    return doubt if others else f"{doubt} and nothing else confirms it"


def _age(seconds: float) -> str:
    for unit, size_s in _UNITS_S:
        if count := int(max(0, seconds) // size_s):
            return f"{count} {unit}{'s' if count > 1 else ''} ago"
    return "just now"
