from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from votary.cli.options import DEFAULT_PREFIX, Domain, Kafka, Prefix, Url
from votary.cli.remote import Target, note, run
from votary.cli.senders import Senders
from votary.client.transport import Sendable
from votary.errors import InputError, VotaryError
from votary.files.cases import to_messages
from votary.files.logs import is_log, read_log
from votary.files.policy import choose_policies
from votary.files.votes import VotesFile, read_votes
from votary.messages import Calibrations, MessageError, Policy, Reject, decode
from votary.messages.codec import VerdictsRecord, type_of
from votary.messages.weights import Weights
from votary.settings import Settings

app = typer.Typer(add_completion=False)

_BATCH_MESSAGES = 2000
_REJECTS_SHOWN = 5


@app.command()
def publish(
    file: Annotated[Path, typer.Argument(help="A votes file, or a recorded log.")],
    domain: Domain = None,
    url: Url = None,
    kafka: Kafka = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Send a votes file with a task for each panel, or a recorded log as it is.

    Bare votes are stamped with the live curves. Sending a file again is harmless.
    """
    votes, logged = None, _logged_messages(file) if is_log(file) else None
    if logged is None:
        votes = read_votes(
            file, domain=choose_policies(None, domain, None).domain, only=bool(domain)
        )
        for line in votes.notices.lines():
            note(line)
    elif domain is not None:
        raise InputError(f"{file} is a recorded log, which is sent as it is; leave out --domain")
    sent: Counter[str] = Counter()
    rejects: list[Reject] = []

    async def send() -> None:
        target = Target(url, kafka, prefix)
        async with AsyncExitStack() as exits:
            own = await exits.enter_async_context(target.open())
            senders = Senders(target, Settings().keyring(), own, exits)
            messages = logged if votes is None else _file_messages(votes, await own.calibrations())
            assert messages is not None
            while batch := list(islice(messages, _BATCH_MESSAGES)):
                rejects.extend(await senders.send(batch))
                sent.update(map(type_of, batch))

    run(send())
    counts = ", ".join(f"{count:,} of type {name}" for name, count in sent.items())
    print(f"Sent {sent.total():,} messages: {counts}.")
    for reject in rejects[:_REJECTS_SHOWN]:
        whose = f", agent {reject.agent!r}" if reject.agent else ""
        note(f"task {reject.task!r}{whose}: {reject.cause}: {reject.detail}")
    # A log holds what its own engine rejected, too.
    if rejects and votes is not None:
        raise VotaryError(f"{len(rejects):,} of the messages were rejected")
    if rejects:
        note(f"{len(rejects):,} of the messages were rejected.")


def _file_messages(votes: VotesFile, live: Mapping[str, Calibrations]) -> Iterator[Sendable]:
    curves = {name: {each.model: each for each in live[name].models} for name in live}
    for name in sorted({case.domain for case in votes.cases}):
        if not curves.get(name):
            note(f"Domain {name!r} has no calibration, so its cases will go to review.")
    for case in votes.cases:
        policy = live[case.domain].policy if case.domain in live else Policy()
        task, its_votes = to_messages(case, policy, curves.get(case.domain, {}))
        yield task
        yield from its_votes


def _logged_messages(path: Path) -> Iterator[Sendable]:
    """The log is read through first, so that a bad line stops it before anything is sent."""
    has_weights, unreadable = False, 0
    for message in _inputs(path):
        has_weights |= isinstance(message, Weights)
        unreadable += message is None
    if unreadable:
        note(f"{path}: {unreadable:,} records are not messages, and are left out.")

    def in_order() -> Iterator[Sendable]:
        # Labels would have the live learner issue weights that displace the ones the votes cite.
        for is_held_back in (False, True) if has_weights else (False,):
            for message in _inputs(path):
                if message and is_held_back == (
                    has_weights and isinstance(message, VerdictsRecord)
                ):
                    yield message

    return in_order()


def _inputs(path: Path) -> Iterator[Sendable | None]:
    """Leaves out what belongs to the deployment that wrote the log: ticks, rules and outcomes."""
    for entry in read_log(path):
        try:
            if not entry.emitted and isinstance(message := decode(entry.value), Sendable):
                yield message
        except MessageError:
            yield None
