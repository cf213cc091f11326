"""The worker as a process: signals, restarts with backoff, and an exit in bounded time.

A restart replaces the process image and keeps the process id. Faust's consumer thread cannot be
ended from outside, and one that lived on would hold partitions that nobody folds.
"""

import asyncio
import gc
import logging
import os
import random
import signal
import sys
import threading
from time import monotonic
from typing import NoReturn

import structlog
import uvloop

from votary.errors import VotaryError
from votary.kafka.connection import Connection
from votary.kafka.errors import ClusterError, Misconfigured, Unavailable
from votary.kafka.worker.context import Context
from votary.kafka.worker.endpoint import serve_endpoint
from votary.kafka.worker.metrics import WorkerMetrics
from votary.kafka.worker.worker import (
    LEAVE_GROUP_S,
    SAVE_ON_STOP_S,
    Worker,
    inspect_deployment,
)
from votary.keys.signing import Keyring

STOP_LIMIT_S = SAVE_ON_STOP_S + LEAVE_GROUP_S + 3
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

_HISTORY_VARIABLE = "_VOTARY_WORKER_RESTARTS"
_LONGEST_BACKOFF_S = 30
_LONGEST_KAFKA_WAIT_S = 2
_ATTEMPTS_PER_WARNING = 10
_SETTLED_AFTER_S = 60  # a life this long ends a run of failures
_UNEXPECTED_LIMIT = 5
_SILENT_LOOP_LIMIT_S = 120

_log = structlog.get_logger()


def backoff_s(failures: int) -> float:
    """Before the next life. The jitter keeps workers that failed together from joining together."""
    if failures == 0:
        return 0.0
    return min(_LONGEST_BACKOFF_S, 0.25 * 2.0 ** min(failures, 10)) * random.uniform(0.5, 1)


class WorkerProcess:
    def __init__(
        self, connection: Connection, keyring: Keyring | None, *, accept_loss: bool = False
    ) -> None:
        self._connection = connection
        self._keyring = keyring
        self._accept_loss = accept_loss
        history = os.environ.get(_HISTORY_VARIABLE, "0 0 0")
        self._restarts, self._failures, self._unexpected = map(int, history.split())
        self._metrics: WorkerMetrics | None = None
        self._worker: Worker | None = None
        self._not_started = "starting"
        self._loop_seen_at = monotonic()
        self._stop_asked = False

    def serve(self, host: str, port: int) -> None:
        self._metrics = WorkerMetrics(self._restarts)
        serve_endpoint(host, port, self._metrics, health=self._health, readiness=self._readiness)

    def run(self) -> NoReturn:
        # Records and outputs die by reference count, so frequent collections would find nothing.
        gc.freeze()
        gc.set_threshold(100_000, 20, 100)
        threading.excepthook = _log_thread_error
        # Faust warns whenever a fold outlasts the tick timer's interval, which is harmless.
        logging.getLogger("mode.timers").setLevel(logging.ERROR)
        uvloop.run(self._live())
        raise AssertionError("a life ends in an exit or a restart")

    async def _live(self) -> NoReturn:
        loop = asyncio.get_running_loop()
        life = asyncio.create_task(self._work())
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, self._ask_to_stop, life)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        started_at = monotonic()
        while not life.done():
            self._loop_seen_at = monotonic()
            await asyncio.wait([life], timeout=1)
        error = None if life.cancelled() else life.exception()
        if _needs_a_person(error):
            _log.error("worker cannot go on", cause=str(error))
            _exit(1)
        if self._stop_asked:
            _log.info("worker stopped")
            _exit(0)
        if monotonic() - started_at > _SETTLED_AFTER_S:
            self._failures = self._unexpected = 0
        self._restart(error)

    async def _work(self) -> None:
        self._not_started = "waiting to restart"
        await asyncio.sleep(backoff_s(self._failures))
        self._not_started = "checking the topics"
        self._worker = Worker(await self._wait_for_kafka())
        await self._worker.run()

    async def _wait_for_kafka(self) -> Context:
        """Nothing has started yet, so trying again needs no restart."""
        attempts = 0
        while True:
            try:
                return await inspect_deployment(
                    self._connection, self._keyring, self._metrics, accept_loss=self._accept_loss
                )
            except Unavailable as error:
                self._not_started = str(error)
                if attempts % _ATTEMPTS_PER_WARNING == 0:
                    _log.warning("waiting for Kafka", cause=str(error))
            attempts += 1
            await asyncio.sleep(min(backoff_s(attempts), _LONGEST_KAFKA_WAIT_S))

    def _ask_to_stop(self, life: asyncio.Task[None]) -> None:
        if self._stop_asked:
            return
        self._stop_asked = True
        _log.info("worker stopping")
        # From a thread, since Faust can block the loop while it waits for its consumer.
        threading.Timer(STOP_LIMIT_S, _exit, [0]).start()
        life.cancel()

    def _restart(self, error: BaseException | None) -> NoReturn:
        if isinstance(error, ClusterError):
            _log.warning("worker restarting", cause=str(error), origin=repr(_origin(error)))
        else:
            self._unexpected += 1
            if self._unexpected >= _UNEXPECTED_LIMIT:
                cause = f"{self._unexpected} restarts in a row did not cure {error!r}"
                _log.error("worker cannot go on", cause=cause, exc_info=error)
                _exit(1)
            _log.error("worker restarting", cause=repr(error), exc_info=error)
        history = f"{self._restarts + 1} {self._failures + 1} {self._unexpected}"
        # The mask outlives the image, so a signal waits until the next life can handle it.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        sys.stderr.flush()
        os.environ[_HISTORY_VARIABLE] = history
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])

    def _health(self) -> str | None:
        silent_s = monotonic() - self._loop_seen_at
        return f"stuck for {silent_s:.0f} s" if silent_s > _SILENT_LOOP_LIMIT_S else None

    def _readiness(self) -> str | None:
        return self._worker.not_ready if self._worker else self._not_started


def _needs_a_person(error: BaseException | None) -> bool:
    """Wrong settings, a missing secret, lost or newer state: a restart would find the same."""
    if isinstance(error, ClusterError):
        return isinstance(error, Misconfigured)
    return isinstance(error, VotaryError)


def _origin(error: BaseException) -> BaseException:
    """aiokafka wraps most failures of a send in one vague error."""
    return error if error.__cause__ is None else _origin(error.__cause__)


def _log_thread_error(failure: threading.ExceptHookArgs) -> None:
    # Closing aiokafka's consumer while the broker is down leaks a cancellation.
    if not isinstance(failure.exc_value, asyncio.CancelledError):
        _log.warning("a thread ended with an error", exc_info=failure.exc_value)


def _exit(status: int) -> NoReturn:
    """A plain exit would wait for Faust's thread, which may wait for a broker that is down."""
    sys.stderr.flush()
    os._exit(status)
