import asyncio
import math
import sys
import threading

import numpy as np
import pytest

from votary.errors import InputError
from votary.messages import Claim, Task
from votary_agents import Abstain, Reply, agent
from votary_agents.voter import Voter

TASK = Task(task="t", domain="d", question="?", options=("yes", "no", 3), asked_at=17.5)


async def vote_of(function, time_left_s=None, **settings):
    return await Voter(agent("a", model="m", **settings)(function)).vote(TASK, time_left_s)


@pytest.mark.parametrize(
    ("returned", "answer", "confidence"),
    [
        (("yes", 0.9), "yes", 0.9),
        ("No", "No", None),
        (Reply("yes", 0), "yes", 0.0),
        ((np.int64(3), np.float32(0.5)), 3, 0.5),
        (None, None, None),
        ((None, 0.4), None, None),
    ],
)
async def test_sync_and_async_functions_may_reply_in_any_of_the_forms(returned, answer, confidence):
    async def coroutine(task):
        return returned

    for function in (lambda task: returned, coroutine, lambda task: coroutine(task)):
        vote = await vote_of(function)
        assert (vote.answer, vote.confidence) == (answer, confidence)
        assert (vote.task, vote.domain, vote.model, vote.asked_at) == ("t", "d", "m", 17.5)


async def test_a_rationale_and_claims_are_carried():
    claim = Claim(id="c1", text="It rained.", source="post-1", status="single_source")
    vote = await vote_of(lambda task: Reply("yes", 0.9, "Wet streets.", [claim]))
    assert (vote.rationale, vote.claims) == ("Wet streets.", (claim,))


@pytest.mark.parametrize(
    ("returned", "problem"),
    [
        (("yes", math.nan), "confidence must be from 0 to 1"),
        (("yes", 87), "confidence must be from 0 to 1"),
        (("yes", "sure"), "sure"),
        ("maybe", "not one of the options"),
        (" ", "blank"),
        ({"answer": "yes"}, "not dict"),
        (Reply("yes", claims=[Claim(id="c", text="")]), "claims"),
        (Reply("yes", rationale="\ud800"), "surrogate"),
    ],
)
async def test_a_reply_that_the_engine_would_refuse_is_an_abstention(returned, problem):
    vote = await vote_of(lambda task: returned)
    assert vote.answer is None
    assert vote.reason.startswith("invalid: ")
    assert problem in vote.reason


@pytest.mark.parametrize(
    ("raised", "reason"),
    [
        (Abstain("not my language"), "not my language"),
        (ConnectionError("password=hunter2"), "error: ConnectionError"),
        (TimeoutError(), "timeout"),
        (asyncio.CancelledError(), "error: CancelledError"),
        (StopIteration(), "error: RuntimeError"),
    ],
)
async def test_an_exception_is_an_abstention_that_keeps_its_text_private(raised, reason):
    def function(task):
        raise raised

    async def coroutine(task):
        raise raised

    for each in (function, coroutine):
        vote = await vote_of(each)
        assert (vote.answer, vote.reason) == (None, reason)


async def test_a_function_that_exits_does_not_hang_its_vote():
    assert (await vote_of(lambda task: sys.exit())).reason == "error: RuntimeError"


async def test_the_deadline_and_the_agents_own_timeout_each_end_a_call():
    async def for_ever(task):
        await asyncio.Event().wait()

    assert (await vote_of(for_ever, 0.01, timeout_s=1000)).reason == "timeout"
    assert (await vote_of(for_ever, 1000, timeout_s=0.01)).reason == "timeout"


async def test_a_thread_that_outlives_its_deadline_still_counts_toward_concurrency():
    release, calls = threading.Event(), []

    @agent("a", concurrency=2)
    def stuck(task):
        calls.append(task)
        release.wait()
        return "yes"

    voter = Voter(stuck)
    reasons = [(await voter.vote(TASK, 0.02)).reason for _ in range(4)]
    assert (reasons, len(calls)) == (["timeout"] * 4, 2)
    release.set()
    assert (await voter.vote(TASK)).answer == "yes"


async def test_cancelling_a_vote_is_not_mistaken_for_a_failure():
    started = asyncio.Event()

    async def for_ever(task):
        started.set()
        await asyncio.Event().wait()

    voting = asyncio.create_task(vote_of(for_ever))
    await started.wait()
    voting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await voting


@pytest.mark.parametrize(
    "settings", [{"concurrency": 0}, {"timeout_s": -1}, {"model": ""}, {"domains": [""]}]
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=f"agent 'a': `{next(iter(settings))}`"):
        agent("a", **settings)(print)


def test_the_decorator_without_a_name_says_how_to_write_it():
    with pytest.raises(InputError, match="needs a name"):
        agent(print)
