import asyncio
import json
import time
from unittest.mock import AsyncMock

import pytest

from tests.support.browser import Swarm
from tests.support.builders import vote
from tests.support.service import calibrated
from votary.client.http import segment
from votary.messages import encode
from votary.service.bodies import MAX_BATCH, MAX_BODY_BYTES

BARE = {"task": "t-1", "agent": "a", "model": "a", "answer": "yes"}


async def cast(service, live, task, answers=("yes", "yes", "yes"), **fields):
    votes = [vote(live, task, a, said, **fields) for a, said in zip("abc", answers, strict=False)]
    return await service.http.post("/v1/votes", content=encode(votes))


async def test_a_task_has_no_outcome_until_its_panel_has_voted(service):
    live = await calibrated(service)
    asked = await service.http.post("/v1/tasks", json={"task": "t-1", "question": "Ship it?"})
    assert (asked.status_code, asked.json()) == (202, {"accepted": 1, "rejected": []})
    assert (await service.http.get("/v1/tasks/t-1")).json()["outcome"] is None

    assert (await cast(service, live, "t-1")).json()["accepted"] == 3

    story = (await service.http.get("/v1/tasks/t-1")).json()
    assert (story["outcome"]["type"], story["outcome"]["answer"]) == ("decision", "yes")
    assert story["answer"]["source"] == "engine"


async def test_a_waiting_request_is_answered_when_the_verdict_comes(service):
    live = await calibrated(service)
    await cast(service, live, "t-1", ("yes", "no", "maybe"))
    waiting = asyncio.create_task(service.http.get("/v1/tasks/t-1?wait_for=answer&wait_s=50"))
    await service.http.get("/health")
    assert not waiting.done()

    await service.http.post("/v1/verdicts", json={"task": "t-1", "answer": "no"})

    answer = (await asyncio.wait_for(waiting, 20)).json()["answer"]
    assert (answer["answer"], answer["source"]) == ("no", "person")


@pytest.mark.parametrize("task", ["a/b", "..", "100%", "%2F", "a b?c#d", "/", "é\u2028\n", "tasks"])
async def test_any_id_can_be_looked_up(service, task):
    await service.http.post("/v1/tasks", json={"task": task})
    assert (await service.http.get(f"/v1/tasks/{segment(task)}")).json()["task"] == task


async def test_an_unknown_task_is_not_found(service):
    response = await service.http.get("/v1/tasks/nope")
    assert response.status_code == 404
    assert "'nope'" in response.json()["detail"]


async def test_a_retry_succeeds_even_after_the_case_has_closed(service):
    live = await calibrated(service)
    for _ in range(2):
        assert (await service.http.post("/v1/tasks", json={"task": "t-1"})).json()["accepted"] == 1
        assert (await cast(service, live, "t-1")).json() == {"accepted": 3, "rejected": []}


async def test_a_repeat_in_the_batch_that_closes_its_case_is_no_reject(service):
    live = await calibrated(service)
    votes = [vote(live, "t-1", agent, "yes") for agent in "abca"]
    assert (await service.http.post("/v1/votes", content=encode(votes))).json()["rejected"] == []


async def test_the_sender_hears_why_a_vote_had_no_effect(service):
    live = await calibrated(service)
    await cast(service, live, "closed")
    await cast(service, live, "open", ["yes"])
    await service.http.post("/v1/tasks", json={"task": "elsewhere", "domain": "other"})
    votes = [vote(live, task, "a", "no") for task in ("closed", "open", "elsewhere", "fine")]

    mixed = await service.http.post("/v1/votes", content=encode(votes))
    alone = await service.http.post("/v1/votes", content=encode(votes[0]))

    assert (mixed.status_code, mixed.json()["accepted"], alone.status_code) == (202, 1, 409)
    assert sorted((each["task"], each["cause"]) for each in mixed.json()["rejected"]) == [
        ("closed", "late"),
        ("elsewhere", "wrong_domain"),
        ("open", "conflicting"),
    ]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"options": ["yes", "Yes"]}, "malformed"), ({"deadline_s": 1e8}, "over_limit")],
)
async def test_the_sender_hears_why_a_task_had_no_effect(service, fields, cause):
    response = await service.http.post("/v1/tasks", json={"task": "t-1", **fields})
    assert response.status_code == 409
    assert [each["cause"] for each in response.json()["rejected"]] == [cause]


async def test_rejects_are_foreseen_where_the_fold_answers_later(service, monkeypatch):
    live = await calibrated(service)
    await cast(service, live, "closed")
    await service.http.post("/v1/tasks", json={"task": "elsewhere", "domain": "other"})
    monkeypatch.setattr(service.deployment, "submit", AsyncMock(return_value=[]))
    votes = [vote(live, task, "a", "no") for task in ("closed", "elsewhere", "fine")]
    votes.append(vote(live, "long", "a", "no", rationale="\0" * 60_000))

    receipt = (await service.http.post("/v1/votes", content=encode(votes))).json()

    assert [each["cause"] for each in receipt["rejected"]] == ["late", "wrong_domain", "too_large"]


