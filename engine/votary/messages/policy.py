"""The settings that people choose: per domain, and for the whole deployment."""

from typing import Annotated, Literal

from msgspec import Meta, json

from votary.messages.answers import fault_in_options
from votary.messages.base import (
    MAX_PANEL,
    Count,
    Duration,
    Kind,
    Names,
    Options,
    Part,
    Probability,
    Text,
)

DAY_S = 86400.0
MAX_POLICY_BYTES = 128_000


class Policy(Part, frozen=True, kw_only=True):
    """How one domain's cases are decided. The reference describes each field."""

    max_error: Annotated[float, Meta(ge=1e-6, lt=1)] = 0.05
    panel: Names = ()
    trial: Names = ()
    verifiers: Names = ()
    quorum: Annotated[int, Meta(ge=1, le=MAX_PANEL)] | None = None
    deadline_s: Duration = 30.0
    options: Options = ()
    kind: Kind | None = None
    instructions: Text = ""

    audit_rate: Probability = 0.1
    audits_per_day: Count | None = None
    second_opinion: bool = False
    review_expiry_s: Duration = 7 * DAY_S

    stale_after_s: Duration = 7 * DAY_S
    on_stale: Literal["review", "downweight"] = "review"
    on_unknown: Literal["review", "ignore"] = "review"
    on_unverified: Literal["review", "label"] = "review"
    require_claims: bool = False
    remember_s: Duration = DAY_S

    def __post_init__(self) -> None:
        if both := sorted(set(self.trial) & {*self.panel, *self.verifiers}):
            raise ValueError(f"{both[0]!r} is on `trial`, so it cannot be on the panel or verify")
        if len(json.encode(self)) > MAX_POLICY_BYTES:
            raise ValueError(f"the policy is over the limit of {MAX_POLICY_BYTES:,} bytes")
        if self.options and self.kind in ("text", "number"):
            raise ValueError(f"a domain of the kind {self.kind!r} cannot have `options`")
        if fault := fault_in_options(self.options):
            raise ValueError(fault)
        if self.panel and (self.quorum or 0) > len(set(self.panel)):
            raise ValueError(f"`quorum` is {self.quorum}, more than the agents on the panel")


class Limits(Part, frozen=True, kw_only=True):
    """Bounds on what one partition holds. Past them, a record goes to `rejects`."""

    votes_per_task: Annotated[int, Meta(ge=1, le=MAX_PANEL)] = MAX_PANEL
    open_cases: Annotated[int, Meta(ge=1)] = 250_000
    remembered_ids: Annotated[int, Meta(ge=1)] = 5_000_000
    deadline_s: Duration = 7 * DAY_S
