"""aiokafka's client, taught to ride out one sick broker among several.

As it comes, it asks one broker at a time and believes it. A frozen broker then costs every caller
the full request timeout, and one that has just thawed passes off the past as the present. Here:

- Who leads a partition or coordinates a group is what two brokers say. A write needs two replicas
  that know their leader, so on three brokers no two can agree on one that has been replaced.
- A broker that is slow to say is not waited for: the next is asked as well.
- A request is given up as soon as the cluster no longer lists its broker.

tests/kafka/test_sick_brokers.py holds these overrides to the pinned release.
"""

import asyncio
import logging
import random
import socket
import struct
from collections import deque
from collections.abc import Collection, Hashable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from aiokafka import errors as kafka_errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.conn import CloseReason
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.metadata import MetadataRequest

from votary.kafka.connection.tokens import TokenCheckingConnection

Address = tuple[str, int]

_PATIENCE_S = 0.2  # with one broker, before the next is asked too
_WATCH_INTERVAL_S = 1.0
# Surveys have sockets of their own, where they queue behind no fetch and no write.
_SURVEY = "survey"
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_FAILURES = (OSError, kafka_errors.KafkaError)

_OwnerT = TypeVar("_OwnerT")
_log = logging.getLogger("aiokafka.brokers")


class NoBrokerAnswers(kafka_errors.KafkaConnectionError):  # type: ignore[misc]
    def __init__(self, failures: dict[Address, BaseException]) -> None:
        super().__init__("; ".join(f"{h}:{p}: {error!r}" for (h, p), error in failures.items()))
        self.failures = failures


class _View(NamedTuple):
    """One broker's idea of the cluster."""

    metadata: Any
    coordinator: Any  # the answer to FindCoordinator, if that was asked

    @property
    def nodes(self) -> dict[Address, int]:
        return {(host, port): node for node, host, port, *_ in self.metadata.brokers}

    @property
    def gist(self) -> Hashable:
        leaders = frozenset(
            (topic[1], partition[1], partition[2])
            for topic in self.metadata.topics
            for partition in topic[-1]
        )
        return leaders, self.coordinator and self.coordinator.coordinator_id


def steady(owner: _OwnerT) -> _OwnerT:
    """Give our client to a consumer, a producer or an admin client that has not started.

    Each builds its own client and hands it to its parts, so that one's class is changed in place.
    """
    client = getattr(owner, "client", None) or owner._client  # type: ignore[attr-defined]
    client.__class__ = SteadyClient
    client._connecting, client._witnesses, client._watcher = {}, {}, None
    return owner


