"""Whether a domain is deciding and, if it is not, why. Its latest outcomes have the last word, as
a certified threshold decides nothing while a curve is stale or a model is unknown.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, takewhile
from typing import Literal, NamedTuple

from votary.consensus.gate import NO_CONFIDENCE
from votary.consensus.statements import REASONS_IN_WORDS
from votary.ledger.alarms import Alarm
from votary.ledger.cases import LATEST_TASKS
from votary.messages import Outcome
from votary.messages.outcomes import Reason
from votary.messages.weights import Weights
from votary.service.console.pages import Page

_FAULTS_IN_A_ROW = 5
# Any domain has some of these, so they say nothing until all the latest tasks have them.
_DOUBTS = {"low_confidence", "tie", "conflict", "unverified"}

EngineState = Literal[
    "Suspended", "Not deciding", "Recovering", "Learning", "Partly deciding", "Deciding"
]
Tone = Literal["bad", "warn", "info", "good"]
_TONES: dict[EngineState, Tone] = {
    "Suspended": "bad",
    "Not deciding": "bad",
    "Recovering": "warn",
    "Learning": "warn",
    "Partly deciding": "warn",
    "Deciding": "good",
}


class Condition(NamedTuple):
    """`obstacle` is why a domain with enough labels sends its tasks to people all the same.

    A domain of records has the conditions of its `parts`.
    """

    domain: str
    state: EngineState
    obstacle: Reason | Literal["budget"] | None = None
    alarm: Alarm | None = None
    parts: "tuple[Condition, ...]" = ()

    @property
    def worst(self) -> EngineState:
        return min((each.state for each in self.parts or (self,)), key=list(_TONES).index)

    @property
    def tone(self) -> Tone:
        return _TONES[self.worst]

    @property
    def obstacle_in_words(self) -> str:
        if self.obstacle == "budget":
            return "the error budget is spent"
        if self.obstacle == "not_certified":
            return "no labels certify a threshold for tasks like them"
        return REASONS_IN_WORDS[self.obstacle] if self.obstacle else ""


class Stranger(NamedTuple):
    """A model whose votes cite no curve that Votary knows."""

    model: str
    tasks: int
    reason: str


def conditions(page: Page) -> list[Condition]:
    """Those in trouble come first."""
    found = [condition_of(page, domain) for domain in page.domains]
    return sorted(found, key=lambda each: list(_TONES).index(each.worst))


def condition_of(page: Page, domain: str) -> Condition:
    if parts := tuple(condition_of(page, part) for part in page.domains.get(domain, ())):
        whole = Condition(domain, "Partly deciding", parts=parts)
        is_mixed = whole.worst != "Deciding" and any(each.state == "Deciding" for each in parts)
        return whole if is_mixed else whole._replace(state=whole.worst)
    weights = page.deployment.steward.learner.weights(domain)
    if weights is None or not weights.fits or weights.fits[0].threshold is None:
        alarms = page.ledger.alarms.of(domain)
        alarm = next((a for a in alarms if a.is_suspension and a.ended_at is None), None)
        if weights is not None and weights.suspended:
            return Condition(domain, "Suspended", alarm=alarm)
        return Condition(domain, "Recovering" if alarm else "Learning", alarm=alarm)
    if weights.budgets and weights.budgets[0].state == "stopped":
        return Condition(domain, "Not deciding", "budget")
    obstacle = _obstacle(page, weights)
    return Condition(domain, "Not deciding" if obstacle else "Deciding", obstacle)


def _obstacle(page: Page, weights: Weights) -> Reason | None:
    regulars = weights.regulars or tuple(weights.fits[0].models)
    if weights.policy.on_stale == "review" and stale_models(weights, page.now) & set(regulars):
        return "stale"
    reviews, has_decided = [], False
    for outcome in page.latest_outcomes(weights.domain):
        has_decided = not outcome.reasons
        if has_decided or _is_outdated(outcome, weights):
            break
        reviews.append(outcome.reasons)
    faults = list(takewhile(bool, ([r for r in each if r not in _DOUBTS] for each in reviews)))
    is_all_there_is = len(faults) == len(reviews) and not has_decided
    if faults and (len(faults) >= _FAULTS_IN_A_ROW or is_all_there_is):
        return Counter(chain(*faults)).most_common(1)[0][0]
    if len(reviews) == LATEST_TASKS:
        return Counter(chain(*reviews)).most_common(1)[0][0]
    return None


def _is_outdated(review: Outcome, weights: Weights) -> bool:
    """Whether a later version has brought what the case lacked."""
    if review.weights_version >= weights.version:
        return False
    unknown = {vote.model for vote in review.votes if vote.status == "unknown"}
    if unknown:
        silent = {vote.model for vote in review.votes if vote.reason == NO_CONFIDENCE}
        known = (c for c in weights.calibrations if not (c.needs_confidence and c.model in silent))
        return unknown <= {each.model for each in known}
    return not {"not_certified", "drifted", "stale"}.isdisjoint(review.reasons)


def stale_models(weights: Weights, now: float) -> set[str]:
    oldest = now - weights.policy.stale_after_s
    return {each.model for each in weights.calibrations if each.epoch <= oldest}


def strangers(latest: Sequence[Outcome]) -> list[Stranger]:
    """Those whose newest vote is unknown. `latest` has the newest outcome first."""
    newest = {vote.model: vote for outcome in reversed(latest) for vote in outcome.votes}
    tasks = Counter(
        model
        for outcome in latest
        for model in {vote.model for vote in outcome.votes if vote.status == "unknown"}
    )
    return [
        Stranger(model, count, newest[model].reason)
        for model, count in tasks.most_common()
        if newest[model].status == "unknown"
    ]
