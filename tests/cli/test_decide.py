import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.vote_files import history
from votary.offline import deciding as batch

DIGITS = Path(__file__).parents[2] / "examples" / "digits"
EXAMPLE = {"votes": DIGITS / "votes.csv", "truth": DIGITS / "truth.csv"}
PAST = history({"a": 0.9, "b": 0.85, "c": 0.8})


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def agreeing(task, answer="cat"):
    return [(task, agent, agent, answer, 0.9) for agent in "abc"]


def test_the_example_has_decisions_within_the_target_and_reviews(file_commands):
    run = file_commands.run("decide", **EXAMPLE)
    truth = {row["task"]: row["answer"] for row in read_csv(DIGITS / "all-truth.csv")}
    decided = {task: o["answer"] for task, o in run.outcomes.items() if o["type"] == "decision"}

    assert list(run.outcomes) == list(truth)[500:]
    assert 400 < len(decided) < 650
    assert sum(answer != truth[task] for task, answer in decided.items()) <= 0.05 * len(decided)
    assert f"Decided {len(decided)} of 700 tasks" in run.stdout
    assert f"Why {700 - len(decided)} tasks went to review" in run.stdout
    # The tree always states 100%, and says little that the others do not.
    _, answers, accuracy, stated, overconfidence, weight = run.row("tree")
    assert (answers, stated) == ("500", "100.0%")
    assert float(overconfidence) == pytest.approx(100 - float(accuracy.strip("%")))
    assert float(weight) < float(run.row("logistic")[-1])


def test_a_looser_target_decides_more(file_commands):
    def decided(target):
        outcomes = file_commands.run("decide", "--max-error", target, **EXAMPLE).outcomes
        return {task for task, outcome in outcomes.items() if outcome["type"] == "decision"}

    assert decided(0.03) < decided(0.1)


def test_another_process_writes_the_same_bytes_even_down_a_pipe(file_commands):
    file_commands.run("decide", "--report", "first.html", **EXAMPLE)
    command = [sys.executable, "-m", "votary", "decide", EXAMPLE["votes"], "--truth"]
    command += [EXAMPLE["truth"], "--out", "/dev/stdout", "--report", "second.html"]
    environment = os.environ | {"PYTHONHASHSEED": "7", "LC_ALL": "C", "PYTHONUTF8": "0"}
    second = subprocess.run(command, capture_output=True, check=True, env=environment)

    assert second.stdout == Path("out.jsonl").read_bytes()
    assert Path("second.html").read_bytes() == Path("first.html").read_bytes()
    assert b"Decided" in second.stderr


def test_starting_a_new_fold_in_a_long_file_changes_nothing(file_commands, monkeypatch):
    new = [row for task in range(7) for row in agreeing(task)]
    whole = file_commands.decide(PAST, new).outcomes
    monkeypatch.setattr(batch, "_TASKS_PER_FOLD", 2)
    assert file_commands.decide(PAST, new).outcomes == whole


def test_each_domain_learns_from_its_own_history(file_commands):
    rows, truth = PAST
    file_commands.write([], truth)
    rows = [(*row, "pets") for row in rows + agreeing("pet")]
    rows += [(*row, "mail") for row in agreeing("letter")]
    lines = ["task,agent,model,answer,confidence,domain", *(",".join(map(str, r)) for r in rows)]
    Path("votes.csv").write_text("\n".join(lines))

    outcomes = file_commands.run("decide").outcomes
    assert [(o["domain"], o["type"]) for o in outcomes.values()] == [
        ("pets", "decision"),
        ("mail", "review"),
    ]
    assert list(file_commands.run("decide", "--domain", "pets").outcomes) == ["pet"]


