"""Makes a deployment require signatures before it has a learner, so that no window is open."""

from votary.kafka.connection import Connection
from votary.kafka.producers import Outgoing
from votary.kafka.publisher import Publisher
from votary.kafka.topics import LEARNED
from votary.keys.signing import Keyring
from votary.messages import encode
from votary.messages.control import Rules


async def require_signatures(connection: Connection, keyring: Keyring) -> None:
    """Safe to repeat: this is version 0, which a fold that has any rules ignores."""
    rules = Rules(version=0, secrets=tuple(keyring.active_ids))
    async with Publisher(connection) as publisher:
        await publisher.publish([rules], keyring.issue("learner", "learner"))
        # A learner cannot read `inbox`, and must find out that it needs the secret.
        await publisher.send([Outgoing(LEARNED, 0, None, encode(rules))])