class SteadyClient(AIOKafkaClient):  # type: ignore[misc]
    _connecting: dict[tuple[Any, Any], asyncio.Task[Any]]
    _witnesses: dict[Address, int]  # the brokers that agreed last
    _watcher: asyncio.Task[None] | None

    async def bootstrap(self) -> None:
        self.cluster.update_metadata(await self.agreed_metadata(()))
        if self._watcher is None:
            self._watcher = asyncio.create_task(self._watch())
            self._sync_task = asyncio.create_task(self._md_synchronizer())

    async def close(self) -> None:
        for task in (self._watcher, *self._connecting.values()):
            if task:
                task.cancel()
        for opened in self._conns.values():
            if opened.connected():
                opened._writer.transport.abort()  # a polite close waits for a frozen broker
        await super().close()

    async def agreed_metadata(self, topics: Collection[str] | None) -> Any:
        """About these topics, or with None about all. It never makes the cluster create one."""
        return (await self._survey(topics)).metadata

    async def coordinator_lookup(self, coordinator_type: int, coordinator_key: str) -> int:
        try:
            view = await self._survey((), FindCoordinatorRequest(coordinator_key, coordinator_type))
        except kafka_errors.KafkaConnectionError as error:
            raise kafka_errors.NodeNotReadyError(str(error)) from error  # which a producer retries
        if code := view.coordinator.error_code:
            raise kafka_errors.for_code(code)(coordinator_key)
        node: int = view.coordinator.coordinator_id
        return node

    def get_random_node(self) -> int:
        return random.choice(list(self._witnesses.values()))

    async def _metadata_update(self, cluster_metadata: Any, topics: Collection[str] | None) -> bool:
        try:
            cluster_metadata.update_metadata(await self.agreed_metadata(topics))
        except kafka_errors.KafkaError as error:
            _log.error("Unable to update metadata: %s", error)
            cluster_metadata.failed_update(None)
            await asyncio.sleep(_PATIENCE_S)  # some callers ask again at once
            return False
        return True

    async def _survey(self, topics: Collection[str] | None, lookup: Any = None) -> _View:
        """Ask one broker after another, and again, until two agree or none is there."""
        request = MetadataRequest(None if topics is None else list(topics), False)
        listed = [(each.host, each.port) for each in self.cluster.brokers()]
        seeds = [(host, port) for host, port, _ in self.hosts]
        known = [*self._witnesses, *random.sample(listed, len(listed)), *seeds]
        known = list(dict.fromkeys(known))
        unasked = deque(known)
        asking: dict[asyncio.Task[_View], Address] = {}
        views: dict[Address, _View] = {}
        failures: dict[Address, BaseException] = {}
        give_up_at = self._loop.time() + self._request_timeout_ms / 1000
        try:
            while self._loop.time() < give_up_at:
                if not unasked and views:
                    await asyncio.sleep(_PATIENCE_S)
                    unasked += (each for each in known if each not in asking.values())
                if unasked:
                    address = unasked.popleft()
                    asking[asyncio.create_task(self._ask(address, request, lookup))] = address
                elif not asking:
                    break
                done, _ = await asyncio.wait(
                    asking, timeout=_PATIENCE_S, return_when=asyncio.FIRST_COMPLETED
                )
                for task in done:
                    address = asking.pop(task)
                    if error := task.exception():
                        if not isinstance(error, _FAILURES):
                            raise error
                        failures[address] = error
                        views.pop(address, None)
                        continue
                    view = views[address] = task.result()
                    if witnesses := _witnesses_of(view, views):
                        self._witnesses = witnesses
                        return view
                    unasked.extendleft(new := [each for each in view.nodes if each not in known])
                    known += new
        finally:
            for task in asking:
                task.cancel()
                task.add_done_callback(_ignore_result)
        failures |= dict.fromkeys(asking.values(), TimeoutError())
        if views:
            silent = ", ".join(f"{host}:{port}" for host, port in failures.keys() - views.keys())
            cause = f"no answer from {silent}" if silent else "they name different leaders"
            raise kafka_errors.KafkaConnectionError(f"no two brokers agree: {cause}")
        raise NoBrokerAnswers(failures)

    async def _ask(self, address: Address, request: Any, lookup: Any) -> _View:
        opened = await self._open((address, _SURVEY), address)
        started_at = self._loop.time()
        try:
            metadata = await opened.send(request)
            return _View(metadata, lookup and await opened.send(lookup))
        except (TimeoutError, asyncio.CancelledError):
            # A socket that the network has dropped in silence would otherwise be used for ever.
            if self._loop.time() - started_at > _WATCH_INTERVAL_S:
                _sever(opened)
            raise

    async def _get_conn(
        self, node_id: int, *, group: int = ConnectionGroup.DEFAULT, no_hint: bool = False
    ) -> Any:
        try:
            if (broker := self.cluster.broker_metadata(node_id)) is None:
                raise kafka_errors.StaleMetadata("the cluster does not list it")
            return await self._open((node_id, group), (broker.host, broker.port))
        except _FAILURES as error:
            _log.error("Unable to connect to broker %s: %r", node_id, error)
            self.force_metadata_update()
            return None

    async def _open(self, key: tuple[Any, Any], address: Address) -> Any:
        """Callers share one attempt, which holds up no attempt to reach another broker."""
        if (opened := self._conns.get(key)) and opened.connected():
            return opened
        if (attempt := self._connecting.get(key)) is None:
            attempt = self._connecting[key] = asyncio.create_task(self._connect(key, address))
            attempt.add_done_callback(_ignore_result)
            attempt.add_done_callback(lambda _: self._connecting.pop(key))
        await asyncio.wait([attempt])
        if attempt.cancelled():
            raise kafka_errors.KafkaConnectionError("the cluster no longer lists it")
        return attempt.result()

    async def _connect(self, key: tuple[Any, Any], address: Address) -> Any:
        opened = TokenCheckingConnection(
            *address,
            client_id=self._client_id,
            request_timeout_ms=self._request_timeout_ms,
            max_idle_ms=self._connections_max_idle_ms,
            ssl_context=self._ssl_context,
            security_protocol=self._security_protocol,
            sasl_mechanism=self._sasl_mechanism,
            sasl_plain_username=self._sasl_plain_username,
            sasl_plain_password=self._sasl_plain_password,
            sasl_oauth_token_provider=self._sasl_oauth_token_provider,
            on_close=None if key[1] == _SURVEY else self._on_connection_closed,
        )
        await opened.connect()
        self._conns[key] = opened
        return opened

    async def _watch(self) -> None:
        """While anything has waited a whole interval, look whether its broker is still listed."""
        before: dict[tuple[Any, Any], object] = {}
        while True:
            await asyncio.sleep(_WATCH_INTERVAL_S)
            now = self._waits()
            if stuck := [key for key, wait in now.items() if before.get(key) is wait]:
                await self.force_metadata_update()
                still = self._waits()
                for key in stuck:
                    if still.get(key) is now[key] and not self.cluster.broker_metadata(key[0]):
                        self._give_up(key)
            before = now

    def _waits(self) -> dict[tuple[Any, Any], object]:
        """Each socket's oldest unanswered request, or the attempt to open it."""
        waits = {key: each._requests[0] for key, each in self._conns.items() if each._requests}
        return {key: wait for key, wait in (waits | self._connecting).items() if key[1] != _SURVEY}

    def _give_up(self, key: tuple[Any, Any]) -> None:
        _log.warning("Giving up on broker %s, which the cluster no longer lists", key[0])
        if attempt := self._connecting.get(key):
            attempt.cancel()
        else:
            _sever(self._conns[key])


def _witnesses_of(view: _View, views: dict[Address, _View]) -> dict[Address, int]:
    """The brokers that share `view`, if they are enough.

    Only a listed address counts: a bootstrap address may be a second name for the same broker.
    """
    nodes, gist = view.nodes, view.gist
    same = {
        address: nodes[address]
        for address, other in views.items()
        if address in nodes and other.gist == gist
    }
    return same if len(same) >= min(2, len(nodes)) else {}


def _sever(opened: Any) -> None:
    """Drop what is unsent too, or a healed network could deliver the end of an old transaction."""
    if opened.connected():
        transport = opened._writer.transport
        with suppress(OSError, AttributeError):  # the other side may have closed it just now
            transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE
            )
        transport.abort()
    opened.close(CloseReason.CONNECTION_TIMEOUT)


def _ignore_result(task: asyncio.Task[Any]) -> None:
    if not task.cancelled():
        task.exception()
