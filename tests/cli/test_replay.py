import json
from random import Random

import pytest
from typer.testing import CliRunner

from votary import Decision, Engine, LabelledCase, PastVote, Policy, Review, Task, Verdict, Vote
from votary.cli import app
from votary.files.logs import read_log
from votary.keys.signing import Keyring
from votary.messages import encode
from votary.messages.control import Rules
from votary.messages.log import LogEntry

PANEL = ("a", "b", "c")
TASKS = 300


def past_votes(random, truth):
    for agent in PANEL:
        stated = round(random.uniform(0.5, 1), 2)
        yield PastVote(agent, agent, truth if random.random() < stated else 1 - truth, stated)


@pytest.fixture(scope="module")
def recorded():
    """A log's lines, and the outcomes of the run that wrote them."""
    random, lines, outcomes = Random(0), [], []
    policy = Policy(panel=PANEL, max_error=0.08)
    engine = Engine(policy, start=0, record=lambda entry: lines.append(encode(entry).decode()))
    engine.calibrate(
        LabelledCase(task=f"p{n}", truth=n % 2, votes=tuple(past_votes(random, n % 2)))
        for n in range(600)
    )
    for number in range(TASKS):
        task, truth = f"t{number}", random.randrange(2)
        votes = [
            engine.stamp(
                Vote(
                    task=task,
                    agent=v.agent,
                    model=v.model,
                    answer=v.answer,
                    confidence=v.confidence,
                )
            )
            for v in past_votes(random, truth)
        ]
        for output in engine.submit(Task(task=task), *votes, at=number):
            if isinstance(output, Decision | Review):
                outcomes.append(output)
                if isinstance(output, Review) or output.audit.chosen:
                    engine.submit(Verdict(task=task, answer=truth))
    return lines, outcomes


@pytest.fixture
def replay(tmp_path):
    def run(lines, *flags):
        (tmp_path / "log.jsonl").write_text("\n".join(lines))
        out = tmp_path / "out.jsonl"
        arguments = ["replay", str(tmp_path / "log.jsonl"), "--out", str(out), *flags]
        result = CliRunner().invoke(app, arguments)
        return result, out.read_bytes().splitlines() if out.exists() else []

    return run


def edited(lines, kind, task, change):
    place = next(
        place
        for place, entry in enumerate(map(json.loads, lines))
        if entry["record"]["type"] in kind and entry["record"].get("task") == task
    )
    entry = json.loads(lines[place])
    kept = [] if change is None else [json.dumps({**entry, "record": entry["record"] | change})]
    return [*lines[:place], *kept, *lines[place + 1 :]]


def test_a_replay_gives_the_same_bytes(recorded, replay):
    lines, outcomes = recorded
    result, written = replay(lines)
    assert (result.exit_code, written) == (0, list(map(encode, outcomes)))
    assert f"All {TASKS} recorded outcomes and their digests match" in result.output


@pytest.mark.parametrize(
    ("kind", "change", "said"),
    [
        (["vote"], {"answer": 7}, "vote.a.answer was recorded as"),
        (["vote"], {"confidence": 0.123}, "replays as 0.123"),
        (["decision", "review"], {"threshold": 0.01}, "does not match its own digest"),
        (["decision", "review"], None, "an outcome that the log lacks"),
    ],
)
def test_the_first_difference_is_named(recorded, replay, kind, change, said):
    result, _ = replay(edited(edited(recorded[0], kind, "t200", change), kind, "t100", change))
    assert result.exit_code == 1
    assert "first difference, at task 't100'" in result.output
    assert said in result.output


def test_the_recorded_target_changes_nothing_and_a_stricter_one_decides_less(recorded, replay):
    lines, _ = recorded
    assert f"0 of {TASKS} outcomes would" in replay(lines, "--max-error", "0.08")[0].output
    stricter = replay(lines, "--max-error", "0.04")[0].output
    assert "from decision to review" in stricter
    assert "from review to decision" not in stricter
    assert "from review to decision" in replay(lines, "--max-error", "0.2")[0].output


def test_another_policy_file_is_tried_in_place_of_the_recorded_one(recorded, replay, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text("[domains.default]\nmax_error = 0.08\nstale_after_s = 0.001")
    result, written = replay(recorded[0], "--policy", str(policy), "--report", str(tmp_path / "r"))
    assert len(written) == TASKS
    assert sum("stale" in json.loads(line)["reasons"] for line in written) > 0.9 * TASKS
    assert "review (stale" in (tmp_path / "r").read_text()
    policy.write_text("[domains.other]")
    result, _ = replay(recorded[0], "--policy", str(policy))
    assert (result.exit_code, "'other'" in result.output) == (2, True)


@pytest.mark.parametrize(("role", "counts"), [("operator", True), ("subscriber", False)])
def test_another_target_learns_only_from_what_the_deployment_accepted(
    recorded, replay, monkeypatch, role, counts
):
    monkeypatch.setenv("VOTARY_SECRET", "s" * 32)
    keyring = Keyring(["s" * 32])
    roles = {"rules": "learner", "weights": "learner", "task": "requester", "tick": "worker"}

    def signed(entry):
        record = entry["record"]
        if record["type"] == "vote":
            key = keyring.issue(record["agent"], "agent", record["model"])
        else:
            key = keyring.issue("sender", roles.get(record["type"], role))
        value = encode(record)
        return encode(LogEntry.of(value, entry["at"], signature=key.sign(value))).decode()

    rules = {"at": 0, "record": json.loads(encode(Rules(version=9, secrets=keyring.active_ids)))}
    entries = [rules, *(each for each in map(json.loads, recorded[0]) if "emitted" not in each)]
    result, _ = replay(map(signed, entries), "--max-error", "0.2")
    assert (result.exit_code, "from review to decision" in result.output) == (0, counts)


def test_a_policy_file_that_lacks_the_domain_is_an_error_not_a_result(recorded, replay, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text("[domains.other]")
    result, _ = replay(recorded[0], "--policy", str(policy), "--domain", "default")
    assert (result.exit_code, "no policy for domain 'default'" in result.output) == (2, True)


@pytest.mark.parametrize("value", [b"\xff", b'{"a":\n1}', b" {} ", b"null", b"", b'{"a": 1}'])
def test_a_log_entry_keeps_any_records_exact_bytes(value, tmp_path):
    (tmp_path / "log").write_bytes(encode(LogEntry.of(value, 1.0)))
    assert [entry.value for entry in read_log(tmp_path / "log")] == [value]
