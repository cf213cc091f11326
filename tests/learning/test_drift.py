import dataclasses

import pytest
from msgspec.structs import replace

from benchmarks.drift import spoiled
from benchmarks.loop import Loop
from benchmarks.real_votes import read_set
from benchmarks.synthetic import Model, Panel
from tests.support.learning import TRIO, crowd, curves, influence, take, taught, threshold
from votary.messages import Policy, Review


def changed(name, **fields):
    models = [dataclasses.replace(m, **fields) if m.name == name else m for m in TRIO.models]
    return Panel(models)


def run_to_alarm(loop, cases):
    for count, case in enumerate(cases, start=1):
        loop.run([case])
        if loop.requests:
            return count
    return None


@pytest.mark.parametrize(
    ("after", "within", "detail"),
    [
        (spoiled(TRIO, 1 / 3, {"best"}), 250, "disagrees"),
        (changed("best", bravado=-1.5), 100, "lower confidences"),
        (changed("best", bravado=4), 100, "higher confidences"),
        (changed("best", refusal_rate=0.3), 150, "refuses"),
    ],
)
def test_a_changed_model_is_named_without_a_single_label(after, within, detail):
    loop = taught(take(TRIO, 1000), audit_rate=0.0)
    loop.review_share = 0.0
    assert run_to_alarm(loop, take(after, within, 1))
    [(_, request)] = loop.requests
    assert (request.model, request.reason, loop.labels) == ("best", "drifted", 0)
    assert detail in request.detail


def test_labels_expose_a_lone_model_whose_confidence_has_not_changed():
    alone = Panel([Model("only", 0.85)])
    loop = taught(take(alone, 500), max_error=0.001)
    assert run_to_alarm(loop, take(spoiled(alone, 0.4, {"only"}), 150, 1))
    assert "wrong more often than its curve" in loop.requests[0][1].detail


def test_audits_expose_all_models_going_wrong_together(monkeypatch):
    monkeypatch.setattr("votary.learning.drift.monitor.ANSWER_LIMIT", 1e9)
    loop = taught(take(TRIO, 1000), audit_rate=0.5)
    loop.review_share = 0.0
    assert run_to_alarm(loop, take(dataclasses.replace(TRIO, fooled=0.12), 800, 1))
    assert {request.model for _, request in loop.requests} == {"best", "good", "fair"}
    assert "audited decisions" in loop.requests[0][1].detail


def test_after_an_alarm_only_later_labels_certify_and_the_model_regains_its_weight():
    loop, cautious = taught(take(TRIO, 1000)), changed("best", bravado=-1.5)
    [early] = take(TRIO, 1, 9)
    early_outcome = loop.judge(early)
    loop.learner.observe(early_outcome)
    run_to_alarm(loop, take(cautious, 100, 1))
    assert loop.weights.suspended
    assert curves(loop)["best"].drifted
    loop.learner.label(early_outcome, early.truth, in_bound=True, now=loop.now)

    waiting = loop.run(take(cautious, 60, 2)).outcomes
    assert all(isinstance(each, Review) and "drifted" in each.reasons for each in waiting)
    assert loop.weights.labels == curves(loop)["best"].labels == 60
    assert not curves(loop)["best"].drifted

    assert loop.run(take(cautious, 500, 3)).automated > 0.4
    assert influence(loop, "best") > influence(loop, "fair")
    assert len(loop.requests) == 1


def test_one_bad_worker_does_not_stop_a_crowd():
    cases = crowd(7500)
    loop = taught(cases[:2500], max_error=0.15, audit_rate=1.0)
    flip = {"option-0": "option-1", "option-1": "option-0"}
    sabotaged = [
        replace(
            case,
            votes=tuple(
                replace(v, answer=flip[v.answer]) if v.model == "w34" else v for v in case.votes
            ),
        )
        for case in cases[2500:]
    ]
    assert run_to_alarm(loop, sabotaged)
    assert [request.model for _, request in loop.requests] == ["w34"]
    assert curves(loop)["w34"].drifted
    assert threshold(loop) is not None


def test_an_outage_is_not_drift():
    loop = taught(take(TRIO, 600))
    for case in take(TRIO, 200, 1):
        outcome = loop.judge(case)
        down = {"answer": None, "status": "abstained", "reason": "timeout"}
        votes = tuple(replace(v, **down) if v.model == "best" else v for v in outcome.votes)
        loop.learner.observe(replace(outcome, votes=votes))
        loop.step()
    assert not loop.requests


def test_the_real_change_in_gpt_4_is_flagged_within_250_tasks(real_votes):
    loop = Loop(Policy())
    cases = read_set(real_votes / "drift-prime")
    assert loop.run(cases[:1000]).error <= 0.05
    assert not loop.requests
    loop.run(cases[1000:1250])
    assert "gpt-4" in {request.model for _, request in loop.requests}
