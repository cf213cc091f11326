"""What all of a worker's partitions share."""

from dataclasses import dataclass

from votary.consensus.fold import Fold
from votary.kafka.connection import Connection
from votary.kafka.worker.metrics import WorkerMetrics
from votary.keys.signing import Keyring


@dataclass(frozen=True, kw_only=True)
class Context:
    connection: Connection
    partitions: int
    keyring: Keyring | None = None
    metrics: WorkerMetrics | None = None
    accept_loss: bool = False
    renew_after_s: float = 600.0  # an idle partition's snapshot must not outlive its retention
    longest_memory_s: float = float("inf")  # the longest `remember_s` that `closed` can serve

    def new_fold(self, partition: int) -> Fold:
        return Fold(keyring=self.keyring, partition=partition, partitions=self.partitions)
