"""Whole workers, Faust included, in the test's loop."""

import asyncio

import pytest
from aiokafka import AIOKafkaProducer

from tests.support.kafka import read_until
from tests.support.workers import (
    checkpoint_of,
    fold_and_stop,
    fresh_weights,
    publish,
    published,
    reset_group,
    running_worker,
    tasks_of,
    until,
    votes,
    wait_for_messages,
)
from votary.consensus.partitioning import partition_for
from votary.kafka.errors import Unavailable
from votary.kafka.first_rules import require_signatures
from votary.kafka.inspect import findings
from votary.kafka.producers import Outgoing
from votary.kafka.publisher import Publisher
from votary.kafka.recorded import RecordedLog
from votary.kafka.topics import INBOX, REJECTS, SNAPSHOTS, TASKS
from votary.kafka.worker import partition, ticks
from votary.keys.signing import Keyring, MissingSecretError
from votary.messages import Limits, Task, encode
from votary.messages.control import Rules
from votary.offline.replay import Replay

WEIGHTS = fresh_weights()
one_partition = pytest.mark.parametrize("connection", [1], indirect=True)


async def test_open_deadlines_fire_once_after_a_restart_with_no_traffic(connection, monkeypatch):
    hasty = fresh_weights(deadline_s=0.5)
    names = [f"t{n}" for n in range(8)]
    await publish(connection, hasty, *(vote for name in names for vote in votes(hasty, name, "a")))
    with monkeypatch.context() as patch:
        patch.setattr(ticks.Ticker, "attend", lambda *_: None)
        async with running_worker(connection) as worker:
            owned = [partition for partition, _ in worker._owned.values()]
            await until(lambda: sum(each.folding.fold.open_cases for each in owned) == 8)
    assert await published(connection) == []

    async with running_worker(connection):
        await wait_for_messages(connection, 8)
    await fold_and_stop(connection)
    assert tasks_of(await published(connection)) == names


@one_partition
async def test_a_deadline_waits_until_agents_can_see_the_task(connection):
    await publish(connection, WEIGHTS, Task(task="waiting", deadline_s=0.3))
    await asyncio.sleep(0.4)  # an outage longer than the deadline
    await publish(connection, *votes(WEIGHTS, "later"))
    async with running_worker(connection):
        outcomes = {outcome.task: outcome for outcome in await wait_for_messages(connection, 2)}
    [announced] = await read_until(connection, [TASKS], 1)
    assert "no_quorum" in outcomes["waiting"].reasons
    assert outcomes["waiting"].closed_at >= announced.at + 0.3


async def test_bad_records_and_strangers_transactions_never_stop_a_partition(connection):
    inbox, home = connection.topic(INBOX), partition_for("t", 2)
    first, second, third = (encode(vote) for vote in votes(WEIGHTS, "t"))
    await publish(connection, WEIGHTS)
    stranger = AIOKafkaProducer(**connection.client_options(), transactional_id=f"{inbox}-stranger")
    async with running_worker(connection), stranger:
        async with stranger.transaction():
            await stranger.send(inbox, b"\xff not json", partition=home)
            await stranger.send(inbox, None, key=b"no value", partition=home)
            await stranger.send(inbox, first, key=b"wrong key", partition=home)
            for value in (first, second, third):
                await stranger.send(inbox, value, partition=1 - home)
        await wait_for_messages(connection, 5, [REJECTS])
        await stranger.begin_transaction()
        await stranger.send_and_wait(inbox, second, partition=home)
        await stranger.abort_transaction()
        await publish(connection, *votes(WEIGHTS, "t", "c"))
        await wait_for_messages(connection, 1)
    assert [(o.task, len(o.votes)) for o in await published(connection)] == [("t", 3)]
    causes = sorted(reject.cause for reject in await published(connection, REJECTS))
    assert causes == ["malformed"] * 2 + ["wrong_partition"] * 3


@one_partition
async def test_votes_count_however_their_producer_compressed_them(connection):
    codecs = ["gzip", "lz4", "snappy", "zstd"]
    await publish(connection, WEIGHTS)
    for codec in codecs:
        async with AIOKafkaProducer(**connection.client_options(), compression_type=codec) as agent:
            for vote in votes(WEIGHTS, codec, rationale="so " * 500):
                await agent.send_and_wait(connection.topic(INBOX), encode(vote))
    async with running_worker(connection):
        assert tasks_of(await wait_for_messages(connection, 4)) == codecs


