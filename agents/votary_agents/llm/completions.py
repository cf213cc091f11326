"""A server's reply, and the answer that its text gives. Anything unclear is an abstention."""

import re
from dataclasses import dataclass

from msgspec import Struct

from votary.messages import Answer
from votary.messages.answers import is_number, normalise
from votary_agents.definition import Abstain
from votary_agents.llm.prompts import Labels

# What models put around an answer: Markdown, quotes, brackets and a full stop.
DECORATION = " \t\r\n*_`\"'()[].:"
_MARKER = re.compile(r"\banswer[*_]*:", re.IGNORECASE)
_MARKER_IN_PROSE = re.compile(r"\bthe (?:\w+ )?answer is\b:?", re.IGNORECASE)
_CONFIDENCE = re.compile(r"\bconfidence[*_]*:[*_\s]*(\d*\.?\d+) ?(%?)[*_.]*\s*$", re.I | re.M)
_CONFIDENCE_LINE = re.compile(r"[,;]? ?[*_]{0,3}\bconfidence[*_]*:.*", re.IGNORECASE)


class ServerError(Exception):
    """The server failed, or cannot do what the settings ask.

    Only `summary` goes into a vote: `detail` is the server's own words, which may quote a key.
    """

    def __init__(self, summary: str, detail: str = "", status: int | None = None) -> None:
        super().__init__(f"{summary}: {detail}" if detail else summary)
        self.summary = summary
        self.status = status


class Alternative(Struct):
    token: str
    logprob: float | None = None
    bytes: list[int] | None = None


class Token(Alternative):
    top_logprobs: list[Alternative] | None = None


class Logprobs(Struct):
    content: list[Token] | None = None


class ChoiceMessage(Struct):
    content: str | None = None
    refusal: str | None = None


class Choice(Struct):
    message: ChoiceMessage
    finish_reason: str | None = None
    logprobs: Logprobs | None = None


class Completion(Struct):
    choices: list[Choice]


@dataclass(frozen=True)
class Reading:
    """The answer, and where it is written in `text`, which is the reply less its thinking."""

    answer: Answer
    text: str
    start: int
    end: int


def read_answer(choice: Choice, labels: Labels, *, numeric: bool = False) -> Reading:
    if choice.message.refusal:
        raise Abstain(f"refusal: {choice.message.refusal}")
    if choice.finish_reason == "content_filter":
        raise Abstain("filtered: the server's content filter stopped the reply")
    text = (choice.message.content or "").rpartition("</think>")[2].strip()
    if choice.finish_reason == "length" or "<think>" in text:
        return _read_truncated(text, labels)
    spans = _answer_spans(text)
    readings = [_read_span(text, *span, labels, numeric) for span in spans]
    found = [reading for reading in readings if reading]
    # Lines that disagree are a list of the options, or prose: neither is an answer.
    if len({normalise(reading.answer) for reading in found}) != 1:
        raise Abstain(f"unparseable: no single answer in {text!r:.200}")
    return found[-1]


def read_stated_confidence(text: str) -> float:
    stated = _CONFIDENCE.findall(text)
    if not stated:
        raise Abstain(f"unparseable: no confidence in {text!r:.200}")
    number, percent = stated[-1]
    confidence = float(number) / (100 if percent else 1)
    if confidence > 1:
        raise Abstain(f"unparseable: the confidence {number}{percent} is not from 0 to 1")
    return confidence


def labels_starting_with(start: str, labels: Labels) -> list[str]:
    start = start.strip(DECORATION).casefold()
    return [label for label in labels if start and _bare(label).startswith(start)]


def _read_truncated(text: str, labels: Labels) -> Reading:
    """A reply that was cut short counts only if all of it is one whole label."""
    chosen = [label for label in labels if text.strip(DECORATION).casefold() == _bare(label)]
    if len(chosen) != 1 or labels_starting_with(text, labels) != chosen:
        raise Abstain("truncated: the reply reached `max_tokens` before its answer")
    return Reading(labels[chosen[0]], text, *_trim(text, 0, len(text), DECORATION))


def _answer_spans(text: str) -> list[tuple[int, int]]:
    """What follows the last "Answer:", or else every line."""
    blanked = _CONFIDENCE_LINE.sub(lambda line: "\n" * len(line[0]), text)
    markers = list(_MARKER.finditer(blanked)) or list(_MARKER_IN_PROSE.finditer(blanked))
    start = markers[-1].end() if markers else 0
    lines = [
        (start + line.start(), start + line.end())
        for line in re.finditer(r".+", blanked[start:])
        if line[0].strip(DECORATION)
    ]
    return lines[:1] if markers else lines


def _read_span(text: str, start: int, end: int, labels: Labels, numeric: bool) -> Reading | None:
    if not labels:
        start, end = _trim(text, start, end, ' \t\r*`"')
        answer = text[start:end].removesuffix(".")
        if numeric and not is_number(normalise(answer)):
            return None
        return Reading(answer, text, start, start + len(answer))
    line = text[start:end]
    chosen = (
        [label for label in labels if normalise(line) == normalise(label)]
        or [label for label in labels if _bare(line) == _bare(label)]
        or [label for label in labels if _spells_out(line, label, labels[label])]
    )
    if len(chosen) != 1:
        return None
    return Reading(labels[chosen[0]], text, *_trim(text, start, end, DECORATION))


def _spells_out(line: str, label: str, option: Answer) -> bool:
    """Whether the line is the option's text, with its letter before it or not."""
    letter = rf"(?:{re.escape(_bare(label))}[*_]*[.:)][\s*_]*)?"
    return re.fullmatch(letter + re.escape(_bare(str(option))), _bare(line)) is not None


def _bare(text: str) -> str:
    return text.strip(DECORATION).casefold()


def _trim(text: str, start: int, end: int, unwanted: str) -> tuple[int, int]:
    span = text[start:end]
    start += len(span) - len(span.lstrip(unwanted))
    return start, start + len(span.strip(unwanted))
