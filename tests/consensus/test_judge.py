import json
from itertools import permutations

import pytest
from msgspec.structs import replace

from tests.support.builders import NOW, vote, weights
from tests.support.folding import outcome_of
from votary.consensus.digest import digest_of
from votary.consensus.statements import level_for
from votary.messages import Decision, Review, decode, encode

AGREED = (("a", "x"), ("b", "x"), ("c", "x"))
EIGHT_DAYS_AGO = NOW - 8 * 86400


def test_agreement_is_decided_in_the_spelling_of_the_option():
    votes = (("a", "refund"), ("b", " REFUND"), ("c", "Refund"))
    outcome = outcome_of(weights(), *votes, options=("Refund", "other"))
    assert (type(outcome), outcome.answer, outcome.reasons) == (Decision, "Refund", ())
    assert outcome.confidence.low <= outcome.confidence.value <= outcome.confidence.high
    assert (outcome.statement.level, outcome.statement.text) == (
        "direct",
        "The answer is “Refund”.",
    )


def test_a_review_has_no_answer_on_the_wire_and_is_at_most_provisional():
    outcome = outcome_of(weights(threshold=None), *AGREED)
    fields = json.loads(encode(outcome))
    assert "answer" not in fields
    assert (fields["best_guess"], fields["reasons"]) == ("x", ["not_certified"])
    assert outcome.confidence.low >= 0.8
    assert outcome.statement.level == "provisional"


@pytest.mark.parametrize("order", list(permutations([("a", "x"), ("b", "y")])))
def test_equal_agents_that_disagree_are_a_tie_in_any_order(order):
    version = weights(("a", "b"), threshold=0.1)
    outcome = outcome_of(version, *order)
    assert outcome.reasons == ("tie",)
    assert encode(outcome) == encode(outcome_of(version, *sorted(order)))


def test_copies_of_one_model_count_once():
    copies = tuple(f"copy-{n}" for n in range(5))
    version = weights(panel=(*copies, "b", "c"), threshold=0.5)
    votes = [vote(version, "t", copy, "wrong", model="a") for copy in copies]
    outcome = outcome_of(version, *votes, ("b", "right"), ("c", "right"))
    assert outcome.answer == "right"
    shares = [each.weight for each in outcome.votes if each.model == "a"]
    assert sum(shares) == pytest.approx(outcome.votes[0].weight, abs=1e-3)


def test_a_single_agent_decides_unless_the_quorum_forbids_it():
    assert isinstance(outcome_of(weights(("a",)), ("a", "x")), Decision)
    assert outcome_of(weights(("a",), panel=(), quorum=2), ("a", "x")).reasons == ("no_quorum",)


def test_by_default_half_the_panel_must_answer():
    version = weights(threshold=0.5)
    lonely = outcome_of(version, ("a", "x"), ("b", None))
    assert (lonely.reasons, lonely.missing) == (("no_quorum",), ("c",))
    assert isinstance(outcome_of(version, ("a", "x"), ("b", "x")), Decision)


def test_nobody_answering_is_a_review_with_no_guess():
    outcome = outcome_of(weights())
    assert (outcome.best_guess, outcome.reasons) == (None, ("no_quorum",))
    assert outcome.statement.level == "unknown"


def test_low_confidence_is_its_own_reason():
    outcome = outcome_of(weights(), ("a", "x", 0.1), ("b", "x", 0.1), ("c", "y", 0.1))
    assert outcome.reasons == ("low_confidence",)
    assert {each.status for each in outcome.votes} == {"calibrated"}


def test_an_unknown_vote_sends_its_case_to_review_unless_the_policy_ignores_it():
    panel = ("a", "b", "new")
    votes = (("a", "x"), ("b", "x"), ("new", "y"))
    assert outcome_of(weights(panel=panel), *votes).reasons == ("unknown",)
    ignoring = outcome_of(weights(panel=panel, on_unknown="ignore"), *votes)
    assert (ignoring.answer, ignoring.votes[2].weight) == ("x", 0)


