"""Absent models, newcomers, models on trial and crowds."""

from random import Random

import pytest
from msgspec.structs import replace

from benchmarks.measures import calibration_error
from benchmarks.synthetic import Model, Panel
from tests.support.learning import TRIO, curves, influence, take, taught, threshold, without
from votary.consensus.fusion import cautious
from votary.messages import LabelledCase, PastVote, Policy, Vote

FOUR = Panel([*TRIO.models, Model("new", 0.95)])
NAMES = ("best", "good", "fair")


def test_without_its_best_model_the_panel_stays_calibrated_and_under_the_target():
    loop = taught(take(TRIO, 2500), max_error=0.08)
    result = loop.run(without(take(TRIO, 2000, 1), "best"), learn=False)
    assert calibration_error([o.confidence.value for o in result.outcomes], result.right) < 0.035
    assert result.automated > 0.3
    assert result.error < 0.09


def test_an_absence_with_no_fit_of_its_own_gets_a_higher_threshold_or_none():
    assert cautious(0.9, 0.0) == 0.9 < cautious(0.9, 0.2) < cautious(0.9, 0.4) < 1
    assert cautious(0.9, 0.6) is None
    loop = taught(take(FOUR, 600), max_error=0.1)
    [case] = without(take(FOUR, 1), "good", "fair")
    assert loop.judge(case).threshold > threshold(loop)


def test_a_long_outage_of_two_models_brings_a_fit_without_them_until_they_return():
    loop = taught(take(FOUR, 800))
    loop.run(without(take(FOUR, 110, 1), "new", "fair"))
    assert loop.weights.regulars == ("best", "good")
    assert threshold(loop) is not None
    loop.run(take(FOUR, 110, 2))
    assert influence(loop, "new") > 0
    assert not loop.requests


def test_a_new_agent_is_unknown_until_it_has_labels_and_the_others_keep_their_history():
    loop = taught(without(take(FOUR, 800), "new"))
    outcomes = loop.run(take(FOUR, 60, 1)).outcomes
    assert all("unknown" in outcome.reasons for outcome in outcomes[:30])
    assert not any("unknown" in outcome.reasons for outcome in outcomes[30:])
    assert curves(loop)["best"].labels > 800
    assert threshold(loop) is not None


def test_a_model_on_trial_earns_its_place_with_no_outage():
    loop = taught(without(take(FOUR, 800), "new"), panel=NAMES, trial=("new",), audit_rate=0.5)
    during = loop.run(take(FOUR, 900, 1))
    assert "new" in curves(loop)
    assert influence(loop, "new") == 0
    loop.set_policy(Policy(panel=(*NAMES, "new")))
    after = loop.run(take(FOUR, 300, 2))
    assert influence(loop, "new") > influence(loop, "fair")
    assert after.automated >= during.automated > 0.6
    assert all(outcome.threshold for outcome in during.outcomes + after.outcomes)


def test_a_trial_vote_that_comes_after_the_close_is_scored():
    loop = taught(take(TRIO, 200), panel=NAMES, trial=("slow",))
    for case in take(TRIO, 40, 1):
        outcome = loop.judge(case)
        loop.learner.observe(outcome)
        late = Vote(task=outcome.task, agent="slow", model="slow", answer=case.truth)
        for votes in ((), (late,)):
            loop.learner.label(outcome, case.truth, in_bound=True, now=loop.now, late_votes=votes)
    loop.step()
    assert curves(loop)["slow"].labels == 40
    assert curves(loop)["best"].labels == 240


def test_a_history_serves_a_panel_that_runs_its_models_under_other_names():
    loop = taught(take(TRIO, 300), panel=("agent-1", "agent-2", "agent-3"))
    assert threshold(loop) is not None


def test_a_dropped_connection_is_an_abstention_and_no_error_in_the_profile():
    cases = take(Panel([Model("rule", 1 - 1e-9), Model("other", 0.8)]), 200)
    cases[::4] = [
        replace(c, votes=(replace(c.votes[0], answer=None), c.votes[1])) for c in cases[::4]
    ]
    profile = curves(taught(cases))["rule"].profile
    assert (profile.error_rate, profile.refusal_rate) == (0.0, 0.25)


def sparse_crowd(count, skills, states=False):
    """Three of the workers answer each task. A stated confidence is noise."""
    draw = Random(0)

    def vote(worker, truth):
        answer = truth if draw.random() < skills[worker] else 1 - truth
        said = round(draw.uniform(0.5, 1), 1) if states else None
        return PastVote(f"w{worker}", f"w{worker}", answer, said)

    return [
        LabelledCase(
            task=f"t{n}",
            truth=n % 2,
            votes=tuple(vote(worker, n % 2) for worker in draw.sample(range(len(skills)), 3)),
        )
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("labels", "skills", "states", "least_gain"),
    [
        (50, [0.75] * 200, False, -0.005),
        (400, [0.75] * 100, False, -0.005),
        (400, [0.75] * 100, True, -0.005),
        (600, [0.5, 0.95] * 30, False, 0.05),
    ],
    ids=["unseen workers", "equal workers", "idle confidences", "unequal workers"],
)
def test_a_crowd_s_leading_answer_is_no_worse_than_its_majority(labels, skills, states, least_gain):
    cases = sparse_crowd(labels + 600, skills, states)
    later = cases[labels:]
    ours = sum(taught(cases[:labels]).run(later, learn=False).right)
    majority = sum(sum(vote.answer == case.truth for vote in case.votes) >= 2 for case in later)
    assert (ours - majority) / len(later) >= least_gain


@pytest.mark.parametrize("on_unknown", ["review", "ignore"])
def test_a_crowd_s_newcomer_counts_in_a_best_guess_and_never_in_a_decision(on_unknown):
    *history, case = sparse_crowd(301, [0.9] * 30)
    case = replace(case, votes=(*case.votes, PastVote("z", "z", case.truth)))
    outcome = taught(history, on_unknown=on_unknown).judge(case)
    newcomer, is_reviewed = outcome.votes[-1], on_unknown == "review"
    assert newcomer.status == "unknown"
    assert (newcomer.weight > 0) == ("unknown" in outcome.reasons) == is_reviewed


def test_a_panel_has_no_weight_for_a_newcomer():
    assert not any(fit.newcomer for fit in taught(take(TRIO, 100)).weights.fits)
