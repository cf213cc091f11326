"""The learner's state as bytes. Every later release must read every version written here."""

import zlib
from collections.abc import Mapping

import msgspec
from msgspec.structs import asdict, replace

from votary.errors import VotaryError
from votary.learning.domain import Domain
from votary.messages.policy import limits_of

STATE_VERSION = 2
_CASES_PER_SLICE = 5000


class _Saved(msgspec.Struct):
    version: int
    domains: bytes = b""


class Saving:
    """The state as it was at one moment. Its cases, which are the bulk, are packed in slices."""

    def __init__(self, domains: Mapping[str, Domain]) -> None:
        self._unpacked = [(name, _frozen(domain)) for name, domain in reversed([*domains.items()])]
        self._packed: dict[str, bytes] = {}

    def advance(self) -> bytes | None:
        """Packs another slice. Returns the whole state once there is none left."""
        cases = 0
        while self._unpacked and cases < _CASES_PER_SLICE:
            name, domain = self._unpacked.pop()
            cases += len(domain.casebook.labelled) + len(domain.casebook.recent)
            packed = zlib.compress(msgspec.json.encode({name: domain}), 1)
            self._packed[name] = msgspec.msgpack.encode(_Saved(STATE_VERSION, packed))
        return None if self._unpacked else msgspec.msgpack.encode(self._packed)


def _frozen(domain: Domain) -> Domain:
    """A copy that is only good for encoding."""
    small = {name: part for name, part in asdict(domain).items() if name != "casebook"}
    encoded = {name: msgspec.Raw(msgspec.json.encode(part)) for name, part in small.items()}
    return replace(domain, casebook=domain.casebook.copy(), **encoded)


def read_state(state: bytes) -> dict[str, Domain]:
    domains: dict[str, Domain] = {}
    try:
        for part in msgspec.msgpack.decode(state, type=dict[str, bytes]).values():
            saved = msgspec.msgpack.decode(part, type=_Saved)
            if saved.version > STATE_VERSION:
                raise VotaryError(
                    f"the learner's state has format version {saved.version}, and this Votary"
                    f" reads up to {STATE_VERSION}; upgrade Votary"
                )
            text = zlib.decompress(saved.domains)
            own = msgspec.json.decode(text, type=dict[str, Domain])
            domains |= _from_version_1(own, text) if saved.version == 1 else own
    except (msgspec.DecodeError, zlib.error) as error:
        raise VotaryError(f"the learner's saved state is damaged: {error}") from error
    return domains


class _Monitor1(msgspec.Struct):
    audits: float = 0.0


class _Domain1(msgspec.Struct):
    monitor: _Monitor1


def _from_version_1(domains: dict[str, Domain], text: bytes) -> dict[str, Domain]:
    """It had one limit and no budget, whose account therefore opens empty."""
    for name, old in msgspec.json.decode(text, type=dict[str, _Domain1]).items():
        domain = domains[name]
        domain.stream.note_policy(domain.versions.draft.policy_version, domain.policy)
        domain.monitor.limits = {limits_of(domain.policy)[-1].name: old.monitor.audits}
    return domains
