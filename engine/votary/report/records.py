"""What the summaries say of records: each field against its own target, and whole records."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, nan

from votary.messages import Decision, LabelledCase, Outcome, Policy
from votary.messages.base import Whole
from votary.messages.fields import Question, parts_of
from votary.report.charts import percent
from votary.report.document import Grid, share

WHOLE = "Whole record"
# What a narrow terminal has left beside the models' names, and the least that a column takes.
_TABLE_CHARACTERS, _COLUMN_CHARACTERS = 60, 9


@dataclass
class Marks:
    """Outcomes beside their truths. `right` counts leading answers, decided or not."""

    tasks: int = 0
    decided: int = 0
    wrong: int = 0
    right: int = 0

    def add(self, outcome: Outcome, truth: Whole) -> None:
        is_decided, is_right = isinstance(outcome, Decision), leads_rightly(outcome, truth)
        self.tasks += 1
        self.decided += is_decided
        self.wrong += is_decided and not is_right
        self.right += is_right

    def error_against(self, target: float) -> str:
        flag = "over target: " if self.wrong > target * self.decided else ""
        return flag + share(self.wrong, self.decided)


def leads_rightly(outcome: Outcome, truth: Whole) -> bool:
    answer = outcome.answer if isinstance(outcome, Decision) else outcome.best_guess
    return is_right(outcome.asks_for, answer, truth)


def is_right(asked: Question, answer: Whole | None, truth: Whole) -> bool:
    """A record is right if it is so in every field that the truth has."""
    if isinstance(answer, dict) and isinstance(truth, dict):
        answer = {name: answer[name] for name in truth if name in answer}
    return answer is not None and asked.agree(answer, truth)


def accuracies(cases: Iterable[LabelledCase], asked: Question) -> dict[str, float]:
    """By model, the share of its votes that are right. An abstention is not."""
    votes, right = Counter[str](), Counter[str]()
    for case in cases:
        for vote in case.votes:
            votes[vote.model] += 1
            right[vote.model] += is_right(asked, vote.answer, case.truth)
    return {model: right[model] / votes[model] for model in votes}


def accuracy_tables(
    columns: Mapping[str, tuple[Marks, Sequence[LabelledCase], Policy]],
) -> list[Grid]:
    """The leading answer's accuracy above each model's, for a few fields at a time."""
    by_name = {name: accuracies(cases, own.asks_for) for name, (_, cases, own) in columns.items()}
    totals = Counter[str]()
    for own in by_name.values():
        totals.update({model: round(1e6 * accuracy) for model, accuracy in own.items()})
    names, tables = list(columns), []
    characters = sum(max(len(name) + 3, _COLUMN_CHARACTERS) for name in names)
    width = ceil(len(names) / ceil(characters / _TABLE_CHARACTERS))
    for start in range(0, len(names), width):
        shown = names[start : start + width]
        marks = (columns[name][0] for name in shown)
        rows = [("Votary", *(share(each.right, each.tasks) for each in marks))]
        rows += [
            (model, *(share(by_name[name].get(model, nan)) for name in shown))
            for model, _ in totals.most_common()
        ]
        tables.append(Grid(("Right, of all", *shown), rows))
    return tables


def targets_of(policies: Iterable[Policy]) -> str:
    """The distinct error targets, of plain domains and of fields."""
    targets = {
        target
        for policy in policies
        for target in [p.spec.max_error or policy.max_error for p in parts_of(policy.fields)]
        or [policy.max_error]
    }
    return ", ".join(map(percent, sorted(targets)))
