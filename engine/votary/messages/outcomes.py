"""What the engine says: one outcome per task, audit requests and rejects."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType, field

from votary.messages.base import FORMAT_VERSION, Answer, Interval, Kind, Message, Part
from votary.messages.claims import Claim
from votary.messages.context import Metadata
from votary.messages.votes import Vote

Status = Literal["shadow", "abstained", "verified", "unknown", "drifted", "stale", "calibrated"]
Reason = Literal[
    "unknown",
    "stale",
    "drifted",
    "low_confidence",
    "tie",
    "no_quorum",
    "not_certified",
    "unverified",
    "conflict",
]
Level = Literal["direct", "qualified", "provisional", "unknown"]
Cause = Literal[
    "malformed",
    "too_large",
    "unauthorized",
    "wrong_partition",
    "wrong_domain",
    "late",
    "conflicting",
    "over_limit",
    "internal_error",
]


class WeighedVote(Part, frozen=True, omit_defaults=True):
    """A vote as the gate saw it. The interval is the registered curve's, not the agent's word.

    `reason` explains any status other than `calibrated`. Where the policy has prices, a vote that
    was asked for has its `round`, from 1, and its `cost`.
    """

    agent: str
    model: str
    answer: Answer | None
    status: Status
    weight: float
    confidence: float | None
    confidence_interval: Interval | None
    calibration_curve_hash: str | None
    reason: str = ""
    rationale: str = ""
    claims: tuple[str, ...] = ()
    round: int = 0
    cost: float | None = None


class Statement(Part, frozen=True):
    """The outcome in words that are no firmer than the evidence."""

    level: Level
    text: str


class Audit(Part, frozen=True):
    """Whether a task was chosen for a blind human check, and the chance that it had."""

    chosen: bool
    probability: float


# Where there are keys and a claim is verified: each verifier that checked one, and its key's id.
VerifierKeys = tuple[tuple[str, str], ...] | UnsetType


class _InContext(Message, frozen=True, kw_only=True, omit_defaults=True):
    """What the task carried. `v` has a factory so that it is written though defaults are not."""

    v: Annotated[int, Meta(ge=1, le=FORMAT_VERSION)] = field(default_factory=lambda: FORMAT_VERSION)
    metadata: Metadata | None = None
    images: tuple[str, ...] = ()


class _Asked(_InContext, frozen=True, kw_only=True):
    """Set only where the policy has prices, rounds or a model as the reviewer.

    `rounds` has the agents that were asked in each. The `unasked` would have cost `saved`.
    `model_review` is the reviewer's own answer, which has no say in the outcome.
    """

    spend: float | None = None
    saved: float | None = None
    rounds: tuple[tuple[str, ...], ...] = ()
    unasked: tuple[str, ...] = ()
    model_review: WeighedVote | None = None


class _Outcome(_Asked, frozen=True):
    task: str
    domain: str
    question: str
    options: tuple[Answer, ...]
    kind: Kind | None
    priority: int
    confidence: Interval
    reasons: tuple[Reason, ...]
    statement: Statement
    votes: tuple[WeighedVote, ...]
    missing: tuple[str, ...]
    claims: tuple[Claim, ...]
    audit: Audit
    threshold: float | None
    policy_version: int
    weights_version: int
    asked_at: float
    closed_at: float
    digest: str


class Decision(_Outcome, frozen=True, tag="decision"):
    """An answer that may be acted on. `missing` names the panel's agents that never voted."""

    answer: Answer
    verifier_keys: VerifierKeys = UNSET


class Review(_Outcome, frozen=True, tag="review"):
    """A case for a person. It has no `answer`, so that nobody acts on it by mistake."""

    best_guess: Answer | None
    verifier_keys: VerifierKeys = UNSET


Outcome = Decision | Review


class AuditRequest(_InContext, frozen=True, kw_only=True, tag="audit"):
    """A question for a blind check, with no hint of the votes or the outcome."""

    task: str
    domain: str
    question: str
    options: tuple[Answer, ...]
    kind: Kind | None
    priority: int
    at: float


class Reject(Message, frozen=True, kw_only=True, omit_defaults=True, tag="reject"):
    """A record that had no effect, with its first characters in `original`.

    A late vote is also given in `vote`, so that a model on trial can still be scored.
    """

    cause: Cause
    detail: str
    at: float
    original: str
    task: str | None = None
    agent: str | None = None
    vote: Vote | None = None
