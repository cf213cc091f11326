"""The one answer that a reply in prose gives, or none.

An answer is *marked* ("Answer: B", a box, a tag, a JSON field) or *bare* (the reply's first or last
line). Marked answers must agree, unless the last says that it corrects the others. Whatever follows
the answer must not take it back or favour another option.
"""

import re
from dataclasses import dataclass, replace
from itertools import islice

from votary.messages import Answer
from votary.messages.answers import normalise
from votary.messages.kinds import Shape, keys_for
from votary_agents.definition import Abstain
from votary_agents.llm import phrases
from votary_agents.llm.prompts import Labels
from votary_agents.llm.structured import answer_fields
from votary_agents.llm.values import Value, kind_at, number_at, option_at, text_at

_MOST_MARKERS, _MOST_LINES = 100, 500
_LOOK_BACK, _LONGEST_REST = 300, 20_000
_FEW_WORDS = 3


@dataclass(frozen=True)
class _Marked:
    at: int
    value: Value | None
    is_final: bool


def answer_in(text: str, labels: Labels, shape: Shape) -> tuple[Value, bool]:
    """The answer, and whether it corrects an earlier one. Raises `Abstain` if there is none."""
    reply = _Reply(text, labels, shape)
    marked = reply.marked()
    value, corrects = reply.last_word(marked) if marked else (reply.bare(), False)
    if value is not None and reply.stands(value, is_marked=bool(marked)):
        return value, corrects
    if declines(text):
        raise Abstain(f"refusal: {text:.200}")
    raise Abstain(f"unparseable: no single answer in {text!r:.200}")


def declines(text: str) -> bool:
    return phrases.DECLINES.search(text[:2000]) is not None


