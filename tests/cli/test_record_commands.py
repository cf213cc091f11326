"""The file commands and `Consensus`, on records and on the kinds that come with them."""

import csv
import json
import re
from contextlib import chdir
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

from tests.support import invoices
from tests.support.record_files import POLICY, by_column, by_field, write, write_all
from votary import Consensus, Engine, Field, Verdict
from votary.cli import app
from votary.files.logs import log_writer
from votary.messages import Outcome

FLAGS = ("--truth", "truth.jsonl", "--policy", "policy.toml")


def votary(*arguments, url=None):
    environment = {"COLUMNS": "200", "VOTARY_URL": url, "VOTARY_KAFKA": None, "VOTARY_SECRET": None}
    result = CliRunner().invoke(app, list(map(str, arguments)), env=environment)
    assert result.exit_code == 0, (result.output, result.exception)
    return result.stdout


def outcomes(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def rows_starting(text, start):
    lines = (line.strip() for line in text.splitlines())
    return [re.split(r"\s{2,}", line)[1:] for line in lines if line.startswith(f"{start}  ")]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("records")):
        written = write_all()
        votary("decide", "votes.jsonl", *FLAGS, "--out", "first.jsonl", "--save", "fit")
    return folder, written


@pytest.fixture
def files(first_run, monkeypatch):
    monkeypatch.chdir(first_run[0])
    return first_run[1]


def test_a_saved_fit_decides_a_csv_alike_and_writes_a_row_for_each_field(files):
    new = write("new.csv", by_field(files[0][360:]))
    votary("decide", new, "--load", "fit", "--out", "out.csv", "--report", "report.html")

    rows = list(csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines()))
    first = outcomes("first.jsonl")
    assert {each["type"] for each in first} == {"decision", "review"}
    assert [(r["task"], r["record_type"], r["field"], r["type"]) for r in rows] == [
        (each["task"], each["type"], name, own["type"])
        for each in first
        for name, own in each["fields"].items()
    ]
    numbers = [r["answer"] for r in rows if (r["field"], r["type"]) == ("number", "decision")]
    assert {len(each) for each in numbers} == {len("000123"), len("null")}
    assert "The field tags.urgent" in Path("report.html").read_text()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_decide_as_files_do_with_columns_for_each_field(files, frame):
    votes = [row | {"total": str(row["total"])} for row in by_column(files[0])]
    consensus = Consensus(policy="policy.toml").fit(frame(votes[:360]), frame(by_column(files[1])))
    found = consensus.predict(frame(votes[360:]))

    first = outcomes("first.jsonl")
    for name in invoices.FIELDS:
        assert list(found[f"type.{name}"]) == [each["fields"][name]["type"] for each in first]
        given = found[f"answer.{name}"].to_list()
        assert [x if x == x else None for x in given] == [
            each["fields"][name].get("answer") for each in first
        ]
    assert "Whole record" in consensus._repr_html_()


def test_parquet_keeps_its_own_types_within_an_object(files):
    def typed(row):
        return row | {"answer": row["answer"] | {"issued": pd.Timestamp(row["answer"]["issued"])}}

    pl.DataFrame([typed(row) for row in files[1]]).write_parquet("truth.parquet")
    votary("decide", "votes.jsonl", "--truth", "truth.parquet", *FLAGS[2:], "--out", "same.jsonl")
    assert outcomes("same.jsonl") == outcomes("first.jsonl")


