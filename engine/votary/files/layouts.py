"""What each column of a votes file holds: one vote a row, or one column for each model."""

import re
from dataclasses import dataclass

from votary.errors import InputError
from votary.files import columns as names
from votary.files.cells import read_name
from votary.files.tables import Columns, Table

_CONFIDENCE_OF = "|".join(sorted(names.CONFIDENCE, key=len, reverse=True))
_ANSWER_OF = "|".join(sorted(names.ANSWER, key=len, reverse=True))
_AFFIXED = r"(?i)(.+?)[\s_.:(-]+(?:{0})\)?|(?:{0})[\s_.:(-]+(.+?)\)?"
_MODELS_CONFIDENCE = re.compile(_AFFIXED.format(_CONFIDENCE_OF))
_MODELS_ANSWER = re.compile(_AFFIXED.format(_ANSWER_OF))
_NOT_MODELS = {
    *(*names.TASK, *names.TRUTH, *names.ANSWER, *names.QUESTION, *names.OPTIONS),
    *("", "unnamed_0", "index", "domain", "note", "notes", "comment", "comments", "date", "time"),
    *("timestamp", "split", "majority", "consensus"),
}
# As in `gpt_correct`. Such columns share values with each other, as models' answers do.
_ABOUT_A_MODEL = {"correct", "tokens", "latency", "cost", "rationale", "explanation"}


@dataclass(frozen=True, slots=True)
class VoteColumns:
    """Where one vote's cells are. `name` is the model, where the header gives it."""

    answer: int
    confidence: int | None
    in_percent: bool
    name: str = ""


@dataclass(frozen=True, slots=True)
class Layout:
    """`agent` is None in a file with one column for each model."""

    task: int
    agent: int | None
    model: int | None
    votes: tuple[VoteColumns, ...]
    domain: int | None
    question: int | None
    options: int | None


def layout_of(table: Table, columns: Columns) -> Layout:
    task = table.find(columns, "task", names.TASK)
    if task is None:
        raise InputError(_lacks("task", columns))
    model = table.find(columns, "model", names.MODEL)
    agent = table.find(columns, "agent", names.AGENT)
    agent = model if agent is None else agent
    votes = _one_for_each_model(columns) if agent is None else (_one_vote(table, columns),)
    for stated in (columns[each.confidence] for each in votes if each.confidence is not None):
        if "score" in (words := names.key_of(stated).split("_")) and "confidence" not in words:
            table.notices.note(f"`{stated}` is read as a confidence; if it is a grade, rename it")
    domain, question, options = (
        next(iter(names.matching(columns, accepted)), None)
        for accepted in (["domain"], names.QUESTION, ["options"])
    )
    return Layout(task, agent, model, votes, domain, question, options)


def _one_vote(table: Table, columns: Columns) -> VoteColumns:
    answer = table.find(columns, "answer", names.ANSWER)
    if answer is None:
        raise InputError(_lacks("answer", columns))
    predictions = names.matching(columns, names.PREDICTION)
    if predictions and answer not in predictions:
        raise InputError(
            f"either {columns[answer]!r} or {columns[predictions[0]]!r} could be the model's"
            " answer; name the one that is not `truth`"
        )
    confidence = table.find(columns, "confidence", names.CONFIDENCE)
    if confidence is None and table.separator:
        table.notices.note("no `confidence` column, so each model is weighed by its record alone")
    return _vote_columns(columns, answer, confidence)


def _one_for_each_model(columns: Columns) -> tuple[VoteColumns, ...]:
    answers: dict[str, int] = {}
    confidences: dict[str, int] = {}
    for position, column in enumerate(columns):
        heading = names.key_of(column)
        if heading in _NOT_MODELS or heading.rpartition("_")[2] in _ABOUT_A_MODEL:
            continue
        stated = _MODELS_CONFIDENCE.fullmatch(names.without_percent(column))
        affixed = stated or _MODELS_ANSWER.fullmatch(column)
        name = read_name((affixed[1] or affixed[2]) if affixed else column, "model")
        group, key = (confidences, name.casefold()) if stated else (answers, name)
        if group.setdefault(key, position) != position:
            raise InputError(f"two columns are named for the model {name!r}; remove one")
    looks_like_one_vote = names.matching(columns, names.CONFIDENCE) or (
        len(answers) < 2 and names.matching(columns, names.ANSWER)
    )
    if looks_like_one_vote or not answers:
        raise InputError(_lacks("agent` or `model", columns))
    votes = tuple(
        _vote_columns(columns, position, confidences.pop(name.casefold(), None), name)
        for name, position in answers.items()
    )
    for position in confidences.values():
        raise InputError(f"the column {columns[position]!r} has no column of answers to go with")
    return votes


def _vote_columns(
    columns: Columns, answer: int, confidence: int | None, name: str = ""
) -> VoteColumns:
    in_percent = confidence is not None and names.in_percent(columns[confidence])
    return VoteColumns(answer, confidence, in_percent, name)


def _lacks(role: str, columns: Columns) -> str:
    return f"no `{role}` among the columns {', '.join(map(repr, columns[:12]))}"
