"""Seeded invoices, in each form that a file or a frame may give records."""

import csv
import json
from pathlib import Path

from tests.support.invoices import history

POLICY = """\
[domains.default]
max_error = 0.1

[domains.default.fields]
total = { kind = "amount" }
issued = { kind = "date", day_first = true, max_error = 0.15 }
number = { kind = "exact" }
tags = { options = ["urgent", "duplicate"], many = true }
"""


def _as_written_by(model, record):
    year, month, day = record["issued"].split("-")
    own = {"total": f"${record['total']:,.2f}", "issued": f"{day}/{month}/{year}"}
    return record | own if model == "b" else record


def objects(size=160, labelled=120):
    cases = list(history(size))
    votes = [
        {"task": case.task, "model": vote.model, "answer": _as_written_by(vote.model, vote.answer)}
        for case in cases
        for vote in case.votes
    ]
    return votes, [{"task": case.task, "answer": case.truth} for case in cases[:labelled]]


def by_field(rows):
    return [row | {"field": k, "answer": v} for row in rows for k, v in row["answer"].items()]


def by_column(rows):
    return [{k: v for k, v in row.items() if k != "answer"} | row["answer"] for row in rows]


def write(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        if name.endswith(".jsonl"):
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    return name


def write_all(size=160, labelled=120):
    votes, truth = objects(size, labelled)
    Path("policy.toml").write_text(POLICY)
    write("votes.jsonl", votes)
    write("truth.jsonl", truth)
    return votes, truth
