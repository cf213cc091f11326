"""Properties that hold after any history of evidence."""

from hypothesis import given, settings
from hypothesis import strategies as st

from votary.consensus.claims import rank
from votary.messages import Claim
from votary_agents.memory import Memory
from votary_agents.memory.trust import Word, standing_of

DAY_S = 86400.0
NOW = 1000 * DAY_S
HALF_LIFE_S = 180 * DAY_S
ROUNDING = 1e-12

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
answers = st.sampled_from("abc")
origins = st.sampled_from(["blog", "forum", "crm", "the user"])
hows = st.sampled_from(["inferred", "seen", "endorsed", "corrected", "verified", "denied"])
times = st.sampled_from([0, 500, 990, 1000]).map(DAY_S.__rmul__)
histories = st.lists(st.tuples(answers, origins, hows, times), max_size=12)
statuses = st.sampled_from(["unverified", "single_source", "ambiguous", "disputed", "verified"])


def trust(history, now=NOW):
    evidence = [Word(*each, each[-1], order) for order, each in enumerate(history, 1)]
    return standing_of("a", evidence, now, HALF_LIFE_S).trust


@seeded
@given(histories, st.sampled_from("bc"), origins, hows.filter("denied".__ne__), times)
def test_a_rival_answer_never_raises_trust(history, rival, origin, how, at):
    assert trust([*history, (rival, origin, how, at)]) <= trust(history) + ROUNDING


@seeded
@given(histories, origins, times)
def test_a_denial_never_raises_trust(history, origin, at):
    assert trust([*history, ("a", origin, "denied", at)]) <= trust(history) + ROUNDING


@seeded
@given(histories, st.floats(0, 2 * NOW), st.floats(0, NOW))
def test_time_never_raises_trust(history, now, wait_s):
    assert 0 <= trust(history, now + wait_s) <= trust(history, now) + ROUNDING <= 1


@seeded
@given(st.lists(st.tuples(st.sampled_from(["blog", "BLOG", " Blog "]), st.booleans()), min_size=1))
def test_repeating_one_source_is_no_confirmation(repeats):
    with Memory(clock=lambda: NOW) as memory:
        for source, first_hand in repeats:
            memory.remember("repeated", "a", source=source, first_hand=first_hand)
        memory.remember("once", "a", source="blog", first_hand=any(each for _, each in repeats))
        assert memory.recall("repeated").trust == memory.recall("once").trust


@seeded
@given(statuses, st.lists(statuses | origins | st.sampled_from(["endorse", "correct", "copy"])))
def test_no_repetition_agreement_or_retelling_raises_a_status(first, steps):
    def claim(status):
        return Claim(id="c1", text="It unlocks in May", source="post", status=status)

    memory = Memory(clock=lambda: NOW)
    memory.remember("unlock", "May", source=claim(first))
    highest = min(rank(first), rank("single_source"))
    for step in steps:
        if step in ("endorse", "correct"):
            getattr(memory, step)("unlock", "May")
        elif step == "copy":
            with memory:
                claims = memory.recall("unlock").claims
            memory = Memory(clock=lambda: NOW)
            for each in claims:
                memory.remember("unlock", "May", source=each)
        else:
            is_source = step in ("blog", "forum", "crm", "the user")
            memory.remember("unlock", "May", source=step if is_source else claim(step))
        claims = memory.recall("unlock").claims
        (recalled,) = [each for each in claims if each.id == "c1"]
        assert rank(recalled.status) <= highest
        assert recalled.source == "post"
        assert all(each.status != "verified" for each in claims)
        highest = rank(recalled.status)
    memory.close()
