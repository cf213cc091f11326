"""The client's Kafka transport."""

import asyncio
import time

import pytest
from msgspec.structs import replace

from tests.support.folding import Log
from tests.support.kafka import PATIENCE_S
from tests.support.workers import fresh_weights, publish, running_worker, until, votes
from votary.client import Client
from votary.client.kafka import KafkaTransport
from votary.client.transport import RefusedError
from votary.kafka import lookup
from votary.kafka.producers import Outgoing, start_producer
from votary.kafka.publisher import Publisher
from votary.kafka.reader import Reader
from votary.messages import FinalAnswer, MessageError, Task, encode


def client_of(connection):
    return Client(kafka=connection.address, prefix=connection.prefix)


async def test_asking_waits_for_the_outcome_and_asking_again_finds_it(connection):
    weights = fresh_weights()
    await publish(connection, weights)
    async with running_worker(connection), client_of(connection) as client:
        async with client.subscribe("task") as tasks:
            asking = asyncio.create_task(client.ask("Refund?", task="t", timeout=PATIENCE_S))
            await client.publish(*votes(weights, (await anext(tasks)).task))
        outcome = await asking
        assert (outcome.answer, outcome.question) == ("yes", "Refund?")
        assert await client.ask("Refund?", task="t", timeout=PATIENCE_S) == outcome
        async with client_of(connection) as stranger:
            assert await stranger.outcome("t", timeout=PATIENCE_S) == outcome
        with pytest.raises(RefusedError, match=r"was rejected: .*two"):
            await client.ask("Refund?", options=["yes"], timeout=PATIENCE_S)


async def test_a_malformed_message_is_refused_before_it_is_sent(connection):
    async with client_of(connection) as client:
        with pytest.raises(MessageError, match="task"):
            await client.publish(Task(task=""))


async def test_the_highest_revision_is_the_final_answer_in_any_order(connection):
    def record(task, revision):
        answer = FinalAnswer(
            task=task, domain="d", answer=revision, source="person", revision=revision, at=1.0
        )
        return Outgoing("answers", 0, task.encode(), encode(answer))

    async with Publisher(connection) as publisher, client_of(connection) as client:
        await publisher.send([record("t", 1), record("t", 2), record("t", 1), record("u", 3)])
        waiting = [client.final_answer(task, timeout=PATIENCE_S) for task in ("t", "u", "later")]
        *found, _ = await asyncio.gather(*waiting, publisher.send([record("later", 1)]))
    assert [each.answer for each in found] == [2, 3, 1]


async def test_replicas_share_the_open_tasks_that_name_their_agent(connection):
    now = time.time()
    producer = await start_producer(connection)

    async def put(name, partition=0, *, asked_at=now, published_at=now, **fields):
        task = Task(task=name, asked_at=asked_at, deadline_s=600, **fields)
        topic, at_ms = connection.topic("tasks"), int(published_at * 1000)
        await producer.send_and_wait(topic, encode(task), None, partition, at_ms)

    await put("dead", asked_at=now - 900, published_at=now - 900)
    await put("for another", panel=("b",))
    await put("after an outage", asked_at=now - 900, panel=("a",))
    await put("on trial", panel=("b",), trial=("a",))
    taken = [{}, {}]

    async def replica(mine):
        transport = KafkaTransport(connection.address, prefix=connection.prefix)
        async with transport.tasks("a") as tasks:
            async for task in tasks:
                mine[task.task] = task

    replicas = [asyncio.create_task(replica(taken[0]))]
    await until(lambda: len(taken[0]) == 2)
    assert set(taken[0]) == {"after an outage", "on trial"}
    assert taken[0]["after an outage"].deadline_s == pytest.approx(1500, abs=1)

    replicas.append(asyncio.create_task(replica(taken[1])))
    async with asyncio.timeout(PATIENCE_S):
        number = 0
        while not taken[1]:
            number += 1
            await put(f"probe {number}", number % 2)
            await asyncio.sleep(0.05)
    last = {"left", "right"}
    await put("left", 0)
    await put("right", 1)
    await until(lambda: last <= {*taken[0], *taken[1]})
    assert [len(last & mine.keys()) for mine in taken] == [1, 1]
    for each in replicas:
        each.cancel()
    await asyncio.wait(replicas)
    await producer.stop()


async def test_an_answer_is_searched_for_no_further_back_than_it_can_lie(connection, monkeypatch):
    now, producer = time.time(), await start_producer(connection)

    async def put(task, age_s, revision=1, made_s=0):
        at = now - age_s - made_s
        answer = FinalAnswer(
            task=task, domain="d", answer=revision, source="person", revision=revision, at=at
        )
        topic, sent_ms = connection.topic("answers"), int((now - age_s) * 1000)
        await producer.send(topic, encode(answer), task.encode(), 0, sent_ms)

    await put("old", 9000)
    await put("revised", 8000, revision=2)
    for number in range(1000):
        await put(f"t-{number}", 7000 - number)
    await put("revised", 0, made_s=8500)  # a rebuilt ledger sends its first answer again
    await put("new", 0)
    await producer.stop()
    read, poll = [], Reader.poll

    async def counting(reader, *arguments):
        records = await poll(reader, *arguments)
        read.extend(record.offset for record in records if record.topic == "answers")
        return records

    monkeypatch.setattr(Reader, "poll", counting)
    monkeypatch.setattr(lookup, "_FIRST_STEP_OFFSETS", 10)
    weights = fresh_weights()
    [outcome] = Log(weights).send(*votes(weights, "unanswered"))
    async with client_of(connection) as client, Publisher(connection) as publisher:
        assert (await client.final_answer("new", timeout=PATIENCE_S)).task == "new"
        outcome = encode(replace(outcome, closed_at=now))
        await publisher.send([Outgoing("decisions", 0, b"unanswered", outcome)])
        await client.outcome("unanswered", timeout=PATIENCE_S)
        before = len(read)
        waiting = asyncio.create_task(client.final_answer("unanswered"))
        await until(lambda: len(read) > before and not client._transport._answers._searches)
        waiting.cancel()
        assert min(read) > 900
        assert (await client.final_answer("old", timeout=PATIENCE_S)).task == "old"
        assert (await client.final_answer("revised", timeout=PATIENCE_S)).revision == 2
