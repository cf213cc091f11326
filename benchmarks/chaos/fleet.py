"""The worker processes of one run."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

from votary.kafka.connection import Connection
from votary.kafka.worker.process import STOP_LIMIT_S

Process = subprocess.Popen[bytes]

_ROOT = Path(__file__).parents[2]


class Fleet:
    def __init__(self, connection: Connection, logs: Path, sabotage: str | None) -> None:
        self.workers: list[Process] = []
        self.bad_exits: list[str] = []
        self._logs = logs
        self._started = 0
        module = ["benchmarks.chaos.sabotage", sabotage] if sabotage else ["votary"]
        self._command = [sys.executable, "-m", *module, "worker"]
        self._command += ["--kafka", connection.address, "--prefix", connection.prefix]

    def add(self) -> None:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("VOTARY_")}
        self._started += 1
        with (self._logs / f"worker-{self._started}.log").open("wb") as log:
            self.workers.append(
                subprocess.Popen(self._command, stdout=log, stderr=log, env=environment, cwd=_ROOT)
            )

    def kill(self, worker: Process) -> None:
        if worker.poll() is not None:
            self.bad_exits.append(f"a worker exited by itself, with status {worker.returncode}")
        worker.kill()
        worker.wait()
        self.workers.remove(worker)

    async def stop(self, worker: Process) -> None:
        if worker.poll() is None:
            worker.terminate()
            try:
                status = await asyncio.to_thread(worker.wait, 3 * STOP_LIMIT_S)
            except subprocess.TimeoutExpired:
                self.bad_exits.append(f"a worker outlived SIGTERM by {3 * STOP_LIMIT_S} s")
            else:
                # One that is still importing has no handler yet, and nothing to save.
                if status not in (0, -signal.SIGTERM):
                    self.bad_exits.append(f"a worker answered SIGTERM with status {status}")
                self.workers.remove(worker)
                return
        self.kill(worker)

    def kill_all(self) -> None:
        for worker in list(self.workers):
            self.kill(worker)
