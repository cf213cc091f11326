"""Sentences that may pass off an unverified claim as settled.

This is a list of English words, not an understanding of them, so it only ever asks a person.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from votary.errors import InputError

MAX_SENTENCES = 20_000
# For each claim. Every one may become a case for a person.
SENTENCES_LISTED = 10

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
# Votary's own statements quote a claim beside its label, and a claim may have several sentences.
_QUOTATION = re.compile(r"“[^“”]{0,400}”")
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


class Prose:
    """A record's distinct sentences, each read once and indexed by word."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._sentences = list(dict.fromkeys(_sentences_in(dict.fromkeys(texts))))
        if len(self._sentences) > MAX_SENTENCES:
            raise InputError(
                f"after has {len(self._sentences):,} sentences; the limit is {MAX_SENTENCES:,}"
            )
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        self._hedged: set[int] = set()
        self._confirming: list[int] = []
        for place, sentence in enumerate(self._sentences):
            lowered = " ".join(sentence.casefold().split())
            for word in set(_WORD.findall(lowered)):
                self._places[word].append(place)
            if _DOUBTS.search(lowered):
                self._hedged.add(place)
            elif _CONFIRMS.search(lowered):
                self._confirming.append(place)

    def restates(self, claim_text: str) -> bool:
        return bool(self._restating(claim_text))

    def implying_confirmation(self, claim_text: str) -> tuple[str, ...]:
        """The first that repeat the claim, or call something confirmed, with no word of doubt."""
        restating = sorted(self._restating(claim_text) - self._hedged)[:SENTENCES_LISTED]
        places = list(dict.fromkeys(restating + self._confirming[:SENTENCES_LISTED]))
        return tuple(self._sentences[place] for place in sorted(places[:SENTENCES_LISTED]))

    def _restating(self, claim_text: str) -> set[int]:
        wanted = set(_WORD.findall(claim_text.casefold()))
        found = Counter(chain.from_iterable(self._places.get(word, ()) for word in wanted))
        enough = _RESTATED_SHARE * len(wanted)
        return {place for place, count in found.items() if count >= enough}


def _sentences_in(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        joined = _QUOTATION.sub(lambda quoted: _SENTENCE_END.sub("\0", quoted[0]), text)
        for sentence in _SENTENCE_END.split(joined):
            if sentence.strip():
                yield sentence.replace("\0", " ").strip()
