"""Brokers that say what a test tells them to, for states that real ones only pass through."""

import asyncio
import struct
from contextlib import suppress
from io import BytesIO

import pytest
from aiokafka.protocol import admin, commit, coordination, metadata, offset
from aiokafka.protocol.types import String

from votary.kafka.connection import Connection, Credentials
from votary.kafka.topics import TOPICS

# By API key, the one version that is offered.
REQUESTS = {
    2: offset.OffsetRequest_v2,
    3: metadata.MetadataRequest_v4,
    9: commit.OffsetFetchRequest_v2,
    10: coordination.FindCoordinatorRequest_v1,
    18: admin.ApiVersionRequest_v0,
    32: admin.DescribeConfigsRequest_v0,
}


class ScriptedBroker:
    """Every topic exists, with one partition. `leader` leads them all, and every group."""

    def __init__(self, node):
        self.node = node
        self.listed, self.leader, self.end, self.checkpoint = [], 0, 0, ""
        self.offered, self.omitted_settings = set(REQUESTS), set()
        self.frozen = False
        self.unanswered = []  # API keys

    async def start(self):
        self.server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self.server.sockets[0].getsockname()[1]

    async def _serve(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                frame = BytesIO(
                    await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
                )
                key, _, correlation = struct.unpack(">hhi", frame.read(8))
                String("utf-8").decode(frame)
                if self.frozen:
                    self.unanswered.append(key)
                    continue
                request = REQUESTS[key].decode(frame)
                body = request.RESPONSE_TYPE(*self._answer(key, request)).encode()
                writer.write(struct.pack(">ii", len(body) + 4, correlation) + body)
        writer.close()

    def _answer(self, key, request):
        if key == 18:
            return 0, [(each, *[REQUESTS[each].API_VERSION] * 2) for each in self.offered]
        if key == 3:
            brokers = [(each.node, "127.0.0.1", each.port, None) for each in self.listed]
            partitions = [(0, 0, self.leader, [self.leader], [self.leader])]
            topics = [(0, name, False, partitions) for name in request.topics or ()]
            return 0, brokers, "cluster", self.leader, topics
        if key == 10:
            return 0, 0, None, self.leader, "127.0.0.1", 0
        if key == 9:
            return [(name, [(0, 0, self.checkpoint, 0)]) for name, _ in request.topics], 0
        if key == 2:
            return 0, [
                (name, [(0, 0, -1, self.end if asked[0][1] == -1 else 0)])
                for name, asked in request.topics
            ]
        return 0, [(0, None, 2, name, self._settings(name)) for _, name, _ in request.resources]

    def _settings(self, topic):
        settings = TOPICS[topic.partition(".")[2]].settings().items()
        return [
            (*each, False, False, False)
            for each in settings
            if each[0] not in self.omitted_settings
        ]


def connection_to(*brokers):
    address = ",".join(f"127.0.0.1:{broker.port}" for broker in brokers)
    return Connection(address, credentials=Credentials())


@pytest.fixture
async def scripted_brokers():
    """Three that list each other, and agree that the first leads."""
    brokers = [ScriptedBroker(node) for node in range(3)]
    for broker in brokers:
        await broker.start()
        broker.listed = brokers
    yield brokers
    for broker in brokers:
        broker.server.close()
