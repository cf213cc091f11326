"""Recorded votes of real models: a folder for each set, with `votes.csv` and `truth.csv`."""

import argparse
import csv
import os
import random
from pathlib import Path

from votary.messages import LabelledCase, PastVote

TARGETS = {
    "mmlu": 0.05,
    "boolq-verbal": 0.10,
    "sciq-verbal": 0.02,
    "winogrande": 0.10,
    "ferplus-apis": 0.05,
    "imdb-apis": 0.05,
}
SEEDS = range(5)


def add_data_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("VOTARY_DATA"),
        help="the folder of real votes (default: VOTARY_DATA)",
    )


def read_set(folder: Path) -> list[LabelledCase]:
    """A set's cases in order of task id. Like a user's file, it declares no options."""
    votes: dict[str, list[PastVote]] = {}
    with (folder / "votes.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            confidence = float(row["confidence"]) if row["confidence"] else None
            vote = PastVote(row["agent"], row["model"], row["answer"] or None, confidence)
            votes.setdefault(row["task"], []).append(vote)
    with (folder / "truth.csv").open(encoding="utf-8", newline="") as file:
        truths = {row["task"]: row["answer"] for row in csv.DictReader(file)}
    return [
        LabelledCase(task=task, truth=truths[task], votes=tuple(votes[task]))
        for task in sorted(truths)
    ]


def split(cases: list[LabelledCase], seed: int) -> tuple[list[LabelledCase], list[LabelledCase]]:
    """The labelled history and the cases to judge."""
    shuffled = cases.copy()
    random.Random(seed).shuffle(shuffled)
    del shuffled[6000:]
    history = min(1000, int(0.3 * len(shuffled)))
    return shuffled[:history], shuffled[history:]
