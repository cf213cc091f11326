"""Stands between callers and the deployment: knows who they are, and sends in their name."""

from collections.abc import Sequence

from msgspec.structs import replace

from votary.deployment import Deployment, UnavailableError
from votary.keys.roles import NotAuthorizedError, authorize
from votary.keys.signing import Key, Keyring
from votary.ledger import Event
from votary.messages import Verdict, Vote
from votary.messages.codec import Submission
from votary.service.access import UnauthenticatedError, reviewer_of, shows_an_audit
from votary.service.bodies import AnyRequest, Receipt
from votary.service.dispatch import Dispatcher
from votary.service.follower import Follower
from votary.service.metrics import Metrics
from votary.service.screening import Screening


class Gateway:
    def __init__(self, deployment: Deployment, keyring: Keyring | None) -> None:
        self.deployment = deployment
        self.keyring = keyring
        self.ledger = deployment.ledger
        self.dispatcher = Dispatcher(lambda task: self.ledger.outcome(task) is not None)
        self.metrics = Metrics(deployment)
        self.follower = Follower(deployment, self.dispatcher, self.metrics)
        self.ledger.queue.resume_leases(deployment.clock.now())
        deployment.commit_looks()

    def caller(self, request: AnyRequest) -> Key | None:
        """The request's key, checked against the latest revocations. None if there are no keys."""
        if self.keyring is None:
            return None
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise UnauthenticatedError(
                "this service needs a key: set VOTARY_KEY, or send `Authorization: Bearer KEY`"
            )
        try:
            return self.keyring.authenticate(token, self.deployment.steward.rules)
        except NotAuthorizedError as error:
            raise UnauthenticatedError(str(error)) from None

    def require_ready(self) -> None:
        """A ledger that is catching up would pass off the past as the present."""
        if problem := "stopping" if self.follower.stopping else self.deployment.not_ready:
            raise UnavailableError(f"not ready: {problem}")

    async def send(self, messages: Sequence[Submission], key: Key | None) -> Receipt:
        """If the key may not send one of the messages, none is sent."""
        self.deployment.check_running()
        if key is not None:
            for message in messages:
                authorize(key.identity, message)
        messages = [self._attributed(m, key) if type(m) is Verdict else m for m in messages]
        now = self.deployment.clock.now()
        screening = Screening(messages, self.deployment.steward, self.dispatcher, now)
        if screening.forward:
            screening.add(await self.deployment.submit(screening.forward, key))
        for message in screening.forward:
            if type(message) is Vote:
                self.dispatcher.voted(message)
        return Receipt(accepted=len(messages) - len(screening.rejects), rejected=screening.rejects)

    def show_to_reviewer(self, events: Sequence[Event], reviewer: str) -> list[Event]:
        """Leaves out the audits' outcomes, and records a look at every other review."""
        shown = [event for event in events if not shows_an_audit(event)]
        for event in shown:
            if event.type == "review" and event.task is not None:
                self.ledger.queue.mark(event.task, reviewer, "looked")
        self.deployment.commit_looks()
        return shown

    def _attributed(self, verdict: Verdict, key: Key | None) -> Verdict:
        """A reviewer who was given the task's votes has seen them, whatever the verdict says."""
        if (reviewer := verdict.reviewer or reviewer_of(key)) is None:
            return verdict
        looked = self.ledger.queue.has_seen(verdict.task, reviewer)
        return replace(verdict, reviewer=reviewer, saw_votes=verdict.saw_votes or looked)
