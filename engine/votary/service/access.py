"""Who may read what. Who may send what is the fold's own rule, in `keys.roles`."""

from collections.abc import Collection
from typing import get_args

from votary.keys.roles import NotAuthorizedError, Role
from votary.keys.signing import Key
from votary.ledger import Event
from votary.ledger.cases import read_outcome
from votary.messages.codec import EventType

_CURVES = ("calibrations", "recalibration")
_RESULTS = ("decision", "review", "answer")
_EVENTS: dict[Role, tuple[str, ...]] = {
    "agent": _CURVES,
    "requester": (*_RESULTS, *_CURVES),
    "reviewer": ("review", "audit", *_CURVES),
    "subscriber": get_args(EventType),
    "operator": get_args(EventType),
}
_USUAL_EVENTS: dict[Role, tuple[str, ...]] = {"agent": _CURVES, "reviewer": ("review", "audit")}

READS_TASKS: tuple[Role, ...] = ("requester", "reviewer", "subscriber", "operator")
# A requester knows its own ids, and they may be all that keeps it from others' tasks.
LISTS_TASKS: tuple[Role, ...] = ("subscriber", "operator")
READS_METRICS: tuple[Role, ...] = ("subscriber", "operator")


class UnauthenticatedError(NotAuthorizedError):
    """There is no valid key, as opposed to a valid key with the wrong role."""


def require(key: Key | None, roles: Collection[Role], action: str) -> None:
    """A caller has no key only on a service that has none, and may then do anything."""
    if key is not None and key.identity.role not in roles:
        raise NotAuthorizedError(
            f"a key with the role {key.identity.role!r} may not {action}; "
            f"that takes {' or '.join(roles)}"
        )


def reviewer_of(key: Key | None) -> str | None:
    return key.identity.name if key is not None and key.identity.role == "reviewer" else None


def event_types(key: Key | None, asked: Collection[str]) -> Collection[str]:
    """The types that were asked for, or those that the role is most likely to want."""
    role = "operator" if key is None else key.identity.role
    types = set(asked) or _USUAL_EVENTS.get(role, _RESULTS)
    for each in types:
        require(key, [role for role in _EVENTS if each in _EVENTS[role]], f"read {each!r} events")
    return types


def shows_an_audit(event: Event) -> bool:
    """A review that is also an audit. Reviewers hear of it through its `audit` event alone."""
    return event.type == "review" and read_outcome(event.body).audit.chosen
