"""The learner's cost: the CPU time of a large refit, and its memory over a long stream.

python -m benchmarks.refit [--tasks N]
"""

import argparse
import gc
import sys
from itertools import islice
from time import process_time

from benchmarks.loop import Loop, saved
from benchmarks.synthetic import FIVE_MODELS, Model, Panel
from votary.messages import History, Policy, encode

_LABELS = 10_000
_MODELS = 15
_READINGS = 8


def time_refit(options: int) -> None:
    models = [Model(f"model-{n}", 0.6 + 0.02 * n, refusal_rate=0.01) for n in range(_MODELS)]
    loop = Loop(Policy())
    cases = tuple(islice(Panel(models, options).cases(0), _LABELS))
    loop.learner.add_history(History(id="history", cases=cases), loop.now)
    started = process_time()
    loop.learner.step(loop.now)
    print(
        f"{_LABELS:,} labels, {_MODELS} models, {options} options: {process_time() - started:.2f} s"
        f" of CPU (target: under 2) for {len(loop.weights.fits)} fits,"
        f" published in {len(encode(loop.weights)) / 1000:.0f} kB",
        flush=True,
    )


def bytes_held(root: object) -> int:
    """The size of all the data that `root` reaches."""
    seen, waiting, total = set(), [root], 0
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, type):
            continue
        seen.add(id(item))
        total += sys.getsizeof(item)
        fields = getattr(item, "__struct_fields__", ())
        waiting += [getattr(item, field) for field in fields] + gc.get_referents(item)
        if isinstance(item, dict):
            waiting += item
    return total


def watch_memory(tasks: int) -> None:
    loop, cases = Loop(Policy(audit_rate=0.3)), FIVE_MODELS.cases(0)
    print("Memory (target: level once the window of 10,000 labels is full)")
    for _ in range(_READINGS):
        loop.run(islice(cases, tasks // _READINGS))
        print(
            f"  {loop.tasks:,} tasks, {loop.labels:,} labels:"
            f" {bytes_held(loop.learner) / 1e6:.1f} MB held,"
            f" {len(saved(loop.learner)) / 1e6:.2f} MB saved",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=120_000)
    tasks = parser.parse_args().tasks
    for options in (2, 4, 100):
        time_refit(options)
    watch_memory(tasks)


if __name__ == "__main__":
    main()
