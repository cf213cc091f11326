"""Simulated models that err together, as real ones do.

Each task has a difficulty that all models feel and a tempting wrong answer that they share. A
model's confidence follows how near it came to being wrong, through noise and its own bravado.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from math import exp, sqrt
from statistics import NormalDist

from votary.messages import LabelledCase, PastVote


@dataclass(frozen=True)
class Model:
    """`spoiled` is the share of its right answers that turn wrong, with no change in confidence.

    `decimals` is how finely it states confidences; None if it states none.
    """

    name: str
    accuracy: float
    bravado: float = 1.0
    decimals: int | None = 3
    refusal_rate: float = 0.0
    spoiled: float = 0.0


@dataclass(frozen=True)
class Panel:
    """On a share `fooled` of the tasks the truth is not what it seems, and no vote shows it."""

    models: Sequence[Model]
    options: int = 4
    correlation: float = 0.5
    temptation: float = 0.6
    fooled: float = 0.0

    def cases(self, seed: int | str) -> Iterator[LabelledCase]:
        """An endless stream."""
        draw = random.Random(seed)
        options = tuple(f"option-{number}" for number in range(self.options))
        skills = [NormalDist().inv_cdf(model.accuracy) for model in self.models]
        shared, own = sqrt(self.correlation), sqrt(1 - self.correlation)
        for number in count():
            truth, tempting = draw.sample(options, 2)
            ease = shared * draw.gauss()
            votes = []
            for model, skill in zip(self.models, skills, strict=True):
                margin = skill + ease + own * draw.gauss()
                answer: str | None = truth
                if margin < 0 or draw.random() < model.spoiled:
                    answer = tempting
                    if draw.random() > self.temptation:
                        while (answer := draw.choice(options)) == truth:
                            pass
                confidence = None
                if draw.random() < model.refusal_rate:
                    answer = None
                elif model.decimals is not None:
                    felt = 0.8 * margin + 1.2 * draw.gauss() + model.bravado
                    confidence = round(1 / (1 + exp(-felt)), model.decimals)
                votes.append(PastVote(model.name, model.name, answer, confidence))
            if self.fooled and draw.random() < self.fooled:
                truth = tempting
            yield LabelledCase(
                task=f"{seed}-{number}", truth=truth, votes=tuple(votes), options=options
            )


def random_panel(seed: int) -> Panel:
    """Two to seven models of mixed skill. In one panel of five, none states a confidence."""
    draw = random.Random(f"panel {seed}")
    is_silent = draw.random() < 0.2
    models = [
        Model(
            f"model-{number}",
            accuracy=draw.uniform(0.65, 0.92),
            bravado=draw.uniform(-0.5, 3.0),
            decimals=None if is_silent else draw.choice([1, 2, 6]),
            refusal_rate=draw.choice([0.0, 0.0, 0.02]),
        )
        for number in range(draw.randint(2, 7))
    ]
    return Panel(models, draw.choice([2, 4, 4, 10]), draw.uniform(0.3, 0.7), draw.uniform(0.4, 0.8))


FIVE_MODELS = Panel(
    [
        Model("strongest", 0.88),
        Model("strong", 0.80, bravado=2.0, decimals=2),
        Model("middling", 0.76, bravado=0.0, refusal_rate=0.01),
        Model("boastful", 0.70, bravado=3.0, decimals=1),
        Model("weak", 0.62),
    ]
)
