"""The commands as a user runs them: real processes around a real broker."""

import csv
import time
from pathlib import Path

import pytest
from aiokafka import AIOKafkaProducer
from msgspec.structs import replace

from tests.support.kafka import read_until
from tests.support.workers import expire, fresh_weights, publish, running_worker, votes
from votary.kafka.producers import Outgoing
from votary.kafka.publisher import Publisher
from votary.kafka.reader import read_all
from votary.kafka.topics import OUTCOMES
from votary.kafka.worker.recovery import group_checkpoints
from votary.messages import Decision, Review, Task, decode, encode

DIGITS = Path(__file__).parents[2] / "examples" / "digits"


@pytest.fixture(params=["digits", "mmlu"])
def vote_set(request):
    return DIGITS if request.param == "digits" else request.getfixturevalue("real_votes") / "mmlu"


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def gist(outcome):
    answer = outcome.answer if isinstance(outcome, Decision) else outcome.best_guess
    return type(outcome), answer, outcome.reasons, outcome.confidence


@pytest.mark.parametrize("connection", [4], indirect=True)
async def test_two_workers_give_what_decide_gives(vote_set, connection, commands, tmp_path):
    all_votes = vote_set / "votes.csv"
    history = rows_of(vote_set / "truth.csv")[:501]
    truth = write_rows(tmp_path / "truth.csv", history)
    labelled = {task for task, _ in history[1:]}
    rest = write_rows(
        tmp_path / "rest.csv", [r for r in rows_of(all_votes) if r[0] not in labelled]
    )

    workers = [commands.start("worker") for _ in range(2)]
    commands.start("serve", "--port", 0)
    commands.run("decide", all_votes, "--truth", truth, "--out", "decided.jsonl")
    commands.run("calibrate", all_votes, "--truth", truth)
    for worker in workers:
        worker.wait_for("worker ready")
    commands.run("publish", rest)

    decided = map(decode, (tmp_path / "decided.jsonl").read_bytes().splitlines())
    expected = {outcome.task: gist(outcome) for outcome in decided}
    await read_until(connection, OUTCOMES, len(expected))
    assert [worker.stop() for worker in workers] == [0, 0]
    records = await read_all(connection, *OUTCOMES)
    outcomes = [decode(record.value) for record in records]
    assert len(outcomes) == len(expected)
    assert {outcome.task: gist(outcome) for outcome in outcomes} == expected
    assert {(record.topic, type(each)) for record, each in zip(records, outcomes, strict=True)} == {
        ("decisions", Decision),
        ("human-review", Review),
    }
    assert all("partition restored" in worker.output for worker in workers)
    assert f"All {len(expected):,} recorded outcomes" in commands.run("replay").output


async def test_uncalibrated_and_stale_votes_go_to_review_with_their_reason(connection):
    fresh, old = fresh_weights(), fresh_weights(domain="old", epoch=time.time() - 8 * 86400)
    *calibrated, last = votes(fresh, "bare")
    bare = replace(last, confidence_interval=None, calibration_curve_hash=None)
    await publish(connection, fresh, old, *votes(fresh, "good"), *calibrated, bare)
    await publish(connection, *votes(old, "aged"))
    async with running_worker(connection):
        records = await read_until(connection, OUTCOMES, 3)
    assert {r.key.decode(): (r.topic, decode(r.value).reasons) for r in records} == {
        "good": ("decisions", ()),
        "bare": ("human-review", ("unknown",)),
        "aged": ("human-review", ("stale",)),
    }


@pytest.mark.parametrize("connection", [1], indirect=True)
async def test_replay_starts_from_a_snapshot_once_retention_has_cut_the_log(connection, commands):
    weights = fresh_weights()
    await publish(connection, weights, Task(task="open"), *votes(weights, "open", "ab"))
    await publish(connection, *votes(weights, "early"))
    async with running_worker(connection):
        await read_until(connection, OUTCOMES, 1)
    cut = (await group_checkpoints(connection, range(1)))[0].snapshot.offset
    # A late vote, the end of a case that is only in the snapshot, and a whole new case.
    await publish(connection, *votes(weights, "early", "a"), *votes(weights, "open", "c"))
    async with Publisher(connection) as publisher:
        misplaced = replace(votes(weights, "new")[0], answer="no")
        await publisher.send([Outgoing("verdicts", 0, None, encode(misplaced))])
    await publish(connection, *votes(weights, "new"))
    async with running_worker(connection):
        await read_until(connection, OUTCOMES, 3)
    await expire(connection, "inbox", cut)

    output = commands.run("replay").output
    assert "2 decisions, 0 reviews, 1 rejects" in output
    assert "All 2 recorded outcomes" in output

    await expire(connection, "snapshots")
    assert "no snapshot from there on" in commands.run("replay", check=False).output


async def test_votes_count_whatever_compression_their_producer_chose(connection):
    weights, codecs = fresh_weights(), ["gzip", "lz4", "snappy", "zstd"]
    await publish(connection, weights)
    for codec in codecs:
        options = connection.client_options() | {"compression_type": codec}
        async with AIOKafkaProducer(**options) as producer:
            for vote in votes(weights, codec, rationale="easy to compress " * 50):
                await producer.send(connection.topic("inbox"), encode(vote), codec.encode())
    async with running_worker(connection):
        records = await read_until(connection, ["decisions"], len(codecs))
    assert sorted(record.key.decode() for record in records) == codecs
