"""Makes a deployment require signatures before it has a learner, so that no window is open."""

from contextlib import suppress

import msgspec

from votary.kafka.connection import Connection
from votary.kafka.producers import Outgoing
from votary.kafka.publisher import Publisher
from votary.kafka.reader import Reader
from votary.kafka.topics import LEARNED
from votary.keys.signing import Keyring
from votary.messages import encode
from votary.messages.control import Rules


class _Named(msgspec.Struct):
    secrets: tuple[str, ...] = ()


async def require_signatures(connection: Connection, keyring: Keyring) -> None:
    """Safe to repeat: this is version 0, which a fold that has any rules ignores."""
    rules = Rules(version=0, secrets=tuple(keyring.active_ids))
    async with Publisher(connection) as publisher:
        # First to `learned`, where the learner and the workers find out that they need the secret.
        await publisher.send([Outgoing(LEARNED, 0, None, encode(rules))])
        await publisher.publish([rules], keyring.issue("learner", "learner"))


async def issued_secrets(connection: Connection) -> set[str]:
    """The ids of all the deployment's secrets. Unlike `inbox`, no agent may write to `learned`."""
    secrets: set[str] = set()
    # Uncommitted, since `inbox` can have its copy before the commit's marker is written.
    async with Reader(connection, [LEARNED], committed=False) as reader:
        async for records in reader.until_end():
            for record in records:
                with suppress(msgspec.DecodeError):
                    secrets.update(msgspec.json.decode(record.value, type=_Named).secrets)
    return secrets
