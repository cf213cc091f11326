"""When two answers are the same answer."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

from votary.messages.base import Answer

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]{1,3})?")
# Compatibility folding would turn 10² into 102, and 1½ into 11⁄2.
_MEANINGFUL_FORMS = ("<super>", "<sub>", "<fraction>")


@lru_cache(maxsize=4096, typed=True)
def normalise(answer: Answer) -> str:
    """The key by which answers are compared; empty for a blank.

    >>> normalise(42) == normalise(" 42.0"), normalise(True) == normalise("TRUE")
    (True, True)
    """
    text = str(answer)
    text = text.lower() if text.isascii() else _fold_unicode(text)
    text = " ".join(text.split())
    return _plain_number(text) if is_number(text) else text


def is_number(key: str) -> bool:
    return _NUMBER.fullmatch(key) is not None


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
