"""Votary beside its peers on real votes: automation, error, ranking, calibration and accuracy.

    python -m benchmarks.accuracy [PART ...] [--data DIR] [--seeds FIRST LAST]

The parts `peers` and `accuracy` need requirements/bench-accuracy.txt.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, mean

from msgspec.structs import replace

from benchmarks.accuracy.peers import PEERS, Votes, accuracy_of, measure
from benchmarks.loop import Loop, Result
from benchmarks.measures import aurc, calibration_error, interval_coverage
from benchmarks.real_votes import TARGETS, add_data_option, read_set, split
from votary.messages import LabelledCase, Policy


@dataclass(frozen=True)
class Run:
    cases: int
    decided: int
    wrong: int
    aurc: float


def calibrated(data: Path, name: str, seeds: range) -> Iterator[tuple[Loop, list[LabelledCase]]]:
    """For each seed, a loop that has learned the history, and the cases to judge."""
    cases = read_set(data / name)
    for seed in seeds:
        history, rest = split(cases, seed)
        loop = Loop(Policy(max_error=TARGETS.get(name, 0.05)), seed=seed)
        loop.calibrate(history)
        yield loop, rest


def confidences(result: Result) -> list[float]:
    return [outcome.confidence.value for outcome in result.outcomes]


def print_row(method: str, runs: dict[str, list[Run]]) -> None:
    """Each cell is automated / AURC / pooled error, with a star if that is over the target."""
    cells, shares, areas, over = [], [], [], 0
    for name, own in runs.items():
        shares.append(mean(run.decided / run.cases for run in own))
        areas.append(mean(run.aurc for run in own))
        error = sum(run.wrong for run in own) / max(sum(run.decided for run in own), 1)
        over += sum(run.wrong > TARGETS[name] * run.decided for run in own)
        star = "*" if error > TARGETS[name] else ""
        cells.append(f"{shares[-1]:.0%} / {areas[-1]:.2f} / {error:.1%}{star}")
    total = f"{mean(shares):.1%} / {geometric_mean(areas):.2f}"
    count = sum(map(len, runs.values()))
    print(f"| {method} | {' | '.join(cells)} | {total} | {over} of {count} |", flush=True)


def print_header() -> None:
    sets = " | ".join(f"{name} ({target:.0%})" for name, target in TARGETS.items())
    print(f"| Automated / AURC / error | {sets} | Mean / geometric mean | Runs over |")
    print("|---" * (len(TARGETS) + 3) + "|")


def run_votary(data: Path, seeds: range) -> None:
    frozen: dict[str, list[Run]] = {name: [] for name in TARGETS}
    learning: dict[str, list[Run]] = {name: [] for name in TARGETS}
    notes = []
    for name in TARGETS:
        gaps, coverages, alarms = [], [], 0
        for loop, rest in calibrated(data, name, seeds):
            first, live = loop.run(rest, learn=False), loop.run(rest)
            area = aurc(confidences(first), first.right)
            frozen[name].append(Run(len(rest), first.decided, first.wrong_decisions, area))
            learning[name].append(Run(len(rest), live.decided, live.wrong_decisions, area))
            gaps.append(calibration_error(confidences(first), first.right))
            coverages.append(interval_coverage([o.confidence for o in first.outcomes], first.right))
            alarms += bool(loop.requests)
        notes.append(
            f"{name}: calibration error {mean(gaps):.3f} (target 0.03);"
            f" intervals cover {mean(coverages):.0%} (claimed 90%); {alarms} runs with an alarm"
        )
    print_header()
    print_row("Votary, history alone", frozen)
    print_row("Votary", learning)
    print("Targets: 74% automated, AURC 2.40, at most 10% of runs over", *notes, sep="\n")


def run_peers(data: Path, seeds: range) -> None:
    splits = {name: [split(read_set(data / name), seed) for seed in seeds] for name in TARGETS}
    votes = {name: [Votes.of(past + rest) for past, rest in splits[name]] for name in TARGETS}
    print_header()
    for method, peer in PEERS.items():
        runs = {
            name: [
                Run(len(rest), *measure(peer, each, len(past), target))
                for each, (past, rest) in zip(votes[name], splits[name], strict=True)
            ]
            for name, target in TARGETS.items()
        }
        print_row(method, runs)


def without(model: str, cases: Sequence[LabelledCase]) -> Iterator[LabelledCase]:
    for case in cases:
        yield replace(case, votes=tuple(vote for vote in case.votes if vote.model != model))


def run_withheld(data: Path, seeds: range) -> None:
    for name in TARGETS:
        gaps: dict[str, list[float]] = {}
        totals: dict[str, list[int]] = {}
        for loop, rest in calibrated(data, name, seeds):
            for model in loop.weights.fits[0].models:
                result = loop.run(without(model, rest), learn=False)
                gap = calibration_error(confidences(result), result.right)
                gaps.setdefault(model, []).append(gap)
                total = totals.setdefault(model, [0, 0])
                total[0] += result.wrong_decisions
                total[1] += result.decided
        worst = max(gaps, key=lambda model: mean(gaps[model]))
        error = max(wrong / max(decided, 1) for wrong, decided in totals.values())
        print(
            f"{name}, one model withheld: calibration error at worst {mean(gaps[worst]):.3f}"
            f" (target 0.035), without {worst}; pooled error at worst {error:.1%}",
            flush=True,
        )


def run_accuracy(data: Path, seeds: range) -> None:
    """The accuracy of the answer or best guess, on every case."""
    for name, rival in (("crowd-product", "Dawid-Skene"), ("gsm8k", "Majority")):
        frozen, learning, theirs = [], [], []
        for seed, (loop, rest) in zip(seeds, calibrated(data, name, seeds), strict=True):
            frozen.append(mean(loop.run(rest, learn=False).right))
            learning.append(mean(loop.run(rest).right))
            past, _ = split(read_set(data / name), seed)
            theirs.append(accuracy_of(PEERS[rival], Votes.of(past + rest), len(past)))
        print(
            f"{name}: Votary {mean(learning):.1%} ({mean(frozen):.1%} from the history alone),"
            f" {rival} {mean(theirs):.1%} (target: within a point)",
            flush=True,
        )


PARTS = {
    "votary": run_votary,
    "peers": run_peers,
    "withheld": run_withheld,
    "accuracy": run_accuracy,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 4), metavar=("FIRST", "LAST"))
    add_data_option(parser)
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("give --data or set VOTARY_DATA")
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    first, last = arguments.seeds
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.data, range(first, last + 1))


if __name__ == "__main__":
    main()
