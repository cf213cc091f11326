"""A task's story in words. The console and `votary explain` both tell it from here."""

from datetime import UTC, datetime
from typing import NamedTuple

from votary.consensus.claims import unsupported
from votary.consensus.statements import REASONS_IN_WORDS, shorten
from votary.ledger.story import Story
from votary.messages import Answer, Claim, Decision, Interval, Outcome

_LANES = {
    "review": "Waiting for a review",
    "audit": "Waiting for an audit",
    "second_opinion": "Waiting for a second opinion",
}


class Moment(NamedTuple):
    at: float
    title: str
    detail: str = ""


class Source(NamedTuple):
    """A claim with the agents that cited it and the records that were added about it."""

    claim: Claim
    agents: list[str]
    checks: list[Claim]
    in_doubt: bool


def spelt(answer: Answer | None) -> str:
    if answer is None:
        return ""
    return str(answer).lower() if isinstance(answer, bool) else str(answer)


def quoted(answer: Answer | None) -> str:
    return f"“{shorten(spelt(answer))}”"


def share(value: float) -> str:
    """Never rounds a doubt away to 100%, or a chance to 0%."""
    if 0.999 < value < 1:
        return ">99.9%"
    return "<0.1%" if 0 < value < 0.001 else f"{round(100 * value, 1):g}%"


def span(interval: Interval) -> str:
    return f"{share(interval.value)} ({share(interval.low)} to {share(interval.high)})"


def moment_in_utc(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"


def question_of(story: Story) -> str:
    asked = story.outcome or story.request
    return asked.question if asked else ""


def headline(story: Story) -> str:
    """Where the task stands now."""
    if story.blind:
        if story.waiting is None:
            return "No outcome yet"
        return "Waiting for an audit" if story.waiting.blind else _LANES[story.waiting.lane]
    answer = story.answer
    if answer is not None and answer.source != "unresolved":
        by = "the engine" if answer.source == "engine" else "a person"
        return f"{quoted(answer.answer)}, from {by}"
    if story.waiting is not None:
        return _LANES[story.waiting.lane]
    return "Unresolved" if answer is not None else "No outcome yet"


def learning_note(story: Story) -> str:
    if story.label is None:
        return ""
    counts = "counts toward" if story.label.in_bound else "stays out of"
    return (
        f"The label {quoted(story.label.truth)} teaches the learner and {counts} the error bound."
    )


def sources(story: Story) -> list[Source]:
    if story.outcome is None:
        return []
    claims = [*story.outcome.claims, *(each.verdict.claim for each in story.claim_verdicts)]
    in_doubt = unsupported(claims)
    return [
        Source(
            claim,
            [vote.agent for vote in story.outcome.votes if claim.id in vote.claims],
            [c for c in claims if c.verification and c.verification.checks == claim.id],
            claim in in_doubt,
        )
        for claim in story.outcome.claims
    ]


def timeline(story: Story) -> list[Moment]:
    moments = []
    asked = story.request or story.outcome
    if asked is not None and asked.asked_at is not None:
        panel = story.request.panel if story.request else ()
        moments.append(
            Moment(asked.asked_at, "Asked", f"Panel: {', '.join(panel)}" if panel else "")
        )
    if story.outcome is not None:
        moments.append(_closing(story.outcome))
    earlier: set[str | None] = set()
    for each in story.verdicts:
        verdict = each.verdict
        verb = "corrected to" if verdict.reviewer in earlier else "answered"
        earlier.add(verdict.reviewer)
        said = "“cannot be determined”" if verdict.answer is None else quoted(verdict.answer)
        how = "After a look at the votes." if verdict.saw_votes else "Blind."
        how = "From a complaint." if verdict.complaint else how
        title = f"{verdict.reviewer or 'A reviewer'} {verb} {said}"
        moments.append(Moment(each.at, title, f"{how} {verdict.note}".strip()))
    for checked in story.claim_verdicts:
        claim = checked.verdict.claim
        if (check := claim.verification) is not None:
            title = f"{check.by} checked {check.checks or 'a claim'} against {check.primary_source}"
            detail = f"Recorded as {claim.status}: {check.discrepancy or claim.text}"
            moments.append(Moment(checked.at, title, detail))
    for reject in story.rejects:
        sender = f" from {reject.agent}" if reject.agent else ""
        moments.append(
            Moment(reject.at, f"Rejected a record{sender}: {reject.cause}", reject.detail)
        )
    for answer in story.answers:
        said = "Unresolved" if answer.answer is None else f"Final answer {quoted(answer.answer)}"
        by = "" if answer.answer is None else f", source: {answer.source}"
        moments.append(Moment(answer.at, said, f"Revision {answer.revision}{by}."))
    return sorted(moments, key=lambda moment: moment.at)


def _closing(outcome: Outcome) -> Moment:
    details = [f"Confidence {span(outcome.confidence)}"]
    if outcome.threshold is not None:
        details[0] += f", threshold {share(outcome.threshold)}"
    if outcome.missing:
        details.append(f"No vote from {', '.join(outcome.missing)}")
    if outcome.audit.chosen:
        details.append(f"Chosen for audit, with a chance of {share(outcome.audit.probability)}")
    if isinstance(outcome, Decision):
        title = f"Decided {quoted(outcome.answer)}"
    else:
        title = f"Sent to review: {', and '.join(REASONS_IN_WORDS[r] for r in outcome.reasons)}"
    return Moment(outcome.closed_at, title, ". ".join(details) + ".")
