"""A real Apache Kafka broker on 127.0.0.1, without containers.

    python -m tools.broker [--port 9092] [--data DIR]

runs one until Ctrl-C. Tests and benchmarks use the class:

    with Broker(folder) as broker:
        ...  # broker.address
        broker.kill()
        broker.start()  # same data, same address

    with Cluster(folder) as cluster:  # three of them
        cluster.brokers[0].freeze()
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from tools.jars import CACHE, class_path

_POM = Path(__file__).with_name("pom.xml")
_CLUSTER_ID = "dm90YXJ5LWRldi1rYWZrYQ"
_READY = "Kafka Server started"
_START_TIMEOUT_S = 180
_STOP_TIMEOUT_S = 30
_JVM_FLAGS = (
    "-Xms128m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    # The optimising compiler would cost more CPU than it saves in a broker's first minutes.
    "-XX:TieredStopAtLevel=1",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.log.kafka.authorizer.logger=info",
)
_ONE_SMALL_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "num.network.threads": "2",
    "num.io.threads": "4",
    "log.cleaner.dedupe.buffer.size": str(8 * 2**20),
    "log.index.size.max.bytes": str(2**20),
}
_ONE_OF_THREE = {
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.num.partitions": "3",
    "transaction.state.log.min.isr": "2",
    "min.insync.replicas": "2",
    "num.network.threads": "1",
    "num.io.threads": "2",
    "background.threads": "2",
    # Sooner than by default, a silent broker loses its partitions and a healed one regains them.
    "broker.heartbeat.interval.ms": "1000",
    "broker.session.timeout.ms": "5000",
    "leader.imbalance.check.interval.seconds": "5",
    # A broker that finishes a transaction waits this long for a frozen one, whoever leads by then.
    "request.timeout.ms": "5000",
}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port


class Broker:
    """One KRaft node whose data, settings and log live in `folder`.

    `address` is a plain-text listener. Each of `protocols` (such as `SASL_SSL`) adds another, at
    `addresses[protocol]`. `settings` are added to the broker's properties, and win.
    `format_flags` go to the tool that formats its storage, such as `--add-scram`.
    """

    def __init__(
        self,
        folder: Path,
        *,
        port: int | None = None,
        controller_port: int | None = None,
        protocols: tuple[str, ...] = (),
        settings: Mapping[str, str] | None = None,
        format_flags: tuple[str, ...] = (),
    ) -> None:
        self.folder = folder
        self._format_flags = format_flags
        self.log = folder / "broker.log"
        self.address = f"127.0.0.1:{port or free_port()}"
        self.addresses = {"PLAINTEXT": self.address}
        self.addresses |= {protocol: f"127.0.0.1:{free_port()}" for protocol in protocols}
        self._process: subprocess.Popen[bytes] | None = None
        self._properties = folder / "server.properties"
        controller = f"127.0.0.1:{controller_port or free_port()}"
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        protocol_map = ",".join(f"{name}:{name}" for name in self.addresses)
        self._settings = {
            **_ONE_SMALL_NODE,
            "log.dirs": str(folder.resolve() / "data"),
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": f"{protocol_map},CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@{controller}",
            **(settings or {}),
        }

    @property
    def pid(self) -> int:
        if self._process is None:
            raise RuntimeError("the broker is not running")
        return self._process.pid

    def start(self) -> None:
        """Start, on the data of an earlier run if there is any, and wait until it serves."""
        java = ["java", *_JVM_FLAGS, "-cp", class_path(_POM)]
        self.folder.mkdir(parents=True, exist_ok=True)
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in self._settings.items()))
        with self.log.open("ab") as log:
            log_start = log.tell()
            if not (self.folder / "data" / "meta.properties").exists():
                tool = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, *self._format_flags]
                formatted = subprocess.run(
                    [*java, *tool, "-c", self._properties], stdout=log, stderr=log, check=False
                )
                if formatted.returncode:
                    raise RuntimeError(self._failure("could not format its data", log_start))
            self._process = subprocess.Popen(
                [*java, "kafka.Kafka", self._properties], stdout=log, stderr=log
            )
        try:
            self._wait_until_ready(self._process, log_start)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Shut down cleanly."""
        if self._process is not None:
            self._process.terminate()
            try:
                self._process.wait(_STOP_TIMEOUT_S)
            finally:
                self.kill()

    def kill(self) -> None:
        """End at once, as a crash would."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def freeze(self) -> None:
        """Stop it where it is. Its sockets stay open, and the system still accepts new ones."""
        os.kill(self.pid, signal.SIGSTOP)

    def thaw(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def wait(self) -> int:
        """Block until the broker exits, and return its exit status."""
        return self._process.wait() if self._process else 0

    def __enter__(self) -> Self:
        if self._process is None:
            self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _wait_until_ready(self, process: subprocess.Popen[bytes], log_start: int) -> None:
        give_up_at = time.monotonic() + _START_TIMEOUT_S
        while _READY not in self._log_since(log_start):
            if process.poll() is not None:
                raise RuntimeError(self._failure("exited while starting", log_start))
            if time.monotonic() > give_up_at:
                raise RuntimeError(self._failure(f"was not up in {_START_TIMEOUT_S} s", log_start))
            time.sleep(0.1)

    def _log_since(self, start: int) -> str:
        return self.log.read_bytes()[start:].decode(errors="replace")

    def _failure(self, what: str, log_start: int) -> str:
        return f"The broker {what}. From {self.log}:\n{self._log_since(log_start)[-3000:]}"


class Cluster:
    """Three nodes, each a broker and a controller. A write needs two replicas in sync.

    `brokers[n]` has the node id `n`. `settings` are added to the properties of each.
    """

    def __init__(self, folder: Path, settings: Mapping[str, str] | None = None) -> None:
        ports = [(free_port(), free_port()) for _ in range(3)]
        voters = ",".join(f"{node}@127.0.0.1:{port}" for node, (_, port) in enumerate(ports))
        self.brokers = [
            Broker(
                folder / f"broker-{node}",
                port=port,
                controller_port=controller_port,
                settings={
                    **_ONE_OF_THREE,
                    "node.id": str(node),
                    "controller.quorum.voters": voters,
                    **(settings or {}),
                },
            )
            for node, (port, controller_port) in enumerate(ports)
        ]
        self.address = ",".join(broker.address for broker in self.brokers)

    def __enter__(self) -> Self:
        class_path(_POM)  # downloads once, and not three times at once
        try:
            # Together, since none is ready before two have elected a controller.
            with ThreadPoolExecutor(len(self.brokers)) as pool:
                list(pool.map(Broker.start, self.brokers))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for broker in self.brokers:
            broker.kill()


def main() -> int:
    parser = argparse.ArgumentParser(description="Run a one-node Kafka broker until Ctrl-C.")
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--data", type=Path, default=CACHE / "kafka", help="kept between runs")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    broker = Broker(arguments.data, port=arguments.port)
    print("Starting Kafka (the first start downloads it with Maven)...", flush=True)
    try:
        broker.start()
        print(f"Kafka is at {broker.address}; its log is {broker.log}.", flush=True)
        return broker.wait()
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 0
    finally:
        broker.stop()


if __name__ == "__main__":
    sys.exit(main())
