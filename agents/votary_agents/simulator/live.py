"""Plays a world into a running deployment, over HTTP or Kafka."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from time import monotonic
from typing import get_args

from votary.client import Client
from votary.client.transport import Event, RefusedError
from votary.errors import VotaryError
from votary.keys.roles import Role
from votary.keys.signing import Keyring
from votary.messages import Calibrations, History, Outcome, Task, Verdict, Vote
from votary.messages.codec import EventType
from votary_agents.simulator.world import Sent, World

_Sender = tuple[str, Role, str | None]

_OPERATOR: _Sender = ("simulator", "operator", None)
_TURN_S = 0.05
_PATIENCE_S = 120.0
# Past this many cases without an outcome the clock waits, so a slow deployment is not buried.
_MAX_OPEN = 2000


@dataclass(frozen=True)
class Address:
    """With a `keyring`, every simulated agent and reviewer signs with a key of its own."""

    url: str | None
    kafka: str | None
    prefix: str
    keyring: Keyring | None


async def play_live(
    world: World,
    address: Address,
    speed: float,
    write: Callable[[Outcome], object] = lambda outcome: None,
) -> None:
    """`speed` is in simulated seconds a second. The deployment keeps to the real clock."""
    async with AsyncExitStack() as stack:
        player = _Player(world, address, write, stack)
        client = await player.client(_OPERATOR)
        kinds = [kind for kind in get_args(EventType) if kind != "task"]
        events = await stack.enter_async_context(client.subscribe(*kinds))
        await until_first(player.listen(events), player.play(speed))


async def until_first(*jobs: Coroutine[None, None, None]) -> None:
    """Run jobs until one ends or raises, and cancel the rest."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _Player:
    def __init__(
        self,
        world: World,
        address: Address,
        write: Callable[[Outcome], object],
        stack: AsyncExitStack,
    ) -> None:
        self._world, self._address, self._write, self._stack = world, address, write, stack
        self._clients: dict[_Sender, Client] = {}
        self._learned: set[str] = set()
        self._now_s = 0.0
        self._heard_at = monotonic()

    async def client(self, sender: _Sender) -> Client:
        if sender not in self._clients:
            address = self._address
            key = None if address.keyring is None else address.keyring.issue(*sender).token
            client = Client(address.url, kafka=address.kafka, prefix=address.prefix, key=key)
            self._clients[sender] = await self._stack.enter_async_context(client)
        return self._clients[sender]

    async def listen(self, events: AsyncIterator[Event]) -> None:
        async for event in events:
            if isinstance(event, Calibrations) and event.domain == self._world.script.domain:
                self._learned = set(event.includes)
            for outcome in self._world.observe([event], int(self._now_s)):
                self._heard_at = monotonic()
                self._write(outcome)
        raise VotaryError("the deployment's event feed ended")

    async def play(self, speed: float) -> None:
        world = self._world
        await self._teach()
        patience_s = _PATIENCE_S + max(phase.policy.deadline_s for phase in world.script.phases)
        while world.open or not world.has_sent_all:
            started = monotonic()
            if not world.open:
                self._heard_at = started
            elif started > self._heard_at + patience_s:
                raise VotaryError(
                    f"{len(world.open):,} tasks got no outcome in {patience_s:.0f} s;"
                    " `votary doctor` checks the deployment"
                )
            await self._send(world.step(int(self._now_s)))
            await asyncio.sleep(max(0.0, started + _TURN_S - monotonic()))
            if len(world.open) < _MAX_OPEN:
                self._now_s += speed * min(1.0, monotonic() - started)

    async def _teach(self) -> None:
        """Send the policy and the history, and wait until the weights that follow are live."""
        opening = self._world.opening()
        for reject in await (await self.client(_OPERATOR)).publish(*opening):
            raise RefusedError(f"the policy or history was rejected: {reject.detail}")
        wanted = [each for each in opening if not (isinstance(each, History) and each.more)][-1].id
        give_up_at = monotonic() + _PATIENCE_S
        while wanted not in self._learned:
            if monotonic() > give_up_at:
                raise VotaryError(
                    f"no weights came in {_PATIENCE_S:.0f} s. Is `votary serve` running,"
                    " and with the same VOTARY_SECRET as this command?"
                )
            await asyncio.sleep(_TURN_S)

    async def _send(self, messages: Sequence[Sent]) -> None:
        batches: defaultdict[_Sender, list[Sent]] = defaultdict(list)
        for message in messages:
            batches[self._sender(message)].append(message)
        clients = {sender: await self.client(sender) for sender in batches}
        # Tasks are durable before their votes leave, or a vote would open the case.
        for is_first in (True, False):
            await asyncio.gather(
                *(
                    _publish(clients[sender], batch)
                    for sender, batch in batches.items()
                    if (sender[1] in ("operator", "requester")) == is_first
                )
            )

    def _sender(self, message: Sent) -> _Sender:
        if isinstance(message, Verdict):
            return (message.reviewer or "reviewer-1", "reviewer", None)
        if self._address.keyring is None:
            return _OPERATOR
        if isinstance(message, Vote):
            return (message.agent, "agent", message.model)
        return ("simulator", "requester", None) if isinstance(message, Task) else _OPERATOR


async def _publish(client: Client, batch: list[Sent]) -> None:
    for reject in await client.publish(*batch):
        if reject.cause == "unauthorized":
            raise RefusedError(f"the deployment refused the simulator's key: {reject.detail}")
