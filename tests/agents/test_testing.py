import pytest

from votary.errors import InputError, VotaryError
from votary.messages import Decision, Policy, Review
from votary_agents import agent
from votary_agents.testing import Swarm

POLICY = Policy(options=("odd", "even"), max_error=0.1)


def parity(number):
    return "odd" if int(number) % 2 else "even"


@agent("exact")
async def exact(task):
    return parity(task.question), 0.7


@agent("boastful")
def boastful(task):
    return "odd", 0.99


def test_verdicts_alone_teach_a_swarm_whom_to_trust():
    with Swarm(exact, boastful, policy=POLICY) as swarm:
        assert "unknown" in swarm.ask("0").reasons
        for number in range(200):
            outcome = swarm.ask(str(number))
            if isinstance(outcome, Review):
                swarm.verdict(outcome.task, parity(number))
        assert swarm.ask("1000").answer == "even"


async def test_labelled_questions_calibrate_at_once_even_inside_an_event_loop():
    with Swarm(exact, boastful, policy=POLICY) as swarm:
        assert swarm.calibrate({str(n): parity(n) for n in range(150)}).threshold is not None
        outcome = swarm.ask("1000", task="t")
        assert isinstance(outcome, Decision)
        assert swarm.ask("1001", task="t") == outcome


def test_a_missing_agent_is_not_waited_for():
    with Swarm(exact, boastful) as swarm:
        outcome = swarm.ask("1", panel=["exact", "absent"], deadline_s=3600)
    assert ([vote.agent for vote in outcome.votes], outcome.missing) == (["exact"], ("absent",))


def test_mistakes_are_named():
    with pytest.raises(InputError, match="two agents are named 'exact'"):
        Swarm(exact, exact)
    with pytest.raises(InputError, match="is not an agent"):
        Swarm(parity)
    with pytest.raises(VotaryError, match="use `with Swarm"):
        Swarm(exact).ask("1")
