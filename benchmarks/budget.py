"""The error budget under slow shared drift, limits for a rare answer, and repeated looks.

python -m benchmarks.budget [PART ...] [--data DIR] [--seeds FIRST LAST]
"""

import argparse
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean

from msgspec.structs import replace

from benchmarks.loop import Loop, Result
from benchmarks.real_votes import add_data_option, read_set
from votary.messages import AnswerLimits, Decision, LabelledCase, PastVote, Policy

MAX_ERROR = 0.05
# By the share of truths that change: the least share automated.
DRIFT_TARGETS = {0.0: 0.63, 0.02: 0.5, 0.04: 0.3, 0.1: 0.0}
_RARE, _RARE_SHARE = "1", 0.03
_FLAT_STREAMS, _FLAT_TASKS = 200, 3000


def shuffled(cases: Sequence[LabelledCase], seed: int) -> list[LabelledCase]:
    return random.Random(seed).sample(cases, len(cases))


def drifted(cases: Sequence[LabelledCase], share: float, seed: int) -> Iterator[LabelledCase]:
    """From 30% of the way, this share of a binary set's truths is the other answer."""
    draw, truths = random.Random(f"drift {seed}"), {case.truth for case in cases}
    for place, case in enumerate(cases):
        is_changed = place >= 0.3 * len(cases) and draw.random() < share
        yield replace(case, truth=min(truths - {case.truth})) if is_changed else case


def run(cases: Sequence[LabelledCase], history: int, policy: Policy, seed: int) -> Result:
    loop = Loop(policy, seed=seed)
    loop.calibrate(cases[:history])
    return loop.run(cases[history:])


def pooled_error(results: Sequence[Result]) -> float:
    return sum(each.wrong_decisions for each in results) / max(sum(e.decided for e in results), 1)


def slow_drift(data: Path, seeds: range) -> None:
    cases = read_set(data / "imdb-apis")
    for share, least in DRIFT_TARGETS.items():
        results = [
            run([*drifted(shuffled(cases, seed), share, seed)], 1000, Policy(), seed)
            for seed in seeds
        ]
        audited = mean(outcome.audit.chosen for each in results for outcome in each.outcomes)
        print(
            f"{share:.0%} of truths changed: {mean(each.automated for each in results):.1%} "
            f"automated (at least {least:.0%}); error {pooled_error(results):.2%} pooled (at most "
            f"5%), {max(each.error for each in results):.2%} at worst (6%); {audited:.1%} audited",
            flush=True,
        )


def thinned(cases: Sequence[LabelledCase], seed: int) -> list[LabelledCase]:
    common = [case for case in cases if case.truth != _RARE]
    rare = shuffled([case for case in cases if case.truth == _RARE], seed)
    return common + rare[: round(len(common) * _RARE_SHARE / (1 - _RARE_SHARE))]


def rare_answer(data: Path, seeds: range) -> None:
    imdb, crowd = read_set(data / "imdb-apis"), read_set(data / "crowd-product")
    for name, history, least in (("thinned imdb-apis", 4000, 0.58), ("crowd-product", 2000, 0.35)):
        for own_error in (None, MAX_ERROR):
            policy = Policy(answers={_RARE: AnswerLimits(max_missed=0.1, max_error=own_error)})
            results, rare_cases = [], []
            for seed in seeds:
                cases = shuffled(thinned(imdb, seed) if "imdb" in name else crowd, seed)
                results.append(run(cases, history, policy, seed))
                pairs = zip(cases[history:], results[-1].outcomes, strict=True)
                rare_cases += [outcome for case, outcome in pairs if case.truth == _RARE]
            missed = mean(isinstance(o, Decision) and o.answer != _RARE for o in rare_cases)
            print(
                f"{name}, max_missed 0.1, the answer's max_error {own_error}: {missed:.1%} missed; "
                f"{mean(each.automated for each in results):.1%} automated (at least {least:.0%}); "
                f"error {pooled_error(results):.2%}",
                flush=True,
            )


def flat_cases(error: float, seed: int, count: int) -> list[LabelledCase]:
    """One model that states no confidence, so that all cases score alike."""
    draw, cases = random.Random(f"flat {seed}"), []
    for number in range(count):
        truth = draw.randrange(2)
        vote = PastVote("only", "only", truth ^ (draw.random() < error))
        cases.append(LabelledCase(task=str(number), truth=truth, votes=(vote,), options=(0, 1)))
    return cases


def repeated_looks(_: Path, __: range) -> None:
    for error in (0.055, 0.06, 0.07):
        certified = over = 0
        for seed in range(_FLAT_STREAMS):  # half start cold
            result = run(flat_cases(error, seed, _FLAT_TASKS), 150 * (seed % 2), Policy(), seed)
            certified += result.decided > 0
            over += result.error > MAX_ERROR
        print(
            f"Flat scores, {error:.1%} wrong: of {_FLAT_STREAMS} streams, {certified} decided "
            f"anything, and {over} ended over the target (at most 10%)",
            flush=True,
        )


PARTS = {"drift": slow_drift, "rare": rare_answer, "looks": repeated_looks}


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
