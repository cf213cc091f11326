"""Sentences that may pass off an unverified claim as settled.

This is a list of English words, not an understanding of them, so it only ever asks a person.
"""

import re
from collections.abc import Iterable, Iterator

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
# Votary's own statements quote a claim beside its label, and a claim may have several sentences.
_QUOTATION = re.compile(r"“[^”]{0,400}”")
_WORD = re.compile(r"\w{4,}|\d+")
_CONFIRMS = re.compile(
    r"\b(confirm(s|ed)|verified|prove[nds]|officially|definitely|certainly|undoubtedly"
    r"|established|no doubt|for (sure|certain))\b"
)
_DOUBTS = re.compile(
    r"\b(un(confirmed|verified|clear|proven|resolved)|single.source|ambiguous|disputed|discrepancy"
    r"|alleged(ly)?|reportedly|rumou?r(s|ed)?|claim(s|ed)|according to|says|said|might|could|if"
    r"|whether|possibly|probably|perhaps|may (be|have|not)|to resolve it)\b"
    r"|(\bnot|n['’]t|\bnever|\bnobody|\bno one) (\w+ ){0,3}(confirm|verif|prove|establish|know)"
)
_RESTATED_SHARE = 0.6


def sentences_in(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        joined = _QUOTATION.sub(lambda quoted: _SENTENCE_END.sub("\0", quoted[0]), text)
        for sentence in _SENTENCE_END.split(joined):
            if sentence.strip():
                yield sentence.replace("\0", " ").strip()


def restates(sentence: str, claim_text: str) -> bool:
    wanted = set(_WORD.findall(claim_text.casefold()))
    found = wanted.intersection(_WORD.findall(sentence.casefold()))
    return bool(wanted) and len(found) >= _RESTATED_SHARE * len(wanted)


def may_imply_confirmation(sentence: str, claim_text: str) -> bool:
    """It calls something confirmed, or repeats the claim, with no word of doubt."""
    lowered = sentence.casefold()
    if _DOUBTS.search(lowered):
        return False
    return _CONFIRMS.search(lowered) is not None or restates(sentence, claim_text)
