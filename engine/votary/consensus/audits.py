"""The audit sample: a fair share of all tasks, which agents cannot predict without the salt."""

from hashlib import blake2b


def is_audited(salt: str, task: str, rate: float) -> bool:
    draw = blake2b(f"{salt}\0{task}".encode(), digest_size=6).digest()
    return int.from_bytes(draw) < rate * 2**48
