"""What the summaries of `decide` and `evaluate` say about single answers, and about the file."""

from collections import Counter
from pathlib import Path

import pytest

from tests.support.vote_files import history

PANEL = {"a": 0.8, "b": 0.75}
LIMIT = '[domains.default.answers."Fraud"]\nmax_missed = 0.1\n'


def rare(tasks):
    """One truth in twenty-five is fraud."""
    rows, truth = history({"a": 0.55, "b": 0.5}, 2 * tasks, ("fine", "fraud"))
    frauds = [task for task, answer in truth.items() if answer == "fraud"]
    dropped = set(frauds) - set(frauds[::24])
    kept = {task: answer for task, answer in truth.items() if task not in dropped}
    return [row for row in rows if row[0] in kept], kept


def test_a_backtest_counts_each_answers_misses_and_warns_of_one_that_is_mostly_missed(
    file_commands,
):
    rows, truth = rare(900)
    file_commands.write(rows, truth)
    run = file_commands.run("evaluate", "--history", 500, "--max-error", 0.1)
    cells = Counter((truth[task], each.get("answer")) for task, each in run.outcomes.items())
    frauds = sum(count for (answer, _), count in cells.items() if answer == "fraud")
    assert "Warning: 'fraud' is mostly missed" in run.stdout
    assert run.row("fraud")[1:3] == [str(frauds), f"{cells['fraud', 'fine'] / frauds:.1%}"]
    confusion = [
        words for words in map(str.split, run.stdout.splitlines()) if words[:1] == ["fine"]
    ]
    assert confusion[1][1:] == [str(cells["fine", each]) for each in ("fraud", "fine", None)]
    assert "The budget for the 10% error target is" in run.stdout


def test_decide_warns_from_the_history_and_says_how_many_labels_a_limit_takes(file_commands):
    rows, truth = rare(400)
    known = dict(list(truth.items())[:300])
    file_commands.write(rows, known)
    assert "'fraud' is mostly missed" in file_commands.run("decide", "--max-error", 0.1).stdout

    Path("policy.toml").write_text(LIMIT)
    run = file_commands.run("decide", "--max-error", 0.1, "--policy", "policy.toml")
    examples = list(known.values()).count("fraud")
    assert f"about {22 - examples} more labels whose truth is 'fraud'" in run.stdout
    assert f"Label about {-(-(22 - examples) * 300 // examples):,} more tasks" in run.stdout
    assert "mostly missed" not in run.stdout


def test_a_limit_for_an_answer_that_never_occurs_gets_a_warning(file_commands):
    file_commands.write(*rare(100))
    Path("policy.toml").write_text(LIMIT.replace("Fraud", "fruad"))
    run = file_commands.run("evaluate", "--policy", "policy.toml")
    assert "limits for 'fruad', which is never a truth" in " ".join(run.stdout.split())


def test_a_slip_in_an_answers_limits_is_named(file_commands):
    file_commands.write(*rare(50))
    Path("policy.toml").write_text(LIMIT.replace("max_missed", "max_miss"))
    run = file_commands.run("decide", "--policy", "policy.toml")
    assert run.exit_code == 2
    assert "'Fraud': unknown setting 'max_miss'; did you mean `max_missed`?" in run.stderr


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_backtest_that_fails_on_a_sorted_file_blames_the_order(file_commands, is_sorted):
    rows, truth = history(PANEL, 500, ("no", "yes"))
    if is_sorted:
        rows.sort(key=lambda row: truth[row[0]])
    file_commands.write(rows, truth)
    run = file_commands.run("evaluate", "--history", 200, "--max-error", 0.1)
    assert ("it is sorted by answer" in run.stdout) == is_sorted


@pytest.mark.parametrize("command", ["decide", "evaluate"])
def test_open_answers_that_never_agree_are_not_blamed_on_a_lack_of_labels(file_commands, command):
    rows = [(f"t{n}", model, model, f"{model} says {n}", 0.9) for n in range(90) for model in "abc"]
    file_commands.write(rows, {f"t{n}": f"is {n}" if n % 9 else f"a says {n}" for n in range(80)})
    run = file_commands.run(command)
    assert "The models hardly ever agree" in run.stdout
    assert "It takes about" not in run.stdout
    assert "Label about" not in run.stdout
