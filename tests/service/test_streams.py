import asyncio
import time
from contextlib import asynccontextmanager

import httpx
import pytest

from tests.support.builders import vote
from tests.support.service import calibrated, serving
from votary.client import Client
from votary.client.http import HttpTransport
from votary.messages import Task


async def frames(service, count, last_id, query="type=task"):
    """The first events of the feed, as their fields."""
    found, fields = [], {}
    headers = {"last-event-id": last_id}
    async with service.http.stream("GET", f"/v1/events?{query}", headers=headers) as response:
        async for line in response.aiter_lines():
            if line:
                fields.update([line.split(": ", 1)])
            elif "data" in fields:
                found.append(fields)
                fields = {}
            if len(found) == count:
                break
    return found


async def ask(service, *tasks, **fields):
    assert await service.deployment.submit([Task(task=t, **fields) for t in tasks], None) == []


async def test_the_feed_resumes_after_the_last_event_even_across_a_restart(tmp_path):
    async with serving(tmp_path) as service:
        await ask(service, "t-1", "t-2", "t-3")
        [first] = await frames(service, 1, "0")
    async with serving(tmp_path) as service:
        await ask(service, "t-4")
        rest = await frames(service, 3, first["id"])
    assert first["event"] == "task"
    assert all(f'"t-{n}"' in frame["data"] for n, frame in enumerate([first, *rest], 1))


async def test_the_feed_can_be_limited_to_a_domain(service):
    await ask(service, "t-1")
    await ask(service, "t-2", domain="other")
    [frame] = await frames(service, 1, "0", "type=task&domain=other")
    assert '"t-2"' in frame["data"]


async def test_a_point_that_retention_has_removed_is_gone_and_not_skipped(service):
    await ask(service, "t-1", "t-2", "t-3")
    [first] = await frames(service, 1, "0")
    ledger = service.deployment.ledger
    ledger.pruner.prune(time.time() + 40 * 86400, up_to_event=ledger.feed.last)

    response = await service.http.get("/v1/events", headers={"last-event-id": first["id"]})

    assert response.status_code == 410
    assert "retention has removed the 2 events" in response.json()["detail"]


@pytest.mark.parametrize(("last_id", "status"), [("abc123-1", 410), ("yesterday", 400)])
async def test_an_id_from_elsewhere_is_refused(service, last_id, status):
    await ask(service, "t-1", "t-2")
    response = await service.http.get("/v1/events", headers={"last-event-id": last_id})
    assert response.status_code == status


async def test_a_subscriber_misses_nothing_that_happens_while_it_reconnects(tmp_path):
    first = serving(tmp_path)
    url = (await first.__aenter__()).url
    async with Client(url) as client, client.subscribe("task") as events:
        await first.__aexit__(None, None, None)
        async with serving(tmp_path, port=httpx.URL(url).port) as service:
            await ask(service, *map(str, range(500)), question="a\u2028b\n\nc")
            heard = [await anext(events) for _ in range(500)]
    assert [each.task for each in heard] == list(map(str, range(500)))
    assert heard[0].question == "a\u2028b\n\nc"


async def test_a_subscription_goes_on_after_a_read_has_timed_out(service):
    async with Client(service.url) as client, client.subscribe("task") as events:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(events), 0.05)
        await ask(service, "t-1")
        assert (await anext(events)).task == "t-1"


@asynccontextmanager
async def replica(service, agent):
    transport = HttpTransport(service.url)
    await transport.open()
    async with transport.tasks(agent) as tasks:

        async def take(count):
            return [(await asyncio.wait_for(anext(tasks), 30)).task for _ in range(count)]

        yield take
    await transport.close()


async def test_replicas_share_an_agents_tasks_and_other_agents_get_their_own(service):
    await calibrated(service, models=("a", "c"))
    async with (
        replica(service, "a") as one,
        replica(service, "a") as two,
        replica(service, "b") as other,
    ):
        await ask(service, "1", "2", "3", "4", panel=("a",))
        await calibrated(service, models=("a", "c"), trial=("b",), version=9)
        await ask(service, "5", panel=("c",))
        assert sorted(await one(2) + await two(2)) == ["1", "2", "3", "4"]
        assert await other(1) == ["5"]


async def test_what_a_lost_replica_had_not_answered_goes_to_another(service):
    live = await calibrated(service)
    async with replica(service, "a") as survivor:
        async with replica(service, "a") as lost, Client(service.url) as client:
            await ask(service, "1", "2", "3", "4")
            await survivor(2)
            answered, unanswered = await lost(2)
            await client.publish(vote(live, answered, "a", "yes"))
        assert await survivor(1) == [unanswered]
        await ask(service, "5")
        assert await survivor(1) == ["5"]


async def test_an_agent_that_connects_late_gets_the_tasks_that_are_still_open(tmp_path):
    async with serving(tmp_path) as service:
        live = await calibrated(service)
        await ask(service, "closed", "open", deadline_s=600)
        await service.deployment.submit([vote(live, "closed", a, "yes") for a in "abc"], None)
    async with serving(tmp_path) as service, replica(service, "a") as take:
        assert await take(1) == ["open"]
