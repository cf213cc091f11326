"""Sends messages that belong to many senders, each under its own key."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack

from votary.cli.remote import Target
from votary.client.transport import Transport
from votary.keys.roles import Role
from votary.keys.signing import Keyring
from votary.messages import Reject, Task, Vote
from votary.messages.codec import Broadcast, Submission

_Sender = tuple[str, Role, str | None]


class Senders:
    """No one key may send several agents' votes, so a signed deployment needs the keyring."""

    def __init__(
        self, target: Target, keyring: Keyring | None, own: Transport, exits: AsyncExitStack
    ) -> None:
        self._target = target
        self._keyring = keyring
        self._own = own
        self._exits = exits
        self._transports: dict[_Sender, Transport] = {}

    async def send(self, messages: Sequence[Submission]) -> list[Reject]:
        if self._keyring is None:
            return list(await self._own.send(messages))
        rejects: list[Reject] = []
        for sender, its_messages in _turns(messages):
            if sender not in self._transports:
                opening = self._target.open(self._keyring.issue(*sender))
                self._transports[sender] = await self._exits.enter_async_context(opening)
            rejects += await self._transports[sender].send(its_messages)
        return rejects


def _turns(messages: Sequence[Submission]) -> Iterator[tuple[_Sender, list[Submission]]]:
    """Few batches, one sender each, that keep the order within every task.

    A task's nth message goes in the nth round. Any other message waits for all before it.
    """
    rounds: defaultdict[tuple[int, _Sender], list[Submission]] = defaultdict(list)
    next_round: dict[str, int] = {}
    floor = ceiling = 0
    previous = None
    for message in messages:
        if isinstance(message, Task | Vote):
            number = max(floor, next_round.get(message.task, 0))
            next_round[message.task] = number + 1
        else:
            number = ceiling - 1 if type(previous) is type(message) else ceiling
            floor = number + 1
        ceiling, previous = max(ceiling, number + 1), message
        rounds[number, _sender_of(message)].append(message)
    for turn in sorted(rounds, key=lambda turn: turn[0]):
        yield turn[1], rounds[turn]


def _sender_of(message: Submission) -> _Sender:
    if isinstance(message, Vote):
        return message.agent, "agent", message.model
    role: Role = "learner" if isinstance(message, Broadcast) else "operator"
    return role, role, None
