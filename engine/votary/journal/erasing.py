"""Finds tasks in the journal, and takes their text out of it.

An erased task's inputs go, so a replay folds the rest as if it had never been asked. Its outcome
and verdicts stay in redacted form, so a rebuilt ledger still counts its audit.
"""

from collections.abc import Collection, Sequence, Set
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from votary.consensus.snapshot import read_snapshot
from votary.journal.store import Entry, Journal
from votary.keys.signing import Keyring
from votary.ledger.redaction import Redaction, tasks_named_in
from votary.messages import (
    Decision,
    History,
    Message,
    MessageError,
    Outcome,
    Review,
    Task,
    Verdict,
    decode,
    encode,
)
from votary.messages.context import pairs_of


def tasks_with(path: Path, pairs: Collection[str]) -> list[str]:
    """Those that were sent with all this metadata, including any that the ledger lacks."""
    found: dict[str, None] = {}
    wanted = set(pairs)
    with closing(Journal(path, read_only=True)) as journal:
        blocks = journal.blocks(lambda plain: b'"metadata":' in plain)
        for entry in (entry for _, entries in blocks for entry in entries):
            message = _message_in(entry) if b'"metadata":' in entry.value else None
            if isinstance(message, Task | Outcome) and wanted.issubset(pairs_of(message.metadata)):
                found[message.task] = None
    return list(found)


def erase(journal: Journal, tasks: Set[str], keyring: Keyring | None) -> None:
    """All or none. To do it again changes nothing."""
    redactions: dict[str, Redaction] = {}
    places = []
    for place, entries in journal.blocks(lambda plain: not tasks.isdisjoint(tasks_named_in(plain))):
        places.append(place)
        for entry in entries:
            outcome = _message_in(entry) if _names_any(entry, tasks) else None
            if isinstance(outcome, Decision | Review):
                redactions[outcome.task] = Redaction(outcome)

    def kept(entries: Sequence[Entry]) -> list[Entry]:
        left = (
            _redacted(each, tasks, redactions, keyring) if _names_any(each, tasks) else each
            for each in entries
        )
        return [each for each in left if each is not None]

    journal.rewrite(places, kept, lambda state: _snapshot_without(state, tasks))


def _redacted(
    entry: Entry, tasks: Set[str], redactions: dict[str, Redaction], keyring: Keyring | None
) -> Entry | None:
    left: Message
    match message := _message_in(entry):
        case History():
            left = replace(message, cases=tuple(c for c in message.cases if c.task not in tasks))
        case None:
            return None
        case _ if getattr(message, "task", None) not in tasks:
            return entry  # the id is only a value of its metadata, say
        case Decision() | Review():
            value = encode(redactions[message.task].outcome(message))
            return replace(entry, stream="erased", value=value)
        case Verdict() if message.task in redactions:
            left = redactions[message.task].verdict(message)
        case _:
            return None
    value = encode(left)
    signature = keyring and keyring.carry_over(entry.value, entry.signature, value)
    return replace(entry, value=value, signature=signature)


def _snapshot_without(state: bytes, tasks: Set[str]) -> bytes:
    snapshot = read_snapshot(state)
    if not (held := snapshot.cases.keys() & tasks):
        return state
    for task in held:
        del snapshot.cases[task]
        snapshot.verifier_keys.pop(task, None)
    return encode(snapshot)


def _names_any(entry: Entry, tasks: Set[str]) -> bool:
    return not tasks.isdisjoint(tasks_named_in(entry.value))


def _message_in(entry: Entry) -> Message | None:
    try:
        return decode(entry.value)
    except MessageError:
        return None
