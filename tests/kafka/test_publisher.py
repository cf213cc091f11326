import asyncio

import pytest
from aiokafka.partitioner import DefaultPartitioner

from tests.support import builders
from votary.kafka import producers
from votary.kafka.errors import Misconfigured
from votary.kafka.publisher import Publisher, signature_of
from votary.kafka.reader import read_all
from votary.keys.signing import Keyring
from votary.messages import History, Task, Verdict, decode
from votary.messages.codec import TooLargeError
from votary.messages.control import Rules


@pytest.mark.parametrize("connection", [3], indirect=True)
async def test_each_kind_of_record_goes_where_it_belongs(connection):
    tasks = [Task(task=f"tâche-{number}") for number in range(40)]
    weights, verdict = builders.weights(), Verdict(task="t", answer="yes")
    async with Publisher(connection) as publisher:
        await publisher.publish([weights, *tasks, verdict])
    inbox = await read_all(connection, "inbox")
    assert sorted((r.partition, r.offset) for r in inbox if decode(r.value) == weights) == [
        (partition, 0) for partition in range(3)
    ]
    places = {record.key: record.partition for record in inbox if record.key}
    keys = [task.task.encode() for task in tasks]
    assert places == {key: DefaultPartitioner()(key, [0, 1, 2], [0, 1, 2]) for key in keys}
    assert [decode(record.value) for record in await read_all(connection, "verdicts")] == [verdict]


async def test_the_signature_covers_the_bytes_that_the_broker_holds(connection):
    keyring = Keyring(["s" * 32])
    async with Publisher(connection) as publisher:
        await publisher.publish([Task(task="t")], keyring.issue("shop", "requester"))
    (record,) = await read_all(connection, "inbox")
    rules = Rules(secrets=keyring.active_ids)
    assert keyring.verify(record.value, signature_of(record.headers), rules).name == "shop"


async def test_concurrent_callers_keep_their_order_while_producers_are_replaced(
    connection, monkeypatch
):
    started = []
    start_producer = producers.start_producer

    async def counting(*arguments):
        started.append(await start_producer(*arguments))
        return started[-1]

    monkeypatch.setattr(producers, "start_producer", counting)
    monkeypatch.setattr(producers, "SEQUENCE_LIMIT", 250)
    verdicts = [Verdict(task="t", answer=number) for number in range(600)]
    async with Publisher(connection) as publisher:
        for first in range(0, 600, 100):
            await asyncio.gather(*(publisher.publish([v]) for v in verdicts[first : first + 100]))
    assert [decode(record.value) for record in await read_all(connection, "verdicts")] == verdicts
    assert len(started) == 3


async def test_one_oversized_record_keeps_the_whole_call_from_being_sent(connection):
    async with Publisher(connection) as publisher:
        with pytest.raises(TooLargeError, match="over the limit"):
            await publisher.publish([Task(task="t"), History(id="h" * 10**6, cases=())])
    assert await read_all(connection, "inbox", "verdicts") == []


async def test_a_missing_topic_is_reported_at_once(bare_connection):
    async with Publisher(bare_connection) as publisher:
        with pytest.raises(Misconfigured, match="votary topics create"):
            await publisher.publish([Task(task="t")])
