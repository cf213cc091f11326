import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import logsumexp

from votary.learning.fit.softmax import Candidates, Regression, solve

CASES = 400
draw = np.random.default_rng(0)
FEATURES = draw.normal(size=(CASES, 2, 3))
UTILITIES = np.column_stack([FEATURES @ [1.5, -1.0, 0.0], np.zeros(CASES)])
TRUTHS = np.argmax(UTILITIES + draw.gumbel(size=(CASES, 3)), axis=1)
FOLDS = np.arange(CASES) // 40


def slow_fit(cases):
    def loss(parameters):
        scores = np.column_stack([FEATURES[cases] @ parameters, np.zeros(cases.sum())])
        chosen = scores[np.arange(len(scores)), TRUTHS[cases]]
        return np.sum(logsumexp(scores, axis=1) - chosen) + parameters @ parameters

    return minimize(loss, np.zeros(3)).x


def fast_fit(start):
    problem = Regression(
        csr_array(FEATURES.reshape(-1, 3)),
        np.zeros(2 * CASES),
        (TRUTHS[:, None] == np.arange(2)).ravel(),
        np.repeat(FOLDS, 2),
        Candidates(np.repeat(np.arange(CASES), 2), np.zeros(CASES)),
        np.zeros(3),
        np.full(3, 2.0),
    )
    return solve(problem, np.full(3, start))


def test_the_fit_is_the_minimum_that_a_general_optimiser_finds_even_from_far_away():
    for start in (0.0, -30.0):
        np.testing.assert_allclose(fast_fit(start)[0], slow_fit(FOLDS >= 0), atol=0.005)


def test_one_step_without_a_fold_matches_refitting_without_it():
    whole, without_folds = fast_fit(0.0)
    exact = np.array([slow_fit(fold != FOLDS) for fold in range(10)])
    assert np.abs(without_folds - exact).max() < 0.1 * np.abs(whole - exact).max()
