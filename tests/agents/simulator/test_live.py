import json

import httpx
import pytest

from tests.support.service import SECRET, address_of
from tests.support.simulation import simulated

SCENARIO = """
tasks = 150
history = 300
days = 1
policy.audit_rate = 1  # a service draws its audits at random
network.repeat_rate = 0.05
models.a = {accuracy = 0.9}
models.b = {accuracy = 0.85, copies = 2}
models.c = {accuracy = 0.85}
"""


def check_live_run(commands, *flags, env=None):
    """The deployment must see the votes of the virtual run, and decide with what it learned."""
    (commands.folder / "small.toml").write_text(SCENARIO)
    done = commands.run("simulate", "small.toml", "--out", "o.jsonl", *flags, env=env)
    live = [json.loads(line) for line in (commands.folder / "o.jsonl").read_text().splitlines()]
    votes = {
        each["task"].partition("-")[2]: [(v["agent"], v["answer"]) for v in each["votes"]]
        for each in live
    }
    assert len(live) == 150
    assert votes == {o.task: [(v.agent, v.answer) for v in o.votes] for o in simulated(SCENARIO)[1]}
    assert sum(each["type"] == "decision" for each in live) > 50
    assert f"Domain: {live[0]['domain']}" in done.output
    return live


def test_a_scenario_plays_over_http_in_a_domain_of_its_own(service_url, shell):
    live = check_live_run(shell, "--url", service_url)
    assert live[0]["domain"].startswith("simulation-")
    asked = next(each for each in live if each["type"] == "review" or each["audit"]["chosen"])
    assert httpx.get(f"{service_url}/v1/tasks/{asked['task']}").json()["verdicts"]


@pytest.mark.parametrize("service_url", [SECRET], indirect=True)
def test_a_service_with_keys_needs_the_secret(service_url, shell):
    refused = shell.run("simulate", "cold-start", "--url", service_url, check=False)
    assert refused.popen.returncode == 1
    assert "key" in refused.output
    assert "Traceback" not in refused.output
    check_live_run(shell, "--url", service_url, env={"VOTARY_SECRET": SECRET})


def test_a_scenario_plays_over_kafka_with_signatures(commands, connection):
    commands.environment["VOTARY_SECRET"] = SECRET
    worker, serve = commands.start("worker"), commands.start("serve", "--port", "0")
    worker.wait_for("worker ready")
    address_of(serve)
    check_live_run(commands, "--kafka", connection.address)
