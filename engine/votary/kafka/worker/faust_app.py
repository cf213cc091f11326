"""The Faust app, and every use of Faust that its documentation does not promise.

Faust keeps the group, fetches and runs the timer. It never acknowledges, commits or sends.
tests/kafka/worker/test_faust_app.py holds these uses to the pinned release.
"""

import logging
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import suppress
from typing import Any, Protocol

import faust
from aiokafka import ConsumerRecord, TopicPartition
from faust.app import BootStrategy
from faust.auth import OAuthCredentials
from faust.exceptions import ConsumerNotStarted
from faust.transport.utils import DefaultSchedulingStrategy
from faust.types import TP

from votary.kafka.connection import REQUEST_TIMEOUT_S, Connection, steady
from votary.kafka.topics import INBOX
from votary.kafka.worker.fetches import Fetch, keep_fetches_packed

SESSION_TIMEOUT_S = 6
TIMER_INTERVAL_S = 0.05


class Listener(Protocol):
    """What the app calls. An error in any of these crashes it."""

    def on_assigned(self, partitions: list[int]) -> None: ...

    async def on_revoked(self) -> None: ...

    async def on_fetch(self, partition: int, fetch: Fetch) -> None: ...

    def on_timer(self) -> None: ...


class _WholeFetches(DefaultSchedulingStrategy):
    """One event for each partition of a fetch: Faust spends over 100 µs on every event."""

    def iterate(self, records: Mapping[TP, list[Any]]) -> Iterator[tuple[TP, Any]]:
        for place, [fetch] in records.items():
            # It takes the last offset, since Faust drops an event below its own position.
            yield place, ConsumerRecord(*place, fetch.end - 1, 0, 0, None, fetch, None, 0, 0, ())


class _PassThrough(faust.Schema[Any, Any]):
    def loads_key(self, app: Any, message: Any, **_: Any) -> Any:
        return None

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class _ConsumerOnly(BootStrategy):
    enable_kafka_producer = False


class _App(faust.App):
    BootStrategy = _ConsumerOnly
    logger = logging.getLogger("faust.app")  # by default it would take our module's name

    async def on_first_start(self) -> None:
        """Make no data directory: there are no tables, and the disk may be read-only."""


def app_settings(connection: Connection) -> dict[str, Any]:
    """Faust takes a misspelt name in silence, so the contract test checks each of these."""
    return {
        "broker": [f"kafka://{server}" for server in connection.servers],
        "broker_credentials": _credentials(connection),
        "broker_client_id": connection.prefix,
        "broker_request_timeout": REQUEST_TIMEOUT_S,
        "broker_session_timeout": SESSION_TIMEOUT_S,
        "broker_heartbeat_interval": 1,
        "consumer_max_fetch_size": 2**21,  # about 4,000 votes
        "consumer_auto_offset_reset": "earliest",
        "ConsumerScheduler": _WholeFetches,
        "stream_buffer_maxsize": 16,
        "stream_recovery_delay": 0,
        "stream_wait_empty": False,
        "table_standby_replicas": 0,  # selects the plain round-robin assignor
        "topic_allow_declare": False,
        "topic_disable_leader": True,
        "web_enabled": False,
    }


def _credentials(connection: Connection) -> Any:
    given = connection.credentials
    if connection.tokens:
        return OAuthCredentials(oauth_cb=connection.tokens, ssl_context=connection.ssl_context)
    if connection.uses_sasl:
        return faust.SASLCredentials(
            username=given.username,
            password=given.password.get_secret_value() if given.password else None,
            mechanism=given.mechanism,
            ssl_context=connection.ssl_context,  # without it, SASL is plain text
        )
    return faust.SSLCredentials(connection.ssl_context) if connection.uses_tls else None


class InboxApp:
    """A member of the workers' group. Build it inside the running loop."""

    def __init__(self, connection: Connection, listener: Listener) -> None:
        self._topic = connection.topic(INBOX)
        self._agent_error: BaseException | None = None
        # With no `env`, names as common as APP_VERSION and BROKER_URL would override our settings.
        app: Any = _App(connection.worker_group, env={}, **app_settings(connection))
        self._app = app
        # Otherwise Faust sleeps a second whenever its queue fills. A full queue still blocks.
        app.consumer.on_buffer_full = lambda place: None

        thread = app.consumer._thread
        create_consumer, start_consumer = thread._create_consumer, thread.on_start
        thread._create_consumer = lambda loop: steady(create_consumer(loop))

        async def start_packed_consumer() -> None:
            await start_consumer()
            keep_fetches_packed(thread._consumer)

        thread.on_start = start_packed_consumer

        async def pass_fetches_on(stream: Any) -> None:
            events: AsyncIterator[Any] = stream.noack().events()
            try:
                async for event in events:
                    # A fetch from before a rebalance may lie far ahead of the new assignment.
                    if event.message.generation_id == app.consumer_generation_id:
                        await listener.on_fetch(event.message.partition, event.value)
            except Exception as error:
                self._agent_error = error  # the supervisor would restart it, and tell nobody

        async def on_assigned(sender: Any, assigned: set[TP], **_: Any) -> None:
            listener.on_assigned(sorted(place.partition for place in assigned))

        async def on_revoked(sender: Any, revoked: set[TP], **_: Any) -> None:
            await listener.on_revoked()

        async def on_timer(app: Any) -> None:
            listener.on_timer()

        inbox = app.topic(self._topic, schema=_PassThrough(), acks=False)
        app.agent(inbox, name="inbox")(pass_fetches_on)
        app.on_partitions_assigned.connect(on_assigned)
        app.on_partitions_revoked.connect(on_revoked)
        app.timer(TIMER_INTERVAL_S, name="ticks", traced=False)(on_timer)

    async def start(self) -> None:
        await self._app.start()

    async def stop(self) -> None:
        """Leave the group. With the broker down this can take long: bound it."""
        await self._app.stop()

    async def raise_if_failed(self) -> None:
        """Faust only sets flags when it crashes, and never looks at the group's errors."""
        if error := self._agent_error or self._app.crash_reason:
            raise error
        if consumer := self._kafka_consumer():
            await self._app.consumer._thread.call_thread(consumer._coordinator.check_errors)

    def end_offset(self, partition: int) -> int | None:
        """The end of a partition, as of the last fetch."""
        # The consumer's thread may take the partition away at any moment.
        with suppress(AssertionError, AttributeError):
            end: int | None = self._kafka_consumer().highwater(self._place(partition))
            return end
        return None

    def fetched_at(self, partition: int) -> float | None:
        """When the broker last answered a fetch of a partition, in Unix seconds."""
        with suppress(AssertionError, AttributeError):
            at_ms: int | None = self._kafka_consumer().last_poll_timestamp(self._place(partition))
            return at_ms / 1000 if at_ms else None
        return None

    def _place(self, partition: int) -> TopicPartition:
        return TopicPartition(self._topic, partition)

    def _kafka_consumer(self) -> Any:
        with suppress(ConsumerNotStarted):
            consumer = self._app.consumer._thread._ensure_consumer()
            return consumer if consumer._coordinator else None
        return None
