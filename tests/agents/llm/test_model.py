import sys

import pytest

from tests.support.chat_server import completion, token
from votary.errors import InputError, VotaryError
from votary.messages import Task
from votary_agents import llm_agent
from votary_agents.voter import at_work

TASK = Task(task="t", question="I want my money back", options=("refund", "other"))


@pytest.fixture
def vote(chat_server):
    async def vote(*replies, task=TASK, time_left_s=None, confidence="logprobs", **settings):
        chat_server.replies = list(replies) or chat_server.replies
        made = llm_agent(
            "a", base_url=chat_server.url, model="m", confidence=confidence, **settings
        )
        async with at_work(made) as (voter,):
            return await voter.vote(task, time_left_s)

    return vote


async def test_the_request_sets_the_temperature_and_maps_options_to_letters(vote, chat_server):
    cast = await vote(
        completion("A", [token("A", ("A", 0.6), ("B", 0.2))]),
        instructions="Sort tickets.",
        examples={"Hello": "Other", "Of another domain": "spam"},
    )
    assert (cast.answer, cast.confidence) == ("refund", pytest.approx(0.75))
    (request,) = chat_server.requests
    assert (request["temperature"], request["logprobs"], request["top_logprobs"]) == (0, True, 20)
    rules, *turns = [message["content"] for message in request["messages"]]
    assert rules.startswith("Sort tickets.\nA. refund\nB. other\n")
    assert turns == ["Hello", "B", TASK.question]


async def test_samples_are_separate_calls_and_unreadable_ones_lower_the_confidence(
    vote, chat_server
):
    cast = await vote(*map(completion, ["A", "B", "B.", "Hm", "b"]), confidence="samples")
    assert (cast.answer, cast.confidence) == ("other", 0.6)
    assert [(each["temperature"], "n" in each) for each in chat_server.requests] == [(1, False)] * 5


async def test_a_reasoning_model_is_sent_only_what_it_accepts(vote, chat_server):
    cast = await vote(
        completion("Money is named.\nAnswer: A\nConfidence: 80%"),
        confidence="stated",
        omit=["temperature", "max_tokens"],
        extra={"max_completion_tokens": 2000},
    )
    assert (cast.answer, cast.confidence) == ("refund", 0.8)
    assert cast.rationale.startswith("Money is named.")
    assert set(chat_server.requests[0]) == {"model", "messages", "max_completion_tokens"}


async def test_more_than_twenty_options_need_another_method(vote):
    task = Task(task="t", question="Which?", options=tuple(f"kind {n}" for n in range(21)))
    assert (await vote(task=task)).reason.startswith("unsupported: logprobs cover 20 options")
    assert (await vote(completion("Kind 20"), task=task, confidence="samples")).answer == "kind 20"


@pytest.mark.parametrize(
    ("reply", "confidence", "problem"),
    [
        (completion("A"), "logprobs", "has no logprobs"),
        (completion("A", [{"token": "A", "logprob": -0.1}]), "logprobs", "no `top_logprobs`"),
        (completion("A", [token("A", ("A", 900.0))]), "logprobs", "logits"),
        ((400, {"error": {"message": "no temperature"}}), "samples", "HTTP 400.*no temperature"),
        ({"choices": []}, "samples", "not a chat completion"),
        (completion("A"), "stated", "states no confidence"),
    ],
)
async def test_a_method_that_the_server_lacks_stops_the_start(
    vote, chat_server, reply, confidence, problem
):
    chat_server.probe_replies = [reply]
    with pytest.raises(VotaryError, match=f"agent 'a' at {chat_server.url}: .*{problem}"):
        await vote(confidence=confidence)


async def test_logprobs_that_go_missing_later_are_an_error_and_not_another_method(vote):
    cast = await vote(completion("Answer: A\nConfidence: 0.9"))
    assert cast.answer is None
    assert cast.reason.startswith("error: the reply has no logprobs")


async def test_a_model_that_is_loading_is_waited_for_and_a_full_queue_retried(vote, chat_server):
    chat_server.probe_replies[:0] = [(503, {})] * 4
    assert (await vote((503, {}), (429, {}), completion("A", [token("A")]))).answer == "refund"


async def test_retries_end_at_the_deadline(vote, chat_server):
    chat_server.retry_after_s = 50
    assert (await vote((429, {}), time_left_s=0.2)).reason == "timeout"


async def test_a_dropped_connection_is_an_abstention(vote):
    cast = await vote((None, None))
    assert (cast.answer, cast.reason) == (None, "error: the server cannot be reached")


async def test_the_servers_words_stay_out_of_the_vote(vote):
    cast = await vote((401, {"error": {"message": "wrong key sk-123"}}))
    assert cast.reason == "error: HTTP 401"


async def test_only_the_named_api_key_is_sent(vote, chat_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-server")
    monkeypatch.setenv("LOCAL_KEY", "for-this-one")
    await vote()
    await vote(api_key_env="LOCAL_KEY")
    assert set(chat_server.authorizations) == {"Bearer none", "Bearer for-this-one"}
    with pytest.raises(InputError, match="NOT_SET holds no API key"):
        await vote(api_key_env="NOT_SET")


async def test_the_missing_extra_is_named(vote, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(VotaryError, match="`llm` extra"):
        await vote()


def test_the_model_id_follows_all_that_a_calibration_depends_on_and_nothing_else():
    usual = {"base_url": "http://localhost:1/v1", "model": "m", "confidence": "samples"}
    changes = [
        {},
        {"model": "n"},
        {"revision": "2"},
        {"confidence": "stated"},
        {"instructions": "Be brief."},
        {"examples": {"Hello": "other"}},
        {"examples": {"Hello": "refund"}},
        {"reply_with": "option"},
        {"temperature": 0.7},
        {"samples": 9},
        {"max_tokens": 9},
        {"extra": {"top_p": 0.5}},
    ]
    assert len({llm_agent("a", **usual | change).model for change in changes}) == len(changes)
    moved = llm_agent("b", concurrency=9, **usual | {"base_url": "http://localhost:2/v1"})
    assert moved.model == llm_agent("a", **usual).model
