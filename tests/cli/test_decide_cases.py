"""Inputs that broke similar tools, each through `votary decide`."""

import json
import re
from pathlib import Path

import pytest

from tests.support.vote_files import history
from votary.messages.answers import normalise

THREE = history({"a": 0.9, "b": 0.85, "c": 0.8})


def votes(task, **answers):
    return [(task, agent, agent, answer, 0.9) for agent, answer in answers.items()]


def test_two_equal_agents_that_disagree_are_a_tie_in_either_order(file_commands):
    rows, truth = history({"a": 0.9, "b": 0.9})
    other = {"a": "b", "b": "a"}
    mirrored = [(f"{t}m", other[agent], other[agent], x, c) for t, agent, _, x, c in rows]
    past = rows + mirrored, truth | {f"{task}m": answer for task, answer in truth.items()}
    run = file_commands.decide(past, votes("1", a="owl", b="elk") + votes("2", b="elk", a="owl"))

    assert all("tie" in outcome["reasons"] for outcome in run.outcomes.values())
    assert run.outcomes["1"]["best_guess"] == run.outcomes["2"]["best_guess"]


def test_an_impossible_confidence_is_rejected_by_name_and_the_other_votes_count(file_commands):
    new = [
        row
        for bad in ("NaN", "-0.2", "1.5")
        for row in [*votes(bad, a="cat", b="cat"), (bad, "c", "c", "dog", bad)]
    ]
    run = file_commands.decide(THREE, new)

    for line, task in ((604, "NaN"), (607, "-0.2"), (610, "1.5")):
        assert f"votes.csv, line {line}: left out: vote of 'c' on task '{task}'" in run.stderr
        assert run.outcomes[task]["answer"] == "cat"
        assert run.outcomes[task]["missing"] == ["c"]
    assert "Left out as invalid: 3" in run.stdout


def test_a_missing_answer_is_an_abstention_and_no_error(file_commands):
    rows, truth = history({"a": 1.0, "b": 0.8, "c": 0.8})
    rows = [
        (t, a, m, "", "") if i % 6 == 0 else (t, a, m, x, c)
        for i, (t, a, m, x, c) in enumerate(rows)
    ]
    run = file_commands.decide((rows, truth), votes("new", a="", b="cat", c="cat"))

    assert run.statuses("new")["a"] == "abstained"
    assert run.row("a")[1:4] == ["100", "100", "100.0%"]


def test_a_single_agent_decides_only_if_the_quorum_allows(file_commands):
    past, new = history({"a": 0.99}), votes("new", a="cat")
    assert file_commands.decide(past, new).outcomes["new"]["answer"] == "cat"

    Path("policy.toml").write_text("[domains.default]\nquorum = 2\n")
    run = file_commands.decide(past, new, "--policy", "policy.toml")
    assert run.outcomes["new"]["reasons"] == ["no_quorum"]
    assert run.row("no_quorum")[1] == "1"


def test_five_copies_of_a_wrong_model_count_once(file_commands):
    copies = [("new", f"c{copy}", "c", "dog", 0.99) for copy in range(5)]
    once = [*votes("once", a="cat", b="cat"), ("once", "c", "c", "dog", 0.99)]
    outcomes = file_commands.decide(THREE, votes("new", a="cat", b="cat") + copies + once).outcomes

    assert outcomes["new"].get("answer", outcomes["new"].get("best_guess")) == "cat"
    assert outcomes["new"]["confidence"] == pytest.approx(outcomes["once"]["confidence"])


def test_a_repeat_counts_once_and_a_changed_vote_is_rejected(file_commands):
    new = votes("new", a="cat") * 2 + votes("new", a="dog", b="cat", c="cat")
    run = file_commands.decide(THREE, new)

    assert [vote["answer"] for vote in run.outcomes["new"]["votes"]] == ["cat"] * 3
    assert re.findall(r"line (\d+): left out", run.stderr) == ["604"]


def test_confidences_of_exactly_zero_and_one_have_finite_weights(file_commands):
    new = [("new", "a", "a", "cat", 0), ("new", "b", "b", "cat", 1), ("new", "c", "c", "cat", 1)]
    outcome = file_commands.decide(THREE, new).outcomes["new"]

    assert all(vote["status"] == "calibrated" for vote in outcome["votes"])
    assert all(abs(vote["weight"]) < 20 for vote in outcome["votes"])
    assert 0 < outcome["confidence"]["value"] < 1


