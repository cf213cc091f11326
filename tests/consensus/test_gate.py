import pytest
from msgspec.structs import replace

import votary
from tests.support.builders import NOW, PROFILE, vote, weights
from votary.consensus.curves import announce
from votary.messages import ErrorProfile, Interval
from votary.messages.calibration import SupersededCurve

DAY_S = 86400


def evaluate(version, cast, now=NOW):
    return votary.evaluate_vote(cast, announce(version), now=now)


def with_first_calibration(version, **changes):
    first, *others = version.calibrations
    return replace(version, calibrations=(replace(first, **changes), *others))


def test_a_calibrated_vote_is_read_on_the_registered_curve_whatever_interval_it_claims():
    version = weights()
    boast = replace(vote(version, "t", "a", "x", 0.6), confidence_interval=Interval(1, 1, 1))
    result = evaluate(version, boast)
    assert (result.status, result.directive) == ("calibrated", "accept")
    assert result.effective_confidence == 0.75


@pytest.mark.parametrize(("stated", "expected"), [(0.0, 0.55), (1.0, 0.9), (None, 0.8)])
def test_extreme_and_unstated_confidences_have_their_bins(stated, expected):
    version = weights()
    assert evaluate(version, vote(version, "t", "a", "x", stated)).effective_confidence == expected


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"confidence_interval": None}, "no calibration metadata"),
        ({"calibration_curve_hash": None}, "no calibration metadata"),
        ({"calibration_curve_hash": "f" * 32}, "not registered"),
        ({"model": "b"}, "another model's"),
        ({"calibration_epoch": NOW + DAY_S}, "epoch"),
        ({"calibration_epoch": None}, "epoch"),
        ({"model_error_profile_signature": ErrorProfile(0, 0, 0)}, "error profile"),
    ],
)
def test_metadata_that_is_not_registered_is_unknown(changes, reason):
    version = weights()
    result = evaluate(version, replace(vote(version, "t", "a", "x"), **changes))
    assert (result.status, result.directive, result.effective_confidence) == (
        "unknown",
        "review",
        0,
    )
    assert reason in result.reason


def test_a_registered_epoch_in_the_future_is_unknown():
    version = weights(epoch=NOW + DAY_S)
    assert evaluate(version, vote(version, "t", "a", "x")).status == "unknown"


def test_another_domains_calibrations_do_not_count():
    version = weights()
    assert evaluate(version, replace(vote(version, "t", "a", "x"), domain="x")).status == "unknown"


def test_a_curve_goes_stale_at_seven_days_with_half_weight_and_less_later():
    version = weights()
    cast = vote(version, "t", "a", "x")
    results = [evaluate(version, cast, NOW + age) for age in (7 * DAY_S - 1, 7 * DAY_S, 14 * DAY_S)]
    assert [result.status for result in results] == ["calibrated", "stale", "stale"]
    assert [result.effective_confidence for result in results] == [0.9, 0.45, 0.225]
    assert len({result.digest for result in results}) == 3


def test_a_superseded_curve_is_recognised_until_its_time():
    old = weights()
    cast = vote(old, "t", "a", "x")
    kept = SupersededCurve(
        hash=old.calibrations[0].hash, epoch=NOW, profile=PROFILE, until=NOW + 99
    )
    new = with_first_calibration(weights(epoch=NOW + 10), superseded=(kept,))
    assert evaluate(new, cast, NOW + 98).status == "calibrated"
    assert evaluate(new, cast, NOW + 99).status == "unknown"


def test_the_first_status_that_fits_wins():
    version = weights(trial=("new",), verifiers=("check",), epoch=NOW - 30 * DAY_S)
    version = with_first_calibration(version, drifted=True)
    statuses = {
        ("new", None): "shadow",
        ("stranger", "x"): "shadow",
        ("check", None): "abstained",
        ("check", "x"): "verified",
        ("a", "  "): "abstained",
        ("a", "x"): "drifted",
        ("b", "x"): "stale",
    }
    for (agent, answer), status in statuses.items():
        assert evaluate(version, vote(version, "t", agent, answer)).status == status
