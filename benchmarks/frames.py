"""`Consensus` beside crowd-kit's Dawid-Skene, on one pandas frame of a million votes.

    python -m benchmarks.frames [--votes 1000000]

It needs the packages of `benchmarks.accuracy`. The votes are those of `benchmarks.files`, and both
get the truths of a tenth of the tasks and answer the rest. Each runs in a process of its own. CPU
and memory count from when the frame is loaded and the library imported: user plus system time, and
how far the peak resident size then rises.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.files import MILLION, write_files

MODELS = 5


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def run(name: str, folder: Path) -> dict[str, float]:
    import pandas as pd

    # In pieces, or the parser's own peak would hide what follows.
    votes = pd.concat(pd.read_csv(folder / "votes.csv", chunksize=20_000), ignore_index=True)
    truth = pd.read_csv(folder / "truth.csv").set_index("task").answer
    is_labelled = votes.task.isin(truth.index)
    if name == "Consensus":
        from votary import Consensus

        past, new = votes[is_labelled], votes[~is_labelled]
        before = time.process_time(), peak_megabytes()
        consensus = Consensus().fit(past, truth)
        fitted = time.process_time()
        answers = consensus.predict(new)
    else:
        from crowdkit.aggregation import DawidSkene

        crowd = votes.rename(columns={"agent": "worker", "answer": "label"})
        before = time.process_time(), peak_megabytes()
        answers = DawidSkene().fit_predict(crowd, true_labels=truth).drop(truth.index)
        fitted = time.process_time()
    return {
        "cpu_s": time.process_time() - before[0],
        "fit_s": fitted - before[0],
        "added_mb": peak_megabytes() - before[1],
        "peak_mb": peak_megabytes(),
        "tasks": len(answers),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--votes", type=int, default=MILLION)
    parser.add_argument("--only", nargs=2, help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    if chosen.only:
        print(json.dumps(run(chosen.only[0], Path(chosen.only[1]))))
        return
    results = []
    with TemporaryDirectory() as folder:
        expected = write_files(Path(folder), chosen.votes, MODELS)
        for name in ("Consensus", "DawidSkene"):
            command = [sys.executable, "-m", "benchmarks.frames", "--only", name, folder]
            found = json.loads(
                subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
            )
            if found["tasks"] != expected:
                sys.exit(f"{name} answered {found['tasks']:,} of {expected:,} tasks")
            results.append(found)
            print(
                f"{name:>10}: {found['cpu_s']:5.1f} s of CPU ({found['fit_s']:.1f} s to fit),"
                f" {found['added_mb']:,.0f} MB more, {found['peak_mb']:,.0f} MB in all"
            )
    ours, theirs = results
    print(
        f"Consensus takes {ours['cpu_s'] / theirs['cpu_s']:.2f} times the CPU, and"
        f" {ours['peak_mb'] / theirs['peak_mb']:.2f} times the peak memory"
    )


if __name__ == "__main__":
    main()
