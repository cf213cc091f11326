import json

import pytest
from aiokafka.admin import NewPartitions, NewTopic
from typer.testing import CliRunner

from votary.cli import app
from votary.kafka.errors import Misconfigured
from votary.kafka.topics import TOPICS, check_topics, create_topics


async def test_creating_twice_changes_nothing(bare_connection):
    assert len(await create_topics(bare_connection, 3)) == len(TOPICS)
    assert await create_topics(bare_connection) == []
    assert (await check_topics(bare_connection)).partitions == 3
    with pytest.raises(Misconfigured, match="has 3 partitions, not 5"):
        await create_topics(bare_connection, 5)


async def test_missing_topics_are_named_with_the_remedy(bare_connection):
    with pytest.raises(Misconfigured, match=r"no topic test-\w+\.inbox.*votary topics create"):
        await check_topics(bare_connection)


async def test_every_wrong_setting_is_refused_by_name(bare_connection):
    wrong = {
        "inbox": ("message.timestamp.type", "CreateTime"),
        "decisions": ("cleanup.policy", "compact"),
        "verdicts": ("retention.ms", "604800000"),
        "learned": ("retention.bytes", "1000000"),
        "rejects": ("max.message.bytes", "1000"),
        "snapshots": ("retention.ms", "60000"),
    }
    async with bare_connection.admin() as admin:
        await admin.create_topics(
            [
                NewTopic(
                    bare_connection.topic(name),
                    1,
                    1,
                    topic_configs=TOPICS[name].settings() | dict([setting]),
                )
                for name, setting in wrong.items()
            ]
        )
    with pytest.raises(Misconfigured) as refusal:
        await create_topics(bare_connection)
    for name, (key, value) in wrong.items():
        assert f"{bare_connection.topic(name)} has {key}={value}; it must be" in str(refusal.value)
    assert str(refusal.value).count("it must be") == len(wrong)


async def test_added_partitions_are_refused_by_name(connection):
    async with connection.admin() as admin:
        await admin.create_partitions(
            {connection.topic(name): NewPartitions(3) for name in ("inbox", "verdicts")}
        )
        while True:
            found = await admin.describe_topics([connection.topic("inbox")])
            if len(found[0]["partitions"]) == 3:
                break
    with pytest.raises(Misconfigured) as refusal:
        await check_topics(connection)
    assert "decisions has 2 partitions and inbox has 3" in str(refusal.value)
    assert "verdicts has 3 partitions; it must have 1" in str(refusal.value)


def test_describe_needs_no_broker_and_keeps_agents_from_reading_votes():
    arguments = ["topics", "describe", "--prefix", "p", "--partitions", "2"]
    plan = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).output)
    on_inbox = {acl["operation"] for acl in plan["acls"]["agent"] if acl["name"] == "p.inbox"}
    assert on_inbox == {"Write"}
    text = CliRunner().invoke(app, arguments).output
    assert "message.timestamp.type=LogAppendTime" in text
    assert "transactional-id p-1" in text
    assert "transactional-id p-2" not in text


def test_create_says_when_there_are_too_few_brokers_for_three_replicas(bare_connection):
    where = ["--kafka", bare_connection.address, "--prefix", bare_connection.prefix]
    output = CliRunner().invoke(app, ["topics", "create", *where]).output
    assert "has 1 replica, as Kafka has too few brokers for 3" in output
