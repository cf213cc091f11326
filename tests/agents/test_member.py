"""What only a transport that fails on cue can show. test_runner.py has the real ones."""

import asyncio
import contextlib
import itertools
import time
from types import SimpleNamespace

import pytest

from votary.client import RefusedError, UnreachableError
from votary.consensus.curves import register
from votary.messages import (
    Calibrations,
    Curve,
    ErrorProfile,
    Interval,
    Policy,
    RecalibrationRequest,
    Task,
)
from votary_agents import agent
from votary_agents.member import Member
from votary_agents.voter import Voter

YES = agent("a", model="m")(lambda task: ("yes", 0.9))


class ScriptedTransport:
    """An exception put on a feed breaks it. One in `send_failures` fails the next send."""

    def __init__(self):
        self.task_feed, self.event_feed, self.sent = (asyncio.Queue() for _ in range(3))
        self.send_failures, self.subscribe_failures = [], []
        self.live = {}

    def tasks(self, agent):
        return self._subscription(self.task_feed)

    def events(self, types):
        return self._subscription(self.event_feed)

    @contextlib.asynccontextmanager
    async def _subscription(self, feed):
        async def each():
            while not isinstance(item := await feed.get(), Exception):
                yield item
            raise item

        if self.subscribe_failures:
            raise self.subscribe_failures.pop()
        yield each()

    async def calibrations(self):
        return self.live

    async def send(self, votes):
        if self.send_failures:
            raise self.send_failures.pop()
        for vote in votes:
            self.sent.put_nowait(vote)
        return []

    def ask(self, *names, **fields):
        for name in names:
            self.task_feed.put_nowait(Task(task=name, **{"deadline_s": 100} | fields))


@pytest.fixture
def transport(monkeypatch):
    monkeypatch.setattr("votary_agents.member._RECONNECT_PAUSE_S", 0)
    return ScriptedTransport()


@contextlib.asynccontextmanager
async def joined(made, transport, on_recalibration=None):
    member = Member(Voter(made), transport, on_recalibration)
    async with asyncio.TaskGroup() as group:
        await member.start(group)
        yield
        await member.stop(grace_s=100)


def announcement(value, domain="default"):
    interval = Interval(value, value, value)
    curve = Curve(edges=(), bins=(interval,), unstated=interval)
    models = tuple(register(domain, name, curve, ErrorProfile(0, 0, 0), 1, 9) for name in "xm")
    return Calibrations(domain=domain, version=1, policy=Policy(), models=models)


def request(model):
    return RecalibrationRequest(
        domain="default", model=model, reason="drifted", detail="", labels_needed=9, at=1
    )


async def test_votes_cite_the_latest_curve_of_their_own_model_and_domain(transport):
    transport.live = {"default": announcement(0.6)}
    requests = asyncio.Queue()
    async with joined(YES, transport, requests.put_nowait):
        transport.ask("first")
        assert (await transport.sent.get()).confidence_interval.value == 0.6
        newer = announcement(0.7)
        for event in (newer, announcement(0.8, "other"), request("x"), request("m")):
            transport.event_feed.put_nowait(event)
        assert (await requests.get()).model == "m"
        transport.ask("second")
        assert (await transport.sent.get()).calibration_curve_hash == newer.models[1].hash
        transport.ask("third", domain="new")
        assert (await transport.sent.get()).calibration_curve_hash is None


async def test_repeated_tasks_and_those_of_other_panels_and_domains_are_passed_over(transport):
    async with joined(agent("a", domains=["default"], concurrency=1)(YES), transport):
        transport.ask("1", "1")
        transport.ask("2", panel=("b",))
        transport.ask("3", domain="other")
        transport.ask("4", panel=("b",), trial=("a",))
        assert [(await transport.sent.get()).task for _ in range(2)] == ["1", "4"]


async def test_a_busy_agent_leaves_tasks_for_replicas_and_finishes_its_own_on_stopping(transport):
    started, release = asyncio.Queue(), asyncio.Event()

    @agent("a", concurrency=2)
    async def slow(task):
        started.put_nowait(task)
        await release.wait()
        return "yes"

    async with joined(slow, transport):
        transport.ask(*"12345")
        await started.get(), await started.get()
        asyncio.get_running_loop().call_soon(release.set)
    assert (transport.task_feed.qsize(), transport.sent.qsize()) == (3, 2)


async def test_a_backlog_is_shed_so_that_fresh_tasks_are_answered(transport, monkeypatch):
    clock = SimpleNamespace(time=time.time, monotonic=itertools.count(step=20).__next__)
    monkeypatch.setattr("votary_agents.member.time", clock)  # each call seems to take 20 s

    @agent("a", concurrency=1)
    async def slow(task):
        return "yes"

    async with joined(slow, transport):
        transport.ask("first")
        transport.ask("old", asked_at=time.time() - 75)
        transport.ask("dead", asked_at=time.time() - 101)
        transport.ask("fresh", asked_at=time.time())
        reasons = [(await transport.sent.get()).reason for _ in range(3)]
    assert reasons == ["", "timeout: the agent is overloaded", ""]


async def test_an_outage_loses_neither_the_subscription_nor_a_vote(transport):
    async with joined(YES, transport):
        transport.subscribe_failures = [UnreachableError("down")] * 3
        transport.send_failures = [UnreachableError("down")] * 3
        transport.task_feed.put_nowait(RefusedError("cannot resume from so far back"))
        transport.ask("after")
        assert (await transport.sent.get()).answer == "yes"


async def test_a_key_that_is_no_longer_accepted_stops_the_agent(transport):
    async def work():
        async with joined(YES, transport):
            transport.subscribe_failures = [RefusedError("revoked")]
            transport.task_feed.put_nowait(UnreachableError("down"))
            await asyncio.Event().wait()

    with pytest.RaisesGroup(pytest.RaisesExc(RefusedError, match="revoked")):
        await work()
