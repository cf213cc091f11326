"""The first pass over a votes file: each row as it is written, gathered by task."""

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from votary.consensus.admission import check_task
from votary.consensus.rejects import RefusalError
from votary.errors import InputError
from votary.files import cells as read
from votary.files import columns as names
from votary.files.layouts import Layout, VoteColumns, layout_of
from votary.files.tables import Columns, Table
from votary.messages import Answer, Limits, Task, Vote

_MAX_QUESTION_CHARACTERS = 65536
_BARE_FIELDS = {"v", "task", "domain", "agent", "model", "answer", "confidence"}
_MESSAGE_FIELDS = {*Vote.__struct_fields__} - _BARE_FIELDS
_ANSWER_THEN_CONFIDENCE = VoteColumns(0, 1, in_percent=False)
_OTHER_MESSAGES = ("decision", "review", "verdict", "answer", "audit", "reject")


class WrittenVote(Struct, gc=False):
    """A vote whose confidence is not checked yet, as its scale shows only in the whole file."""

    line: int
    agent: str
    model: str
    answer: Answer | None = None
    confidence: float | None = None
    in_percent: bool = False
    message: Vote | None = None
    problem: str = ""


class WrittenTasks:
    """All that a file says about each task, in the order in which the tasks first appear."""

    def __init__(self, table: Table) -> None:
        self.votes: dict[str, list[WrittenVote]] = {}
        self.details: dict[str, Task] = {}
        self.domains: dict[str, str] = {}
        self.by_column: bool | None = None
        self._table = table
        # Millions of votes share a few names and answers: check each once, and keep one copy.
        self._task = lru_cache(maxsize=1, typed=True)(read.read_task)
        self._name = lru_cache(maxsize=None, typed=True)(read.read_name)
        self._voter = lru_cache(maxsize=None, typed=True)(_read_voter)
        self._answer = lru_cache(maxsize=4096, typed=True)(partial(read.read_answer, table=table))
        self._layout = cache(partial(layout_of, table))
        self._read()

    def _read(self) -> None:
        table = self._table
        for line, columns, cells in table:
            try:
                if table.separator is None and self._add_message(line, columns, cells):
                    continue
                self._add_row(line, self._layout(columns), cells)
            except InputError as error:
                if table.separator:  # a fault in the header is a fault in every row
                    detail = str(error).removeprefix(f"{table.path}: ")
                    raise InputError(f"{table.path}: {detail}") from None
                table.notices.reject(line, error)
            except TypeError:  # the caches cannot hash a list or an object
                table.notices.reject(line, "an id, a name or an answer is a JSON list or object")
            except ValueError as error:
                table.notices.reject(line, error)

    def _add_row(self, line: int, layout: Layout, cells: Sequence[Any]) -> None:
        by_column = layout.agent is None
        if by_column is not self.by_column:
            if self.by_column is not None:
                raise ValueError("one row a vote and one column a model are mixed in this file")
            self.by_column = by_column
        task = self._task(cells[layout.task])
        if layout.agent is None:
            if task in self.votes:
                raise InputError(
                    f"task {task!r} is on line {self.votes[task][0].line} and again on line {line};"
                    " name the column of voters `agent` or `model`, or give each task one row"
                )
            votes = [self._vote(line, each.name, each.name, each, cells) for each in layout.votes]
            is_unanswered = all(vote.answer is None and not vote.problem for vote in votes)
            if is_unanswered and any(vote.confidence for vote in votes):
                raise ValueError("confidences but no answers, as in a row of totals")
        else:
            model_cell = None if layout.model is None else cells[layout.model]
            agent, model = self._voter(cells[layout.agent], model_cell)
            votes = [self._vote(line, agent, model, layout.votes[0], cells)]
        if layout.domain is not None and not read.is_blank(cells[layout.domain]):
            self._set_domain(task, self._name(cells[layout.domain], "domain"))
        if (layout.question is not None or layout.options is not None) and task not in self.details:
            self._describe(line, task, layout, cells)
        self.votes.setdefault(task, []).extend(votes)

    def _vote(
        self, line: int, agent: str, model: str, at: VoteColumns, cells: Sequence[Any]
    ) -> WrittenVote:
        try:
            answer = self._answer(cells[at.answer])
            if at.confidence is None:
                return WrittenVote(line, agent, model, answer)
            confidence, has_sign = read.read_confidence(cells[at.confidence])
        except ValueError as error:
            return WrittenVote(line, agent, model, problem=str(error))
        return WrittenVote(line, agent, model, answer, confidence, has_sign or at.in_percent)

    def _describe(self, line: int, task: str, layout: Layout, cells: Sequence[Any]) -> None:
        question = "" if layout.question is None else str(cells[layout.question] or "").strip()
        details = Task(task=task, question=question[:_MAX_QUESTION_CHARACTERS])
        if question:
            self.details[task] = details
        if layout.options is not None and not read.is_blank(cell := cells[layout.options]):
            self.details[task] = details
            try:
                self.details[task] = _checked(replace(details, options=read.read_options(cell)))
            except ValueError as error:
                self._table.notices.reject(line, f"the options of task {task!r}: {error}")

    def _add_message(self, line: int, columns: Columns, cells: Sequence[Any]) -> bool:
        """Takes a record that is a task or a vote of the wire contract, and no bare row."""
        has_extras = not _MESSAGE_FIELDS.isdisjoint(columns)
        if not has_extras and "type" not in columns:
            return False
        # A data frame writes null for whatever a row lacks.
        record = {name: cell for name, cell in zip(columns, cells, strict=True) if cell is not None}
        kind = record.get("type")
        if kind in _OTHER_MESSAGES and not names.matching(columns, names.AGENT + names.MODEL):
            raise ValueError(f"a {kind} message, not a vote or a task")
        is_untagged_vote = has_extras and "task" in columns and "answer" in columns
        if kind not in ("task", "vote") and not is_untagged_vote:
            return False
        task = record["task"] = self._task(record.get("task"))
        if "domain" in record:
            self._set_domain(task, self._name(record["domain"], "domain"))
        if kind == "task":
            self.details[task] = _checked(replace(msgspec.convert(record, Task), asked_at=None))
            self.votes.setdefault(task, [])
            return True

        agent, model = self._voter(record.get("agent"), record.get("model"))
        # The confidence is checked with the bare rows', so that its vote is rejected by name.
        said = (record.get("answer"), record.pop("confidence", None))
        record.update(type="vote", agent=agent, model=model)
        if "answer" in columns:
            record.setdefault("answer", None)
        message = msgspec.convert(record, Vote)
        vote = self._vote(line, agent, model, _ANSWER_THEN_CONFIDENCE, said)
        vote.message = message if has_extras else None
        self.votes.setdefault(task, []).append(vote)
        return True

    def _set_domain(self, task: str, domain: str) -> None:
        if self.domains.setdefault(task, domain) != domain:
            raise ValueError(f"task {task!r} is in domain {self.domains[task]!r}, not {domain!r}")


def _checked(task: Task) -> Task:
    """What the fold would refuse is refused here, where its line is known."""
    try:
        check_task(task, Limits())
    except RefusalError as error:
        raise ValueError(str(error)) from None
    return task


def _read_voter(agent_cell: object, model_cell: object) -> tuple[str, str]:
    """The agent and its model. Either stands in for the other."""
    agent = read.read_name(model_cell if read.is_blank(agent_cell) else agent_cell, "agent")
    return agent, agent if read.is_blank(model_cell) else read.read_name(model_cell, "model")
