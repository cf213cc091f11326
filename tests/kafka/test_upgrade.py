"""From the wheel of release 0.1.0 to today's code, one process at a time, on a real broker."""

import asyncio
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.formats.write_samples import POLICY, history
from tests.support import invoices
from tests.support.kafka import PATIENCE_S, Commands, read_until
from tools.broker import free_port
from votary import Client, Decision, Review, Task, Vote
from votary.consensus.curves import stamp
from votary.kafka.reader import read_all
from votary.kafka.topics import OUTCOMES
from votary.messages import PolicyChange

WHEEL = Path(__file__).parents[1] / "formats" / "votary-0.1.0-py3-none-any.whl"
AGENTS = """
import votary
from votary_agents import agent

assert "released" in votary.__file__
a = agent("a", domains=["default"])(lambda task: ("yes", 0.9))
b = agent("b", domains=["default"])(lambda task: (None if task.question == "Hard?" else "yes", 0.9))
"""
SWARM = """
agents.a.function = "rules:a"
agents.b.function = "rules:b"
"""


@pytest.fixture
def commands(bare_connection, tmp_path):
    commands = Commands(tmp_path, bare_connection)
    yield commands
    commands.close()


async def test_open_cases_and_released_agents_carry_on_through_an_upgrade(
    bare_connection, commands, tmp_path
):
    connection, port = bare_connection, free_port()
    shutil.unpack_archive(WHEEL, tmp_path / "released", "zip")
    (tmp_path / "rules.py").write_text(AGENTS)
    (tmp_path / "swarm.toml").write_text(SWARM)
    released = {"PYTHONPATH": str(tmp_path / "released")}
    over_http = released | {"VOTARY_KAFKA": "", "VOTARY_URL": f"http://127.0.0.1:{port}"}

    def start_agents():
        started = [
            commands.start("agent", "swarm.toml", "--only", "a", env=released),
            commands.start("agent", "swarm.toml", "--only", "b", env=over_http),
        ]
        return [each.wait_for("agent ready") for each in started]

    commands.run("topics", "create", "--partitions", 2, env=released)
    worker = commands.start("worker", env=released)
    service = commands.start("serve", "--port", port, env=released)
    async with Client(kafka=connection.address, prefix=connection.prefix) as client:

        async def ask(task, question="Wet?", **more):
            return await client.ask(question, task=task, timeout=PATIENCE_S, **more)

        await client.publish(PolicyChange(id="first", policy=POLICY))
        live = await client.calibrate(history(), timeout=PATIENCE_S)
        agents = await asyncio.to_thread(start_agents)
        assert type(await ask("before")) is Decision
        assert type(await ask("waiting", "Hard?", panel=["b"])) is Review
        held = [f"open-{number}" for number in range(6)]
        await client.publish(*(Task(task=each, panel=("a", "b", "slow")) for each in held))
        await read_until(connection, ["inbox"], lambda records: _votes_on(held, records) == 12)

        worker.kill()  # so that its open cases come from a snapshot and the log
        commands.start("worker")
        assert type(await ask("new worker")) is Decision
        assert service.stop() == 0
        commands.start("serve", "--port", port)
        assert (await ask("new service", metadata={"n": 1})).metadata == {"n": 1}

        curve = next(each for each in live.models if each.model == "a")
        last = (Vote(task=each, agent="slow", model="a", answer="yes") for each in held)
        await client.publish(*(stamp(vote, curve) for vote in last))
        for each in held:
            outcome = await client.outcome(each, timeout=PATIENCE_S)
            assert [vote.status for vote in outcome.votes] == ["calibrated"] * 3
        await client.verdict("waiting", "no")
        assert (await client.final_answer("waiting", timeout=PATIENCE_S)).answer == "no"

        # What only the new release can read must not stop the old agents of another domain.
        await client.publish(PolicyChange(id="next", domain="invoices", policy=invoices.policy()))
        await client.calibrate(invoices.history(5), domain="invoices", timeout=PATIENCE_S)
        assert (await ask("record", domain="invoices", deadline_s=0.5)).fields
        dated = await ask("dated", domain="dates", kind="date", deadline_s=0.5)
        assert dated.kind == "date"
        assert type(await ask("beside records")) is Decision
        assert [each.stop() for each in agents] == [0, 0]
        await asyncio.to_thread(start_agents)
        assert type(await ask("restarted agents")) is Decision

    outcomes = Counter(record.key for record in await read_all(connection, *OUTCOMES))
    assert list(outcomes.values()) == [1] * 14
    assert re.search("All 14 recorded outcomes", commands.run("replay").output)


def _votes_on(tasks, records):
    return sum(b'"type":"vote"' in r.value and r.key.decode() in tasks for r in records)
