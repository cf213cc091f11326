from itertools import islice
from random import Random

from tests.support.simulation import script_of
from votary.messages import decode, encode
from votary_agents.demo.tickets import as_ticket

SWARM = """
options = ["billing", "delivery", "account", "returns", "technical"]
models.a = {accuracy = 0.6, refusal_rate = 0.1}
models.b = {accuracy = 0.6}
models.c = {accuracy = 0.6}
"""


def tickets():
    random = Random(0)
    plain = list(islice(script_of(SWARM).tasks(), 500))
    return plain, [as_ticket(each, random, 1.8e9) for each in plain]


def test_words_change_no_answer_or_confidence():
    def substance(tasks):
        return [(v.answer, v.confidence, each.truth) for each in tasks for _, v in each.votes]

    plain, worded = tickets()
    assert substance(plain) == substance(worded)


def test_tickets_vary_and_a_rationale_quotes_only_what_its_ticket_says():
    _, worded = tickets()
    assert len({each.task.question for each in worded}) > 400
    for each in worded:
        assert not set("[]{}") & set(each.task.question)
        for _, vote in each.votes:
            assert decode(encode(vote)) == vote
            assert bool(vote.rationale) == (vote.answer is not None)
            if "“" in vote.rationale and not vote.claims:
                assert vote.rationale.split("“")[1].split("”")[0] in each.task.question


def test_a_few_votes_rest_on_an_unverified_source():
    claims = [c for each in tickets()[1] for _, vote in each.votes for c in vote.claims]
    assert 5 < len(claims) < 50
    assert all(claim.status == "single_source" and claim.resolves_with for claim in claims)
