"""A votes file, read into cases. What can be told only from the whole file is settled here."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from votary.errors import InputError
from votary.files.cells import from_percent
from votary.files.rows import WrittenTasks, WrittenVote
from votary.files.tables import Notices, Table
from votary.messages import PastVote, Task, Vote
from votary.messages.answers import normalise
from votary.messages.base import DEFAULT_DOMAIN, MAX_PANEL

# With fewer confidences than this, a model is taken to use the same scale as the whole file.
_ENOUGH_TO_TELL_A_SCALE = 3


class FileCase(Struct, frozen=True, gc=False):
    """One task's votes, one for each agent. `rejected` names the agents that have no valid one."""

    task: str
    domain: str
    votes: tuple[PastVote | Vote, ...]
    rejected: tuple[str, ...] = ()
    details: Task | None = None


@dataclass(frozen=True)
class VotesFile:
    """The cases in the order in which they first appear. Show `notices.lines()` to the user."""

    cases: list[FileCase]
    vote_count: int
    notices: Notices


def read_votes(path: Path, *, domain: str = DEFAULT_DOMAIN, only: bool = False) -> VotesFile:
    """Tasks that name no domain are put in `domain`. With `only`, other domains are left out."""
    table = Table(path)
    written, notices = WrittenTasks(table), table.notices
    if written.by_column:
        _keep_model_columns(written, notices)
    in_percent = _models_in_percent(chain.from_iterable(written.votes.values()), notices)
    cases = []
    for task in list(written.votes):
        rows = written.votes.pop(task)
        details, named_domain = written.details.get(task), written.domains.get(task, domain)
        votes = _accept(task, rows, in_percent, notices)
        rejected = () if len(votes) == len(rows) else {row.agent for row in rows} - votes.keys()
        accepted = tuple(votes.values())
        cases.append(FileCase(task, named_domain, accepted, tuple(sorted(rejected)), details))
    _note_lookalikes({vote.model for case in cases for vote in case.votes}, notices)
    notices.require_most(sum(len(case.votes) for case in cases), "votes")
    if only:
        cases = _in_domain(cases, domain, notices)
    return VotesFile(cases, sum(len(case.votes) for case in cases), notices)


def _accept(
    task: str, rows: Iterable[WrittenVote], in_percent: set[str], notices: Notices
) -> dict[str, PastVote | Vote]:
    votes: dict[str, PastVote | Vote] = {}
    for row in rows:
        problem, confidence = row.problem, row.confidence
        if confidence is not None:
            top = 100 if row.in_percent or row.model in in_percent else 1
            if not 0 <= confidence <= top:
                problem = f"the confidence must be from 0 to {top}, not {confidence}"
            elif top == 100:
                confidence = from_percent(confidence)
        if not problem and len(votes) == MAX_PANEL:
            problem = f"a task takes at most {MAX_PANEL} votes"
        if not problem:
            vote = (
                PastVote(row.agent, row.model, row.answer, confidence)
                if row.message is None
                else replace(row.message, confidence=confidence, asked_at=None)
            )
            first = votes.setdefault(row.agent, vote)
            if first is vote or _gist(first) == _gist(vote):
                continue
            problem = "it conflicts with that agent's earlier vote, which stands"
        notices.reject(row.line, f"vote of {row.agent!r} on task {task!r}: {problem}")
    return votes


def _note_lookalikes(models: set[str], notices: Notices) -> None:
    spellings: dict[str, str] = {}
    for model in sorted(models):
        if (first := spellings.setdefault(model.casefold(), model)) != model:
            notices.note(f"{first!r} and {model!r} count as two models; if not, spell them alike")


def _gist(vote: PastVote | Vote) -> tuple[str, str, float | None]:
    return vote.model, "" if vote.answer is None else normalise(vote.answer), vote.confidence


def _models_in_percent(rows: Iterable[WrittenVote], notices: Notices) -> set[str]:
    """The models whose bare numbers are percentages. One stray 85 among fractions is an error."""
    sizes: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for row in rows:
        if row.confidence is not None and not row.in_percent:
            sizes[row.model][(row.confidence > 1) + (10 < row.confidence <= 100)] += 1
    overall = [sum(column) for column in zip(*sizes.values(), strict=True)]
    models = set()
    for model, own in sizes.items():
        fractions, unclear, percentages = own if sum(own) >= _ENOUGH_TO_TELL_A_SCALE else overall
        if percentages > fractions + unclear:
            models.add(model)
        elif unclear + percentages > max(fractions, _ENOUGH_TO_TELL_A_SCALE):
            raise InputError(
                f"{notices.path}: most confidences of {model!r} are above 1, but they do not look"
                " like percentages; scale them to run from 0 to 1, or write them with a % sign"
            )
    if models:
        whose = "" if len(models) == len(sizes) else f" of {listed(sorted(models))}"
        notices.note(f"the confidences{whose} are read as percentages")
    return models


def _keep_model_columns(written: WrittenTasks, notices: Notices) -> None:
    """Tells the models' columns from notes, dates and the like, which share no value with them."""
    answered: Counter[str] = Counter()
    values: defaultdict[str, set[str]] = defaultdict(set)
    for row in chain.from_iterable(written.votes.values()):
        answered[row.model] += row.answer is not None or bool(row.problem)
        values[row.model].update(() if row.answer is None else [normalise(row.answer)])
    users = Counter(chain.from_iterable(values.values()))
    models = [model for model in values if any(users[value] > 1 for value in values[model])]
    models = models or [model for model in values if values[model]]
    notices.note(f"read as one column for each model: {listed(models)}")
    if others := [model for model in values if model not in models]:
        notices.note(f"not read, as no model ever gives their values: {listed(others)}")
    # A blank is an abstention from a model that mostly answers. Any other was not asked.
    regulars = {model for model in models if 2 * answered[model] > len(written.votes)}
    kept = set(models)
    for rows in written.votes.values():
        rows[:] = [
            row
            for row in rows
            if row.model in regulars
            or (row.model in kept and (row.answer is not None or row.problem))
        ]


def _in_domain(cases: list[FileCase], domain: str, notices: Notices) -> list[FileCase]:
    kept = [case for case in cases if case.domain == domain]
    others = listed(sorted({case.domain for case in cases} - {domain}))
    if not kept:
        raise InputError(f"{notices.path} has no task in domain {domain!r}; it has {others}")
    if others:
        notices.note(f"{len(cases) - len(kept):,} tasks of other domains are left out: {others}")
    return kept


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(map(repr, names[:12])) + more
