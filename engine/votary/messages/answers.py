"""When two answers are the same answer."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

from votary.messages.base import Answer, Whole

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]{1,3})?")
# Compatibility folding would turn 10² into 102, and 1½ into 11⁄2.
_MEANINGFUL_FORMS = ("<super>", "<sub>", "<fraction>")


def normalise(answer: Whole) -> str:
    """The key by which answers are compared; empty for a blank.

    >>> normalise(42) == normalise(" 42.0"), normalise(True) == normalise("TRUE")
    (True, True)
    """
    if isinstance(answer, dict):
        return repr(sorted((name, _field_key(value)) for name, value in answer.items()))
    return normalise_one(answer)


@lru_cache(maxsize=4096, typed=True)
def normalise_one(answer: Answer) -> str:
    text = str(answer)
    text = text.lower() if text.isascii() else _fold_unicode(text)
    text = " ".join(text.split())
    return _plain_number(text) if is_number(text) else text


def same_answer(one: Whole | None, other: Whole | None) -> bool:
    if one is None or other is None:
        return one is other
    return normalise(one) == normalise(other)


def is_number(key: str) -> bool:
    return _NUMBER.fullmatch(key) is not None


def fault_in_options(options: Sequence[Answer]) -> str:
    """Why a vote could not pick one of these options; empty if it could, or if there are none."""
    if len(options) == 1:
        return "there must be two options or more"
    spellings: dict[str, Answer] = {}
    for option in options:
        key = normalise(option)
        if not key:
            return "an option is blank"
        if key in spellings:
            return f"an option is there twice: {spellings[key]!r} and {option!r} are one answer"
        spellings[key] = option
    return ""


def _field_key(value: object) -> list[str]:
    items = value if isinstance(value, list | tuple) else () if value is None else (value,)
    return sorted({normalise_one(str(item)) for item in items})


def _fold_unicode(text: str) -> str:
    folded = "".join(
        character
        if unicodedata.decomposition(character).startswith(_MEANINGFUL_FORMS)
        else unicodedata.normalize("NFKD", character)
        for character in unicodedata.normalize("NFD", text)
    )
    return unicodedata.normalize("NFC", folded.casefold()).replace("−", "-")


def _plain_number(text: str) -> str:
    # Decimal keeps every digit, where a float would make two long ids equal.
    digits = format(Decimal(text), "f")
    if "." in digits:
        digits = digits.rstrip("0").rstrip(".")
    return "0" if digits == "-0" else digits
