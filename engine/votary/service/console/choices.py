"""The key that picks each option, and the number that a reviewer means by what they type."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from votary.errors import InputError
from votary.ledger.narrative import spelt
from votary.messages import Answer
from votary.messages.answers import is_number, normalise

_SPARE_LETTERS = "DEFGHJKLQTWXYZ"  # no shortcut has them
_MOST_WORDS = 3
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_NUMERAL = re.compile(r"(?<![0-9a-z])[-.]?[0-9]+(?:[.,][0-9]+)*(?![0-9a-z])")
_OWN_KEY = re.compile("[0-9]{1,4}")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([, '’])(?:[0-9]{2,3}\1)*[0-9]{3}(?:\.[0-9]*)?")
_AMBIGUOUS = re.compile("[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_FLOAT_DIGITS = 15


class Choice(NamedTuple):
    key: str
    text: str


def choices(options: Sequence[Answer]) -> list[Choice]:
    """No digit picks an option that reads as another number, as "0", "two" or "Level 2" does.

    Such an option is its own key or, if it cannot be, takes a letter. The rest count from 1.
    """
    texts = [_with_plain_digits(option) for option in options]
    read = [_numerals_in(text) for text in texts]
    claimed = Counter(numerals[0] for numerals in read if numerals)
    numbers = (str(number) for number in count(1) if str(number) not in claimed)
    letters = (letter for letter in _SPARE_LETTERS if letter.lower() not in texts)

    def key(numerals: list[str]) -> str:
        if not numerals:
            return next(numbers)
        is_own = _OWN_KEY.fullmatch(numerals[0]) and claimed[numerals[0]] == 1
        return numerals[0] if is_own else next(letters, "")

    return [Choice(key(each), spelt(option)) for each, option in zip(read, options, strict=True)]


def typed_number(text: str) -> Answer:
    key = _with_plain_digits(text)
    if _AMBIGUOUS.fullmatch(key):
        whole, fraction = key.replace(",", ""), key.replace(",", ".")
        raise InputError(f"{text!r} could mean {whole} or {fraction}; type the one that you mean")
    if grouped := _GROUPED.fullmatch(key):
        key = normalise(key.replace(grouped[1], ""))
    if not is_number(key):
        raise InputError(f"{text!r} is not a number; write it like 1234.5")
    if len(key) > _FLOAT_DIGITS:
        return key
    return float(key) if "." in key else int(key)


def _numerals_in(text: str) -> list[str]:
    words = [str(_DIGITS.index(each)) if each in _DIGITS else each for each in text.split()]
    return _NUMERAL.findall(" ".join(words)) if len(words) <= _MOST_WORDS else []


def _with_plain_digits(answer: Answer) -> str:
    text = str(answer).replace("٫", ".").replace("٬", " ")  # the Arabic separators
    return normalise("".join(str(unicodedata.decimal(each, each)) for each in text))
