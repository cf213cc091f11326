import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.builders import NOW, vote, weights
from tests.support.folding import Log
from votary.consensus import fusion
from votary.consensus.fold import Fold
from votary.consensus.partitioning import partition_for
from votary.errors import VotaryError
from votary.messages import AuditRequest, Claim, Decision, Limits, Reject, Review, Task, encode
from votary.messages.codec import MAX_RECORD_BYTES
from votary.messages.control import Rules, Tick

VERSION = weights(remember_s=600)


def cast(agent, answer="x", task="t", **fields):
    return vote(VERSION, task, agent, answer, **fields)


def causes(outputs):
    return [output.cause for output in outputs if isinstance(output, Reject)]


def outcomes(outputs):
    return [output for output in outputs if isinstance(output, Decision | Review)]


def test_a_first_vote_opens_a_case_and_the_panels_last_closes_it():
    log = Log(VERSION)
    assert log.send(cast("a"), cast("b")) == []
    [outcome] = log.send(cast("c"))
    assert (outcome.answer, log.fold.open_cases) == ("x", 0)


def test_agents_get_the_task_with_the_policy_filled_in():
    log = Log(weights(options=("x", "y"), trial=("new",)))
    [task] = log.send(Task(task="t", panel=("a", "new")))
    assert (task.options, task.panel, task.trial) == (("x", "y"), ("a",), ("new",))
    assert (task.deadline_s, task.asked_at) == (30, NOW)


def test_a_task_that_follows_its_votes_brings_its_own_panel():
    log = Log(VERSION, cast("a"))
    [outcome] = outcomes(log.send(Task(task="t", question="Why?", panel=("a",))))
    assert (outcome.question, outcome.missing) == ("Why?", ())


def test_repeats_are_harmless_and_a_changed_vote_is_rejected():
    log = Log(VERSION, Task(task="t", question="Why?"), cast("a"))
    assert log.send(cast("a"), cast("a", "X"), Task(task="t", question="Why?")) == []
    assert causes(log.send(cast("a", "y"), Task(task="t", question="Who?"))) == ["conflicting"] * 2
    [outcome] = log.send(cast("b"), cast("c"))
    assert [each.answer for each in outcome.votes] == ["x", "x", "x"]


def test_a_late_vote_is_rejected_whole_so_that_it_can_still_be_scored():
    log = Log(VERSION, cast("a"), cast("b"), cast("c"))
    [late] = log.send(cast("new"))
    assert (late.cause, late.task, late.agent, late.vote) == ("late", "t", "new", cast("new"))


def test_a_deadline_fires_once_before_the_record_that_reveals_it():
    log = Log(VERSION, cast("a"))
    assert log.fold.next_deadline == NOW + 30
    assert log.send(Tick(), at=NOW + 29.9) == []
    review, late = log.send(cast("b"), at=NOW + 30)
    assert (review.missing, late.cause) == (("b", "c"), "late")
    assert (log.send(Tick(), at=NOW + 60), log.fold.next_deadline) == ([], None)


def test_a_deadline_does_not_run_until_agents_can_see_the_task():
    log = Log(VERSION)
    log.send(Task(task="t"), offset=7)
    assert log.send(Tick(published=7), at=NOW + 100) == []
    assert (log.fold.next_deadline, log.fold.oldest_unstarted) == (None, 7)
    log.send(Tick(published=8), at=NOW + 200)
    assert (log.fold.next_deadline, log.fold.oldest_unstarted) == (NOW + 230, None)


