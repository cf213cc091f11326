"""A task's metadata and images come back, whichever way it was sent."""

import asyncio
import csv
import json

import pytest
from typer.testing import CliRunner

from tests.cli.test_mcp import case, tools_of
from tests.journal.test_driver import replayed
from tests.support.service import calibrated
from votary import Client, PastVote, Task
from votary.cli import app
from votary.client import RefusedError

IMAGE = "https://files.example.com/1.png"
CONTEXT = {"metadata": {"customer": "acme"}, "images": (IMAGE,)}
VOTES = [PastVote(agent, agent, "yes", 0.95) for agent in "abc"]


async def test_every_way_to_ask_takes_them_and_an_export_has_them(service, tmp_path):
    await calibrated(service)
    async with Client(service.url) as client, tools_of(service.url) as call:
        await client.decide(Task(task="decide", **CONTEXT), VOTES)
        await client.ask("Legible?", task="client", deadline_s=0.01, **CONTEXT)
        standing = await call("submit_votes", **case("mcp", ["yes"] * 3), **CONTEXT)
        final = await client.final_answer("decide")
        assert standing["metadata"] == final.metadata == CONTEXT["metadata"]
    flags = f"--task cli --deadline 0.01 --image {IMAGE} --metadata customer=acme"
    arguments = ["ask", "Legible?", "--url", service.url, *flags.split()]
    assert (await asyncio.to_thread(CliRunner().invoke, app, arguments)).exit_code == 0

    query = {"format": "csv", "metadata": "customer=acme"}
    export = (await service.http.get("/tasks/export", params=query)).content.decode("utf-8-sig")
    rows = csv.DictReader(export.splitlines())
    found = {row["task"]: (json.loads(row["metadata"]), json.loads(row["images"])) for row in rows}
    expected = (CONTEXT["metadata"], [IMAGE])
    assert found == dict.fromkeys(("decide", "client", "mcp", "cli"), expected)
    assert replayed(tmp_path / "data") == 4


async def test_the_answer_about_one_image_is_not_given_for_another(service):
    await calibrated(service)
    other = ("https://files.example.com/2.png",)
    async with Client(service.url) as client:
        first = await client.decide(Task(task="t", question="Legible?", **CONTEXT), VOTES)
        assert await client.ask("Legible?", task="t", images=[IMAGE]) == first
        with pytest.raises(RefusedError, match="another question"):
            await client.ask("Legible?", task="t", images=other)
        with pytest.raises(RefusedError, match="another question"):
            await client.decide(Task(task="t", question="Legible?", images=other), VOTES)
