import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks.loop import Loop, saved
from benchmarks.refit import bytes_held
from benchmarks.synthetic import Model, Panel
from tests.support.learning import TRIO, curves, take, taught, threshold
from votary.errors import VotaryError
from votary.learning import casebook
from votary.learning.learner import Learner
from votary.learning.state import STATE_VERSION
from votary.messages import History, LabelledCase, PastVote, Policy, Review, encode

OPTIONS = tuple(f"option-{number}" for number in range(4))


def label_all(loop, cases, **how):
    outcomes = [loop.judge(case) for case in cases]
    for outcome, case in zip(outcomes, cases, strict=True):
        loop.learner.observe(outcome)
        loop.learner.label(outcome, case.truth, now=loop.now, **how)
    loop.step(force=True)
    return outcomes


def test_six_labelled_tasks_are_not_certified_and_it_says_how_many_more_are_needed():
    loop = taught(take(TRIO, 6))
    assert "not_certified" in loop.judge(take(TRIO, 1, 1)[0]).reasons
    assert 39 <= loop.weights.labels_needed <= 100


def test_a_cold_start_reviews_everything_and_then_automates_within_the_target():
    loop = Loop(Policy())
    first, rest = loop.run(take(TRIO, 45)), loop.run(take(TRIO, 3000, 1))
    assert first.decided == 0
    assert rest.automated > 0.65
    assert rest.error <= 0.05
    assert not loop.requests
    assert loop.weights.version < 40, "refits must grow rarer"
    # Most labels are of hard cases, yet the profile is that of all cases.
    assert curves(loop)["best"].profile.error_rate == pytest.approx(0.1, abs=0.03)


def test_the_target_holds_when_most_reviews_go_unanswered():
    decided = wrong = 0
    for seed in range(3):
        loop = Loop(Policy(), seed=seed, review_share=0.02)
        loop.calibrate(take(TRIO, 150, f"past {seed}"))
        result = loop.run(take(TRIO, 1500, seed))
        decided, wrong = decided + result.decided, wrong + result.wrong_decisions
    assert decided > 2000
    assert wrong <= 0.05 * decided


def test_labels_given_after_a_look_at_the_votes_fit_curves_but_certify_nothing():
    loop = Loop(Policy())
    label_all(loop, take(TRIO, 300), in_bound=False)
    assert curves(loop)["best"].labels == 300
    assert (threshold(loop), loop.weights.labels) == (None, 0)


def test_a_correction_replaces_a_label_and_a_withdrawal_removes_it():
    cases = take(TRIO, 200)
    careful, careless = Loop(Policy()), Loop(Policy())
    label_all(careful, cases, in_bound=True)
    mistaken = [replace(case, truth=OPTIONS[n % 4]) for n, case in enumerate(cases)]
    outcomes = label_all(careless, mistaken, in_bound=True)
    assert threshold(careless) is None

    for outcome, case in zip(outcomes, cases, strict=True):
        careless.learner.label(outcome, case.truth, in_bound=True, now=careless.now)
    careless.step()
    assert careless.weights.fits == careful.weights.fits

    for outcome in outcomes[20:]:
        careless.learner.label(outcome, None, in_bound=True, now=careless.now)
    careless.step()
    assert (threshold(careless), careless.weights.labels) == (None, 20)


def test_a_history_counts_once_however_it_is_split_or_repeated():
    cases = take(TRIO, 300)
    loop = Loop(Policy())
    loop.learner.add_history(History(id="1", cases=tuple(cases[:200]), more=True), loop.now)
    assert loop.learner.step(loop.now) == []
    loop.learner.add_history(History(id="2", cases=tuple(cases[100:])), loop.now)
    loop.step()
    assert loop.weights.fits == taught(cases).weights.fits
    assert loop.weights.includes[-1] == "2"


def test_a_history_too_long_to_keep_is_sampled_fairly(monkeypatch):
    monkeypatch.setattr(casebook, "_MOST_CAPACITY", 400)
    loop = taught(sorted(take(TRIO, 1600), key=lambda case: case.truth))
    assert loop.weights.labels <= 420
    assert min(loop.weights.space.priors.get(option, 0) for option in OPTIONS) > 0.75


def test_a_stricter_target_raises_the_threshold_as_foretold():
    loop = taught(take(TRIO, 1000))
    strict, usual = loop.learner.certificates("default", [0.02, 0.05])
    assert usual.threshold == threshold(loop) < strict.threshold
    assert usual.automated > strict.automated
    loop.set_policy(Policy(max_error=0.02))
    assert threshold(loop) == strict.threshold


def test_changing_the_options_voids_the_certificate_but_reordering_them_does_not():
    loop = taught(take(TRIO, 400), options=OPTIONS)
    loop.set_policy(Policy(options=OPTIONS[::-1]))
    assert threshold(loop) is not None
    [case] = take(TRIO, 1, 1)
    earlier = loop.judge(case)
    loop.set_policy(Policy(options=(*OPTIONS, "other")))
    loop.learner.observe(earlier)
    loop.learner.label(earlier, case.truth, in_bound=True, now=loop.now)
    loop.step(force=True)
    assert (threshold(loop), loop.weights.labels) == (None, 0)


