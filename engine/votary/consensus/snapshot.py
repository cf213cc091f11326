"""A fold's state as bytes. Every later release must read every version written here."""

import msgspec
from msgspec import Struct

from votary.consensus.case import Case
from votary.errors import VotaryError
from votary.messages.control import Rules
from votary.messages.weights import Weights

SNAPSHOT_VERSION = 1


class _Versioned(Struct):
    v: int


class Snapshot(Struct, kw_only=True):
    v: int = SNAPSHOT_VERSION
    clock: float
    rules: Rules
    weights: list[Weights]
    verified: list[str]
    unseen: list[tuple[int, str]]
    cases: dict[str, Case]
    shorter_memories: dict[str, list[tuple[float, float]]] = {}
    vouching_keys: dict[str, tuple[str, ...]] = {}  # by fingerprint, for those that have any
    verifier_keys: dict[str, dict[str, str]] = {}  # by open task, and then by agent


def read_snapshot(stored: bytes) -> Snapshot:
    version = msgspec.json.decode(stored, type=_Versioned).v
    if version > SNAPSHOT_VERSION:
        raise VotaryError(
            f"the snapshot has format version {version} and this release reads up to "
            f"{SNAPSHOT_VERSION}; upgrade Votary"
        )
    return msgspec.json.decode(stored, type=Snapshot)
