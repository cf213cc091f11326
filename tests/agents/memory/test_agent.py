import pytest

from votary.messages import Claim, Policy, Review
from votary_agents.memory import Memory, memory_agent
from votary_agents.testing import Swarm

POST = Claim(id="c1", text="It unlocks in May", source="post-1", status="single_source")


@pytest.fixture
def memory():
    with Memory(clock=lambda: 1e9) as memory:  # trust fades with every moment that passes
        memory.remember("month of the unlock", "May", source=POST)
        memory.remember("venue", "Oslo", source="blog")
        memory.remember("venue", "Bergen", source="forum")
        yield memory


def test_a_fact_is_no_answer_about_an_image(memory):
    with Swarm(memory_agent("recall", memory)) as swarm:
        outcome = swarm.ask("month of the unlock", images=["https://example.com/a.png"])
    assert (outcome.votes[0].answer, "image" in outcome.votes[0].reason) == (None, True)


def test_the_vote_states_the_trust_and_the_claim_keeps_its_status(memory):
    memory.endorse("month of the unlock", "May")
    with Swarm(memory_agent("recall", memory)) as swarm:
        outcome = swarm.ask("What is the month of the unlock?", options=["may", "june"])
    (vote,) = outcome.votes
    assert vote.confidence == pytest.approx(memory.recall("month of the unlock").trust, abs=1e-4)
    assert isinstance(outcome, Review)
    assert POST.id in vote.claims
    assert {claim.status for claim in outcome.claims} == {"single_source"}


@pytest.mark.parametrize(
    ("question", "settings", "reason"),
    [
        ("month of the next unlock", {}, "nothing is remembered"),
        ("venue", {}, "sources disagree"),
        ("month of the unlock", {"options": ["yes", "no"]}, "not among the options"),
        ("month of the unlock", {"kind": "number"}, "not a number"),
    ],
)
def test_the_agent_abstains_rather_than_guess(memory, question, settings, reason):
    with Swarm(memory_agent("recall", memory)) as swarm:
        (vote,) = swarm.ask(question, **settings).votes
    assert vote.status == "abstained"
    assert reason in vote.reason


def test_the_engine_calibrates_trust_like_any_stated_confidence(memory):
    truths = {}
    for number in range(300):
        first_hand = number % 2 == 0
        memory.remember(f"flag {number}", "on", source="notes", first_hand=first_hand)
        truths[f"flag {number}"] = "on" if first_hand or number % 4 == 1 else "off"
    with Swarm(memory_agent("recall", memory), policy=Policy(options=("on", "off"))) as swarm:
        (calibration,) = swarm.calibrate(truths).models
    seen, inferred = (memory.recall(f"flag {number}").trust for number in (0, 1))
    assert calibration.curve.at(seen).value > 0.85
    assert calibration.curve.at(inferred).value < 0.7


def test_an_exact_answer_is_recalled_only_if_its_sources_spell_it_alike(memory):
    for source in ("ledger", "letter"):
        memory.remember("account", "007", source=source)
    with Swarm(memory_agent("recall", memory)) as swarm:
        assert swarm.ask("account", kind="exact").best_guess == "007"
        memory.remember("account", "7", source="call")
        assert swarm.ask("account", kind="exact").best_guess is None
        assert swarm.ask("account", kind="number").best_guess is not None
