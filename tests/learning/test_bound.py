import numpy as np
import pytest
from scipy.special import expit

from votary.learning.certify.bands import fit_bands
from votary.learning.certify.bound import Evidence, fewest_labels


def evidence(scores, wrong, population=None, recent=None):
    population = scores if population is None else population
    return Evidence(scores, wrong, population, population, population if recent is None else recent)


def test_forty_five_labels_without_an_error_certify_five_percent_and_fewer_do_not():
    assert fewest_labels(0.05) == 45
    assert evidence(np.full(45, 0.99), np.zeros(45, bool)).certify(0.05).threshold == 0.99
    short = evidence(np.full(40, 0.99), np.zeros(40, bool)).certify(0.05)
    assert short.threshold is None
    assert 5 <= short.labels_needed <= 30


@pytest.mark.parametrize(
    "true_error",
    [
        pytest.param(lambda logits: expit(-logits), id="calibrated"),
        pytest.param(lambda logits: expit(-0.7 * logits), id="overconfident"),
        pytest.param(lambda logits: 0.025 + 0.95 * expit(-1.5 * logits), id="errors at the top"),
    ],
)
@pytest.mark.parametrize("audit_rate", [1.0, 0.15])
def test_about_one_certificate_in_ten_is_over_the_target(true_error, audit_rate):
    draw = np.random.default_rng(0)
    world = draw.normal(3, 2, 20_000)
    risks = []
    for _ in range(150):
        logits = draw.normal(3, 2, round(700 / audit_rate))
        labelled = logits[(logits < 1.8) | (draw.random(len(logits)) < audit_rate)]
        wrong = draw.random(len(labelled)) < true_error(labelled)
        threshold = evidence(expit(labelled), wrong, expit(logits)).certify(0.05).threshold
        risks.append(true_error(world[expit(world) >= threshold]).mean() if threshold else 0.0)
    assert np.mean(np.array(risks) > 0.05) <= 0.15
    assert np.median(risks) > 0.03, "it is too timid to be useful"


def test_a_tie_is_admitted_whole_or_not_at_all():
    final = np.repeat([0.99, 0.8], [400, 600])
    # Cross-fitting scatters the lower tie, and its first tenth happens to have no errors.
    held_out = final + np.linspace(0.001, -0.001, 1000)
    wrong = (np.arange(1000) > 460) & (np.arange(1000) % 4 == 0)
    assert Evidence(held_out, wrong, held_out, final, final).certify(0.05).threshold == 0.99


def test_the_threshold_rises_when_recent_tasks_are_harder():
    scores = np.repeat([0.995, 0.9], [1600, 400])
    wrong = (scores < 0.95) & (np.arange(2000) % 10 == 0)
    assert evidence(scores, wrong).certify(0.05).threshold == 0.9
    harder = np.repeat([0.995, 0.9], [100, 400])
    assert evidence(scores, wrong, recent=harder).certify(0.05).threshold == 0.995


def test_an_answer_that_is_likelier_wrong_is_not_decided_however_much_room_there_is():
    scores = np.repeat([0.999, 0.45], [2000, 10])
    assert evidence(scores, scores < 0.5).certify(0.05).threshold == 0.999


def test_bands_hold_the_true_chance_about_as_often_as_they_claim():
    draw = np.random.default_rng(0)
    chances, covered = np.array([0.6, 0.8, 0.97]), []
    for _ in range(200):
        scores = np.repeat(chances, 200)
        bands = fit_bands(scores, draw.random(600) > scores)
        covered += [b.low <= c <= b.high for b, c in zip(bands, chances, strict=True)]
    assert 0.9 <= np.mean(covered) <= 0.99


def test_a_tie_that_cross_fitting_scattered_is_one_band():
    [band] = fit_bands(np.linspace(0.999, 0.9991, 400), np.zeros(400, bool))
    assert band.low > 0.99
