"""A fold that takes messages, for tests of the core."""

from tests.support.builders import NOW, vote
from votary.consensus.fold import Fold
from votary.messages import Decision, Review, Task, encode


class Log:
    def __init__(self, *messages, **options):
        self.fold = Fold(**options)
        self.send(*messages)

    def send(self, *messages, at=NOW, offset=None, key=None):
        outputs = []
        for message in messages:
            value = message if isinstance(message, bytes) else encode(message)
            outputs += self.fold.feed(value, at, offset, key and key.sign(value))
        return outputs


def outcome_of(version, *votes, **task):
    """The one outcome of task `t`, at its deadline at the latest. A vote may be a tuple."""
    log = Log(version)
    cast = [vote(version, "t", *each) if isinstance(each, tuple) else each for each in votes]
    outputs = log.send(Task(task="t", domain=version.domain, **task), *cast)
    outputs += log.send(b'{"type": "tick"}', at=NOW + 3600)
    [outcome] = [each for each in outputs if isinstance(each, Decision | Review)]
    return outcome
