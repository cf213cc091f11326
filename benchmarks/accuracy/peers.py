"""Other ways to combine votes. Each gives an answer and a score for every case.

A peer learns from the history alone. Its scores on the history are cross-fitted, and its threshold
is the lowest at which their 90% Clopper-Pearson bound is under the target.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit
from scipy.stats import beta
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from benchmarks.measures import aurc
from votary.messages import LabelledCase


@dataclass(frozen=True)
class Votes:
    """A row for each case and a column for each model. An answer of -1 is none."""

    answers: np.ndarray
    confidences: np.ndarray
    truths: np.ndarray
    classes: int

    @classmethod
    def of(cls, cases: Sequence[LabelledCase]) -> "Votes":
        models: dict[str, int] = {}
        classes: dict[object, int] = {}
        cells = [
            (
                row,
                models.setdefault(vote.model, len(models)),
                classes.setdefault(vote.answer, len(classes)),
                0.5 if vote.confidence is None else vote.confidence,
            )
            for row, case in enumerate(cases)
            for vote in case.votes
            if vote.answer is not None
        ]
        truths = np.array([classes.setdefault(case.truth, len(classes)) for case in cases])
        answers = np.full((len(cases), len(models)), -1)
        confidences = np.zeros(answers.shape)
        for row, model, answer, confidence in cells:
            answers[row, model], confidences[row, model] = answer, confidence
        return cls(answers, confidences, truths, len(classes))

    def one_hot(self) -> np.ndarray:
        """Case by model by class."""
        return self.answers[:, :, None] == np.arange(self.classes)


# Given the rows whose truth it may see, a peer scores every class of every case.
Peer = Callable[[Votes, np.ndarray], np.ndarray]


def majority(votes: Votes, known: np.ndarray) -> np.ndarray:
    return votes.one_hot().mean(axis=1)


def stated_confidence(votes: Votes, known: np.ndarray) -> np.ndarray:
    return (votes.one_hot() * votes.confidences[:, :, None]).mean(axis=1)


def best_single_model(votes: Votes, known: np.ndarray) -> np.ndarray:
    best = np.argmax(np.mean(votes.answers[known] == votes.truths[known, None], axis=0))
    return votes.one_hot()[:, best] * (1e-9 + votes.confidences[:, best, None])


def dawid_skene(votes: Votes, known: np.ndarray) -> np.ndarray:
    """crowd-kit's, on all the votes, with the known truths as golden tasks."""
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    tasks, workers = np.nonzero(votes.answers >= 0)
    frame = pd.DataFrame({"task": tasks, "worker": workers, "label": votes.answers[tasks, workers]})
    golden = pd.Series(votes.truths[known], index=pd.Index(known, name="task"))
    chances = DawidSkene(n_iter=20).fit_predict_proba(frame, golden[golden.index.isin(tasks)])
    whole = chances.reindex(index=range(len(votes.truths)), columns=range(votes.classes))
    return np.asarray(whole.fillna(0.0), dtype=float)


def _stacking(make: Callable[[], LogisticRegression | HistGradientBoostingClassifier]) -> Peer:
    def peer(votes: Votes, known: np.ndarray) -> np.ndarray:
        given = votes.one_hot()
        odds = logit(votes.confidences.clip(1e-4, 1 - 1e-4))[:, :, None] / 4
        features = np.concatenate([given, given * odds], axis=2).reshape(len(given), -1)
        model = make().fit(features[known], votes.truths[known])
        scores = np.zeros((len(given), votes.classes))
        scores[:, model.classes_] = model.predict_proba(features)
        return scores

    return peer


PEERS: dict[str, Peer] = {
    "Majority": majority,
    "Stated confidence": stated_confidence,
    "Best single model": best_single_model,
    "Dawid-Skene": dawid_skene,
    "Logistic stacking": _stacking(lambda: LogisticRegression(C=0.3, max_iter=300)),
    "Boosted stacking": _stacking(
        lambda: HistGradientBoostingClassifier(
            max_iter=50, max_depth=3, max_bins=32, random_state=0
        )
    ),
}


def accuracy_of(peer: Peer, votes: Votes, history: int) -> float:
    answers = peer(votes, np.arange(history)).argmax(axis=1)
    return float(np.mean(answers[history:] == votes.truths[history:]))


def measure(peer: Peer, votes: Votes, history: int, max_error: float) -> tuple[int, int, float]:
    """The decisions after the first `history` cases, the wrong ones among them, and the AURC."""
    held_out = np.zeros((history, votes.classes))
    for known, hidden in KFold(5).split(held_out):
        held_out[hidden] = peer(votes, known)[hidden]
    negated, ties, sizes = np.unique(-held_out.max(axis=1), return_inverse=True, return_counts=True)
    errors = np.cumsum(np.bincount(ties, held_out.argmax(axis=1) != votes.truths[:history]))
    passing = beta.ppf(0.9, errors + 1, np.cumsum(sizes) - errors) <= max_error
    threshold = -negated[passing][-1] if passing.any() else np.inf

    scores = peer(votes, np.arange(history))[history:]
    right = scores.argmax(axis=1) == votes.truths[history:]
    decided = scores.max(axis=1) >= threshold
    return int(decided.sum()), int(np.sum(decided & ~right)), aurc(scores.max(axis=1), right)
