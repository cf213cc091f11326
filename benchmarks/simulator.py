"""The CPU time of `votary simulate steady`: five models, from the start of the process to its end.

A fixed loop of plain Python is timed beside it, so that figures from unlike machines compare.
"""

import argparse
import os
import resource
import subprocess
import sys
import time

TARGET_S = 30
YARDSTICK_STEPS = 10_000_000


def yardstick_s():
    started, table = time.process_time(), {}
    for step in range(YARDSTICK_STEPS):
        table[step & 1023] = step
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=100_000)
    tasks = parser.parse_args().tasks
    before_s = yardstick_s()
    command = [sys.executable, "-m", "votary", "simulate", "steady", "--tasks", str(tasks)]
    subprocess.run(command, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s, loop_s = usage.ru_utime + usage.ru_stime, (before_s + yardstick_s()) / 2
    print(f"\n{tasks:,} tasks in {cpu_s:.1f} s of CPU (target: 100,000 in under {TARGET_S} s)")
    print(f"That is {cpu_s / loop_s:.0f} times the yardstick loop, which took {loop_s:.2f} s.")


if __name__ == "__main__":
    main()
