"""From a closed case to its outcome: gate each vote, weigh them, and decide or ask a person."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence

from msgspec.structs import force_setattr

from votary.consensus.answers import normalise
from votary.consensus.audits import is_audited
from votary.consensus.case import Case
from votary.consensus.claims import Cited, settle, unsupported
from votary.consensus.digest import digest_of
from votary.consensus.fusion import Ballot, Fusion, Tally
from votary.consensus.gate import Gate, fault_in
from votary.consensus.statements import REASONS_IN_WORDS, with_sources, word
from votary.messages import (
    Answer,
    Audit,
    Claim,
    Decision,
    Interval,
    Outcome,
    Review,
    Statement,
    Task,
    WeighedVote,
)
from votary.messages.base import Kind
from votary.messages.outcomes import Reason
from votary.messages.weights import Weights

_CERTAIN = Interval(1.0, 1.0, 1.0)
_NO_SAY = ("shadow", "abstained")

# The leading answer's key (empty if there is none), its confidence, the threshold, the reasons.
_Result = tuple[str, Interval, float | None, list[Reason]]


class Judge:
    """Judges cases by one version of a domain's policy and weights."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.policy = policy = weights.policy
        self.panel = tuple(dict.fromkeys(policy.panel))
        self._gate = Gate(policy, weights.calibrations)
        self._fusion = Fusion(weights)
        self._kind: Kind | None = policy.kind or ("choice" if policy.options else None)
        self._spellings = {normalise(option): option for option in policy.options}
        self._audits = (Audit(False, weights.audit_rate), Audit(True, weights.audit_rate))

    def outcome(self, task_id: str, case: Case, now: float, verified: Container[str]) -> Outcome:
        """`verified` holds the fingerprints of the claims that anybody may cite as verified."""
        task, weights = case.task, self.weights
        if task is None:
            options, kind, spellings = self.policy.options, self._kind, self._spellings
        else:
            options, kind = task.options, task.kind
            spellings = {normalise(option): option for option in options}

        votes, keys, ballots, weighted = self._gate_votes(case, kind, spellings, now)
        tally = self._fusion.tally(ballots, spellings)
        if tally is not None:
            for vote, weight in zip(weighted, tally.weights, strict=True):
                force_setattr(vote, "weight", round(weight * 1e4) / 1e4)
        statuses = {vote.status for vote in votes}
        if "verified" in statuses:
            key, confidence, threshold, reasons = _by_verifiers(votes, keys)
        else:
            key, confidence, threshold, reasons = self._by_weight(tally, votes, keys, len(options))
            if statuses != {"calibrated"} or case.awaited or self.policy.quorum:
                reasons[:0] = self._objections(votes, len(case.panel), threshold)
            if weights.suspended and "drifted" not in reasons:
                reasons.append("drifted")

        claims: tuple[Claim, ...] = ()
        doubted: Sequence[Claim] = ()
        if self.policy.require_claims or any(vote.claims for vote in votes):
            claims = self._claims(case, votes, keys, key, verified)
            doubted = unsupported(claims)
            is_sourced = "verified" in statuses or any(claim.relied_on for claim in claims)
            if (doubted and self.policy.on_unverified == "review") or (
                self.policy.require_claims and not is_sourced
            ):
                reasons.append("unverified")

        answer = _spelling(key, spellings, votes, keys)
        statement = _statement(answer, confidence, reasons, bool(doubted), votes, keys, key)
        if claims:
            statement = with_sources(statement, claims, doubted)
        # Positional order is no contract, so the two kinds of outcome share their fields by name.
        fields: dict[str, object] = {
            "task": task_id,
            "domain": case.domain,
            "question": task.question if task else "",
            "options": options,
            "kind": kind,
            "priority": task.priority if task else 0,
            "confidence": confidence,
            "reasons": tuple(reasons),
            "statement": statement,
            "votes": tuple(votes),
            "missing": tuple(a for a in case.panel if a not in case.votes) if case.awaited else (),
            "claims": claims,
            "audit": self._audits[is_audited(weights.audit_salt, task_id, weights.audit_rate)],
            "threshold": threshold,
            "policy_version": weights.policy_version,
            "weights_version": weights.version,
            "asked_at": case.asked_at,
            "closed_at": now,
            "digest": "",
            "best_guess" if reasons else "answer": answer,
        }
        outcome = (Review if reasons else Decision)(**fields)  # type: ignore[arg-type]
        force_setattr(outcome, "digest", digest_of(outcome))
        return outcome

    def complete(self, task: Task, asked_at: float) -> Task:
        """The task as agents will see it, with the policy filling its gaps."""
        policy = self.policy
        options = task.options or (policy.options if task.kind in (None, "choice") else ())
        asked = tuple(dict.fromkeys(task.panel)) or self.panel
        return Task(
            task=task.task,
            domain=task.domain,
            question=task.question,
            options=options,
            kind=task.kind or ("choice" if options else policy.kind),
            # Nobody waits for an agent on trial. A panel of nothing else must not become "anyone".
            panel=tuple(agent for agent in asked if agent not in policy.trial) or asked,
            trial=policy.trial,
            deadline_s=task.deadline_s or policy.deadline_s,
            priority=task.priority,
            asked_at=asked_at,
        )

    def _gate_votes(
        self, case: Case, kind: Kind | None, spellings: Mapping[str, Answer], now: float
    ) -> tuple[list[WeighedVote], list[str], list[Ballot], list[WeighedVote]]:
        """All votes in agent order with their keys; then the ballots with their votes."""
        votes, keys, ballots, weighted = [], [], [], []
        check, panel = self._gate.check, case.panel
        for agent in sorted(case.votes):
            held = case.votes[agent]
            key = "" if held.answer is None else normalise(held.answer)
            fault = "" if key and key in spellings else fault_in(key, held.reason, spellings, kind)
            status, reason, share, interval, odds = check(agent, held, panel, fault, now)
            stamp = held.stamp
            vote = WeighedVote(
                agent,
                stamp.model,
                held.answer,
                status,
                0.0,
                held.confidence,
                interval,
                stamp.hash,
                reason,
                held.rationale,
                tuple(claim.id for claim in held.claims) if held.claims else (),
            )
            votes.append(vote)
            keys.append(key)
            if share:
                ballots.append((stamp.model, key, odds, share))
                weighted.append(vote)
        return votes, keys, ballots, weighted

    def _by_weight(
        self, tally: Tally | None, votes: list[WeighedVote], keys: list[str], option_count: int
    ) -> _Result:
        reasons: list[Reason] = []
        if tally is None:
            key, tied, candidates = _by_show_of_hands(votes, keys)
            confidence = Interval(
                round(1 / (option_count or candidates + 1), 6) if key else 0.0, 0.0, 1.0
            )
            fits = self.weights.fits
            threshold = fits[0].threshold if fits else None
        else:
            key, confidence, threshold, tied, outscored, _ = tally
            if threshold is not None and (outscored or confidence.value < threshold):
                reasons.append("low_confidence")
        if tied:
            reasons.append("tie")
        if threshold is None or self.weights.suspended:
            return key, confidence, None, [*reasons, "not_certified"]
        return key, confidence, threshold, reasons

    def _objections(
        self, votes: list[WeighedVote], panel_size: int, threshold: float | None
    ) -> list[Reason]:
        """What the gate and the quorum have against deciding, whatever the confidence."""
        policy = self.policy
        count = Counter(vote.status for vote in votes)
        weighted = count["calibrated"] + count["stale"]
        reasons: list[Reason] = []
        if count["unknown"] and (policy.on_unknown == "review" or not weighted):
            reasons.append("unknown")
        if count["stale"] and policy.on_stale == "review":
            reasons.append("stale")
        if count["drifted"] and (threshold is None or not weighted):
            reasons.append("drifted")
        # Votes that were set aside have a reason of their own, unless the others must stand alone.
        set_aside = count["unknown"] + count["drifted"]
        quorum = policy.quorum or max((panel_size - set_aside + 1) // 2, 1)
        if weighted + (set_aside if reasons else 0) < quorum:
            reasons.append("no_quorum")
        return reasons

    def _claims(
        self,
        case: Case,
        votes: list[WeighedVote],
        keys: list[str],
        key: str,
        verified: Container[str],
    ) -> tuple[Claim, ...]:
        checked = any(vote.status == "verified" for vote in votes)
        citations = [
            Cited(
                vote.agent,
                vote.agent in self.policy.verifiers,
                vote.status == "shadow",
                own == key
                and (vote.status == "verified" if checked else vote.status not in _NO_SAY),
                case.votes[vote.agent].claims,
            )
            for vote, own in zip(votes, keys, strict=True)
        ]
        return settle(citations, verified)


def _by_verifiers(votes: list[WeighedVote], keys: list[str]) -> _Result:
    results = {key for vote, key in zip(votes, keys, strict=True) if vote.status == "verified"}
    if len(results) > 1:
        return "", Interval(0.0, 0.0, 1.0), None, ["conflict"]
    return results.pop(), _CERTAIN, None, []


def _by_show_of_hands(votes: list[WeighedVote], keys: list[str]) -> tuple[str, bool, int]:
    """A best guess for when no vote has weight: the answer of most models, and if it is tied."""
    voices = dict.fromkeys(
        (vote.model, key)
        for vote, key in zip(votes, keys, strict=True)
        if vote.status not in _NO_SAY
    )
    ranked = Counter(key for _, key in voices).most_common()
    if not ranked:
        return "", False, 0
    return ranked[0][0], len(ranked) > 1 and ranked[0][1] == ranked[1][1], len(ranked)


def _spelling(
    key: str, spellings: Mapping[str, Answer], votes: list[WeighedVote], keys: list[str]
) -> Answer | None:
    """The option as the task spells it, or else as its first supporter did."""
    if key in spellings:
        return spellings[key]
    for vote, own in zip(votes, keys, strict=True):
        if own == key and vote.status not in _NO_SAY:
            return vote.answer
    return None


def _statement(
    answer: Answer | None,
    confidence: Interval,
    reasons: list[Reason],
    is_labelled: bool,
    votes: list[WeighedVote],
    keys: list[str],
    key: str,
) -> Statement:
    if reasons:
        doubt = ", and ".join([REASONS_IN_WORDS[reason] for reason in reasons])
        return word(answer, confidence.low, doubt, at_most="provisional")
    if is_labelled:
        return word(answer, confidence.low, REASONS_IN_WORDS["unverified"], at_most="qualified")
    doubt = ""
    if confidence.low < 0.8:
        said = [own for vote, own in zip(votes, keys, strict=True) if vote.status not in _NO_SAY]
        dissent = len(said) - said.count(key)
        doubt = f"similar cases may be right as little as {confidence.low:.0%} of the time"
        if dissent:
            doubt = f"{dissent} of {len(said)} votes went elsewhere and {doubt}"
    return word(answer, confidence.low, doubt)
