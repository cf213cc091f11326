import asyncio
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.chat_server import completion, token
from tests.support.service import calibrated, serving
from tests.support.workers import running_worker
from votary.client import Client, RefusedError, SyncClient, UnreachableError
from votary.errors import InputError
from votary.keys.signing import Keyring
from votary.messages import Decision
from votary_agents import agent, running

DOCS = Path(__file__).parents[2] / "docs" / "agents.md"


def says_yes(name):
    return agent(name)(lambda task: ("yes", 0.99))


def run_the_ten_lines(commands):
    (example,) = re.findall(r'title="swarm.py"\n(.*?)```', DOCS.read_text(), re.DOTALL)
    assert len([line for line in example.splitlines() if line.strip()]) <= 10
    ran = subprocess.run(
        [sys.executable, "-c", example], env=commands.environment, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.splitlines()[-1]


def test_the_ten_line_example_over_http(service_url, shell):
    shell.environment["VOTARY_URL"] = service_url
    assert "best_guess='refund'" in run_the_ten_lines(shell)


async def test_the_ten_line_example_over_kafka(connection, commands):
    async with running_worker(connection):
        assert "best_guess='refund'" in await asyncio.to_thread(run_the_ten_lines, commands)


async def test_agents_sign_and_stamp_their_votes_so_that_they_decide(keyed_service):
    await calibrated(keyed_service)
    keys = {name: keyed_service.key("agent", name) for name in "abc"}
    async with (
        running(*map(says_yes, "abc"), url=keyed_service.url, keys=keys),
        Client(keyed_service.url, key=keyed_service.key("operator")) as client,
    ):
        outcome = await client.ask("Is it?", options=["yes", "no"], panel=list("abc"))
    assert isinstance(outcome, Decision)
    assert [vote.status for vote in outcome.votes] == ["calibrated"] * 3


async def test_a_key_that_does_not_fit_stops_the_start(keyed_service):
    async def start(**options):
        async with running(says_yes("a"), url=keyed_service.url, **options):
            pass

    with pytest.raises(RefusedError, match="key"):
        await start()
    with pytest.raises(InputError, match="cannot use the key of agent 'b'"):
        await start(keys={"a": keyed_service.key("agent", "b")})


async def test_agents_that_hold_the_secret_make_their_own_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("VOTARY_SECRET", "s" * 32)
    async with (
        serving(tmp_path, keyring=Keyring(["s" * 32])) as service,
        running(says_yes("a"), says_yes("b"), url=service.url),
        Client(service.url, key=service.key("operator")) as client,
    ):
        assert len((await client.ask("Is it?", panel=["a", "b"])).votes) == 2


async def test_a_wrong_address_stops_the_start(monkeypatch):
    monkeypatch.setattr("votary.client.http.FIRST_PATIENCE_S", 0)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(UnreachableError, match="votary serve"):
            async with running(says_yes("a"), url="{}:{}".format(*not_listening.getsockname())):
                pass


async def test_replicas_share_the_tasks(service):
    answered = {"first": [], "second": []}

    def replica(name):
        return agent("a")(lambda task: answered[name].append(task.task) or "yes")

    async with (
        running(replica("first"), url=service.url),
        running(replica("second"), url=service.url),
        Client(service.url) as client,
    ):
        tasks = [f"t{number:02}" for number in range(30)]
        await asyncio.gather(*(client.ask("Is it?", task=task, panel=["a"]) for task in tasks))
    assert all(answered.values())
    assert sorted(answered["first"] + answered["second"]) == tasks


async def test_an_agent_outlives_a_restart_of_the_service(tmp_path):
    ready, done = asyncio.Event(), asyncio.Event()

    async def answer(url):
        async with running(says_yes("a"), url=url):
            ready.set()
            await done.wait()

    async with serving(tmp_path) as before:
        answering = asyncio.create_task(answer(before.url))
        await ready.wait()
    port = int(before.url.rpartition(":")[2])
    async with serving(tmp_path, port=port) as after, Client(after.url) as client:
        assert (await client.ask("Is it?", panel=["a"])).best_guess == "yes"
        done.set()
        await answering


async def test_the_blocks_own_exception_comes_out_as_it_is(service):
    with pytest.raises(KeyError):
        async with running(says_yes("a"), url=service.url):
            raise KeyError


def test_the_command_runs_a_swarm_file_until_it_is_stopped(service_url, shell, chat_server):
    chat_server.replies = [completion("B", [token("B")])]
    (shell.folder / "swarm.toml").write_text(
        f'[agents.a]\nbase_url = "{chat_server.url}"\nmodel = "m"\nconfidence = "logprobs"'
    )
    process = shell.start("agent", "swarm.toml", "--url", service_url).wait_for("agent ready")
    with SyncClient(service_url) as client:
        assert client.ask("Is it?", options=["yes", "no"], panel=["a"]).best_guess == "no"
    assert process.stop() == 0
