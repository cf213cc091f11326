"""Clerks and a lead on one real database, with no Kafka, so that a test says who goes when."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count

import pytest
from msgspec.structs import replace

from benchmarks.loop import saved
from tests.support import invoices
from tests.support.builders import NOW, vote, weights
from tests.support.stewards import DECIDED, DOUBTED, Desk
from votary import Engine
from votary.consensus.partitioning import partition_for
from votary.learning.learner import Learner
from votary.ledger import Ledger, Retention
from votary.ledger.batches import COLUMNS, BatchLedger
from votary.ledger.database import DatabaseUnavailableError
from votary.ledger.postgres import Address, Postgres, writer
from votary.ledger.postgres.copying import copy_ledger
from votary.ledger.postgres.session import allow_waiting
from votary.messages import Audit, Outcome, PolicyChange, Task, Verdict, Vote, encode
from votary.messages.control import Tick
from votary.messages.policy import DAY_S
from votary.steward import lessons
from votary.steward.lessons import Labelled, Observed, Passed
from votary.steward.shared import mail
from votary.steward.shared.bulletin import Bulletin
from votary.steward.shared.clerk import Clerk, OvertakenError
from votary.steward.shared.lead import Lead
from votary.steward.shared.sampler import Sampler
from votary.steward.verdicts import Settler


class Office:
    def __init__(self, url, exits):
        self.connect = lambda: exits.enter_context(closing(Postgres(Address(url))))
        self.term, self._offsets = 0, count(1)

    def lead(self):
        term = self.term = self.term + 1
        lead = Lead(self.connect(), lambda: self.term == term, Retention(), None)
        lead.phase = "current"
        return lead

    def clerk(self, *partitions):
        return Clerk(
            BatchLedger(self.connect(), partitions, Retention()), Bulletin(), partitions, 2
        )

    def record(self, clerk, outputs, now=NOW, name="input"):
        return clerk.commit(outputs, clerk.due(now), {name: next(self._offsets)}, now)

    def ledger(self):
        return Ledger(self.connect())


@pytest.fixture
def office(new_database):
    with ExitStack() as exits:
        yield Office(new_database(), exits)


def step(lead, *messages, now=NOW):
    for each in messages:
        assert lead.feed(encode(each), now) is None
    lead.begin()
    lead.announced(lead.step(now))
    lead.commit({})


def test_batches_leave_the_same_ledger_as_one_writer_does(office):
    """Outputs come in any order and twice, with verdicts and late votes among them."""
    desk, chance, inputs, tasks = Desk(), random.Random(1), [], [f"t{n}" for n in range(40)]
    for task in tasks:
        answers, is_audited = chance.choice((DECIDED, DOUBTED)), chance.random() < 0.3
        outputs = desk.outputs(task, answers, audited=is_audited, metadata={"of": task})
        outputs += desk.fold(Vote(task=task, agent="late", model="late", answer="no"))
        inputs += outputs[chance.random() < 0.3 :] + outputs[1:2]
        inputs += [Verdict(task=task, answer="no")] * (chance.random() < 0.4)
    chance.shuffle(inputs)
    inputs.append(Task(task="t0", asked_at=NOW + 10))  # its id is used again
    lead, clerk, batch = office.lead(), office.clerk(0, 1), []
    for each in inputs:
        if isinstance(each, Verdict):
            office.record(clerk, batch)
            batch = []
            step(lead, each)
            desk.tell(each)
        else:
            batch.append(each)
            desk.steward.record([each])
    office.record(clerk, batch)
    for now in (NOW, NOW + 8 * DAY_S):
        office.record(clerk, [], now)
        step(lead, now=now)
        desk.now = now
        desk.step()
        shared = office.ledger()
        assert list(map(shared.story, tasks)) == list(map(desk.ledger.story, tasks))
        assert shared.queue.depth() == desk.queue.depth()
    columns = (
        "task, domain, closed_at, since, revision, changed_at, metadata, type, reasons, source"
    )
    query = f"SELECT {columns}, audited, audit_asked_at FROM cases ORDER BY task"
    assert list(shared.database.execute(query)) == list(desk.ledger.database.execute(query))
    stored = desk.ledger.database.execute("PRAGMA table_info(cases)")
    assert {each[1] for each in stored} == set(COLUMNS.split(", "))
    assert lead.learner.fair_labels("default") == desk.steward.learner.fair_labels("default") > 0


def test_late_votes_count_in_the_batch_of_their_outcome(office):
    """The reviewer misses `late`, and answers `timely`, on which a newcomer is then scored."""
    desk, lead = Desk(reviewer="judge"), office.lead()
    step(lead, PolicyChange(id="policy", policy=weights(reviewer="judge").policy))
    outputs = desk.outputs("late", DOUBTED)
    desk.now += 30
    outputs += desk.fold(Tick()) + desk.outputs("timely", DOUBTED)
    for task, agent in (("late", "judge"), ("timely", "judge"), ("timely", "newcomer")):
        outputs += desk.fold(vote(weights(), task, agent, "no"))
    office.record(office.clerk(0, 1), outputs, desk.now)
    ledger = office.ledger()
    taught = [each for each in mail.take(ledger.database) if type(each) is Labelled]
    late_votes = {each.outcome.task: [v.agent for v in each.late_votes] for each in taught}
    assert late_votes == {"late": ["judge"], "timely": ["newcomer"]}
    assert (ledger.answer("late").source, ledger.queue.depth().total) == ("model", 0)


def test_events_show_in_order_and_no_verdict_misses_its_outcome_as_writers_race(office):
    desk, lead, reader = Desk(), office.lead(), office.ledger()
    outputs = {f"t{n}": desk.outputs(f"t{n}", DOUBTED) for n in range(60)}

    def record(partition):
        clerk = office.clerk(partition)
        for task in (each for each in outputs if partition_for(each, 2) == partition):
            office.record(clerk, outputs[task], name=f"input/{partition}")

    def judge():
        for task in outputs:
            step(lead, Verdict(task=task, answer="no"))

    numbers, is_done = [0], False
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(record, 0), pool.submit(record, 1), pool.submit(judge)]
        while not is_done:
            is_done = all(each.done() for each in jobs)
            reader.feed.refresh()
            numbers += (each.number for each in reader.feed.after(numbers[-1])[0])
    assert [each.result() for each in jobs] == [None] * 3
    assert numbers == list(range(reader.feed.last + 1))
    assert {reader.answer(task).source for task in outputs} == {"person"}
    step(lead)
    assert lead.learner.fair_labels("default") == len(outputs)


def test_a_clerk_or_a_lead_that_wakes_after_its_successor_writes_nothing(office):
    desk, frozen_lead, frozen_clerk = Desk(), office.lead(), office.clerk(0, 1)
    clerk = office.clerk(0, 1)
    unsent = office.record(clerk, [*desk.outputs("t", DECIDED), *desk.outputs("r", DOUBTED)])
    assert frozen_clerk.left_unsent() == [unsent]
    with pytest.raises(OvertakenError):
        office.record(frozen_clerk, desk.outputs("u", DECIDED))
    frozen_clerk.ledger.close()
    step(frozen_lead, Verdict(task="r", answer="no"))

    lead = office.lead()
    assert saved(lead.learner) == saved(frozen_lead.learner)
    with pytest.raises(DatabaseUnavailableError, match="another replica has become the learner"):
        step(frozen_lead, Verdict(task="t", answer="no"))
    ledger = office.ledger()
    assert (ledger.story("t").verdicts, ledger.story("u")) == ((), None)


@pytest.mark.parametrize(("is_record", "is_saved"), [(False, False), (True, True)])
def test_records_bring_a_save_sooner_as_a_successor_must_repeat_each_part(
    office, monkeypatch, is_record, is_saved
):
    monkeypatch.setattr(lessons, "_MOST_INPUTS", 100)
    lead, desk, engine = office.lead(), Desk(), Engine(invoices.policy(), start=NOW)
    step(lead)
    for task in "abcdefgh":
        outputs = (
            invoices.ask(engine, task, invoices.TRUTH) if is_record else desk.outputs(task, DECIDED)
        )
        office.record(office.clerk(0, 1), [each for each in outputs if isinstance(each, Outcome)])
    step(lead)
    step(lead)
    left = lead.ledger.database.value("SELECT count(*) FROM lessons")
    assert (left < 8) == is_saved


@pytest.mark.parametrize(
    ("owner", "work"), [(Sampler, "observe"), (Learner, "observe"), (Settler, "_ends_unanswered")]
)
async def test_heartbeats_get_their_turn_within_a_long_batch(office, monkeypatch, owner, work):
    """Or the others would end its sessions, and whoever took the batch over would fare alike."""
    await allow_waiting()
    desk, real, done = Desk(), getattr(owner, work), []

    def noted(*arguments):
        done.append("work")
        asyncio.get_running_loop().call_soon(done.append, "heartbeat")
        return real(*arguments)

    monkeypatch.setattr(owner, work, noted)
    monkeypatch.setattr(writer, "_TURN_S", 0)
    lead, clerk = office.lead(), office.clerk(0, 1)
    office.record(clerk, [each for task in "abc" for each in desk.outputs(task, DOUBTED)])
    step(lead)
    office.record(clerk, [], NOW + 8 * DAY_S)
    assert done == ["work", "heartbeat"] * 3


def test_a_copy_has_every_row_and_its_learner_goes_on_where_it_was(office, tmp_path):
    desk = Desk(tmp_path / "ledger", second_opinion=True, prices=dict.fromkeys("abc", 0.125))
    for task in ("a\0\1", "b", "c"):
        desk.escalate(task, metadata={"of": "x"})
        desk.verdict("no", task=task)
    desk.decide("d", audited=True)
    desk.queue.lease_next("reviewer-2", NOW)
    source, target = desk.ledger.database, office.connect()
    for table in copy_ledger(source, target):
        columns = ", ".join(each[1] for each in source.execute(f"PRAGMA table_info({table})"))
        theirs, ours = (set(e.execute(f"SELECT {columns} FROM {table}")) for e in (source, target))
        assert theirs == ours, table
    target.commit()
    lead = office.lead()
    assert saved(lead.learner) == saved(desk.steward.learner)
    office.record(office.clerk(0, 1), desk.outputs("e", DECIDED))
    step(lead, Verdict(task="b", answer="maybe", reviewer="reviewer-1"))
    assert [each.verdict.answer for each in office.ledger().story("b").verdicts] == ["no", "maybe"]
    assert saved(office.lead().learner) == saved(lead.learner)


def test_the_sample_is_fair_and_bounded_and_leaves_the_accounts_exact():
    """Reviews come in runs at the start of each second, as they do when deadlines pass."""
    desk, chance, sampler = Desk(), random.Random(1), Sampler("salt", share=0.05)
    decision, review = (
        desk.outputs(task, each)[-1] for task, each in (("d", DECIDED), ("r", DOUBTED))
    )
    whole, sampled, seen = Learner(), Learner(), []
    for number in range(24_000):
        outcome = replace(
            review if number % 200 < 40 else decision,
            task=f"t{number}",
            closed_at=NOW + number / 200,
            audit=Audit(chosen=chance.random() < 0.02, probability=0.02),
        )
        whole.observe(outcome)
        sampler.observe(outcome)
        if outcome.audit.chosen and chance.random() < 0.5:
            truth = "no" if chance.random() < 0.04 else "yes"
            whole.label(outcome, truth, in_bound=True, now=outcome.closed_at)
            sampler.teach(Labelled(outcome, truth, [], outcome.closed_at))
    for letter in sampler.take():
        match letter:
            case Observed(outcome):
                seen.append(outcome)
                sampled.observe(outcome)
            case Passed(unseen):
                sampled.pass_over(*unseen)
            case Labelled(outcome, truth, _, now):
                sampled.label(outcome, truth, in_bound=True, now=now)

    assert 600 < len(seen) < 1000
    assert sum(type(each) is type(review) for each in seen) / len(seen) == pytest.approx(
        0.2, abs=0.04
    )
    assert sum(each.audit.chosen for each in seen) / len(seen) < 0.04
    one, other = (each._domains["default"] for each in (whole, sampled))
    assert one.steering.accounts == other.steering.accounts != {}
    assert (one.stream, one.traffic) == (other.stream, other.traffic)
    assert one.steering.unanswered == pytest.approx(other.steering.unanswered)
    for cohorts in (one.casebook.cohorts, other.casebook.cohorts):
        assert (sum(c.reviews for c in cohorts), sum(c.decisions for c in cohorts)) == (
            4800,
            19_200,
        )
