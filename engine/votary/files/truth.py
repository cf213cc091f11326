"""A truth file: the right answer to each labelled task."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from votary.errors import InputError
from votary.files import columns as names
from votary.files.cells import read_answer, read_task
from votary.files.headers import Header
from votary.files.hints import NO_HINTS, TRUTH_ROLES, Hints
from votary.files.table_files import open_table
from votary.files.tables import Columns, Notices, Table
from votary.messages import Answer
from votary.messages.answers import normalise

_TRUTH = (*names.TRUTH, "answer", "label", "class", "verdict")


@dataclass(frozen=True)
class TruthFile:
    """Answers by task. A task whose answer is blank has none yet."""

    answers: dict[str, Answer]
    notices: Notices
    is_by_a_voter: bool = False


def read_truth(path: Path, hints: Hints = NO_HINTS) -> TruthFile:
    return truth_from(open_table(path, hints, task_role="truth_task"))


def truth_from(table: Table) -> TruthFile:
    notices = table.notices
    answers: dict[str, Answer] = {}
    lines: dict[str, int] = {}
    layout_of = lru_cache(maxsize=1024)(lambda columns: _layout(table, columns))
    for line, columns, cells in table.rows:
        try:
            header, task_at, truth_at, width = layout_of(columns)
            cells = header.complete(cells, width)
            task = read_task(cells[task_at])
            answer = None if truth_at is None else read_answer(cells[truth_at], table)
        except InputError as error:
            table.fault_in_columns(line, error)
            continue
        except ValueError as error:
            notices.reject(line, error)
            continue
        if answer is None or not normalise(answer):
            continue
        first, first_line = answers.setdefault(task, answer), lines.setdefault(task, line)
        if first_line != line and normalise(first) != normalise(answer):
            raise InputError(
                f"{notices.path}, {notices.unit} {line}: the truth of task {task!r} is {answer!r}"
                f" here and {first!r} on {notices.unit} {first_line}; a truth file has one answer"
                f" for each task. If a column was misread, {notices.advice('truth')}"
            )
    table.require_found(TRUTH_ROLES)
    notices.require_most(len(answers), "true answers")
    return TruthFile(answers, notices)


def _layout(table: Table, columns: Columns) -> tuple[Header, int, int | None, int]:
    """The votes' names for the task and the answer serve here too, where this file has them."""
    table.notices.columns = table.notices.columns or columns
    header, named = Header(table, columns), table.hints.columns
    is_as_in_votes = "truth_task" not in named and header.has_named("task")
    task = header.find_task(role="task" if is_as_in_votes else "truth_task")
    truth = header.find("truth", _TRUTH)
    if truth is None and "truth" not in named:
        if not header.has_named("answer"):
            raise header.lacks("column of true answers", "truth")
        truth = header.find("answer", ())
    return header, task, truth, header.width_for(task, truth)
