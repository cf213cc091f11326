"""Short ways to give the learner simulated cases."""

from itertools import islice

import numpy as np
from msgspec.structs import replace

from benchmarks.loop import Loop
from benchmarks.synthetic import Model, Panel
from votary.messages import Policy

TRIO = Panel([Model("best", 0.9), Model("good", 0.82, decimals=2), Model("fair", 0.72, bravado=3)])


def take(panel, count, seed=0):
    return list(islice(panel.cases(seed), count))


def crowd(count):
    workers = Panel([Model(f"w{n}", 0.6 + n / 100, decimals=None) for n in range(35)], options=2)
    draw = np.random.default_rng(0)
    return [
        replace(case, votes=tuple(case.votes[n] for n in draw.choice(35, 3, replace=False)))
        for case in take(workers, count)
    ]


def taught(cases, **policy):
    loop = Loop(Policy(**policy))
    loop.calibrate(cases)
    return loop


def without(cases, *models):
    return [replace(c, votes=tuple(v for v in c.votes if v.model not in models)) for c in cases]


def curves(loop):
    return {each.model: each for each in loop.weights.calibrations}


def threshold(loop):
    return loop.weights.fits[0].threshold if loop.weights.fits else None


def influence(loop, model):
    terms = loop.weights.fits[0].models.get(model)
    return terms.influence if terms else 0.0