def test_a_backtest_asks_reviews_for_doubtful_fields_and_counts_by_field(files, monkeypatch):
    verdicts, submit = {}, Engine.submit

    def noting(engine, *messages, **options):
        verdicts.update({m.task: set(m.answer) for m in messages if isinstance(m, Verdict)})
        return submit(engine, *messages, **options)

    monkeypatch.setattr(Engine, "submit", noting)
    text = votary("evaluate", "votes.jsonl", *FLAGS, "--history", 80, "--out", "tested.jsonl")

    tested, truth = outcomes("tested.jsonl"), {row["task"]: row["answer"] for row in files[1]}
    asked = {
        o["task"]: {n for n, own in o["fields"].items() if own["reasons"] or o["audit"]["chosen"]}
        for o in tested
    }
    assert verdicts == {task: names for task, names in asked.items() if names}
    assert {1, 4} <= set(map(len, verdicts.values()))
    led = {o["task"]: o.get("answer") or o["best_guess"] for o in tested}
    decided = sum(o["fields"]["issued"]["type"] == "decision" for o in tested)
    right = sum(led[task]["issued"] == truth[task]["issued"] for task in led)
    target, shown, _, accuracy = rows_starting(text, "issued")[0]
    assert (target, shown, accuracy) == ("15%", f"{decided / 40:.1%}", f"{right / 40:.1%}")
    whole = sum(led[task] == truth[task] for task in led)
    assert rows_starting(text, "Whole record")[0][-1] == f"{whole / 40:.1%}"
    # It writes amounts and dates in its own way.
    assert rows_starting(text, "b")
    assert all(float(each[:-1]) > 75 for row in rows_starting(text, "b") for each in row[-2:])


def test_a_plain_backtest_compares_by_kind(file_commands):
    ids = [f"{number % 3:03}" for number in range(90)]
    rows = [
        (f"t{n}", model, model, each.lstrip("0") if model == "c" else each, "")
        for n, each in enumerate(ids)
        for model in "abc"
    ]
    file_commands.write(rows, {f"t{n}": each for n, each in enumerate(ids)})
    Path("policy.toml").write_text('[domains.default]\nkind = "exact"\nmax_error = 0.2')
    run = file_commands.run("evaluate", "--policy", "policy.toml", "--history", 60)

    assert (run.row("a")[3], run.row("c")[3]) == ("100.0%", "0.0%")
    assert run.row("001")[:3] == ["001", "10", "0.0%"]


def test_a_deployment_reads_files_by_its_live_policy_and_shows_it_again(files, service_url):
    Path("priced.toml").write_text(POLICY.replace("0.1\n", "0.1\nprices = { a = 1 }\n", 1))
    votary("policy", "set", "priced.toml", url=service_url)
    shown = votary("policy", "show", url=service_url)
    Path("again.toml").write_text(shown)
    votary("policy", "set", "again.toml", url=service_url)
    assert votary("policy", "show", url=service_url).splitlines()[1:] == shown.splitlines()[1:]

    taught = votary("calibrate", "votes.jsonl", "--truth", "truth.jsonl", url=service_url)
    assert "'default.tags.urgent'" in taught
    votary("publish", write("live.csv", by_column(files[0][360:])), url=service_url)
    lines = votary("tail", "--from-start", "--count", 40, url=service_url).splitlines()
    assert {o["task"]: o.get("answer") for o in map(json.loads, lines)} == {
        o["task"]: o.get("answer") for o in outcomes("first.jsonl")
    }


@pytest.mark.parametrize("target", [0.001, 0.2])
def test_what_if_gives_what_an_engine_with_that_target_decides(tmp_path, target):
    fields = invoices.FIELDS | {"total": Field(kind="amount", max_error=0.03)}

    def decided(record, max_error):
        engine = invoices.taught(record, fields=fields, max_error=max_error)
        found = []
        for case in invoices.history(25, seed=1):
            outputs = invoices.ask(engine, f"new-{case.task}", *(v.answer for v in case.votes))
            found += [
                own.type for o in outputs if isinstance(o, Outcome) for own in o.fields.values()
            ]
        return found

    with log_writer(log := tmp_path / "log.jsonl") as record:
        before = decided(record, 0.01)
    text = votary("replay", log, "--max-error", target, "--out", out := tmp_path / "out.csv")

    rows = csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines())
    assert [row["type"] for row in rows] == decided(None, target) != before
    assert re.search(r"default.total: (\d+.\d%) as recorded, \1 under it", text)
