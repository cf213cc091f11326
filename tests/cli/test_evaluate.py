import re
from pathlib import Path

import pytest

from tests.support.vote_files import history

PANEL = {"a": 0.85, "b": 0.8, "c": 0.7}
ROWS, TRUTH = history(PANEL, 450)


@pytest.fixture
def evaluate(file_commands):
    def evaluate(*flags, rows=ROWS, truth=TRUTH, history=200):
        file_commands.write(rows, truth)
        return file_commands.run("evaluate", "--history", history, *flags)

    return evaluate


def decisions(run):
    return {task: o for task, o in run.outcomes.items() if o["type"] == "decision"}


def test_the_summary_agrees_with_the_outcomes(evaluate):
    run = evaluate("--tasks-per-day", 1000, "--reviews-per-day", 100_000, "--report", "r.html")
    decided = decisions(run)
    wrong = sum(outcome["answer"] != TRUTH[task] for task, outcome in decided.items())
    asked = 250 - sum(not outcome["audit"]["chosen"] for outcome in decided.values())
    judged = ROWS[600:]

    assert list(run.outcomes) == list(TRUTH)[200:]
    assert 100 < len(decided) < 250
    assert run.row("Votary")[1:3] == [f"{len(decided) / 250:.1%}", f"{wrong / len(decided):.1%}"]
    right = sum(answer == TRUTH[task] for task, agent, _, answer, _ in judged if agent == "a")
    assert run.row("Best")[3] == "(a)"
    assert run.row("Best")[-1] == f"{right / 250:.1%}"
    assert "Your people can keep up" in run.stdout
    assert f"they get about {4 * asked:,} a day" in run.stdout
    assert Path("r.html").read_text(encoding="utf-8").count("<figure") >= 5 + len(PANEL) + 1


def test_a_truth_that_nobody_asked_for_has_no_effect(evaluate):
    first = evaluate()
    hidden = {task for task, o in decisions(first).items() if not o["audit"]["chosen"]}
    second = evaluate(truth=TRUTH | dict.fromkeys(hidden, "owl"))

    assert second.outcomes == first.outcomes
    assert "OVER the target" in second.stdout


def test_it_names_the_strictest_target_that_people_can_afford(evaluate):
    run = evaluate("--tasks-per-day", 1000, "--reviews-per-day", 220, "--max-error", 0.02)
    loads = {
        target: int(run.row(target)[-1].replace(",", ""))
        for target in ("1%", "2%", "5%", "10%", "15%", "20%")
    }
    affordable = next(target for target, load in loads.items() if load <= 220)

    assert "Your people cannot keep up" in run.stdout
    assert f"they can afford is {affordable}" in run.stdout
    alone = decisions(evaluate("--tasks-per-day", 1000, "--max-error", 0.1))
    assert run.row("10%")[1] == f"{len(alone) / 250:.1%}"


def test_an_estimate_for_another_target_is_close_to_running_it(evaluate):
    estimate = float(evaluate().row("10%")[1].strip("%")) / 100
    assert len(decisions(evaluate("--max-error", 0.1))) / 250 == pytest.approx(estimate, abs=0.08)


def test_with_no_history_it_starts_in_review_and_learns(evaluate):
    kinds = [outcome["type"] for outcome in evaluate(history=0).outcomes.values()]
    assert set(kinds[:45]) == {"review"}
    assert kinds[-100:].count("decision") > 30


def test_a_model_that_breaks_is_named_with_the_task(evaluate):
    later, later_truth = history(PANEL | {"a": 0.2}, 250, seed=1)
    rows = ROWS + [(f"{task}-later", *rest) for task, *rest in later]
    truth = TRUTH | {f"{task}-later": answer for task, answer in later_truth.items()}
    run = evaluate("--audit-rate", 0.3, rows=rows, truth=truth, history=400)

    assert 450 < int(re.search(r"Drift.*?\n +a +(\d+)", run.stdout, re.DOTALL)[1]) <= 700
    assert {outcome["audit"]["probability"] for outcome in run.outcomes.values()} == {0.3}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--history", 450), "leaves nothing to judge"),
        (("--audit-rate", 10), "from 0 to 1"),
        (("--reviews-per-day", 10), "needs --tasks-per-day"),
    ],
)
def test_flags_that_make_no_sense_are_refused(evaluate, flags, message):
    run = evaluate(*flags)
    assert (run.exit_code, message in run.stderr) == (2, True)


def test_second_opinions_count_toward_the_workload(evaluate):
    Path("policy.toml").write_text("[domains.default]\nsecond_opinion = true")
    run = evaluate("--policy", "policy.toml", "--tasks-per-day", 250)
    checks = sum(
        1 + (outcome.get("answer", outcome.get("best_guess")) != TRUTH[task])
        for task, outcome in run.outcomes.items()
        if outcome["type"] == "review" or outcome["audit"]["chosen"]
    )
    assert run.row("5%")[-1] == str(checks)
