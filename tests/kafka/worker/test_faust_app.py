"""The contract with Faust: each use that its documentation does not promise, on a real broker."""

import asyncio
import ssl
from contextlib import asynccontextmanager
from itertools import pairwise

import faust
import pytest
from aiokafka import TopicPartition
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth
from faust.types.settings import Settings

from tests.support.kafka import PATIENCE_S
from tests.support.workers import reset_group, until
from votary.kafka.connection import Connection, Credentials
from votary.kafka.producers import Outgoing
from votary.kafka.publisher import Publisher
from votary.kafka.reader import Reader
from votary.kafka.topics import INBOX
from votary.kafka.worker.faust_app import InboxApp, app_settings

VALUE = b"\xfe not json".ljust(1000)
one_partition = pytest.mark.parametrize("connection", [1], indirect=True)


class Recorder:
    def __init__(self):
        self.events = []
        self.fetches = []
        self.timer_calls = 0
        self.may_fetch = asyncio.Event()
        self.error = None

    def on_assigned(self, partitions):
        self.events.append(partitions)

    async def on_revoked(self):
        self.events.append("revoked")

    async def on_fetch(self, partition, fetch):
        await self.may_fetch.wait()
        if self.error:
            raise self.error
        self.fetches.append(fetch._replace(records=list(fetch.records)))

    def on_timer(self):
        self.timer_calls += 1

    @property
    def offsets(self):
        return [record.offset for fetch in self.fetches for record in fetch.records]


@asynccontextmanager
async def started(connection, recorder):
    app = InboxApp(connection, recorder)
    await app.start()
    try:
        yield app
    finally:
        await app.stop()


async def fill(connection, count):
    record = Outgoing(INBOX, 0, b"\xff", VALUE, [("name", b"value")])
    async with Publisher(connection) as publisher:
        await publisher.send([record] * count)


def test_every_setting_is_one_that_faust_knows():
    names = app_settings(Connection("127.0.0.1:9092", credentials=Credentials()))
    assert set(names) <= set(Settings.SETTINGS)


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"])
def test_faust_connects_with_the_protocol_that_the_address_names(protocol):
    sasl = {"username": "worker", "password": "p", "mechanism": "SCRAM-SHA-512"}
    credentials = Credentials(**sasl if "SASL" in protocol else {})
    connection = Connection(f"{protocol}://127.0.0.1:9092", credentials=credentials)
    settings = faust.Settings("id", **app_settings(connection))
    options = credentials_to_aiokafka_auth(settings.broker_credentials, settings.ssl_context)
    assert options == {name: connection.client_options()[name] for name in options}
    assert options["security_protocol"] == protocol
    assert isinstance(options.get("ssl_context"), ssl.SSLContext) == protocol.endswith("SSL")


@one_partition
async def test_whole_fetches_come_untouched_from_the_committed_offset(
    connection, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    await fill(connection, 40_000)
    await reset_group(connection, 1000, "ours")
    recorder = Recorder()
    async with started(connection, recorder) as app:
        # A slow listener fills Faust's queue, which must neither pause the partition nor drop.
        [actor] = app._app.agents["inbox"]._actors
        await until(actor.stream.channel.queue.full)
        assert app._app.consumer._buffered_partitions == set()
        recorder.may_fetch.set()
        await until(lambda: recorder.fetches and recorder.fetches[-1].end == 40_000)
        await until(lambda: recorder.timer_calls > 1)
        await app.raise_if_failed()
        assert app.end_offset(0) == 40_000
        assert app.fetched_at(0) is not None

    start = recorder.fetches[0].start
    assert 0 < start <= 1000  # the start of the batch that holds the committed offset
    assert recorder.offsets == list(range(start, 40_000))
    assert all(a.end == b.start for a, b in pairwise(recorder.fetches))
    assert len(recorder.fetches) < 40
    assert recorder.fetches[0].size_bytes > 2**20
    seen = recorder.fetches[0].records[0]
    assert (seen.value, list(seen.headers)) == (VALUE, [("name", b"value")])
    async with Reader(connection, [INBOX], offsets={(INBOX, 0): start}) as reader:
        assert seen.timestamp / 1000 == (await reader.poll(PATIENCE_S))[0].at
    async with connection.admin() as admin:
        committed = await admin.list_consumer_group_offsets(connection.worker_group)
    assert committed == {TopicPartition(connection.topic(INBOX), 0): (1000, "ours")}
    assert list(tmp_path.iterdir()) == []


async def test_a_rebalance_revokes_everything_before_it_assigns(connection):
    first, second = Recorder(), Recorder()
    async with started(connection, first), started(connection, second):
        await until(lambda: len(first.events) == 4)
        assert first.events[:3] == ["revoked", [0, 1], "revoked"]
        assert sorted(first.events[3] + second.events[-1]) == [0, 1]


@one_partition
async def test_an_error_in_the_agent_and_a_crash_of_the_app_are_both_seen(connection):
    await fill(connection, 1)
    recorder = Recorder()
    recorder.error = KeyError("in the agent")
    async with started(connection, recorder) as app:
        await app.raise_if_failed()
        recorder.may_fetch.set()
        await until(lambda: app._agent_error)
        with pytest.raises(KeyError):
            await app.raise_if_failed()
        app._agent_error = None
        await app._app.consumer.crash(OSError("in the consumer"))
        with pytest.raises(OSError, match="in the consumer"):
            await app.raise_if_failed()


async def test_a_platforms_own_variables_do_not_reach_faust(monkeypatch):
    monkeypatch.setenv("APP_VERSION", "1.4.2")
    monkeypatch.setenv("WEB_PORT", "tcp://127.0.0.1:80")
    monkeypatch.setenv("BROKER_URL", "redis://127.0.0.1")
    connection = Connection("127.0.0.1:9092", credentials=Credentials())
    settings = InboxApp(connection, Recorder())._app.conf
    assert (settings.id, str(*settings.broker)) == ("votary-workers", "kafka://127.0.0.1:9092")
