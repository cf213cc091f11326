"""A truth file: the right answer to each labelled task."""

from dataclasses import dataclass
from pathlib import Path

from votary.errors import InputError
from votary.files import columns as names
from votary.files.cells import read_answer, read_task
from votary.files.tables import Notices, Table, read_records
from votary.messages import Answer
from votary.messages.answers import normalise

_FIELDS = {"task": names.TASK, "truth": (*names.TRUTH, "answer", "label", "class", "verdict")}


@dataclass(frozen=True)
class TruthFile:
    """Answers by task. A task whose answer is blank has none yet."""

    answers: dict[str, Answer]
    notices: Notices


def read_truth(path: Path) -> TruthFile:
    table = Table(path)
    answers: dict[str, Answer] = {}
    lines: dict[str, int] = {}
    for line, record in read_records(table, _FIELDS):
        if "truth" not in record and table.separator:
            raise InputError(f"{path}: no column of true answers; name it `answer` or `truth`")
        try:
            task = read_task(record.get("task"))
            if "truth" not in record:
                raise ValueError("no `answer`")
            answer = read_answer(record["truth"], table)
        except ValueError as error:
            table.notices.reject(line, error)
            continue
        if answer is None or not normalise(answer):
            continue
        first, first_line = answers.setdefault(task, answer), lines.setdefault(task, line)
        if first_line != line and normalise(first) != normalise(answer):
            raise InputError(
                f"{path}, line {line}: the truth of task {task!r} is {answer!r} here and"
                f" {first!r} on line {first_line}; a truth file has one answer for each task"
            )
    table.notices.require_most(len(answers), "true answers")
    return TruthFile(answers, table.notices)