async def test_an_id_that_the_fold_has_forgotten_opens_no_second_case(service):
    live = await calibrated(service)
    await cast(service, live, "t-1")
    first = service.deployment.ledger.outcome("t-1")
    service.deployment._fold.closed.expire(float("inf"))

    await service.http.post("/v1/tasks", json={"task": "t-1"})
    await cast(service, live, "t-1")

    assert service.deployment._fold.open_cases == 0
    assert service.deployment.ledger.outcome("t-1") == first


async def test_one_malformed_vote_is_named_and_the_list_is_not_taken(service):
    bad = {**BARE, "task": "t-2", "agent": "b", "confidence": 1.5}
    response = await service.http.post("/v1/votes", json=[BARE, bad])
    assert response.status_code == 400
    assert "item 1 (task 't-2', agent 'b')" in response.json()["detail"]
    assert "confidence" in response.json()["detail"]
    assert service.deployment._fold.open_cases == 0


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "truncated"),
        (b'{"task": "\xff"}', 400, "UTF-8"),
        (json.dumps({**BARE, "confidence": float("nan")}), 400, "malformed"),
        (json.dumps({**BARE, "type": "task"}), 400, "accepted here: vote"),
        (json.dumps({**BARE, "v": 2}), 400, "format version 1"),
        (b"[" * 200_000, 413, "nested"),
        (b'{"x":' + b"[" * 200_000, 413, "nested"),
        (b" " * (MAX_BODY_BYTES + 1), 413, "bytes"),
        (json.dumps([BARE] * (MAX_BATCH + 1)), 413, "10,000"),
    ],
    ids=range(9),
)
async def test_a_bad_body_is_refused_with_the_cause(service, body, status, words):
    response = await service.http.post("/v1/votes", content=body)
    assert response.status_code == status
    assert words in response.json()["detail"]


async def test_a_misspelt_query_is_refused(service):
    response = await service.http.get("/v1/events?types=decision")
    assert (response.status_code, "`types`" in response.json()["detail"]) == (400, True)


async def test_a_verdict_on_a_case_that_another_reviewer_holds_is_a_conflict(service):
    live = await calibrated(service)
    await cast(service, live, "t-1", ("yes", "no", "maybe"))
    service.deployment.ledger.queue.lease("t-1", "reviewer-2", 1e11)

    verdict = {"task": "t-1", "answer": "no", "reviewer": "reviewer-1"}
    response = await service.http.post("/v1/verdicts", json=verdict)

    assert response.status_code == 409
    assert "leased to reviewer-2" in response.json()["rejected"][0]["detail"]
    assert service.deployment.ledger.answer("t-1") is None


async def test_a_policy_is_live_when_its_request_returns(service):
    change = {"id": "p-1", "domain": "support", "policy": {"max_error": 0.02}}
    await service.http.post("/v1/policies", json=change)
    live = (await service.http.get("/v1/calibrations")).json()["support"]
    assert (live["policy"]["max_error"], live["includes"]) == (0.02, ["p-1"])


async def test_a_claim_verdict_joins_the_story(service):
    await cast(service, await calibrated(service), "t-1")
    checked = {"by": "reviewer-1", "primary_source": "the schedule", "version": "3"}
    claim = {"id": "c1", "text": "It opens at 9", "status": "verified", "verification": checked}
    await service.http.post("/v1/claim-verdicts", json={"id": "v", "task": "t-1", "claim": claim})
    story = (await service.http.get("/v1/tasks/t-1")).json()
    assert "It opens at 9" in json.dumps(story["claim_verdicts"])


async def test_a_failed_deployment_is_alive_and_not_ready(service):
    assert (await service.http.get("/ready")).status_code == 200
    service.deployment.fail(OSError("the disk is full"))
    response = await service.http.get("/ready")
    assert (response.status_code, "disk is full" in response.json()["detail"]) == (503, True)
    assert (await service.http.get("/health")).status_code == 200
    for path in ("events", "calibrations", "agents/a/tasks", "tasks/unknown"):
        assert (await service.http.get(f"/v1/{path}")).status_code == 503


async def test_a_repeated_verdict_is_no_conflict_with_the_second_reviewers_lease(service):
    swarm = Swarm(service.deployment, second_opinion=True)
    await swarm.escalate("t")
    verdict = {"task": "t", "answer": "maybe", "reviewer": "reviewer-1", "id": "v-1"}
    await service.http.post("/v1/verdicts", json=verdict)
    assert swarm.ledger.queue.lease_next("reviewer-2", time.time()).task == "t"
    replies = [
        await service.http.post("/v1/verdicts", json={**verdict, "id": each})
        for each in ("v-1", "v-2")
    ]
    assert [each.status_code for each in replies] == [202, 202]
