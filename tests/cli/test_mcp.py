"""`votary mcp`, through the SDK's own client."""

import sys
from contextlib import asynccontextmanager

from tests.support.builders import vote
from tests.support.invoice_service import Invoices
from tests.support.invoices import TRUTH, split_on
from tests.support.service import calibrated
from votary import Client
from votary.client.http import HttpTransport
from votary.keys.signing import Key


def case(task, answers):
    pairs = zip("abc", answers, strict=True)
    votes = [{"agent": agent, "answer": answer, "confidence": 0.95} for agent, answer in pairs]
    return {"question": "Refund?", "task": task, "votes": votes}


@asynccontextmanager
async def tools_of(url):
    import mcp  # here, since only these tests should pay for its import

    from votary.cli.mcp_tools import server_for

    await (transport := HttpTransport(url)).open()
    async with mcp.Client(server_for(transport, "default")) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return result.structured_content or (result.is_error, result.content[0].text)

        yield call
    await transport.close()


async def test_the_command_serves_an_agent_over_standard_streams(keyed_service):
    import mcp

    await calibrated(keyed_service, domain="refunds")
    agents = [Key.parse(keyed_service.key("agent", name)) for name in "abc"]
    command = mcp.StdioServerParameters(
        command=sys.executable,
        args=["-m", "votary", "mcp", "--url", keyed_service.url, "--domain", "refunds"],
        env={"VOTARY_KEY": Key.parse(keyed_service.key("requester")).speaking_for(agents).token},
    )
    async with mcp.Client(command) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        decided = await client.call_tool("submit_votes", case("t", [True] * 3))
        story = await client.call_tool("explain", {"task": "t"})
    assert names == ["ask_panel", "submit_votes", "wait_for_answer", "explain"]
    assert (decided.structured_content["status"], decided.structured_content["answer"]) == (
        "decided",
        True,
    )
    assert "a: “true”; calibrated" in story.content[0].text


async def test_an_agent_gets_an_answer_only_when_it_may_act(service):
    live = await calibrated(service, deadline_s=3600)
    async with tools_of(service.url) as call, Client(service.url) as people:
        standing = await call("ask_panel", question="Refund?", options=["y", "n"], wait_s=0)
        task = standing["task"]
        assert (standing["status"], standing["answer"]) == ("open", None)
        await people.publish(*(vote(live, task, agent, "y") for agent in "abc"))
        assert (await call("wait_for_answer", task=task))["status"] == "decided"
        await people.verdict(task, "n")
        again = await call("ask_panel", question="Refund?", task=task)
        assert (again["status"], again["answer"]) == ("answered", "n")

        split = await call("submit_votes", **case("a/../b", ["y", "n", None]))
        assert (split["status"], split["answer"], "tie" in split["reasons"]) == (
            "in_review",
            None,
            True,
        )
        assert await call("wait_for_answer", task="a/../b", wait_s=0.01) == split
        await people.verdict("a/../b", None)
        assert (await call("wait_for_answer", task="a/../b"))["status"] == "unresolved"

        for (is_error, text), problem in [
            (await call("wait_for_answer", task="mistyped"), "nothing is known of task"),
            (await call("ask_panel", question="Other?", task=task), "another question"),
            (await call("ask_panel", question="Q", options=["y"]), "two options or more"),
            (await call("submit_votes", **case(task, "nnn")), "give a new case a new id"),
        ]:
            assert (is_error, problem in text) == (True, True), text


async def test_a_record_may_be_acted_on_only_when_every_field_has_an_answer(service):
    async with tools_of(service.url) as call, Client(service.url) as people:
        await Invoices(people).teach()
        assert (await call("submit_votes", **case("sure", [TRUTH] * 3)))["answer"] == TRUTH
        torn = await call("submit_votes", **case("torn", split_on("total", 1, 2, 3)))
        assert (torn["answer"], torn["doubtful_fields"]) == (None, ["total"])
        await people.verdict("torn", None, undetermined=["total"])
        ended = await call("wait_for_answer", task="torn")
        assert (ended["status"], ended["answer"]) == ("unresolved", None)
        _, story = await call("explain", task="torn")
        assert "Field total\n  Sent to review" in story
        assert "number: 000123 (engine)" in story
