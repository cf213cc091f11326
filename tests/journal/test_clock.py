"""The service under a system clock that steps."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from tests.support.builders import vote
from tests.support.service import calibrated, serving
from votary import deployment
from votary.client import Client
from votary.deployment import Clock
from votary.messages import Decision, Task

HOUR_S, YEAR_S = 3600, 365 * 86400


@pytest.fixture
def system(monkeypatch):
    """`stepped_s` moves the system's time alone, and `passed_s` the time since its boot too."""
    system, uptime_s = SimpleNamespace(stepped_s=0, passed_s=0), deployment._uptime_s
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + system.stepped_s + system.passed_s)
    monkeypatch.setattr(deployment, "_uptime_s", lambda: uptime_s() + system.passed_s)
    return system


@pytest.mark.parametrize("step_s", [HOUR_S, YEAR_S])
async def test_a_brief_step_forward_leaves_no_trace_even_after_a_restart(system, tmp_path, step_s):
    async with serving(tmp_path) as service:
        live = await calibrated(service, deadline_s=600)
        await service.deployment.submit([Task(task="open")], None)
        system.stepped_s = step_s
        await service.deployment.submit([Task(task="during")], None)
        [concern] = (await service.http.get("/ready")).json()["concerns"]
        assert "has stepped" in concern["text"]
        system.stepped_s = 0
        assert (await service.http.get("/ready")).json() == {"status": "ok"}
    async with serving(tmp_path) as service, Client(service.url) as client:
        await client.publish(*(vote(live, "open", agent, "yes") for agent in "abc"))
        outcome = await client.outcome("open", timeout=60)
        assert type(outcome) is Decision
        assert outcome.closed_at <= time.time() + 5


@pytest.mark.parametrize(("ahead_s", "level"), [(HOUR_S, "warning"), (YEAR_S, "problem")])
async def test_a_journal_that_is_in_the_future_keeps_its_deadlines_and_says_so(
    system, tmp_path, shell, ahead_s, level
):
    system.stepped_s = ahead_s
    async with serving(tmp_path / "data") as service:
        await service.deployment.submit([Task(task="then")], None)
    system.stepped_s = 0
    async with serving(tmp_path / "data") as service, Client(service.url) as client:
        assert "no_quorum" in (await client.ask("Anyone?", deadline_s=0.05, timeout=60)).reasons
        assert "votary_clock_offset_seconds 3" in (await service.http.get("/metrics")).text
        doctor = await asyncio.to_thread(shell.run, "doctor", "--url", service.url, check=False)
    assert f"{level}  the service's time is" in doctor.output
    assert "fix: correct the system clock" in doctor.output


def test_a_step_that_lasts_is_followed_unless_it_is_of_over_a_day(system):
    for step_s, offset_s in (HOUR_S, 0), (YEAR_S, -YEAR_S):
        clock = Clock()
        system.stepped_s += step_s
        for _ in range(2):
            clock.now()
            assert clock.offset_s == pytest.approx(-step_s, abs=5)
            system.passed_s += 160
        clock.now()
        assert clock.offset_s == pytest.approx(offset_s, abs=5)
    assert "restart the service" in clock.concern.fix


def test_sleep_is_no_step_and_a_clock_that_is_ahead_comes_level_without_going_back(system):
    clock = Clock()
    system.passed_s += 3 * 86400
    readings = [clock.now()]
    assert clock.concern is None
    system.stepped_s = -HOUR_S
    for _ in range(11):
        system.passed_s += HOUR_S
        readings.append(clock.now())
    assert readings == sorted(set(readings))
    assert (clock.offset_s, clock.concern) == (0, None)
