"""Writing outcomes: JSON Lines, CSV that is safe in a spreadsheet, or a data frame's columns."""

import codecs
import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from votary.files.paths import replacing
from votary.messages import Answer, Decision, Outcome, encode
from votary.messages.answers import normalise

_COLUMNS = (
    *("task", "domain", "type", "answer", "best_guess", "confidence", "confidence_low"),
    *("confidence_high", "reasons", "audit", "statement", "question", "digest", "v"),
)
_FRAME_COLUMNS: dict[str, type] = {
    **{"type": str, "answer": object, "best_guess": object, "confidence": float, "reasons": str},
    **{"confidence_low": float, "confidence_high": float, "audit": bool, "statement": str},
    **{"domain": str, "digest": str, "truth": object},
}
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
# Also after a separator or a line end, where a spreadsheet set up for semicolons starts a cell.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@＝＋－＠])")


@contextmanager
def outcome_writer(
    path: Path | None, *, with_spend: bool = False
) -> Iterator[Callable[[Outcome], object]]:
    """A function that writes one outcome. With no path, it writes nothing."""
    if path is None:
        yield lambda outcome: None
        return
    with replacing(path) as file:
        if path.suffix.lower() == ".csv":
            # The byte-order mark is how Excel tells UTF-8.
            rows = csv.writer(codecs.getwriter("utf-8-sig")(file))
            columns = (*_COLUMNS, "spend") if with_spend else _COLUMNS
            rows.writerow(columns)
            yield lambda outcome: rows.writerow(_row(outcome)[: len(columns)])
        else:
            yield lambda outcome: file.write(encode(outcome) + b"\n")


class OutcomeColumns:
    """Answers are given as their domain's `truths` have them, so that `==` compares the two."""

    def __init__(self, truths: Mapping[str, Sequence[Answer]]) -> None:
        self.tasks: list[str] = []
        self._truths = {name: {normalise(a): a for a in own} for name, own in truths.items()}
        self._rows: list[tuple[Any, ...]] = []

    def add(self, outcome: Outcome, truth: Answer | None = None) -> None:
        said = outcome.answer if isinstance(outcome, Decision) else outcome.best_guess
        spelt = self._truths.get(outcome.domain, {})
        if said is not None:
            said = spelt.get(normalise(said), said)
        confidence = outcome.confidence
        self.tasks.append(outcome.task)
        self._rows.append(
            (
                *(("review", None, said) if outcome.reasons else ("decision", said, None)),
                *(confidence.value, " ".join(outcome.reasons), confidence.low, confidence.high),
                *(outcome.audit.chosen, outcome.statement.text, outcome.domain, outcome.digest),
                None if truth is None else spelt.get(normalise(truth), truth),
            )
        )

    def typed(self, *, with_truth: bool = False) -> dict[str, tuple[type, list[Any]]]:
        """Each column's type and values. The type of answers is `object` only if they are mixed."""
        values = {name: [row[at] for row in self._rows] for at, name in enumerate(_FRAME_COLUMNS)}
        truths = chain.from_iterable(each.values() for each in self._truths.values())
        kind = _kind_of(chain(truths, values["answer"], values["best_guess"]))
        columns = {}
        for name, own in _FRAME_COLUMNS.items():
            if own is object and kind in (int, float):
                values[name] = [None if each is None else kind(each) for each in values[name]]
            if name != "truth" or with_truth:
                columns[name] = (kind if own is object else own, values[name])
        return columns


def _kind_of(answers: Iterable[Answer | None]) -> type:
    """One NaN turns a column of whole numbers into floats, so those count as whole."""
    kinds: set[type] = set()
    for each in answers:
        if type(each) in (int, float):
            assert isinstance(each, int | float)
            is_whole = each % 1 == 0 and abs(each) < 2**63
            kinds.add(int if is_whole else float if isinstance(each, float) else object)
        elif each is not None:
            kinds.add(type(each))
    return float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else object


def spreadsheet_safe(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return text if _PLAIN_NUMBER.fullmatch(text) else _FORMULA_START.sub(r"\1'", text)


def _row(outcome: Outcome) -> list[str]:
    confidence = outcome.confidence
    cells = (
        outcome.task,
        outcome.domain,
        *(
            ("decision", outcome.answer, None)
            if isinstance(outcome, Decision)
            else ("review", None, outcome.best_guess)
        ),
        *(round(each, 6) for each in (confidence.value, confidence.low, confidence.high)),
        " ".join(outcome.reasons),
        outcome.audit.chosen,
        outcome.statement.text,
        outcome.question,
        outcome.digest,
        outcome.v,
        outcome.spend,
    )
    return [spreadsheet_safe(cell) for cell in cells]
