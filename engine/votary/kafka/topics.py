"""A deployment's topics: their names and settings, creating them and checking them."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from aiokafka import errors as kafka_errors
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.metadata import MetadataRequest

from votary.kafka.connection import REQUEST_TIMEOUT_S, Connection
from votary.kafka.errors import Misconfigured

INBOX = "inbox"
TASKS = "tasks"
DECISIONS = "decisions"
HUMAN_REVIEW = "human-review"
AUDITS = "audits"
REJECTS = "rejects"
SNAPSHOTS = "snapshots"
CLOSED = "closed"
VERDICTS = "verdicts"
LEARNED = "learned"
CALIBRATIONS = "calibrations"
RECALIBRATION = "recalibration"
ANSWERS = "answers"

OUTCOMES = (DECISIONS, HUMAN_REVIEW)
FOLD_OUTPUTS = (TASKS, *OUTCOMES, AUDITS, REJECTS)

# Where the engine's messages go, by their `type`.
TOPIC_OF_TYPE = {
    "task": TASKS,
    "decision": DECISIONS,
    "review": HUMAN_REVIEW,
    "audit": AUDITS,
    "reject": REJECTS,
    "answer": ANSWERS,
    "calibrations": CALIBRATIONS,
    "recalibration": RECALIBRATION,
}

DEFAULT_PARTITIONS = 4
BATCH_LIMIT_BYTES = 2**20  # the most that Kafka takes unless told otherwise
RECORD_LIMIT_BYTES = BATCH_LIMIT_BYTES - 2**12  # key, value and headers; the rest is framing

_DAY_MS = 86_400_000
_FOR_EVER = -1


@dataclass(frozen=True)
class Topic:
    name: str
    purpose: str
    retention_ms: int = 7 * _DAY_MS
    follows_inbox: bool = True  # as many partitions as `inbox`; otherwise one
    append_time: bool = False
    cleanup: str = "delete"

    def settings(self) -> dict[str, str]:
        settings = {
            "cleanup.policy": self.cleanup,
            "retention.ms": str(self.retention_ms),
            "retention.bytes": str(_FOR_EVER),
            "max.message.bytes": str(BATCH_LIMIT_BYTES),
        }
        if self.append_time:
            settings["message.timestamp.type"] = "LogAppendTime"
        return settings


TOPICS = {
    topic.name: topic
    for topic in (
        Topic(INBOX, "tasks, votes, ticks, policy and weights, in order", append_time=True),
        Topic(TASKS, "questions for agents"),
        Topic(DECISIONS, "outcomes that Votary decided"),
        Topic(HUMAN_REVIEW, "outcomes that need a person"),
        Topic(AUDITS, "questions for a blind check"),
        Topic(REJECTS, "records that did not count, and why"),
        Topic(SNAPSHOTS, "the workers' open cases", retention_ms=8 * _DAY_MS),
        Topic(CLOSED, "the ids of closed tasks", retention_ms=30 * _DAY_MS),
        Topic(VERDICTS, "people's answers, history and policy", _FOR_EVER, False, append_time=True),
        Topic(LEARNED, "every version of policy and weights", _FOR_EVER, False, append_time=True),
        # The only compacted topic: aiokafka cannot read one that has held transactions.
        Topic(CALIBRATIONS, "each domain's curves", _FOR_EVER, False, cleanup="compact"),
        Topic(RECALIBRATION, "requests to recalibrate", follows_inbox=False),
        Topic(ANSWERS, "each task's final answer", follows_inbox=False),
    )
}


@dataclass(frozen=True)
class TopicLayout:
    """What `check_topics` found."""

    partitions: int
    retention_ms: Mapping[str, int]  # by short name; -1 is for ever


async def create_topics(
    connection: Connection, partitions: int | None = None, replicas: int | None = None
) -> list[str]:
    """Create the topics that are missing, check them all, and return the names of the new ones.

    Without `partitions`, an existing `inbox` sets the count. `replicas` defaults to three, or to
    the number of brokers if that is fewer.
    """
    async with connection.admin() as admin:
        found = await _partition_counts(admin, connection, TOPICS)
        existing = found.get(INBOX)
        if existing and partitions and existing != partitions:
            raise Misconfigured(
                f"{connection.topic(INBOX)} has {existing} partitions, not {partitions}, and the "
                "count cannot change; use a new --prefix for a new count"
            )
        count = existing or partitions or DEFAULT_PARTITIONS
        replication = replicas or await _default_replicas(admin)
        missing = [
            NewTopic(
                connection.topic(topic.name),
                count if topic.follows_inbox else 1,
                replication,
                topic_configs=topic.settings(),
            )
            for topic in TOPICS.values()
            if topic.name not in found
        ]
        if missing:
            response = await admin.create_topics(missing)
            for name, code, message in response.topic_errors:
                if code not in (0, kafka_errors.TopicAlreadyExistsError.errno):
                    raise Misconfigured(f"could not create {name}: {message}")
            # Brokers learn of a topic a moment after the controller has made it.
            async with asyncio.timeout(REQUEST_TIMEOUT_S):
                while len(await _partition_counts(admin, connection, TOPICS)) < len(TOPICS):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
    await check_topics(connection)
    return [topic.name for topic in missing]


async def partition_counts(connection: Connection, names: Iterable[str]) -> dict[str, int]:
    """The partition count of each topic, by short name. Needs only `Describe` on them."""
    async with connection.admin() as admin:
        return await _required_counts(admin, connection, list(names))


async def check_topics(connection: Connection, names: Iterable[str] = TOPICS) -> TopicLayout:
    """Refuse, by name, every missing topic, wrong partition count and unsafe setting."""
    wanted = list(dict.fromkeys([INBOX, *names]))
    async with connection.admin() as admin:
        counts = await _required_counts(admin, connection, wanted)
        settings = await _settings(admin, connection, wanted)
    problems = [
        f"{connection.topic(name)} {problem}"
        for name in wanted
        for problem in _problems(TOPICS[name], counts, settings)
    ]
    if problems:
        raise Misconfigured(
            "\n  ".join(["these topics are not safe to use:", *problems])
            + "\n`votary topics describe` prints the settings that Votary needs."
        )
    return TopicLayout(
        counts[INBOX], {name: int(settings[name]["retention.ms"]) for name in wanted}
    )


def _problems(
    topic: Topic, counts: Mapping[str, int], all_settings: Mapping[str, Mapping[str, str]]
) -> Iterable[str]:
    settings = all_settings[topic.name]

    def wrong(key: str, needed: str) -> str:
        return f"has {key}={settings[key]}; it must be {needed}"

    count = counts[topic.name]
    if topic.follows_inbox and count != counts[INBOX]:
        yield (
            f"has {count} partitions and inbox has {counts[INBOX]}; "
            "they must be equal, and the count of inbox must never change"
        )
    if not topic.follows_inbox and count != 1:
        yield f"has {count} partitions; it must have 1"
    if settings["cleanup.policy"] not in ("delete", topic.cleanup):
        yield wrong("cleanup.policy", topic.cleanup)
    if topic.append_time and settings["message.timestamp.type"] != "LogAppendTime":
        yield wrong("message.timestamp.type", "LogAppendTime")
    if int(settings["max.message.bytes"]) < BATCH_LIMIT_BYTES:
        yield wrong("max.message.bytes", f"at least {BATCH_LIMIT_BYTES}")
    if topic.retention_ms == _FOR_EVER and settings["cleanup.policy"] != "compact":
        yield from (
            wrong(key, "-1 (for ever)")
            for key in ("retention.ms", "retention.bytes")
            if int(settings[key]) != _FOR_EVER
        )
    if topic.name in (SNAPSHOTS, CLOSED):
        kept_ms, inbox_ms = int(settings["retention.ms"]), int(all_settings[INBOX]["retention.ms"])
        # An `inbox` kept for ever, for replay, does not need state kept for ever.
        needed_ms = _DAY_MS if inbox_ms == _FOR_EVER else inbox_ms
        if kept_ms != _FOR_EVER and kept_ms < needed_ms:
            yield wrong("retention.ms", f"at least {needed_ms}, to last as long as unread input")


async def _partition_counts(
    admin: Any, connection: Connection, names: Iterable[str]
) -> dict[str, int]:
    short_names = {connection.topic(name): name for name in names}
    # The admin client's own call lets the cluster create a missing topic, with wrong settings.
    request = MetadataRequest(list(short_names), allow_auto_topic_creation=False)
    counts = {}
    for topic in (await admin._send_request(request)).to_object()["topics"]:
        if topic["error_code"] == kafka_errors.TopicAuthorizationFailedError.errno:
            raise kafka_errors.TopicAuthorizationFailedError(topic["topic"])
        if topic["partitions"]:
            counts[short_names[topic["topic"]]] = len(topic["partitions"])
    return counts


async def _required_counts(admin: Any, connection: Connection, names: list[str]) -> dict[str, int]:
    counts = await _partition_counts(admin, connection, names)
    if missing := [connection.topic(name) for name in names if name not in counts]:
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise Misconfigured(
            f"Kafka at {connection.address} has no topic {', '.join(missing[:3])}{more}; "
            "run `votary topics create`, or check --prefix"
        )
    return counts


async def _settings(
    admin: Any, connection: Connection, names: list[str]
) -> dict[str, dict[str, str]]:
    short_names = {connection.topic(name): name for name in names}
    resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in short_names]
    settings = {}
    for response in await admin.describe_configs(resources):
        for code, _, _, name, entries in response.resources:
            if code:
                raise kafka_errors.for_code(code)(f"DescribeConfigs on {name}")
            settings[short_names[name]] = {entry[0]: entry[1] for entry in entries}
    return settings


async def _default_replicas(admin: Any) -> int:
    return min(3, len((await admin._send_request(MetadataRequest([]))).brokers))
