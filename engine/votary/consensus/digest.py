"""An outcome's digest: SHA-256 over its votes, its result and what it was judged by."""

from hashlib import sha256

from votary.messages import Decision, Outcome, encode


def digest_of(outcome: Outcome) -> str:
    """The list is fixed, so that a field added to outcomes leaves stored digests valid."""
    covered = (
        outcome.task,
        outcome.domain,
        outcome.answer if isinstance(outcome, Decision) else outcome.best_guess,
        outcome.reasons,
        outcome.confidence,
        outcome.votes,
        outcome.claims,
        outcome.threshold,
        outcome.policy_version,
        outcome.weights_version,
    )
    return sha256(encode(covered)).hexdigest()
