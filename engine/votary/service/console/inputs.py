"""The inputs of the review form, and what a reviewer has said with them.

A plain task has one input, and a record has one for each field. In the form, their controls are
named `choice`, `text` and `tag`, followed by the input's `suffix`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from votary.errors import InputError
from votary.messages import Answer, Outcome, Verdict
from votary.messages.answers import normalise
from votary.messages.base import Kind, Record, Whole
from votary.messages.fields import Question
from votary.service.console.choices import Choice, as_typed, choices, reading_of, typed_answer

Typed = Mapping[str, str]

UNANSWERED = "choose or type an answer first"
_BLANK: Any = object()
_UNDETERMINED: Any = object()


class FieldsError(InputError):
    """`faults` are by the suffix of their input."""

    def __init__(self, message: str, faults: Mapping[str, str]) -> None:
        super().__init__(message)
        self.faults = faults


class Input(NamedTuple):
    """`field` is empty for a plain task."""

    kind: Kind | None
    day_first: bool | None
    options: tuple[Answer, ...] = ()
    field: str = ""
    suffix: str = ""
    many: bool = False
    description: str = ""

    @property
    def choices(self) -> list[Choice]:
        return choices(self.options)

    def read(self, typed: Typed) -> Any:
        choice, text = (typed.get(f"{name}{self.suffix}", "") for name in ("choice", "text"))
        tags = [o for n, o in enumerate(self.options) if typed.get(f"tag{self.suffix}-{n}")]
        if tags and self.many:
            if choice:
                raise InputError("tick some options or choose another answer, but not both")
            return tags
        if choice == "undetermined":
            return _UNDETERMINED
        if choice == "none" and self.field:
            return [] if self.many else None
        if choice not in ("", "other"):
            options = {str(place): option for place, option in enumerate(self.options)}
            if choice not in options:
                raise InputError("that is not one of this case's options")
            return options[choice]
        return typed_answer(text, self) if normalise(text) else _BLANK

    def filled_with(self, answer: Any) -> dict[str, str]:
        """The inverse of `read`."""
        choice, keys = f"choice{self.suffix}", [normalise(option) for option in self.options]
        if answer is _UNDETERMINED:
            return {choice: "undetermined"}
        if answer is None or answer == []:
            return {choice: "none"}
        if self.many:
            given = set(map(normalise, answer if isinstance(answer, list) else [answer]))
            return {f"tag{self.suffix}-{n}": "on" for n, key in enumerate(keys) if key in given}
        if normalise(answer) in keys:
            return {choice: str(keys.index(normalise(answer)))}
        return {choice: "other", f"text{self.suffix}": as_typed(answer, self)}

    def reading(self, text: str) -> str:
        """How the text was read, if that could be a surprise."""
        words = reading_of(typed_answer(text, self), self) if normalise(text) else ""
        return f"Read as {words}" if words and (words != text or self.kind != "number") else ""


def inputs_for(outcome: Outcome) -> list[Input]:
    if not outcome.fields:
        return [Input(outcome.kind, outcome.day_first, outcome.options)]
    return [
        Input(f.kind, f.day_first, f.options, name, f"-{place}", f.many, f.description)
        for place, (name, f) in enumerate(outcome.asks_for.fields.items())
    ]


def read_form(
    inputs: Sequence[Input], typed: Typed, needed: Iterable[str]
) -> tuple[Whole | None, tuple[str, ...]]:
    """A verdict's `answer` and `undetermined`. Inputs whose suffix is `needed` may not be blank."""
    said, faults, needed = {}, {}, set(needed)
    for each in inputs:
        try:
            if (value := each.read(typed)) is not _BLANK:
                said[each.field] = value
            elif each.suffix in needed or not each.field:
                raise InputError(UNANSWERED)
        except InputError as error:
            faults[each.suffix] = str(error)
    if faults:
        names = ", ".join(f"“{each.field}”" for each in inputs if each.suffix in faults)
        raise FieldsError(faults.get("") or f"nothing was saved; see {names}", faults)
    if not said:
        raise InputError("answer at least one field first")
    answer = {name: value for name, value in said.items() if value is not _UNDETERMINED}
    if "" in said:
        return answer.get(""), ()
    return answer or None, tuple(name for name in said if name not in answer)


def last_word(asked: Question, verdicts: Iterable[Verdict], reviewer: str) -> Record:
    """By field, what the reviewer said last, unless somebody else has said otherwise since."""
    own: Record = {}
    for verdict in verdicts:
        if asked.fault_in_verdict(verdict):
            continue
        given = verdict.answer if isinstance(verdict.answer, dict) else {}
        gave_up = verdict.undetermined or (() if given else asked.fields)
        said = given | dict.fromkeys(gave_up, _UNDETERMINED)
        if verdict.reviewer == reviewer:
            own |= said
        elif verdict.model is None:
            for name in said.keys() & own.keys():
                if not asked.agree({name: said[name]}, {name: own[name]}):
                    del own[name]
    return own
