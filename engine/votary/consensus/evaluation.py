"""The gate alone, for one agent that judges another's output."""

from hashlib import sha256
from typing import Literal

from msgspec import Struct

from votary.consensus.case import HeldVote
from votary.consensus.gate import Gate, read_answer
from votary.messages import Calibrations, Policy, Vote, encode
from votary.messages.answers import normalise
from votary.messages.kinds import keys_for
from votary.messages.outcomes import Status

Directive = Literal["accept", "downweight", "review", "ignore"]


class Evaluation(Struct, frozen=True):
    """What a vote is worth, and what the domain's policy says to do with it.

    `effective_confidence` is the registered curve's reading, reduced if that curve is stale.
    """

    status: Status
    reason: str
    effective_confidence: float
    directive: Directive
    digest: str


def evaluate(vote: Vote, calibrations: Calibrations | None, now: float) -> Evaluation:
    if calibrations is None or calibrations.domain != vote.domain:
        calibrations = Calibrations(domain=vote.domain, version=0, policy=Policy(), models=())
    policy = calibrations.policy
    gate = Gate(policy, calibrations.models)
    options = {normalise(option) for option in policy.options}
    _, fault = read_answer(vote.answer, vote.reason, options, policy.kind, keys_for(policy))
    if policy.fields and vote.answer is not None:
        # A record is judged by its model's entry, which is that of its weakest field.
        fault = "" if isinstance(vote.answer, dict) else "its answer is not a record"
    held = HeldVote(gate.stamp_of(vote), vote.answer, vote.confidence)
    status, reason, share, interval, _ = gate.check(vote.agent, held, policy.panel, fault, now)

    effective = round(share * interval.value, 6) if interval else float(status == "verified")
    directives: dict[Status, Directive] = {
        "shadow": "ignore",
        "abstained": "ignore",
        "verified": "accept",
        "unknown": policy.on_unknown,
        "drifted": "review",
        "stale": policy.on_stale,
        "calibrated": "accept",
    }
    digest = sha256(encode((vote, status, effective, calibrations.version))).hexdigest()
    return Evaluation(status, reason, effective, directives[status], digest)
