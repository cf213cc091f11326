import asyncio

import pytest

from tests.support.builders import vote
from tests.support.service import calibrated
from votary.client import Client, RefusedError
from votary.keys.signing import Key, Keyring
from votary.messages import AuditRequest, Review, RulesChange, Task, encode

ROLES = {"agent", "requester", "reviewer", "subscriber", "operator"}
VOTE = {"task": "t", "agent": "agent-1", "model": "agent-1", "answer": 1}


async def close_case(service, live, task, answers):
    for agent, answer in zip("abc", answers, strict=True):
        key = Key.parse(service.key("agent", agent))
        assert await service.deployment.submit([vote(live, task, agent, answer)], key) == []


async def test_each_role_may_do_its_own_job_and_no_other(keyed_service):
    expected = {
        ("POST", "/v1/votes"): {"agent"},
        ("POST", "/v1/tasks"): {"requester", "operator"},
        ("POST", "/v1/verdicts"): {"reviewer", "operator"},
        ("POST", "/v1/policies"): {"operator"},
        ("POST", "/v1/history"): {"operator"},
        ("POST", "/v1/rules"): {"operator"},
        ("GET", "/v1/tasks"): {"subscriber", "operator"},
        ("GET", "/v1/tasks/t"): ROLES - {"agent"},
        ("GET", "/v1/agents/agent-1/tasks"): {"agent"},
        ("GET", "/v1/agents/another/tasks"): set(),
        ("GET", "/v1/events?type=decision"): {"requester", "subscriber", "operator"},
        ("GET", "/v1/events?type=answer"): {"requester", "subscriber", "operator"},
        ("GET", "/v1/events?type=review"): ROLES - {"agent"},
        ("GET", "/v1/events?type=reject"): {"subscriber", "operator"},
        ("GET", "/v1/events?type=calibrations"): ROLES,
        ("GET", "/v1/calibrations"): ROLES,
        ("GET", "/metrics"): {"subscriber", "operator"},
    }
    body = {**VOTE, "id": "1", "policy": {}, "cases": []}

    async def status(method, path, headers):
        content = body if method == "POST" else None
        if path == "/v1/verdicts":
            content = body | {"model": None}  # which would make it a model's verdict
        async with keyed_service.http.stream(method, path, json=content, headers=headers) as reply:
            return reply.status_code

    for request, allowed in expected.items():
        statuses = {role: await status(*request, keyed_service.bearer(role)) for role in ROLES}
        assert {role for role in ROLES if statuses[role] < 300} == allowed, request
        assert {statuses[role] for role in ROLES - allowed} <= {403}, request
        assert await status(*request, {}) == 401, request


async def test_a_key_from_another_secret_is_refused(keyed_service):
    stranger = Keyring(["x" * 32]).issue("operator", "operator").token
    async with Client(keyed_service.url, key=stranger) as client:
        with pytest.raises(RefusedError, match="not from a secret"):
            await client.calibrations()


async def test_an_agent_cannot_vote_as_another_or_send_weights(keyed_service):
    live = await calibrated(keyed_service)
    async with Client(keyed_service.url, key=keyed_service.key("agent", "a")) as client:
        with pytest.raises(RefusedError, match="not 'b'"):
            await client.publish(vote(live, "t", "a", 1), vote(live, "t", "b", 1))
        with pytest.raises(RefusedError, match="may not send a 'weights'"):
            await client.publish(live)
    assert keyed_service.deployment._fold.open_cases == 0


async def test_revoking_a_key_ends_its_open_stream(keyed_service):
    token = keyed_service.key("subscriber")
    async with (
        Client(keyed_service.url, key=token) as subscriber,
        Client(keyed_service.url, key=keyed_service.key("operator")) as operator,
        subscriber.subscribe("task") as events,
    ):
        await operator.publish(RulesChange(id="r", revoke=(Key.parse(token).identity.key_id,)))
        await operator.publish(Task(task="t-1"))
        with pytest.raises(RefusedError, match="revoked"):
            await asyncio.wait_for(anext(events), 30)


@pytest.mark.parametrize("answers", [("zebra",) * 3, ("zebra", "horse", "mule")])
async def test_a_reviewer_sees_nothing_of_an_audit_before_the_verdict(keyed_service, answers):
    service, reviewer = keyed_service, keyed_service.bearer("reviewer")
    await close_case(service, await calibrated(service, audit_rate=1.0), "audited", answers)
    await close_case(service, await calibrated(service, version=9), "plain", (1, 2, 3))

    async with Client(service.url, key=service.key("reviewer")) as client:
        async with client.subscribe("review", "audit", from_start=True) as events:
            heard = [await anext(events), await anext(events)]
        assert [(type(each), each.task) for each in heard] == [
            (AuditRequest, "audited"),
            (Review, "plain"),
        ]
        assert "zebra" not in (await service.http.get("/v1/tasks/audited", headers=reviewer)).text
        others = await service.http.get("/v1/tasks/audited", headers=service.bearer("subscriber"))
        assert "zebra" in others.text

        await client.verdict("audited", "pony")

    assert "zebra" in (await service.http.get("/v1/tasks/audited", headers=reviewer)).text


async def test_a_verdict_records_that_its_reviewer_fetched_the_votes(keyed_service):
    service, live = keyed_service, await calibrated(keyed_service)
    async with Client(service.url, key=service.key("reviewer")) as client:
        for task in ("seen", "unseen"):
            await close_case(service, live, task, (1, 2, 3))
        await client.outcome("seen")
        for task in ("seen", "unseen"):
            await client.verdict(task, 1)

    given = [service.deployment.ledger.story(t).verdicts[0].verdict for t in ("seen", "unseen")]
    assert [(each.reviewer, each.saw_votes) for each in given] == [
        ("reviewer-1", True),
        ("reviewer-1", False),
    ]


async def test_a_review_in_a_reviewers_feed_is_a_look_at_its_votes(keyed_service):
    service = keyed_service
    await close_case(service, await calibrated(service), "t", (1, 2, 3))
    async with Client(service.url, key=service.key("reviewer")) as client:
        async with client.subscribe("review", from_start=True) as events:
            assert (await anext(events)).votes
        assert not service.deployment.ledger.dirty
        await client.verdict("t", 1)
    assert not service.deployment.ledger.story("t").label.in_bound


async def test_an_outcome_that_never_reached_the_disk_is_shown_to_nobody(service, monkeypatch):
    def fail(entries):
        raise OSError("disk is full")

    live = await calibrated(service)
    monkeypatch.setattr(service.deployment._journal, "append", fail)
    votes = encode([vote(live, "t", agent, "yes") for agent in "abc"])
    replies = [await service.http.post("/v1/votes", content=votes) for _ in range(2)]
    replies += [await service.http.get(path) for path in ("/v1/tasks/t", "/task?id=t")]
    assert [each.status_code for each in replies] == [503] * 4
