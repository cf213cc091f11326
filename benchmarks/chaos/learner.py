"""The `votary serve --kafka` of one run."""

import asyncio
import signal
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.chaos.fleet import Process, start_votary
from tools.broker import free_port
from votary.kafka.connection import Connection
from votary.ledger import LEDGER_NAME

_STOP_LIMIT_S = 60


class Learner:
    def __init__(self, connection: Connection, folder: Path) -> None:
        self.bad_exits: list[str] = []
        self._connection = connection
        self._folder = folder
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._started = 0
        self.process = self._start()

    def replace(self) -> None:
        self.kill()
        self.process = self._start()

    def revive(self) -> None:
        """As a supervisor would, so that one bad exit does not spoil the rest of the run."""
        if self.process.poll() is not None:
            self.replace()

    def kill(self) -> None:
        if self.process.poll() is not None:
            self.bad_exits.append(f"learner {self._started} exited by itself")
        self.process.kill()
        self.process.wait()

    async def restart(self) -> None:
        self.revive()
        self.process.terminate()
        try:
            status = await asyncio.to_thread(self.process.wait, _STOP_LIMIT_S)
        except subprocess.TimeoutExpired:
            self.bad_exits.append(f"the learner outlived SIGTERM by {_STOP_LIMIT_S} s")
            self.kill()
        else:
            if status not in (0, -signal.SIGTERM):
                self.bad_exits.append(f"the learner answered SIGTERM with status {status}")
        self.process = self._start()

    def counts(self, rows: str) -> Counter[str]:
        """How many of these rows of the ledger each task has."""
        path = self._folder / "learner" / LEDGER_NAME
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as ledger:
            return Counter(task for (task,) in ledger.execute(f"SELECT task FROM {rows}"))

    def _start(self) -> Process:
        self._started += 1
        command = ["votary", "serve", "--port", self._port, "--data", self._folder / "learner"]
        log = self._folder / f"learner-{self._started}.log"
        return start_votary(command, self._connection, log)
