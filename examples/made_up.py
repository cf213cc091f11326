"""Made-up votes for the recipes, so that they run without any model."""

from random import Random

import pandas as pd


def made_up_votes(tasks: int, shares: dict[str, float], accuracies: dict[str, float], seed=0):
    """A row for each task, with its `truth` and a column of answers for each model.

    `shares` says how often each answer is the truth. A model's answers depend only on its name and
    the seed, so that adding a model leaves the others as they were.
    """
    answers = list(shares)
    truths = Random(seed).choices(answers, list(shares.values()), k=tasks)
    columns = {"task": [f"{seed}-{number}" for number in range(tasks)], "truth": truths}
    for model, accuracy in accuracies.items():
        chance = Random(f"{model} {seed}")
        columns[model] = [
            truth
            if chance.random() < accuracy
            else chance.choice([a for a in answers if a != truth])
            for truth in truths
        ]
    return pd.DataFrame(columns)
