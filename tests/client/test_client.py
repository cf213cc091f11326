import asyncio
import socket

import httpx
import pytest

from tests.support.builders import vote
from tests.support.service import calibrated, live_weights, serving
from votary.client import Client, RefusedError, SyncClient, UnreachableError, http
from votary.client.connect import DEFAULT_URL, choose_address
from votary.errors import InputError, VotaryError
from votary.messages import Decision, Review, Task


async def answer_all(client, live, count):
    async with client.subscribe("task", from_start=True) as tasks:
        for _ in range(count):
            task = await anext(tasks)
            await client.publish(*(vote(live, task.task, agent, task.question) for agent in "abc"))


async def test_many_questions_at_once_each_get_their_own_outcome(service, monkeypatch):
    monkeypatch.setattr(http, "LONG_POLLS", 4)
    live = await calibrated(service)
    async with Client(service.url) as client:
        asks = [client.ask(f"q{number}") for number in range(20)]
        *outcomes, _ = await asyncio.gather(*asks, answer_all(client, live, 20))
    assert [each.answer for each in outcomes] == [f"q{number}" for number in range(20)]


async def test_asking_again_returns_the_stored_outcome_but_not_for_another_question(service):
    live = await calibrated(service)
    async with Client(service.url) as client:
        first, _ = await asyncio.gather(client.ask("Q", task="t"), answer_all(client, live, 1))
        assert await client.ask("Q", task="t") == first
        with pytest.raises(RefusedError, match="another question"):
            await client.ask("Something else", task="t")


async def test_a_review_gets_its_final_answer_from_a_verdict(service):
    async with Client(service.url) as client:
        outcome = await client.ask("Anyone?", options=["yes", "no"], deadline_s=0.01)
        assert isinstance(outcome, Review)
        with pytest.raises(TimeoutError, match="no final answer"):
            await client.final_answer(outcome.task, timeout=0.05)
        await client.verdict(outcome.task, "no")
        assert (await client.final_answer(outcome.task)).answer == "no"


async def test_a_verdict_whose_acknowledgement_is_lost_counts_once(service, monkeypatch):
    send, sent = httpx.AsyncClient.send, []

    async def losing_the_first_reply(*arguments, **options):
        sent.append(await send(*arguments, **options))
        if len(sent) == 1:
            raise httpx.ReadError("lost")
        return sent[-1]

    monkeypatch.setattr(httpx.AsyncClient, "send", losing_the_first_reply)
    async with Client(service.url) as client:
        await client.verdict("t-1", "no")
    assert len(sent) == 2
    assert len(service.deployment.ledger.story("t-1").verdicts) == 1


async def test_a_question_outlives_a_restart_of_the_service(tmp_path):
    first = serving(tmp_path)
    service = await first.__aenter__()
    live = await calibrated(service)
    async with Client(service.url) as client:
        async with client.subscribe("task") as tasks:
            asking = asyncio.create_task(client.ask("Q", deadline_s=600))
            await anext(tasks)
        await first.__aexit__(None, None, None)
        async with serving(tmp_path, port=httpx.URL(service.url).port):
            await answer_all(client, live, 1)
            assert (await asking).answer == "Q"


async def test_more_than_fits_one_request_is_sent_in_several(service):
    tasks = [Task(task=str(number), question="x" * 60_000) for number in range(150)]
    async with Client(service.url) as client:
        assert await client.publish(*tasks) == []
    assert service.deployment._fold.open_cases == 150


async def test_mistakes_are_named(service):
    async with Client(service.url) as client:
        with pytest.raises(RefusedError, match="twice"):
            await client.ask("Q", options=["a", "A"])
        with pytest.raises(RefusedError, match="deadline_s"):
            await client.ask("Q", deadline_s=-1)
        with pytest.raises(InputError, match="a list"):
            await client.ask("Q", options="yes")
        with pytest.raises(InputError, match="not list"):
            await client.publish([Task(task="t")])
        with pytest.raises(InputError, match="choose from"):
            client.subscribe("decisions")
    with pytest.raises(VotaryError, match="not open"):
        await client.calibrations()


async def test_an_address_where_nothing_listens_is_unreachable(monkeypatch):
    monkeypatch.setattr(http, "FIRST_PATIENCE_S", 0.05)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        async with Client(f"127.0.0.1:{unused.getsockname()[1]}") as client:
            with pytest.raises(UnreachableError, match="votary serve"):
                await client.ask("Q")


async def test_the_blocking_client_works_even_inside_an_event_loop(service_url):
    live = live_weights()
    with SyncClient(service_url) as client, client.subscribe() as events:
        client.publish(live, *(vote(live, "t-1", agent, "yes") for agent in "abc"))
        decision = next(events)
        assert isinstance(decision, Decision)
        assert client.ask("", task="t-1") == client.outcome("t-1") == decision
        client.verdict("t-1", "no")
        assert client.final_answer("t-1").answer == "no"
        assert client.calibrations().policy.panel == ("a", "b", "c")


def test_an_argument_beats_the_environment_and_two_of_a_kind_are_refused(monkeypatch):
    monkeypatch.delenv("VOTARY_URL", raising=False)
    monkeypatch.delenv("VOTARY_KAFKA", raising=False)
    assert choose_address(None, None) == (DEFAULT_URL, None)
    monkeypatch.setenv("VOTARY_KAFKA", "broker:9092")
    assert choose_address(None, None) == (None, "broker:9092")
    assert choose_address("http://api", "broker:9092") == ("http://api", None)
    with pytest.raises(InputError, match="not both"):
        choose_address("http://api", "other:9092")