def test_ignored_votes_neither_decide_alone_nor_fill_a_quorum():
    version = weights(panel=("a", "new"), on_unknown="ignore", quorum=2)
    assert outcome_of(version, ("a", "x"), ("new", "x")).reasons == ("no_quorum",)
    assert "unknown" in outcome_of(version, ("new", "x")).reasons


def test_stale_votes_go_to_review_or_decide_on_less_weight():
    fresh = outcome_of(weights(), *AGREED)
    assert outcome_of(weights(epoch=EIGHT_DAYS_AGO), *AGREED).reasons == ("stale",)
    reduced = outcome_of(weights(epoch=EIGHT_DAYS_AGO, on_stale="downweight"), *AGREED)
    assert isinstance(reduced, Decision)
    assert 0 < reduced.votes[0].weight < fresh.votes[0].weight / 2


def test_a_drifted_model_has_no_weight_and_the_others_decide_once_certified():
    version = weights()
    first, *others = version.calibrations
    version = replace(version, calibrations=(replace(first, drifted=True), *others))
    votes = (("a", "y"), ("b", "x"), ("c", "x"))
    assert "drifted" in outcome_of(replace(version, suspended=True), *votes).reasons
    outcome = outcome_of(version, *votes)
    assert (outcome.answer, outcome.votes[0].status, outcome.votes[0].weight) == ("x", "drifted", 0)


def test_a_verifier_overrules_any_confidence_and_two_can_conflict():
    version = weights(verifiers=("check", "other"), threshold=None)
    outcome = outcome_of(version, ("check", "y"), *AGREED)
    assert (outcome.answer, outcome.confidence.low) == ("y", 1.0)
    conflict = outcome_of(version, ("check", "y"), ("other", "x"), *AGREED)
    assert (type(conflict), conflict.reasons) == (Review, ("conflict",))


def test_shadow_votes_have_no_effect():
    version = weights(trial=("new",))
    alone = outcome_of(version, *AGREED)
    shadowed = outcome_of(version, ("new", "y"), ("stranger", "y"), *AGREED)
    assert (shadowed.answer, shadowed.confidence) == (alone.answer, alone.confidence)
    assert [each.status for each in shadowed.votes[3:]] == ["shadow", "shadow"]


@pytest.mark.parametrize("task", [{"options": ("1", "2")}, {"kind": "number"}])
def test_an_answer_that_does_not_fit_the_task_is_an_abstention(task):
    outcome = outcome_of(weights(), *AGREED, **task)
    assert outcome.best_guess is None
    assert {each.status for each in outcome.votes} == {"abstained"}


@pytest.mark.parametrize(
    ("low", "level"),
    [
        (0.8, "direct"),
        (0.79, "qualified"),
        (0.5, "qualified"),
        (0.2, "provisional"),
        (0.19, "unknown"),
    ],
)
def test_the_lower_bound_picks_the_wording(low, level):
    assert level_for(low) == level


def test_a_qualified_statement_names_its_doubt():
    outcome = outcome_of(weights(threshold=0.7), ("a", "x"), ("b", "x"), ("c", "y"))
    assert outcome.statement.level == "qualified"
    assert "1 of 3 votes went elsewhere" in outcome.statement.text


def test_the_digest_survives_the_wire_and_covers_votes_result_and_versions():
    outcome = outcome_of(weights(), *AGREED)
    assert digest_of(decode(encode(outcome))) == outcome.digest
    changes = ({"answer": "y"}, {"votes": outcome.votes[1:]}, {"threshold": 0.1})
    for change in (*changes, {"weights_version": 9}, {"policy_version": 9}):
        assert digest_of(replace(outcome, **change)) != outcome.digest


@pytest.mark.parametrize("options", [("3.1", "3.10"), ("C", "c"), ("x", " "), ("x",)])
def test_a_policy_cannot_have_options_that_votes_cannot_tell_apart(options):
    with pytest.raises(ValueError, match="option"):
        weights(options=options)


def test_stale_votes_that_have_faded_to_nothing_decide_nothing():
    version = weights(epoch=EIGHT_DAYS_AGO, stale_after_s=60, on_stale="downweight")
    assert outcome_of(version, ("a", "x"), ("b", "x"), ("c", "y")).reasons == ("low_confidence",)
