"""Whether a question asks about a stored subject.

A near match is dangerous here: "the former capital of Brazil" shares nearly every word with "the
capital of Brazil". So the two must have the same key, which drops only what cannot change the
meaning: case, sentence punctuation, articles, an opening such as "what is", and the difference
between "the capital of Brazil" and "Brazil's capital". Order, tense and negation all count, and
so does the possessive itself: "the University of Washington" is not "Washington University".
"""

import re

from votary.messages.answers import normalise

_OPENING = re.compile(r"(please )?((tell me|do you know) )?((what|which|who)( is| are|'s) )?")
_PLURAL_POSSESSIVE = re.compile(r"^\w+s'$")
_PUNCTUATION = "?!.,;:\"'“”‘()"


def key_of(subject: str) -> str:
    """The form in which subjects are compared. It is empty if nothing is asked."""
    text = normalise(subject + " ?").replace("’", "'")  # the mark keeps "007" from reading as 7
    phrases: list[list[str]] = [[]]
    for token in _OPENING.sub("", text, count=1).split():
        word = _trimmed(_PLURAL_POSSESSIVE.sub(r"\g<0>s", token))
        if word == "of":
            phrases.append([])
        elif word and word != "the":
            phrases[-1].append(word)
    owners_first = (" ".join(_without_article(phrase)) for phrase in reversed(phrases) if phrase)
    return "'s ".join(phrase.removesuffix("'s") for phrase in owners_first)


def _trimmed(token: str) -> str:
    # A leading point stays: ".5" is not "5", nor ".NET" "net".
    return token.rstrip(_PUNCTUATION).lstrip("\"'“‘(")


def _without_article(phrase: list[str]) -> list[str]:
    # Only at the start: in "vitamin A dose" it is a name.
    return phrase[1:] if len(phrase) > 1 and phrase[0] in ("a", "an") else phrase
