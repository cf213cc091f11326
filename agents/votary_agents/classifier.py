"""An agent of anything with `predict_proba`, such as a scikit-learn pipeline."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from votary.errors import InputError
from votary.messages import Task
from votary_agents.definition import Agent, Reply, agent


def classifier_agent(
    name: str,
    classifier: Any,
    *,
    features: Callable[[Task], Any] | None = None,
    model: str | None = None,
    domains: Iterable[str] = (),
    concurrency: int = 1,
    timeout_s: float | None = None,
) -> Agent:
    """Answer with the likeliest of `classifier.classes_`, and its probability as the confidence.

    `features` makes one row of input from a task; without it the row is the question's text.
    Calls are made one at a time unless you raise `concurrency`, as not every model is thread-safe.
    """
    for needed in ("predict_proba", "classes_"):
        if not hasattr(classifier, needed):
            raise InputError(
                f"agent {name!r}: {type(classifier).__name__} has no `{needed}`; "
                "give a fitted classifier that predicts probabilities"
            )

    def classify(task: Task) -> Reply:
        row = task.question if features is None else features(task)
        (chances,) = np.asarray(classifier.predict_proba([row]), dtype=float)
        if chances.shape != (len(classifier.classes_),):
            raise ValueError("`predict_proba` must give one probability for each of `classes_`")
        best = int(chances.argmax())
        # Rounding can leave a sum of probabilities a hair above 1.
        return Reply(classifier.classes_[best], round(float(chances[best]), 12))

    return agent(name, model=model, domains=domains, concurrency=concurrency, timeout_s=timeout_s)(
        classify
    )
