"""The joint fit, and that the fold computes the very scores that were certified."""

import dataclasses

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.measures import calibration_error
from benchmarks.synthetic import Model, Panel
from tests.support.learning import TRIO, crowd, curves, take, taught, threshold
from votary.learning.fit.certifier import Certifier
from votary.messages import AnswerLimits, Decision, LabelledCase, PastVote, encode


def undeclared(cases):
    return [replace(case, options=()) for case in cases]


def respelled(cases, **fields):
    """Each case gets answers of its own."""

    def own(case, answer):
        return answer and f"{case.task} {answer}"

    return [
        replace(
            case,
            truth=own(case, case.truth),
            votes=tuple(replace(vote, answer=own(case, vote.answer)) for vote in case.votes),
            **{"options": tuple(own(case, option) for option in case.options), **fields},
        )
        for case in cases
    ]


def with_copies(cases, model, copies):
    return [
        replace(
            case,
            votes=case.votes
            + tuple(
                replace(vote, agent=f"{model}-{copy}")
                for vote in case.votes
                for copy in range(1, copies)
                if vote.model == model
            ),
        )
        for case in cases
    ]


SHAPES = {
    "declared": lambda: take(TRIO, 300),
    "undeclared": lambda: undeclared(take(TRIO, 300)),
    "binary": lambda: take(dataclasses.replace(TRIO, options=2), 300),
    "many classes": lambda: take(dataclasses.replace(TRIO, options=40), 400),
    "varying options": lambda: respelled(take(TRIO, 300)),
    "free text": lambda: respelled(take(TRIO, 300), options=(), kind="text"),
    "mixed": lambda: take(TRIO, 200) + respelled(take(TRIO, 100, 1), options=(), kind="text"),
    "copies": lambda: with_copies(take(TRIO, 300), "fair", 3),
    "refusals": lambda: take(Panel([Model(n, 0.85, refusal_rate=0.12) for n in "abcd"]), 300),
    "crowd": lambda: crowd(400),
}


@pytest.fixture
def found(monkeypatch):
    """The evidence of each certificate. The last is for the whole panel's own target."""
    found, evidence = [], Certifier._evidence
    monkeypatch.setattr(
        Certifier, "_evidence", lambda *given: found.append(evidence(*given)) or found[-1]
    )
    return found


@pytest.mark.parametrize("shape", SHAPES)
def test_the_fold_gives_the_scores_that_the_learner_certified(shape, found):
    cases = SHAPES[shape]()
    loop = taught(cases, max_error=0.2 if shape != "refusals" else 0.03)
    answered = [n for n, case in enumerate(cases) if any(vote.answer for vote in case.votes)]
    outcomes, certified = [loop.judge(cases[n]) for n in answered], found[-1].final[answered]
    in_fold = np.array([outcome.confidence.value for outcome in outcomes])
    # The learner scores as zero a case that the threshold for its absences sends to review.
    routed_away = certified == 0
    np.testing.assert_allclose(in_fold[~routed_away], certified[~routed_away], atol=2e-6)
    assert routed_away.any() or shape != "refusals"

    reached = in_fold >= [outcome.threshold or np.inf for outcome in outcomes]
    assert reached.any()
    assert not reached[certified < threshold(loop) - 2e-6].any()
    assert reached[certified > threshold(loop) + 2e-6].mean() > 0.95


@pytest.mark.parametrize("shape", ["declared", "undeclared", "binary", "mixed", "refusals"])
def test_the_fold_decides_what_the_limits_for_answers_were_certified_on(shape, found):
    cases = SHAPES[shape]()
    answers = {"option-0": AnswerLimits(max_missed=0.1), "option-1": AnswerLimits(max_error=0.1)}
    loop = taught(cases, max_error=0.2, answers=answers)
    certified = found[-1].final >= threshold(loop)
    decided = np.array([isinstance(loop.judge(case), Decision) for case in cases])
    unlimited = taught(cases, max_error=0.2).run(cases, learn=False).decided
    assert 0 < decided.sum() < unlimited
    # A case whose score is the threshold itself may round either way.
    assert (decided & ~certified).sum() <= 1
    assert (certified & ~decided).sum() <= (0.05 * len(cases) if shape == "refusals" else 3)


@pytest.mark.parametrize("spell", [list, undeclared, respelled])
def test_correlated_models_give_calibrated_confidence(spell):
    panel = Panel([Model(name, 0.78, bravado=3) for name in "abcdef"], correlation=0.8)
    result = taught(spell(take(panel, 1200))).run(spell(take(panel, 2000, 1)), learn=False)
    assert calibration_error([o.confidence.value for o in result.outcomes], result.right) < 0.035


def test_five_copies_of_a_model_are_one_voice():
    cases = take(TRIO, 400)
    single, copied = taught(cases), taught(with_copies(cases, "fair", 5))
    for case, crowded in zip(cases[:40], with_copies(cases[:40], "fair", 5), strict=True):
        expected = pytest.approx(single.judge(case).confidence.value, abs=1e-3)
        assert single.judge(crowded).confidence.value == expected
        assert copied.judge(crowded).confidence.value == expected
    assert curves(copied)["fair"].labels == 400


@pytest.mark.parametrize("spell", [list, undeclared])
def test_an_option_that_the_history_never_shows_keeps_a_chance(spell):
    history = [case for case in take(TRIO, 500) if case.truth != "option-3"]
    votes = tuple(PastVote(m.name, m.name, "option-3", 0.99) for m in TRIO.models)
    case = LabelledCase(task="new", truth="option-3", votes=votes, options=history[0].options)
    assert taught(spell(history)).judge(spell([case])[0]).confidence.value > 0.05


def test_a_task_with_other_options_than_all_the_labelled_ones_is_not_certified():
    cases = take(TRIO, 400)
    for loop in (taught(cases), taught(undeclared(cases))):
        sure = next(case for case in cases if isinstance(loop.judge(case), Decision))
        assert "not_certified" in loop.judge(respelled([sure])[0]).reasons


def test_a_thousand_classes_give_small_weights_and_still_decide():
    panel = dataclasses.replace(TRIO, options=1000)
    loop = taught(take(panel, 600))
    assert len(encode(loop.weights)) < 60_000
    assert threshold(loop) is not None


def test_the_largest_panel_fits_in_one_record():
    panel = Panel([Model(f"model-{number}", 0.8, decimals=6) for number in range(500)])
    loop = taught(take(panel, 60))
    loop.calibrate(take(panel, 2, 1))
    assert len(encode(loop.weights)) < 800_000


def test_a_single_model_is_certified_on_its_own_confidence():
    alone = Panel([Model("only", 0.9)])
    result = taught(take(alone, 1500)).run(take(alone, 1500, 1), learn=False)
    assert result.automated > 0.3
    assert result.error < 0.06


def test_a_model_that_never_errs_is_certified():
    cases = take(Panel([Model("rule", 1 - 1e-9, decimals=None)], options=2), 60)
    assert taught(cases).run(cases, learn=False).automated == 1