def test_a_vote_that_echoes_asked_at_never_reopens_a_forgotten_task():
    log = Log(VERSION, cast("a"), cast("b"), cast("c"))
    assert causes(log.send(cast("a"), at=NOW + 599)) == ["late"]
    assert causes(log.send(cast("a", asked_at=NOW), at=NOW + 700)) == ["late"]
    assert len(log.fold.closed) == 0
    log.send(Task(task="t"), at=NOW + 700)
    assert causes(log.send(cast("a", asked_at=NOW), at=NOW + 701)) == ["late"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_longer_memory_does_not_let_a_forgotten_task_reopen(restarts):
    log = Log(VERSION, cast("a"), cast("b"), cast("c"))
    log.send(weights(version=2, remember_s=6000), at=NOW + 100)
    log.send(weights(version=3, remember_s=60_000), at=NOW + 800)
    if restarts:
        snapshot, log = log.fold.snapshot(), Log()
        log.fold.restore(snapshot)
    assert causes(log.send(cast("a", asked_at=NOW), at=NOW + 900)) == ["late"]
    assert log.send(cast("a", task="u", asked_at=NOW + 900), at=NOW + 30_000) == []


def test_a_vote_for_an_ids_earlier_task_is_late_even_if_that_was_asked_at_time_zero():
    log = Log(VERSION, Task(task="t"))
    assert causes(log.send(cast("a", asked_at=0.0))) == ["late"]


def test_outsiders_cannot_crowd_out_a_verifier():
    log = Log(weights(verifiers=("check",)), Rules(version=1, limits=Limits(votes_per_task=1)))
    assert log.send(cast("stranger"), cast("check", "y")) == []
    [outcome] = log.send(cast("a"), cast("b"), cast("c"))
    assert outcome.answer == "y"


def test_a_case_is_judged_by_the_newest_weights_at_its_close():
    log = Log(VERSION, cast("a"), cast("b"), weights(version=3, threshold=None), weights(version=2))
    [outcome] = log.send(cast("c"))
    assert (outcome.weights_version, outcome.reasons) == (3, ("not_certified",))


def test_audits_are_a_share_of_all_tasks_and_show_only_the_question():
    version = weights(("a",), audit_rate=0.2)
    outputs = Log(version).send(*(vote(version, f"t{n}", "a", "x") for n in range(2000)))
    requests = [each for each in outputs if isinstance(each, AuditRequest)]
    assert {each.task for each in requests} == {o.task for o in outcomes(outputs) if o.audit.chosen}
    assert 340 < len(requests) < 460
    assert not {"votes", "answer", "best_guess"} & json.loads(encode(requests[0])).keys()


@pytest.mark.parametrize("confidence", ["NaN", "-0.1", "1.01", "Infinity", '"high"'])
def test_a_bad_confidence_is_rejected_by_name(confidence):
    log = Log(VERSION)
    [refused] = log.send(encode(cast("a")).replace(b"0.95", confidence.encode()))
    assert (refused.cause, refused.task, refused.agent) == ("malformed", "t", "a")
    assert log.fold.open_cases == 0


@pytest.mark.parametrize(
    ("record", "cause", "detail"),
    [
        (b"", "malformed", "truncated"),
        (b"\xff\xfe", "malformed", "malformed"),
        (b'{"type": "vote", "task": "\xff"}', "malformed", "UTF-8"),
        (b'{"type": "vote", "task": "\\ud800"}', "malformed", ""),
        (b'{"type": "vote", "task": "t", "agent": "a", "model": "a"}', "malformed", "`answer`"),
        (b'{"type": "verdict"}', "malformed", "accepted here: task, vote"),
        (b'{"type": "tick", "v": 2}', "malformed", "format version 1"),
        (b'{"type": "tick", "x": ' + b"[" * 5000 + b"]" * 5000 + b"}", "too_large", "nested"),
        (b" " * 1_000_000, "too_large", "900,000"),
        (cast("a", rationale="\x01" * 60_000), "too_large", "256,000"),
        (Task(task="t", options=("Yes", "yes")), "malformed", "twice"),
        (Task(task="t", options=("a", "b"), kind="text"), "malformed", "options"),
        (Task(task="t", kind="choice"), "malformed", "needs options"),
        (Task(task="t", deadline_s=10**8), "over_limit", "deadline"),
    ],
    ids=lambda value: "" if not isinstance(value, str) else value,
)
def test_a_bad_record_is_rejected_with_its_cause_and_the_fold_goes_on(record, cause, detail):
    log = Log(VERSION)
    [refused] = log.send(record)
    assert (refused.cause, log.fold.open_cases) == (cause, 0)
    assert detail in refused.detail
    assert len(encode(refused)) < 20_000
    assert isinstance(log.send(cast("a"), cast("b"), cast("c"))[0], Decision)


def test_unknown_fields_are_ignored():
    value = encode(cast("a"))[:-1] + b', "mood": {"sunny": ["' + b"[" * 600 + b'"]}}'
    log = Log(VERSION)
    assert (log.send(value), log.fold.open_cases) == ([], 1)


def test_a_vote_in_another_domain_or_partition_is_rejected():
    log = Log(VERSION, cast("a"))
    assert causes(log.send(replace(cast("b"), domain="other"))) == ["wrong_domain"]
    elsewhere = Log(VERSION, partition=1 - partition_for("t", 2), partitions=2)
    assert causes(elsewhere.send(cast("a"), Task(task="t"))) == ["wrong_partition"] * 2


def test_limits_arrive_in_the_log_and_never_shut_out_the_panel():
    log = Log(VERSION, Rules(version=1, limits=Limits(open_cases=1, votes_per_task=2)))
    log.send(cast("stranger-1"), cast("stranger-2"))
    assert causes(log.send(cast("stranger-3"), cast("a", task="u"))) == ["over_limit"] * 2
    assert isinstance(log.send(cast("a"), cast("b"), cast("c"))[0], Decision)


@pytest.mark.parametrize(
    "bulk",
    [
        lambda agent: {"rationale": "\x01" * 9000},
        lambda agent: {
            "claims": tuple(Claim(id=f"{agent}{n}" + "\x01" * 240, text="t") for n in range(9))
        },
    ],
)
def test_an_outcome_always_fits_one_record(bulk):
    version = weights(panel=())
    agents = [f"agent-{n}" for n in range(300)]
    log = Log(version, Task(task="t", question="\x01" * 40_000))
    refused = causes(log.send(*(vote(version, "t", a, "x", **bulk(a)) for a in agents)))
    [outcome] = log.send(Tick(), at=NOW + 30)
    assert set(refused) == {"over_limit"}
    assert len(outcome.votes) + len(refused) == len(agents)
    assert 500_000 < len(encode(outcome)) < MAX_RECORD_BYTES


def test_a_failure_while_judging_still_gives_one_outcome(monkeypatch):
    working = fusion.Fusion.tally
    monkeypatch.setattr(
        fusion.Fusion,
        "tally",
        lambda self, ballots, *rest: 1 / 0 if ballots else working(self, ballots, *rest),
    )
    outputs = Log(VERSION).send(cast("a"), cast("b"), cast("c"))
    assert causes(outputs) == ["internal_error"]
    assert [type(each) for each in outcomes(outputs)] == [Review]


def test_a_newer_snapshot_is_refused_by_name():
    with pytest.raises(VotaryError, match="format version 99"):
        Fold().restore(b'{"v": 99}')


TASK_IDS = st.sampled_from("tuvw")
RECORDS = st.one_of(
    st.builds(cast, st.sampled_from("abcd"), st.sampled_from(["x", "y", 7, None]), TASK_IDS),
    st.builds(Task, task=TASK_IDS, deadline_s=st.sampled_from([None, 5.0])),
    st.builds(Tick, published=st.integers(0, 40)),
    st.builds(weights, version=st.integers(1, 4), remember_s=st.sampled_from([30, 600])),
).map(encode) | st.binary(max_size=8)
LOGS = st.lists(st.tuples(RECORDS, st.sampled_from([0, 0, 0, 4, 40])), max_size=60)


def play(fold, log, start=0):
    at, outputs = NOW, []
    for offset, (value, pause_s) in enumerate(log):
        at += pause_s
        if offset >= start:
            outputs += fold.feed(value, at, offset)
    return outputs


@given(LOGS, st.integers(0, 60), st.integers(0, 60))
def test_a_fold_restored_from_any_snapshot_goes_on_exactly_as_the_original(log, first, second):
    early, cut = sorted([first, second])
    original, restored = Fold(is_stored=True), Fold()
    play(original, log[:early])
    stored = original.closed.take_new()
    play(original, log[:cut], early)
    restored.restore(original.snapshot())
    for expiry, ids in stored + original.closed.take_new():
        restored.closed.load(expiry, ids)
    assert encode(play(restored, log, cut)) == encode(play(original, log, cut))


@given(LOGS)
def test_each_task_has_one_outcome_with_an_answer_that_somebody_gave(log):
    fold = Fold()
    fold.feed(encode(weights(version=9)), NOW)
    outputs = play(fold, [*log, (encode(Tick(published=99)), 0), (encode(Tick()), 100)])
    named = {json.loads(value).get("task") for value, _ in log if value.startswith(b'{"type"')}
    assert Counter(each.task for each in outcomes(outputs)) == Counter(named - {None})
    assert "internal_error" not in causes(outputs)
    for decision in (each for each in outputs if isinstance(each, Decision)):
        assert decision.answer in [each.answer for each in decision.votes if each.weight]
