"""What `votary decide` costs on a large file, and how that grows with the file.

    python -m benchmarks.files [--votes 1000000]

Each size runs the real command, with --out and --report, in a process of its own. A tenth of the
tasks have a truth. CPU is user plus system time, and memory is the peak resident size.
"""

import argparse
import os
import random
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

MILLION = 1_000_000
TARGET_CPU_S, TARGET_MB, TARGET_GROWTH = 25, 1000, 12
OPTIONS = "ABCD"


def write_files(folder: Path, votes: int, models: int) -> int:
    """Models of unequal skill, whose errors share each task's difficulty and its likeliest slip."""
    rng, tasks = random.Random(0), votes // models
    with (folder / "votes.csv").open("w") as vote_file, (folder / "truth.csv").open("w") as truths:
        vote_file.write("task,agent,model,answer,confidence\n")
        truths.write("task,answer\n")
        for task in range(tasks):
            truth, slip = rng.sample(OPTIONS, 2)
            ease = rng.gauss(0.6, 1)
            for model in range(models):
                margin = ease + model / models + rng.gauss(0, 1)
                answer = truth if margin > 0 else rng.choice([slip, *OPTIONS])
                stated = 1 - 0.6 / (1 + (margin + rng.gauss(0, 0.7)) ** 2)
                vote_file.write(f"t-{task:07},model-{model},model-{model},{answer},{stated:.6f}\n")
            if task % 10 == 0:
                truths.write(f"t-{task:07},{truth}\n")
    return tasks - len(range(0, tasks, 10))


def measure(votes: int, models: int) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        expected = write_files(folder, votes, models)
        command = "decide votes.csv --truth truth.csv --out out.jsonl --report report.html"
        arguments = [sys.executable, "-m", "votary", *command.split()]
        with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("votary decide failed")
        with (folder / "out.jsonl").open("rb") as outcomes:
            if (written := sum(1 for _ in outcomes)) != expected:
                sys.exit(f"{written:,} outcomes for {expected:,} tasks")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, peak_bytes / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--votes", type=int, default=MILLION, help="the larger of the two sizes")
    parser.add_argument("--models", type=int, default=5, help="votes on each task")
    chosen = parser.parse_args()
    results = []
    for votes in (chosen.votes // 10, chosen.votes):
        cpu_s, megabytes = measure(votes, chosen.models)
        results.append((cpu_s, megabytes))
        target = f"  (target: {TARGET_CPU_S} s, {TARGET_MB:,} MB)" if votes == MILLION else ""
        print(f"{votes:>11,} votes: {cpu_s:6.1f} s of CPU, {megabytes:6,.0f} MB{target}")
    (small_s, small_mb), (large_s, large_mb) = results
    print(
        f"ten times the votes: {large_s / small_s:.1f} times the CPU, {large_mb / small_mb:.1f}"
        f" times the memory  (target: at most {TARGET_GROWTH})"
    )


if __name__ == "__main__":
    main()
