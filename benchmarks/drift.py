"""How fast drift stops decisions, and how often a stable panel raises a false alarm.

python -m benchmarks.drift [--data DIR] [--streams N] [--stable-streams N]
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median, quantiles

from benchmarks.loop import Loop
from benchmarks.real_votes import add_data_option, read_set
from benchmarks.synthetic import FIVE_MODELS, Panel, random_panel
from votary.messages import Policy

_HISTORY = 1000
_CALM_TASKS = 300
_PATIENCE_TASKS = 4000
_STABLE_LABELS = 10_000


def spoiled(panel: Panel, share: float, names: set[str]) -> Panel:
    models = [replace(m, spoiled=share) if m.name in names else m for m in panel.models]
    return replace(panel, models=models)


def run_until_suspended(before: Panel, after: Panel, seed: int) -> tuple[int, int, set[str]] | None:
    """Tasks and wrong decisions from the change to the stop, and the models that were blamed.

    Returns None if nothing was being decided when the change came.
    """
    loop = Loop(Policy(), seed=seed)
    calm = before.cases(seed)
    loop.calibrate(islice(calm, _HISTORY))
    if not loop.run(islice(calm, _CALM_TASKS)).decided or loop.weights.suspended:
        return None
    tasks = wrong = 0
    for case in islice(after.cases(f"{seed} after"), _PATIENCE_TASKS):
        tasks += 1
        wrong += loop.run([case]).wrong_decisions
        if loop.weights.suspended:
            break
    return tasks, wrong, {request.model for _, request in loop.requests}


def report_stops(title: str, stops: list[tuple[int, int, set[str]] | None]) -> None:
    tasks, wrong, _ = zip(*filter(None, stops), strict=True)
    print(
        f"{title}: stops after a median of {median(tasks):.0f} tasks"
        f" (9 in 10 within {quantiles(tasks, n=10, method='inclusive')[-1]:.0f})"
        f" and {median(wrong):.0f} wrong decisions; {len(tasks)} streams,"
        f" {tasks.count(_PATIENCE_TASKS)} unseen after {_PATIENCE_TASKS:,} tasks",
        flush=True,
    )


def sudden_changes(streams: int) -> None:
    print("Target for a lost third: a median of 250 tasks and 20 wrong decisions")
    stops, blamed = [], 0
    for seed in range(streams):
        panel = random_panel(seed)
        strongest = max(panel.models, key=lambda model: model.accuracy).name
        stops.append(stop := run_until_suspended(panel, spoiled(panel, 1 / 3, {strongest}), seed))
        blamed += stop is not None and strongest in stop[2]
    report_stops("The strongest model of a random panel loses a third of its right answers", stops)
    print(f"  The first alarm named it in {blamed} of them")

    seeds = range(max(streams // 10, 2))
    for title, after in [
        ("The strongest of five loses a third", spoiled(FIVE_MODELS, 1 / 3, {"strongest"})),
        ("The strongest of five loses a tenth", spoiled(FIVE_MODELS, 0.1, {"strongest"})),
        ("All five are fooled together on 20% of tasks", replace(FIVE_MODELS, fooled=0.2)),
        ("All five are fooled together on 5% of tasks", replace(FIVE_MODELS, fooled=0.05)),
    ]:
        report_stops(title, [run_until_suspended(FIVE_MODELS, after, s) for s in seeds])


def false_alarms(streams: int) -> None:
    models = 0
    alarms: Counter[str] = Counter()
    for seed in range(streams):
        panel, loop = random_panel(seed), Loop(Policy(), seed=seed)
        cases = panel.cases(f"{seed} stable")
        while loop.labels < _STABLE_LABELS and not loop.requests:
            loop.run(islice(cases, 100))
        models += len(panel.models)
        alarms.update(request.detail for _, request in loop.requests)
        print(f"{seed + 1} streams, {models} models, {alarms.total()} alarms", file=sys.stderr)
    print(
        f"False alarms in {streams} stable streams of {_STABLE_LABELS:,} labels, from a cold start:"
        f" {alarms.total()} of {models} models, {alarms.total() / models:.1%} (target: at most 1%)"
    )
    for detail, count in alarms.items():
        print(f"  {count}: {detail}")


def real_drift(data: Path) -> None:
    cases = read_set(data / "drift-prime")
    print("drift-prime, which changes at task 1,001 (target: GPT-4 flagged by task 1,250)")
    for history in (0, 300):
        loop = Loop(Policy())
        loop.calibrate(cases[:history])
        first, second = loop.run(cases[history:1000]), loop.run(cases[1000:])
        print(
            f"  With {history} tasks of history: {first.wrong_decisions} of {first.decided}"
            f" decisions wrong before, and {second.wrong_decisions} of {second.decided} after"
        )
        for tasks, request in loop.requests:
            print(f"    task {history + tasks:,}: {request.model}: {request.detail}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--stable-streams", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.data:
        real_drift(arguments.data)
    else:
        print("drift-prime is skipped: no --data")
    if arguments.streams:
        sudden_changes(arguments.streams)
    if arguments.stable_streams:
        false_alarms(arguments.stable_streams)


if __name__ == "__main__":
    main()
