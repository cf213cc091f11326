"""A file of questions, as tasks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from votary.errors import InputError
from votary.files import columns
from votary.files.cells import is_blank, read_options, read_task
from votary.files.tables import Notices, Table, read_records
from votary.messages import Policy, Task

_FIELDS = {
    "task": tuple(name for name in columns.TASK if name not in columns.QUESTION),
    "question": columns.QUESTION,
    "options": columns.OPTIONS,
}


@dataclass(frozen=True)
class Questions:
    tasks: list[Task]
    notices: Notices


def read_questions(path: Path, domain: str, policy: Policy) -> Questions:
    """A row with no options takes the policy's. True answers in the file are never read."""
    table = Table(path, key_names=(*columns.QUESTION, *_FIELDS["task"]))
    tasks: dict[str, tuple[int, Task]] = {}
    for line, record in read_records(table, _FIELDS):
        for needed in ("task", "question"):
            if needed not in record and table.separator:
                names = ", ".join(_FIELDS[needed][1:4])
                raise InputError(f"{path}: no column named `{needed}` (or {names})")
        try:
            task = _task_from(record, domain, policy)
        except ValueError as error:
            table.notices.reject(line, error)
            continue
        first_line, first = tasks.setdefault(task.task, (line, task))
        if first != task:
            raise InputError(
                f"{path}, line {line}: task {task.task!r} is another question on line {first_line};"
                " give each its own id"
            )
    table.notices.require_most(len(tasks), "questions")
    return Questions([task for _, task in tasks.values()], table.notices)


def _task_from(record: dict[str, Any], domain: str, policy: Policy) -> Task:
    task, question = read_task(record.get("task")), record.get("question")
    if is_blank(question) or isinstance(question, list | dict):
        raise ValueError(f"task {task!r} has no text for its question")
    options = read_options(record.get("options")) or policy.options
    fields = {
        "task": task,
        "domain": domain,
        "question": str(question),
        "options": options,
        "kind": None if options else policy.kind,
    }
    return msgspec.convert(fields, Task)
