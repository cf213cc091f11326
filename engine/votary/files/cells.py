"""One cell's meaning. A cell that has none raises `ValueError`, in words for the user."""

import re
import unicodedata
from decimal import Decimal
from math import isfinite

import msgspec

from votary.files.tables import Table
from votary.messages.answers import fault_in_options
from votary.messages.base import MAX_ANSWER_CHARACTERS, Answer, Options

_MAX_ID_CHARACTERS = 256
_MAX_NAME_CHARACTERS = 128
_NOT_STATED = {"", "-", "na", "n/a", "none", "null"}
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL)!)")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")


def read_task(cell: object) -> str:
    return _read_label(cell, "task", _MAX_ID_CHARACTERS)


def read_name(cell: object, role: str) -> str:
    return _read_label(cell, role, _MAX_NAME_CHARACTERS)


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def read_answer(cell: object, table: Table) -> Answer | None:
    """Only an empty cell is no answer: `NA` and `None` are answers like any other."""
    if not isinstance(cell, str):
        if cell is None or isinstance(cell, int) or (isinstance(cell, float) and isfinite(cell)):
            return cell
        raise ValueError(f"the answer {_show(cell)} is not text, true, false or a finite number")
    text = cell.strip()
    if len(text) > MAX_ANSWER_CHARACTERS:
        raise ValueError(f"the answer is longer than {MAX_ANSWER_CHARACTERS:,} characters")
    if table.separator and _SPREADSHEET_ERROR.fullmatch(text):
        raise ValueError(f"the answer is the spreadsheet error {text}")
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    if table.separator == ";" and _DECIMAL_COMMA.fullmatch(text):
        table.notices.note("a comma between the digits of an answer is read as a decimal mark")
        return text.replace(",", ".")
    return text or None


def read_confidence(cell: object) -> tuple[float | None, bool]:
    """The number, which may still be out of range, and whether it had a percent sign."""
    if cell is None:
        return None, False
    if type(cell) is str and cell.replace(".", "", 1).isdecimal():  # nearly all, so first
        return float(cell), False
    text = unicodedata.normalize("NFKC", str(cell)).strip()
    if text.casefold() in _NOT_STATED:
        return None, False
    try:
        return float(text.removesuffix("%").replace(",", ".")), text.endswith("%")
    except ValueError:
        raise ValueError(f"the confidence {_show(cell)} is not a number") from None


def from_percent(value: float) -> float:
    """In decimal, so that 57.1% is the very float that 0.571 is."""
    return float(Decimal(repr(value)).scaleb(-2))


def read_options(cell: object) -> tuple[Answer, ...]:
    """A JSON list, or text with `|` between the options."""
    if is_blank(cell):
        return ()
    try:
        if isinstance(cell, str) and cell.lstrip().startswith("["):
            options: tuple[Answer, ...] = msgspec.json.decode(cell, type=Options)
        else:
            listed = [each.strip() for each in cell.split("|")] if isinstance(cell, str) else cell
            options = msgspec.convert(listed, Options)
    except msgspec.DecodeError:
        options = ()
    if len(options) < 2:
        raise ValueError(f"the options {_show(cell)} are not a JSON list or of the form a|b|c")
    if fault := fault_in_options(options):
        raise ValueError(fault)
    return options


def _read_label(cell: object, role: str, max_characters: int) -> str:
    if is_blank(cell):
        raise ValueError(f"no {role}")
    if type(cell) is not str and type(cell) is not int:
        raise ValueError(f"the {role} {_show(cell)} is not text or a whole number")
    text = unicodedata.normalize("NFC", str(cell).strip())
    if len(text) > max_characters:
        raise ValueError(f"the {role} {_show(text)} is longer than {max_characters} characters")
    return text


def _show(cell: object) -> str:
    shown = repr(cell)
    return shown if len(shown) <= 40 else shown[:39] + "…"
