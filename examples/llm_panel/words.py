"""The questions: is a word positive or negative?

The truth is the mean rating of ten people, from the VADER lexicon (MIT licence): Hutto and
Gilbert, "VADER: A Parsimonious Rule-based Model for Sentiment Analysis of Social Media Text", 2014.
"""

import random
from importlib.resources import files

OPTIONS = ("positive", "negative")
EXAMPLES = {"good": "positive", "bad": "negative", "awful": "negative", "happy": "positive"}

# On a scale from -4 to 4. Nearer to 0, the raters themselves disagree.
_CLEAR_RATING = 2.0


def labelled_words(seed: int) -> list[tuple[str, str]]:
    lexicon = (files("vaderSentiment") / "vader_lexicon.txt").read_text("utf-8")
    ratings = {row[0]: float(row[1]) for row in (line.split("\t") for line in lexicon.splitlines())}
    words = [
        (word, "positive" if rating > 0 else "negative")
        for word, rating in ratings.items()
        if abs(rating) >= _CLEAR_RATING
        and word.isalpha()
        and 4 <= len(word) <= 10  # shorter ones are mostly chat slang
        and word not in EXAMPLES
    ]
    random.Random(seed).shuffle(words)
    return words
