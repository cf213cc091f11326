from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from examples.sources.token_unlock import PAGE, POST, SCHEDULE, ask, cases, trained_engine
from tests.support.builders import vote, weights
from tests.support.folding import outcome_of
from votary import Claim, Decision, Review, Task, Vote, check_claims
from votary.consensus.claims import rank
from votary.messages import ClaimVerdict, FinalAnswer, Verification
from votary.messages.claims import ClaimStatus


def citing(*claims, version=None, extra=()):
    version = version or weights(verifiers=("source-check",))
    votes = [vote(version, "t", agent, "yes", claims=claims) for agent in "abc"]
    return outcome_of(version, *extra, *votes)


def statuses(outcome):
    return {claim.id: claim.status for claim in outcome.claims}


@pytest.fixture(scope="module")
def example():
    return list(cases().values())


def test_a_post_that_every_agent_believes_is_not_acted_on(example):
    outcome = example[0]
    assert (type(outcome), outcome.reasons) == (Review, ("unverified",))
    assert outcome.claims == (POST,)
    assert "the official unlock schedule" in outcome.statement.text


def test_the_schedule_gets_its_own_record_and_the_statement_names_the_discrepancy(example):
    outcome = example[1]
    assert outcome.answer == "no"
    assert statuses(outcome) == {POST.id: "single_source", SCHEDULE.id: "verified"}
    assert SCHEDULE.verification.discrepancy in outcome.statement.text


def test_an_ambiguous_official_date_stays_unresolved(example):
    outcome = example[2]
    assert outcome.reasons == ("unverified",)
    assert statuses(outcome) == {POST.id: "single_source", PAGE.id: "ambiguous"}
    assert PAGE.resolves_with in outcome.statement.text


def test_a_labelled_answer_goes_out_at_most_qualified():
    outcome = citing(POST, version=weights(on_unverified="label"))
    assert (type(outcome), outcome.statement.level) == (Decision, "qualified")
    assert "single_source" in outcome.statement.text


def test_only_claims_that_the_answer_rests_on_hold_it_back():
    assert isinstance(citing(replace(POST, relied_on=False)), Decision)
    version = weights(threshold=0.5)
    dissent = vote(version, "t", "c", "no", claims=(POST,))
    shadow = vote(version, "t", "stranger", "yes", claims=(PAGE,))
    outcome = outcome_of(version, shadow, ("a", "yes"), ("b", "yes"), dissent)
    assert outcome.answer == "yes"
    assert [claim.relied_on for claim in outcome.claims] == [False, False]


def test_require_claims_holds_back_an_unsourced_answer():
    assert citing(version=weights(require_claims=True)).reasons == ("unverified",)


def test_an_agents_own_word_for_verified_is_a_single_source():
    outcome = citing(SCHEDULE)
    assert statuses(outcome) == {SCHEDULE.id: "single_source"}
    assert (outcome.claims[0].verification, outcome.reasons) == (None, ("unverified",))


def test_a_verifier_can_bear_out_a_claim_without_overwriting_it():
    check = Verification(by="source-check", primary_source="schedule", version="7", checks=POST.id)
    record = Claim(id="checked", text=POST.text, status="verified", verification=check)
    version = weights(verifiers=("source-check",))
    outcome = citing(POST, extra=[vote(version, "t", "source-check", None, claims=(record,))])
    assert isinstance(outcome, Decision)
    assert statuses(outcome) == {POST.id: "single_source", "checked": "verified"}


def later(engine, task, claim):
    votes = [
        Vote(task=task, agent=agent, model=agent, answer="no", confidence=0.9, claims=(claim,))
        for agent in ("reader", "analyst", "trader")
    ]
    return engine.decide(Task(task=task), votes)


def test_a_verified_record_may_be_cited_in_a_later_task_but_not_altered():
    engine = trained_engine()
    first = ask(engine, "first", ("no", SCHEDULE))
    [record] = [claim for claim in first.claims if claim.status == "verified"]
    second = later(engine, "second", record)
    assert (type(second), statuses(second)) == (Decision, {record.id: "verified"})
    answers = [each for each in engine.submit() if isinstance(each, FinalAnswer)]
    assert check_claims(first, second).passed
    assert check_claims([first, second], answers).passed
    altered = later(engine, "third", replace(record, text="99 million unlock on 15 April."))
    assert statuses(altered) == {record.id: "single_source"}


@pytest.mark.parametrize(
    ("status", "checks", "discrepancy", "contradicts"),
    [
        ("disputed", SCHEDULE.id, "", ()),
        ("disputed", None, "", (SCHEDULE.id,)),
        ("verified", SCHEDULE.id, "revision 8 has 2 May", ()),
    ],
)
def test_a_later_check_that_finds_against_a_verified_record_holds_the_answer_back(
    status, checks, discrepancy, contradicts
):
    engine = trained_engine()
    ask(engine, "first", ("no", SCHEDULE))
    check = replace(SCHEDULE.verification, version="8", checks=checks, discrepancy=discrepancy)
    finding = Claim(
        id="recheck", text="It moved.", status=status, contradicts=contradicts, verification=check
    )
    engine.submit(
        Vote(task="second", agent="source-check", model="lookup", answer=None, claims=(finding,))
    )
    assert later(engine, "second", SCHEDULE).reasons == ("unverified",)


def test_a_shadows_doubt_is_on_record_and_changes_nothing():
    version = weights(on_unverified="label")
    doubt = vote(version, "t", "stranger", "no", claims=(replace(POST, status="disputed"),))
    outcome = citing(POST, version=version, extra=[doubt])
    assert outcome.statement == citing(POST, version=version).statement
    assert [(c.status, c.relied_on) for c in outcome.claims] == [
        ("single_source", True),
        ("disputed", False),
    ]
    assert check_claims([POST, doubt], outcome).passed


def test_a_reviewers_record_may_be_cited():
    engine = trained_engine()
    ask(engine, "first")
    record = replace(SCHEDULE, verification=replace(SCHEDULE.verification, by="reviewer-1"))
    assert isinstance(later(engine, "before", record), Review)
    engine.submit(ClaimVerdict(id="check-1", task="first", claim=record))
    assert isinstance(later(engine, "after", record), Decision)


STATUSES = st.sampled_from(get_args(ClaimStatus))


@given(STATUSES, st.lists(st.lists(STATUSES, max_size=2), min_size=1, max_size=5), st.booleans())
def test_no_chain_of_tasks_repetition_or_agreement_raises_a_status(start, rounds, forges):
    """One agent passes on the last outcome's claim, and the others give it any status."""
    version = weights(verifiers=("source-check",))
    claim = replace(POST, status=start)
    for others in rounds:
        forged = SCHEDULE.verification if forges else None
        stated = [claim, *(replace(claim, status=each, verification=forged) for each in others)]
        votes = [
            vote(version, "t", agent, "yes", 1.0, claims=(each,))
            for agent, each in zip("abc", stated, strict=False)
        ]
        outcome = outcome_of(version, *votes)
        [result] = outcome.claims
        assert rank(result.status) <= min(rank(claim.status), rank("single_source"))
        assert "unverified" in outcome.reasons
        scorecard = check_claims(votes, outcome)
        assert scorecard.passed
        assert not scorecard.review_tasks()
        claim = result
