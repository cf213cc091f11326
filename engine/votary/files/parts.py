"""A file's records, one field at a time, so that what is done for plain answers serves them too."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace as with_fields

from msgspec.structs import replace

from votary.consensus.parts import case_on, vote_on
from votary.files.truth import TruthFile
from votary.files.votes import FileCase, VotesFile
from votary.messages import LabelledCase, PastVote, Vote
from votary.messages.base import NONE, Whole
from votary.messages.fields import Question, RecordPart, parts_of
from votary.messages.kinds import keys_for


def votes_on(part: RecordPart, votes: Iterable[PastVote | Vote]) -> tuple[PastVote, ...]:
    return tuple(vote_on(part, PastVote(v.agent, v.model, v.answer, v.confidence)) for v in votes)


def labelled_on(part: RecordPart, cases: Iterable[LabelledCase]) -> list[LabelledCase]:
    return [own for case in cases if (own := case_on(part, case))]


def cases_on(part: RecordPart, cases: Iterable[FileCase]) -> list[FileCase]:
    return [FileCase(case.task, case.domain, votes_on(part, case.votes)) for case in cases]


def truth_on(part: RecordPart, cases: Iterable[FileCase], truth: TruthFile) -> TruthFile:
    found = ((case.task, part.answer_in(truth.answers.get(case.task))) for case in cases)
    answers: dict[str, Whole] = {task: answer for task, answer in found if answer is not None}
    return with_fields(truth, answers=answers, notices=truth.notices.about(part.field))


def with_answer(record: Whole | None, part: RecordPart, answer: Whole | None) -> Whole | None:
    if not isinstance(record, dict) or answer is None or answer == NONE:
        return record
    return record | {part.field: answer}


def as_compared(
    cases: Sequence[FileCase], votes: VotesFile, truth: TruthFile
) -> Iterator[tuple[RecordPart | None, VotesFile, TruthFile]]:
    """The cases as plain ones whose answers are their keys, with a field's apart from the rest."""
    if not votes.asked:
        yield None, with_fields(votes, cases=list(cases)), truth
        return
    records: dict[str, list[FileCase]] = {}
    plain, answers = [], dict(truth.answers)
    for case in cases:
        asked = votes.asked.get(case.task)
        if asked is not None and asked.fields:
            records.setdefault(case.domain, []).append(case)
        else:
            plain.append(case if asked is None else _keyed(case, asked, answers))
    if plain:
        yield None, with_fields(votes, cases=plain), with_fields(truth, answers=answers)
    for own in records.values():
        for part in parts_of(votes.asked[own[0].task].fields):
            if part.tag is None:
                known, asked = truth_on(part, own, truth), Question(part.kind, part.day_first, {})
                keyed = [_keyed(case, asked, known.answers) for case in cases_on(part, own)]
                notices = votes.notices.about(part.field)
                yield part, with_fields(votes, cases=keyed, notices=notices), known


def _keyed(case: FileCase, asked: Question, truths: dict[str, Whole]) -> FileCase:
    """The truth is changed in place."""
    if asked.kind not in ("amount", "date"):
        return case

    def key_of(answer: Whole | None) -> str | None:
        return (
            None if answer is None or isinstance(answer, dict) else keys_for(asked)(answer) or None
        )

    if key := key_of(truths.get(case.task)):
        truths[case.task] = key
    return replace(case, votes=tuple(replace(v, answer=key_of(v.answer)) for v in case.votes))
