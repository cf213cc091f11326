"""The audit sample: a fair share of all tasks, which agents cannot predict without the salt."""

from hashlib import blake2b

from votary.messages import AuditRequest, Outcome


def is_audited(salt: str, task: str, rate: float) -> bool:
    draw = blake2b(f"{salt}\0{task}".encode(), digest_size=6).digest()
    return int.from_bytes(draw) < rate * 2**48


def blind_request(outcome: Outcome, now: float) -> AuditRequest:
    return AuditRequest(
        task=outcome.task,
        domain=outcome.domain,
        question=outcome.question,
        options=outcome.options,
        kind=outcome.kind,
        priority=outcome.priority,
        at=now,
    )