class _Reply:
    def __init__(self, text: str, labels: Labels, shape: Shape) -> None:
        self._labels, self._kind, self._key_of = labels, shape.kind, keys_for(shape)
        self._has_a_form = shape.kind in ("amount", "date")
        self._is_free_text = not (labels or shape.kind == "number" or self._has_a_form)
        self._fields = answer_fields(text)
        self._text = text
        # Blanked in place, so that positions still hold.
        for field in self._fields:
            text = text[: field.opens] + "\n" * (field.closes - field.opens) + text[field.closes :]
        self._words = text
        self._answers = phrases.CONFIDENCE_LINE.sub(lambda line: "\n" * len(line[0]), text)

    def marked(self) -> list[_Marked]:
        found = []
        for field in self._fields:
            value = None if field.text is None else self._in_quotes(field.text)
            value = value and field.place(value)
            found.append(_Marked(field.opens, value, is_final=False))
        text = self._answers
        markers = list(islice(phrases.MARKER.finditer(text), _MOST_MARKERS + 1))
        if len(markers) > _MOST_MARKERS:  # a model that is stuck in a loop
            return [_Marked(0, None, is_final=False)]
        for marker in markers:
            sentence = phrases.SENTENCE_BREAK.split(
                text[max(marker.start() - _LOOK_BACK, 0) : marker.start()]
            )[-1]
            clause = phrases.CLAUSE_BREAK.split(sentence)[-1]
            is_wrapper = marker["wrapper"] is not None
            if phrases.SUPPOSES.search(sentence) or not (
                not phrases.DISMISSES.search(clause)
                if is_wrapper
                else phrases.OWNS_IT.fullmatch(clause)
            ):
                continue
            value = self._wrapped(marker.end()) if is_wrapper else self._after(marker)
            is_remark = marker["is"] or marker["chosen"]
            if value or not is_remark or self._retracts(marker.end()):
                found.append(
                    _Marked(marker.start(), value, "final" in (clause + marker[0]).lower())
                )
        # A reply that opens with its only bare answer has given that one too.
        bare = [value for value in self._lines()[2] if value] if found else []
        if len(bare) == 1 and not self._is_free_text and not text[: bare[0].start].strip(" *("):
            found.append(_Marked(0, bare[0], is_final=False))
        return sorted(found, key=lambda each: each.at)

    def last_word(self, marked: list[_Marked]) -> tuple[Value | None, bool]:
        last = marked[-1]
        if last.value is None:
            return None, False
        others = [m for m in marked if m.value and not self._agree(m.value, last.value.answer)]
        if not others:
            return last.value, False
        rival = others[-1]
        is_final = not rival.is_final and any(m.is_final for m in marked if m.at > rival.at)
        corrects = is_final or phrases.TAKES_BACK.search(self._text, rival.at, last.value.start)
        return (last.value if corrects else None), True

    def bare(self) -> Value | None:
        text = self._answers
        lines, values, whole = self._lines()
        if not lines:
            return None
        stressed = len(lines) == 1 and phrases.STRESSED_AT_THE_END.search(text.rstrip())
        if stressed and not self._casts_doubt(text[: stressed.start()]):
            return self._value(text, stressed.end(), is_marked=True)
        chosen = whole[-1] or values[0]
        if chosen is None or any(each and not self._agree(each, chosen.answer) for each in values):
            return None
        if whole[-1] and not values[0] and self._is_listed(lines[-2][0], chosen):
            return None
        if whole[-1] or whole[0] or self._is_a_reason(text[chosen.rest : lines[0].end()], chosen):
            return chosen
        return None

    def stands(self, value: Value, *, is_marked: bool) -> bool:
        """Whether the rest of the reply leaves this answer as it is."""
        rest = phrases.CONFIDENCE_FIGURE.sub("\n", self._words[value.rest :])
        if len(rest) > _LONGEST_REST or rest.lstrip("*").startswith("?"):
            return False
        own = {label: each for label, each in self._labels.items() if self._agree(value, each)}
        others = {label: each for label, each in self._labels.items() if label not in own}
        if phrases.TAKES_BACK.search(_naming(own).sub("\0", rest)) or (
            not is_marked and declines(rest)
        ):
            return False
        sentences = phrases.SENTENCE_BREAK.split(rest)
        if self._labels:
            return _spare_the_choice(sentences, own, others, is_marked=is_marked)
        if any(phrases.TURNS.match(each) and phrases.FAVOURS.search(each) for each in sentences):
            return False
        markers = phrases.MARKER.finditer(self._answers, value.rest)
        if not all(self._agree(each, value.answer) for each in map(self._after, markers) if each):
            return False  # even one that was only supposed, since there are no options to look for
        if not self._is_free_text:
            figures = phrases.OTHER_NUMBER.finditer(rest)
            return all(self._is_the_figure(found[0], value) for found in figures)
        said = str(value.answer)
        is_talk = said.endswith(("?", ":")) or " or " in said or phrases.TAKES_BACK.search(said, 1)
        is_talk = is_talk or declines(said) or phrases.EVADES.search(said)
        if self._kind == "exact" and not self._is_set_apart(value):
            return False
        return not (is_talk or phrases.LONE_NAME.search(rest.replace(said, "")))

    def _lines(self) -> tuple[list[re.Match[str]], list[Value | None], list[Value | None]]:
        """Each line, the answer that starts it, and that answer if the line has nothing else."""
        text = self._answers
        lines = list(islice(phrases.LINE.finditer(text), _MOST_LINES + 1))
        lines = lines if len(lines) <= _MOST_LINES else []
        values = [self._opening(line, line is lines[-1], len(lines) == 1) for line in lines]
        whole = [
            value if value and not any(map(str.isalnum, text[value.rest : line.end()])) else None
            for value, line in zip(values, lines, strict=True)
        ]
        return lines, values, whole

    def _opening(self, line: re.Match[str], is_last: bool, is_alone: bool) -> Value | None:
        """The answer that starts a line, perhaps after such words as "It's" or "Label:"."""
        text, starts = self._answers[: line.end()], [line.start()]
        # An earlier "Result: 5" may be one step of a sum.
        if (is_last or self._labels) and (lead := phrases.LEAD_IN.match(text, line.start())):
            if not self._is_free_text:
                starts.append(lead.end())
            elif ":" in lead[0] or not text[lead.end() :][:1].islower():  # not "It's raining"
                starts = [lead.end()]
        elif is_alone and not self._is_free_text:
            lead = phrases.SUBJECT.match(text, line.start())
            starts += [lead.end()] if lead else []
        if is_alone and self._has_a_form and (lead := phrases.NAMES_IT.match(text, line.start())):
            starts.append(lead.end())
        return next(filter(None, (self._value(text, at, is_marked=False) for at in starts)), None)

    def _casts_doubt(self, lead: str) -> bool:
        doubts = (phrases.DISMISSES, phrases.SUPPOSES, _naming(self._labels))
        return any(each.search(lead) for each in doubts)

    def _is_listed(self, line_before: str, value: Value) -> bool:
        """Whether a last line only quotes an option, as after "We can rule out:"."""
        lead = phrases.SENTENCE_BREAK.split(line_before.strip())[-1].rstrip("*")
        is_spelt_out = any(map(str.isalnum, self._text[value.end : value.rest]))
        introduces = phrases.DISMISSES.search(lead) or re.search("(?i)options|example", lead)
        return bool(introduces) and (is_spelt_out or lead.endswith(":"))

    def _after(self, marker: re.Match[str]) -> Value | None:
        value = self._value(self._answers, marker.end(), is_marked=True)
        if self._is_free_text and value:
            is_remark = marker["is"] and phrases.NO_VALUE.match(self._answers, value.start)
            is_heading = phrases.MARKER.search(str(value.answer)) is not None
            return None if is_remark or is_heading or marker["chosen"] else value
        return value

    def _wrapped(self, at: int) -> Value | None:
        """A box or a tag ends its answer, wherever it stands in a sentence."""
        if not (found := phrases.WRAPPER.match(self._answers, at)):
            return None
        start, end = found.span(found.lastindex or 0)
        value = self._value(self._answers[:end], start, is_marked=True)
        return value and replace(value, rest=min(value.rest, end))

    def _retracts(self, at: int) -> bool:
        """Whether "the answer is", with no answer after it, says that there is none."""
        return phrases.RETRACTS.match(self._answers, at) is not None

    def _value(self, text: str, at: int, *, is_marked: bool) -> Value | None:
        if self._labels:
            return option_at(text, at, self._labels)
        if self._is_free_text:
            return text_at(text, at, is_marked=is_marked)
        return kind_at(text, at, self._key_of) if self._has_a_form else number_at(text, at)

    def _in_quotes(self, said: str) -> Value | None:
        if self._kind == "exact" and said.strip():
            return Value(said.strip(), 0, len(said), len(said))
        return self._value(said, 0, is_marked=False)

    def _is_set_apart(self, value: Value) -> bool:
        """Brackets or a full stop next to an exact answer may be part of it."""
        if any(field.opens < value.start < field.closes for field in self._fields):
            return True
        before, after = self._text[: value.start][-1:], self._text[value.end : value.end + 1]
        return not f"{before}{after}".strip('*`" \r\n') and "{" not in self._text

    def _agree(self, value: Value, answer: Answer) -> bool:
        return self._key_of(value.answer) == self._key_of(answer)

    def _is_the_figure(self, words: str, value: Value) -> bool:
        digits = re.search(r"-?\d[\d,]*(?:\.\d+)?", words)
        return digits is not None and self._agree(value, digits[0].replace(",", ""))

    def _is_a_reason(self, rest: str, value: Value) -> bool:
        """Not so the text of a list's first item, as in "A. Mercury is too cold" or "1. Add"."""
        if self._is_free_text:
            return True
        if not self._labels or self._text[value.start : value.end].isdecimal():
            return re.match(r",? \(?(?:because|since|as)\b| \(", rest) is not None
        is_a_verdict = normalise(value.answer) in ("yes", "no", "true", "false")
        return is_a_verdict or not phrases.DISMISSES.search(phrases.BECAUSE.split(rest)[0])


