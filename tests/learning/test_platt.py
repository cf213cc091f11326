import numpy as np
import pytest

from votary.learning.fit.platt import MAX_BINS, apply_curve, fit_curve


def fit(confidences, right, weights=None):
    weights = np.ones(len(right)) if weights is None else weights
    return fit_curve(confidences, right, weights, np.arange(len(right)) % 10, prior_accuracy=0.7)


def test_confidences_piled_up_near_one_are_still_told_apart():
    draw = np.random.default_rng(0)
    ranks = draw.random(4000)
    curve = fit(1 - 10 ** (-5 - 3 * ranks), draw.random(4000) < 0.5 + 0.45 * ranks).curve
    assert len(curve.bins) <= MAX_BINS
    assert curve.at(1 - 10**-5.3).value == pytest.approx(0.545, abs=0.05)
    assert curve.at(1 - 10**-7.7).value == pytest.approx(0.905, abs=0.05)


def test_a_model_that_states_no_confidence_gets_a_flat_curve_at_its_accuracy():
    curve = fit(np.full(1000, np.nan), np.arange(1000) < 800).curve
    assert curve.at(None) == curve.at(0.0) == curve.at(1.0)
    assert curve.at(None).low < 0.8 < curve.at(None).high < 0.83


def test_confidences_of_zero_and_one_fall_in_the_end_bins_and_are_never_certain():
    confidences = np.repeat([0.0, 0.5, 1.0], 200)
    curve = fit(confidences, confidences > 0.7).curve
    assert (curve.at(0.0), curve.at(1.0)) == (curve.bins[0], curve.bins[-1])
    assert 0 < curve.at(0.0).value < 0.05
    assert 0.95 < curve.at(1.0).value < 1


def test_each_vote_gets_the_chance_that_the_published_curve_gives_it():
    draw = np.random.default_rng(1)
    confidences = np.where(draw.random(500) < 0.1, np.nan, draw.random(500).round(2))
    fitted = fit(confidences, draw.random(500) < 0.7)
    read = [fitted.curve.at(None if np.isnan(c) else c).value for c in confidences]
    assert (
        read == fitted.chances.tolist() == apply_curve(fitted.curve, confidences).chances.tolist()
    )


def test_a_held_out_chance_does_not_depend_on_its_own_label():
    confidences = np.linspace(0.5, 1, 60)
    right = np.arange(60) % 4 > 0
    before, after = fit(confidences, right), fit(confidences, right ^ (np.arange(60) == 59))
    assert after.chances[59] < before.chances[59]
    assert after.held_out_chances[59] == before.held_out_chances[59]


def test_weights_undo_an_oversampling_of_errors():
    right = np.arange(1000) < 500
    curve = fit(np.full(1000, 0.9), right, np.where(right, 9.0, 1.0)).curve
    assert curve.at(0.9).value == pytest.approx(0.9, abs=0.01)
