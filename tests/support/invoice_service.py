"""The seeded records of `invoices`, sent to a running service."""

import asyncio
from uuid import uuid4

from tests.support.invoices import MODELS, history, policy
from tests.support.kafka import PATIENCE_S
from votary.client.transport import live_with
from votary.messages import PastVote, PolicyChange, Task


class Invoices:
    def __init__(self, client):
        self.client = client

    async def teach(self, **settings):
        await self.change_to(policy(**settings))
        await self.client.calibrate(history())
        return self

    async def change_to(self, wanted):
        change = PolicyChange(id=uuid4().hex, policy=wanted)
        assert await self.client.publish(change) == []
        live = live_with(self.client._transport, {"default": change.id})
        await asyncio.wait_for(live, PATIENCE_S)

    async def decide(self, task, *answers, more=()):
        """One answer stands for all three models."""
        said = zip(MODELS, answers * 3 if len(answers) == 1 else answers, strict=True)
        votes = [PastVote(model, model, each) for model, each in said]
        return await self.client.decide(Task(task=task), [*votes, *more])
