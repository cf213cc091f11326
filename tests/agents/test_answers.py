"""Records and the kinds exact, amount and date, as an agent's function gives them."""

import math
from datetime import date
from decimal import Decimal
from enum import Enum

import numpy as np
import pydantic
import pytest
from structlog.testing import capture_logs

from tests.support.invoices import FIELDS, TRUTH
from votary import Decision, InputError, Policy, Task
from votary_agents import agent
from votary_agents.testing import Swarm
from votary_agents.voter import Voter

RECORD = Task(task="t", fields=FIELDS)


class Tag(Enum):
    URGENT = "urgent"
    DUPLICATE = "duplicate"


class Invoice(pydantic.BaseModel):
    total: Decimal = Decimal("1200.500")
    day: date = pydantic.Field(date(2026, 3, 4), alias="issued")
    number: str | None = "000123"
    tags: set[Tag] = {Tag.URGENT}
    lines: list[dict] = [{"not": "asked for"}]


async def vote_of(returned, task=RECORD):
    return await Voter(agent("a")(lambda task: returned)).vote(task)


async def test_a_model_or_a_dict_is_a_record_with_one_confidence_or_one_for_each_field():
    vote = await vote_of((Invoice(), 0.9))
    assert (vote.answer, vote.confidence) == (TRUTH, 0.9)
    stated = {"total": np.float32(0.5), "tags.urgent": 1, "number": None, "other": 7}
    vote = await vote_of(({"total": np.int64(3), "number": None, "tags": set(Tag)}, stated))
    assert vote.answer == {"total": 3, "number": None, "tags": ["duplicate", "urgent"]}
    assert vote.confidence == {"total": 0.5, "tags.urgent": 1.0}


@pytest.mark.parametrize(
    ("value", "confidence", "problem"),
    [
        ({"net": 1}, 0.5, "'total' is nested. Votary decides flat records"),
        ([Invoice()], 0.5, "'total' is nested"),
        (math.nan, 0.5, "not a finite number"),
        (Decimal("NaN"), 0.5, "not a finite number"),
        ([1, 2], 0.5, "'total' must be one value"),
        (object(), 0.5, "not object"),
        ("\ud800", 0.5, "surrogate"),
        (1, 87, "the confidence in 'total' must be from 0 to 1"),
    ],
)
async def test_a_field_that_is_not_valid_abstains_alone(value, confidence, problem):
    with capture_logs() as logs:
        vote = await vote_of(({"total": value, "number": "7"}, {"total": confidence, "number": 1}))
    assert (vote.answer, vote.confidence) == ({"number": "7"}, {"number": 1.0})
    assert problem in logs[0]["problem"]


@pytest.mark.parametrize(
    ("returned", "task", "problem"),
    [
        ("12", RECORD, "a record is a dict or a pydantic model, not str"),
        ({"totl": 1}, RECORD, "none of the fields total, issued"),
        ({"total": {"net": 1}}, RECORD, "is nested"),
        ((TRUTH, {"totl": 0.9}), RECORD, "the confidence has none of the fields"),
        (Invoice(), Task(task="t"), "a record needs `fields` in the policy"),
        ("04/03/2026", Task(task="t", kind="date"), "not a date that can be read in just one way"),
    ],
)
async def test_a_reply_of_the_wrong_shape_says_so(returned, task, problem):
    vote = await vote_of(returned, task)
    assert vote.answer is None
    assert problem in vote.reason


@pytest.mark.parametrize(
    ("kind", "returned", "decided"),
    [
        ("exact", "00Ab  1.", "00Ab  1."),
        ("exact", Decimal("1.200"), "1.200"),
        ("amount", Decimal("1.200"), 1.2),
        ("amount", Decimal("12345678901234567.125"), "12345678901234567.125"),
        ("date", date(2026, 3, 4), "2026-03-04"),
        ("date", "04/03/2026", "2026-03-04"),
    ],
)
def test_a_plain_answer_of_each_kind_reaches_the_outcome(kind, returned, decided):
    policy = Policy(kind=kind, day_first=True if kind == "date" else None)
    with Swarm(agent("a")(lambda task: returned), policy=policy) as swarm:
        assert swarm.ask("?").best_guess == decided


def test_a_swarm_learns_from_models_and_takes_one_as_a_verdict():
    def truth(number):
        tags = {tag for place, tag in enumerate(Tag) if int(number) >> place & 1}
        return Invoice(total=Decimal(number), number=f"00{number}", tags=tags)

    reader = agent("reader")(lambda task: truth(task.question))
    with Swarm(reader, policy=Policy(fields=FIELDS, max_error=0.1, audit_rate=0)) as swarm:
        swarm.verdict(swarm.ask("1").task, truth(1))
        with pytest.raises(InputError, match="there is no field 'totl'"):
            swarm.verdict("task-1", {"totl": 1})
        swarm.calibrate({str(number): truth(number) for number in range(100)})
        outcome = swarm.ask("101")
    assert isinstance(outcome, Decision)
    assert outcome.answer == TRUTH | {"total": 101, "number": "00101"}
