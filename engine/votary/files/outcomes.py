"""Writing outcomes: JSON Lines, or CSV that is safe to open in a spreadsheet."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from votary.files.paths import replacing
from votary.messages import Decision, Outcome, encode

_COLUMNS = (
    *("task", "domain", "type", "answer", "best_guess", "confidence", "confidence_low"),
    *("confidence_high", "reasons", "audit", "statement", "question", "digest", "v"),
)
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
# Also after a separator or a line end, where a spreadsheet set up for semicolons starts a cell.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@＝＋－＠])")


@contextmanager
def outcome_writer(path: Path | None) -> Iterator[Callable[[Outcome], object]]:
    """A function that writes one outcome. With no path, it writes nothing."""
    if path is None:
        yield lambda outcome: None
        return
    with replacing(path) as file:
        if path.suffix.lower() == ".csv":
            # The byte-order mark is how Excel tells UTF-8.
            rows = csv.writer(codecs.getwriter("utf-8-sig")(file))
            rows.writerow(_COLUMNS)
            yield lambda outcome: rows.writerow(_row(outcome))
        else:
            yield lambda outcome: file.write(encode(outcome) + b"\n")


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
    )
    return [spreadsheet_safe(cell) for cell in cells]
