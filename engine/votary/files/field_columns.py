"""Tables with a column for each field of a record, read as if each row had an object."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from votary.errors import InputError
from votary.files import columns as names
from votary.files.headers import Header
from votary.files.tables import Columns, Row, Table

_WHOLE = (*names.ANSWER, *names.TRUTH)


class Cells(dict[str, object]):
    """An object that was put together from a row's columns."""


class _Plan(NamedTuple):
    columns: Columns
    kept: list[int]
    answers: dict[str, int]
    confidences: dict[str, int]


def with_objects(table: Table, role: str) -> Table:
    """`role` is `answer` or `truth`, and names the column that gets the objects."""
    if not table.hints.fields:
        return table
    return replace(table, rows=_rows(table, role))


def _rows(table: Table, role: str) -> Iterator[Row]:
    plan_for = lru_cache(maxsize=1024)(lambda columns: _plan(table, columns, role))
    for line, columns, cells in table.rows:
        try:
            plan = plan_for(columns)
        except InputError as error:
            table.fault_in_columns(line, error)
            continue
        if plan is None:
            yield line, columns, cells
        elif len(cells) <= max((*plan.answers.values(), *plan.confidences.values())):
            table.notices.reject(line, Header(table, columns).miscount(len(cells)))
        else:
            row = [cells[at] if at < len(cells) else None for at in plan.kept]
            for group in filter(None, (plan.answers, plan.confidences)):
                row.append(Cells({name: cells[at] for name, at in group.items()}))
            yield line, plan.columns, row


def _plan(table: Table, columns: Columns, role: str) -> _Plan | None:
    header = Header(table, columns)
    if any(map(header.has_named, (role, "answer", "field"))):
        return None
    prefixes = ("truth", "answer") if role == "truth" else ("answer",)
    answers, confidences = {}, {}
    for name in table.hints.fields:
        key = names.key_of(name)
        found = header.usual([*(f"{each}_{key}" for each in prefixes), key])
        if len({names.key_of(columns[at]) for at in found}) < len(found):
            raise InputError(f"two columns are named for the field {name!r}; remove one")
        # A field may be called `model` or `task`, and the file still needs a column for that.
        needed = ("task",) if role == "truth" else ("task", "agent", "model")
        if found and not (key in needed and _is_alone(header, found[0], key)):
            answers[name] = found[0]
        spellings = [f"{key}_{word}" for word in names.CONFIDENCE]
        if found := header.usual([*spellings, f"confidence_{key}"]):
            confidences[name] = found[0]
    used = set(answers.values())
    if not used or not used.issuperset(header.usual((*_WHOLE, *names.FIELD))):
        return None
    confidences = {name: at for name, at in confidences.items() if at not in used}
    if role == "truth" or "confidence" in table.hints.columns:
        confidences = {}
    if confidences:  # the row's own confidence then serves the other fields
        for at in [at for at in header.usual(names.CONFIDENCE) if at not in used][:1]:
            confidences = dict.fromkeys(answers, at) | confidences
    kept = [at for at in range(len(columns)) if at not in {*used, *confidences.values()}]
    added: Sequence[str] = (role, "confidence") if confidences else (role,)
    return _Plan((*(columns[at] for at in kept), *added), kept, answers, confidences)


def _is_alone(header: Header, position: int, key: str) -> bool:
    roles = ["task"] if key == "task" else ["agent", "model"]
    usual = names.TASK if key == "task" else (*names.AGENT, *names.MODEL)
    return header.usual(usual) == [position] and not any(map(header.has_named, roles))