def test_users_text_stays_text_in_the_terminal_the_page_and_the_spreadsheet(file_commands):
    name = "[bold]<script>\x1b[2J"
    rows, truth = PAST
    rows = [(t, a, name if m == "a" else m, x, c) for t, a, m, x, c in rows + agreeing("=1", "@x")]
    file_commands.write(rows, truth)
    run = file_commands.run("decide", "--report", "report.html", out="out.CSV")

    assert "[bold]<script>\\x1b[2J" in run.stdout
    assert "&lt;script&gt;" in Path("report.html").read_text(encoding="utf-8")
    assert b"<script" not in Path("report.html").read_bytes()
    (row,) = read_csv("out.CSV")
    assert (row["task"], row["answer"] or row["best_guess"]) == ("'=1", "'@x")


def test_a_review_has_no_answer_in_a_spreadsheet(file_commands):
    file_commands.run("decide", out="out.csv", **EXAMPLE)
    filled = {(r["type"], bool(r["answer"]), bool(r["best_guess"])) for r in read_csv("out.csv")}
    assert filled == {("decision", True, False), ("review", False, True)}


@pytest.mark.parametrize("flags", [("--out", "votes.csv"), ("--report", "./truth.csv")])
def test_an_output_never_overwrites_an_input(file_commands, flags):
    file_commands.write(*PAST)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run = file_commands.run("decide", *flags)

    assert (run.exit_code, "it is also an input" in run.stderr) == (2, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_tasks_unlike_the_labelled_ones_get_a_warning_that_names_the_model(file_commands):
    def summary(accuracy_of_a):
        rows, _ = history({"a": accuracy_of_a, "b": 0.85, "c": 0.8}, 300, seed=1)
        return file_commands.decide(PAST, [(f"{task}-later", *rest) for task, *rest in rows])

    assert "Warning" not in summary(0.9).stdout
    assert summary(0.4).row("a")[:5] == ["a", "agrees", "with", "the", "others"]


@pytest.mark.parametrize(
    ("setting", "causes"),
    [
        ('panel = ["A", "B"]', ["3 votes had no say", "not on the panel", "missing: A, B"]),
        ('options = ["x", "y"]', ["such as 'cat' from a", "not one of the options"]),
    ],
)
def test_a_policy_that_does_not_fit_the_votes_is_explained(file_commands, setting, causes):
    Path("policy.toml").write_text(f"[domains.pets]\n{setting}\n")
    run = file_commands.decide(PAST, agreeing("new"), "--policy", "policy.toml")
    assert "no_quorum" in run.outcomes["new"]["reasons"]
    assert [cause for cause in causes if cause not in " ".join(run.stdout.split())] == []


def test_a_file_that_is_all_history_points_to_evaluate(file_commands):
    run = file_commands.decide(PAST, [], "--report", "report.html")
    assert run.outcomes == {}
    assert "votary evaluate" in run.stdout


@pytest.mark.parametrize("name", ["gsm8k", "lsat-verbal", "drift-prime"])
def test_real_votes_get_one_outcome_for_each_task_without_a_truth(file_commands, real_votes, name):
    lines = (real_votes / name / "truth.csv").read_text().splitlines()
    Path("truth.csv").write_text("\n".join(lines[:151]))
    run = file_commands.run("decide", votes=real_votes / name / "votes.csv")
    assert list(run.outcomes) == [line.split(",")[0] for line in lines[151:]]
    assert "left out" not in run.stderr


@pytest.mark.parametrize("command", ["decide", "evaluate"])
def test_an_export_with_its_flags_gives_the_outcomes_of_a_plain_file(file_commands, command):
    rows, truth = history({"a": 0.9, "b": 0.85, "c": 0.8}, 260)
    rows = [(t, a, m, "" if n % 9 == 0 else x, c) for n, (t, a, m, x, c) in enumerate(rows)]
    file_commands.write(rows, dict(list(truth.items())[:200]))
    plain = file_commands.run(command)
    lines = [f"{t};{a};{f'({x})' if x else '-9'};{c}" for t, a, _, x, c in rows]
    Path("votes.csv").write_text("\n".join(["Unit;Who;Pick;conf", *lines]))
    run = file_commands.run(
        command, "--columns", "task=Unit,agent=Who,answer=Pick", "--missing", "-9"
    )
    assert run.outcomes == plain.outcomes != {}
    assert "'(cat)' as 'cat'" in run.stderr