def _spare_the_choice(
    sentences: list[str], own: Labels, others: Labels, *, is_marked: bool
) -> bool:
    """Another option may be named to dismiss it, or by its text in passing if this is marked."""
    chosen, rivals = _naming(own), _naming(others)
    letters = _naming({each: each for each in others if each != str(others[each])})
    says_no = any(normalise(each) in ("no", "false") for each in own.values())
    for sentence in sentences:
        about_own, about_rivals = chosen.sub("\0", sentence), rivals.sub("\0", sentence)
        if phrases.DISOWNED.search(about_own):
            return False
        if about_rivals == sentence:
            if not (is_marked or says_no) and phrases.RULED_OUT.search(sentence):
                return False
        elif phrases.FAVOURS.search(about_rivals):
            return False
        elif not (
            phrases.DISMISSES.search(about_rivals) or phrases.RETURNS_TO_IT.search(about_own)
        ):
            is_terse = len(re.findall(r"\w+", about_rivals)) <= _FEW_WORDS
            if (is_terse and not phrases.BECAUSE.search(sentence)) or not is_marked:
                return False
            if letters.search(sentence) or phrases.TURNS.match(sentence):
                return False
    return True


def _naming(labels: Labels) -> re.Pattern[str]:
    """Matches where these options are named: by capital letter, or by text in any case."""
    forms = {form for label, option in labels.items() for form in (label, str(option).rstrip("."))}
    patterns = [
        (re.escape(form) if len(form) == 1 else f"(?i:{re.escape(form)})")
        + (phrases.ARTICLE if form.lower() in ("a", "no", "other") else "")
        for form in sorted(filter(None, forms), key=len, reverse=True)
    ]
    return re.compile(rf"(?<![\w°])(?<!\d\.)(?:{'|'.join(patterns) or '(?!)'})(?!\w|\.\d)")