@pytest.mark.parametrize("connection", [4], indirect=True)
async def test_workers_share_open_cases_and_new_weights_reach_every_partition(connection):
    names = [f"t{n}" for n in range(24)]
    assert {partition_for(name, 4) for name in names} == {0, 1, 2, 3}
    await publish(connection, WEIGHTS, *(v for name in names for v in votes(WEIGHTS, name, "ab")))
    async with running_worker(connection) as first, running_worker(connection) as second:
        await until(lambda: len(first._owned) == len(second._owned) == 2)
        newer = fresh_weights(version=2, epoch=WEIGHTS.calibrations[0].epoch)
        await publish(connection, newer, *(v for name in names for v in votes(newer, name, "c")))
        await wait_for_messages(connection, len(names))
    outcomes = await published(connection)
    assert tasks_of(outcomes) == sorted(names)
    assert {(o.weights_version, len(o.votes)) for o in outcomes} == {(2, 3)}


@one_partition
async def test_a_group_reset_to_the_end_skips_no_vote(connection, monkeypatch):
    monkeypatch.setattr(ticks, "_UNREAD_PATIENCE_S", 0.1)
    await publish(connection, WEIGHTS, *votes(WEIGHTS, "out"))
    await fold_and_stop(connection)
    await publish(connection, *votes(WEIGHTS, "unread"))
    await reset_group(connection, 7)
    async with running_worker(connection):
        await wait_for_messages(connection, 2)
    assert tasks_of(await published(connection)) == ["out", "unread"]


@one_partition
async def test_an_idle_partition_renews_its_snapshot(connection, monkeypatch):
    monkeypatch.setattr(partition, "SNAPSHOT_INTERVAL_S", 0.1)
    await fold_and_stop(connection)
    first = (await checkpoint_of(connection)).snapshot
    async with running_worker(connection, renew_after_s=0.1):
        await read_until(connection, [SNAPSHOTS], 4)
    assert (await checkpoint_of(connection)).snapshot.chunks.start > first.chunks.start


@one_partition
async def test_ticks_are_signed_with_a_secret_that_the_log_accepts(connection):
    old, new = "o" * 32, "n" * 32
    keyring = Keyring([old])
    await require_signatures(connection, keyring)
    requester = keyring.issue("requester-1", "requester")
    await publish(connection, Task(task="t", deadline_s=0.1), key=requester)
    with pytest.raises(MissingSecretError):
        await fold_and_stop(connection)
    async with running_worker(connection, keyring=Keyring([new, old])):
        assert tasks_of(await wait_for_messages(connection, 1)) == ["t"]
    assert await published(connection, REJECTS) == []


@one_partition
@pytest.mark.parametrize("fault", ["was cancelled", "did not load"])
async def test_a_partition_that_dies_or_hangs_in_silence_ends_the_worker(
    connection, monkeypatch, fault
):
    async def recover(*_):
        if fault == "was cancelled":
            raise asyncio.CancelledError
        monkeypatch.setattr("votary.kafka.worker.worker._LOADING_LIMIT_S", 0)
        await asyncio.Future()

    monkeypatch.setattr(partition, "recover", recover)
    with pytest.raises(Unavailable, match=fault):
        async with running_worker(connection):
            pass


@one_partition
async def test_rules_that_claim_a_strangers_secret_are_rejected_and_stop_nothing(connection):
    stranger, weights = Keyring(["s" * 32]), fresh_weights()
    rules = Rules(version=9, secrets=stranger.active_ids)
    await publish(connection, rules, key=stranger.issue("learner", "learner"))
    await publish(connection, weights, *votes(weights, "t"))
    await fold_and_stop(connection)
    assert tasks_of(await published(connection)) == ["t"]
    [reject] = await published(connection, REJECTS)
    assert "is not this deployment's" in reject.detail
    async with RecordedLog(connection) as log:
        replay = Replay(None, await log.starting_folds())
        async for entries in log.entries():
            for entry in entries:
                replay.feed(entry)
    assert (replay.identical, replay.rejects) == (1, 1)


@one_partition
async def test_doctor_sees_a_partition_near_its_limit_of_remembered_ids(connection):
    rules, weights = Rules(version=1, limits=Limits(remembered_ids=3)), fresh_weights()
    async with Publisher(connection) as publisher:
        await publisher.send([Outgoing("learned", 0, None, encode(rules))])
    await publish(connection, rules, weights, *votes(weights, "t"), *votes(weights, "u"))
    await fold_and_stop(connection)
    found = await findings(connection.address, connection.prefix)
    assert any("remembers 2 closed ids, and refuses new tasks at 3" in each.text for each in found)
