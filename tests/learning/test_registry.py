"""Ageing, revalidation and superseded curves."""

from benchmarks.loop import START
from tests.support.learning import TRIO, curves, influence, take, taught, without
from votary.messages.policy import DAY_S


def wait(loop, until):
    while (due := loop.learner.next_due) is not None and due <= until:
        loop.now = max(due, loop.now)
        loop.step()
    loop.now = until


def told(loop):
    return [
        (request.reason, round((request.at - START) / DAY_S, 2), request.labels_needed)
        for _, request in loop.requests
        if request.model == "best"
    ]


def test_a_warning_comes_two_days_before_a_curve_goes_stale_and_says_what_it_needs():
    loop = taught(take(TRIO, 300), audit_rate=1.0)
    loop.run(take(TRIO, 12, 1))
    wait(loop, START + 6 * DAY_S)
    assert told(loop) == [("expiring", 5, 18)]
    assert curves(loop)["best"].epoch == START, "a refit on too few labels must not renew it"
    wait(loop, START + 30 * DAY_S)
    assert told(loop) == [("expiring", 5, 18), ("stale", 7, 18)]
    assert loop.learner.next_due is None


def test_stale_curves_send_cases_to_review_until_thirty_labels_revalidate_them():
    loop = taught(take(TRIO, 600))
    wait(loop, START + 8 * DAY_S)
    outcomes = loop.run(take(TRIO, 50, 1)).outcomes
    assert ["stale" in outcome.reasons for outcome in outcomes] == [True] * 30 + [False] * 20


def test_a_trickle_of_labels_keeps_healthy_models_fresh():
    loop = taught(take(TRIO, 600), audit_rate=1.0)
    for case in take(TRIO, 80, 1):
        wait(loop, loop.now + DAY_S / 8)
        assert "stale" not in loop.run([case]).outcomes[0].reasons
    assert not loop.requests


def test_a_superseded_curve_stays_recognised_for_a_day():
    loop = taught(take(TRIO, 100))
    first = curves(loop)["best"].hash
    loop.calibrate(take(TRIO, 50, 1))
    [superseded] = curves(loop)["best"].superseded
    assert (superseded.hash, superseded.until) == (first, START + DAY_S)
    loop.now += DAY_S
    loop.calibrate(take(TRIO, 50, 2))
    assert first not in [each.hash for each in curves(loop)["best"].superseded]


def test_a_model_back_from_a_long_outage_is_revalidated_by_thirty_labels():
    cases = take(TRIO, 3100)
    loop = taught(cases[:3000] + without(cases[3000:], "fair"))
    assert influence(loop, "fair") == 0
    loop.now += 4 * DAY_S
    loop.calibrate(without(take(TRIO, 100, 1), "fair"))
    wait(loop, START + 8 * DAY_S)
    outcomes = loop.run(take(TRIO, 40, 2)).outcomes
    assert ["stale" in outcome.reasons for outcome in outcomes] == [True] * 30 + [False] * 10