def test_audits_per_day_lowers_the_audit_rate():
    loop = Loop(Policy(audits_per_day=20), review_share=0.0, interval_s=86.4)
    outcomes = loop.run(take(Panel([Model("only", 0.9)]), 3000)).outcomes
    assert loop.weights.audit_rate == pytest.approx(0.02, rel=0.2)
    assert sum(outcome.audit.chosen for outcome in outcomes) < 1.4 * 3 * 20


def test_a_restored_learner_goes_on_with_the_same_bytes():
    cases, policy = take(TRIO, 700), Policy(options=(*OPTIONS, 10**30))
    unbroken, restarted = Loop(policy), Loop(policy)
    unbroken.run(cases)
    for start in range(0, 700, 175):
        restarted.run(cases[start : start + 175])
        state, restarted.learner = saved(restarted.learner), Learner(salt="seed 0")
        restarted.learner.restore(state)
    assert encode(restarted.weights) == encode(unbroken.weights)
    assert saved(restarted.learner) == saved(unbroken.learner)


def test_a_newer_or_damaged_state_is_refused_by_name():
    newer = msgspec.msgpack.encode({"version": STATE_VERSION + 1})
    with pytest.raises(VotaryError, match=f"format version {STATE_VERSION + 1}"):
        Learner().restore(msgspec.msgpack.encode({"default": newer}))
    with pytest.raises(VotaryError, match="damaged"):
        Learner().restore(saved(taught(take(TRIO, 20)).learner)[:-3])


def test_adopted_weights_stand_until_there_are_labels_to_replace_them():
    loop = taught(take(TRIO, 400), max_error=0.04, audit_rate=1.0)
    live, loop.learner = loop.weights, Learner()
    loop.learner.adopt(live)
    loop.run(take(TRIO, 399, 1))
    assert (loop.weights.fits, loop.weights.calibrations) == (live.fits, live.calibrations)
    version = loop.weights.version
    loop.run(take(TRIO, 1, 2))
    assert (loop.weights.version, loop.weights.policy) == (version + 1, live.policy)
    assert curves(loop)["best"].superseded[-1].hash == live.calibrations[0].hash


def test_memory_stops_growing(monkeypatch):
    monkeypatch.setattr(casebook, "_MOST_CAPACITY", 200)
    monkeypatch.setattr(casebook, "RECENT_CASES", 200)
    monkeypatch.setattr("votary.learning.registry._MAX_SUPERSEDED", 2)
    monkeypatch.setattr("votary.learning.audits._AUDITS_KEPT", 200)
    loop, alone = Loop(Policy(audit_rate=1.0)), Panel([Model("only", 0.9)])
    loop.run(take(alone, 400))
    early = bytes_held(loop.learner)
    loop.run(take(alone, 1200, 1))
    assert bytes_held(loop.learner) < 1.15 * early


def test_a_fit_that_raises_stops_decisions_but_not_the_learner(monkeypatch, failed_refits):
    loop = taught(take(TRIO, 300))
    with monkeypatch.context() as broken:
        broken.setattr("votary.learning.job.refit", lambda *_: 1 / 0)
        loop.calibrate(take(TRIO, 10, 1))
    assert "ZeroDivisionError" in failed_refits.pop()
    assert isinstance(loop.judge(take(TRIO, 1)[0]), Review)
    assert threshold(loop) is None
    loop.calibrate(take(TRIO, 10, 2))
    assert threshold(loop) is not None


ANSWERS = st.sampled_from(["a", "b", "A ", 1, "1.0", True, "x" * 300])
VOTES = st.builds(
    PastVote,
    st.sampled_from("pqrs"),
    st.sampled_from("mno"),
    st.none() | st.just("") | ANSWERS,
    st.sampled_from([None, 0.0, 1e-300, 0.5, 1 - 1e-16, 1.0]),
)
CASES = st.builds(
    LabelledCase,
    task=st.just(""),
    truth=ANSWERS,
    votes=st.lists(VOTES, max_size=4, unique_by=lambda vote: vote.agent).map(tuple),
    options=st.sampled_from([(), ("a",), ("a", "b"), ("a", "b", 1)]),
    kind=st.sampled_from([None, None, "text", "number"]),
)


@settings(max_examples=80)
@given(
    st.lists(CASES, min_size=1, max_size=6),
    st.sampled_from([1, 3, 40]),
    st.sampled_from([1e-6, 0.05, 0.999]),
    st.sampled_from([(), ("p",), tuple("pqrs")]),
)
def test_any_history_gives_weights_that_the_fold_accepts(cases, repeats, max_error, trial):
    history = [replace(case, task=str(n)) for n, case in enumerate(cases * repeats)]
    loop = taught(history, max_error=max_error, trial=trial)
    assert loop.weights.labels == len(history)
    for case in cases:
        confidence = loop.judge(replace(case, kind=None, options=())).confidence
        assert 0 <= confidence.low <= confidence.value <= confidence.high <= 1
    Learner().restore(saved(loop.learner))