def test_an_option_that_the_history_never_had_keeps_a_chance(file_commands):
    Path("policy.toml").write_text('[domains.default]\noptions = ["cat", "dog", "fox", "owl"]\n')
    new = votes("new", a="owl", b="owl", c="owl")
    outcome = file_commands.decide(THREE, new, "--policy", "policy.toml").outcomes["new"]

    assert outcome.get("answer", outcome.get("best_guess")) == "owl"
    assert outcome["confidence"]["value"] > 0.1


def test_six_labels_certify_nothing_and_the_summary_says_how_many_would(file_commands):
    run = file_commands.decide(history({"a": 1.0, "b": 1.0}, 6), votes("new", a="cat", b="cat"))

    assert "not_certified" in run.outcomes["new"]["reasons"]
    # With no error at all, 45 labels are the fewest that bound the error at 5%.
    assert 39 <= int(re.search(r"It takes about (\d+) more", run.stdout)[1]) < 200


def test_spellings_of_one_answer_agree_and_na_and_none_are_answers(file_commands):
    rows, truth = history({"a": 0.9, "b": 0.9, "c": 0.9}, answers=("1", "true", "NA", "None"))
    rows += votes("one", a=1, b="1", c="1.0") + votes("true", a=True, b="True", c="TRUE")
    rows += votes("na", a="NA", b="NA", c="na") + votes("none", a="None", b="None", c="none")
    fields = ("task", "agent", "model", "answer", "confidence")
    file_commands.write(rows, truth)
    lines = (json.dumps(dict(zip(fields, row, strict=True))) for row in rows)
    Path("votes.jsonl").write_text("\n".join(lines))

    for name in ("votes.csv", "votes.jsonl"):
        outcomes = file_commands.run("decide", votes=name).outcomes
        answers = {task: normalise(outcome["answer"]) for task, outcome in outcomes.items()}
        assert answers == {"one": "1", "true": "true", "na": "na", "none": "none"}


def test_a_newcomer_is_unknown_or_a_shadow_and_the_others_keep_their_record(file_commands):
    new = votes("new", a="cat", b="cat", c="cat", newcomer="dog")
    run = file_commands.decide(THREE, new)
    assert run.statuses("new") == dict.fromkeys("abc", "calibrated") | {"newcomer": "unknown"}
    assert run.outcomes["new"]["reasons"] == ["unknown"]
    assert "No calibration for newcomer" in run.stdout

    Path("policy.toml").write_text('[domains.default]\ntrial = ["newcomer"]\n')
    run = file_commands.decide(THREE, new, "--policy", "policy.toml")
    assert run.statuses("new")["newcomer"] == "shadow"
    assert run.outcomes["new"]["answer"] == "cat"


def test_a_vote_that_cites_a_calibration_of_the_future_is_unknown(file_commands):
    rows, _ = THREE
    first = file_commands.decide(THREE, votes("new", a="cat")).outcomes["new"]["votes"][0]
    fields = ("task", "agent", "model", "answer", "confidence")
    records = [dict(zip(fields, row, strict=True)) for row in rows + votes("new", b="cat", a="cat")]
    records[-1] |= {
        "type": "vote",
        "confidence_interval": first["confidence_interval"],
        "calibration_curve_hash": first["calibration_curve_hash"],
        "calibration_epoch": 9e10,
    }
    Path("votes.jsonl").write_text("\n".join(map(json.dumps, records)))
    run = file_commands.run("decide", votes="votes.jsonl")

    assert run.statuses("new") == {"a": "unknown", "b": "calibrated"}
    assert "epoch" in run.outcomes["new"]["votes"][0]["reason"]
    assert "unknown" in run.outcomes["new"]["reasons"]


def test_truths_outside_the_declared_options_are_pointed_out(file_commands):
    Path("policy.toml").write_text('[domains.default]\noptions = ["dog", "fox"]\n')
    run = file_commands.decide(THREE, votes("new", a="dog"), "--policy", "policy.toml")
    assert "not among their task's options, such as 'cat'" in run.stderr
