"""What all of a worker's partitions share."""

from dataclasses import dataclass, field

from votary.consensus.fold import Fold
from votary.kafka.connection import Connection
from votary.kafka.errors import Misconfigured
from votary.kafka.first_rules import issued_secrets
from votary.kafka.worker.metrics import WorkerMetrics
from votary.keys.signing import Keyring, MissingSecretError


@dataclass(frozen=True, kw_only=True)
class Context:
    connection: Connection
    partitions: int
    keyring: Keyring | None = None
    metrics: WorkerMetrics | None = None
    accept_loss: bool = False
    renew_after_s: float = 600.0  # an idle partition's snapshot must not outlive its retention
    longest_memory_s: float = float("inf")  # the longest `remember_s` that `closed` can serve
    # Secrets that a fold lacked, and took for a stranger's.
    doubted_secrets: set[str] = field(default_factory=set)

    def new_fold(self, partition: int) -> Fold:
        return Fold(
            keyring=self.keyring,
            partition=partition,
            partitions=self.partitions,
            is_stored=True,
            is_issued=self._doubt,
        )

    async def check_doubted_secrets(self) -> None:
        """Call it before a commit: a worker that lacks one of the deployment's own must stop."""
        while doubted := set(self.doubted_secrets):
            try:
                issued = await issued_secrets(self.connection)
            except Misconfigured as error:
                raise Misconfigured(
                    f"{MissingSecretError(min(doubted))}, unless a stranger wrote that record; "
                    f"to tell, a worker must read `learned`, but {error}"
                ) from None
            if lacking := doubted & issued:
                raise MissingSecretError(min(lacking))
            self.doubted_secrets.difference_update(doubted)

    def _doubt(self, secret_id: str) -> bool:
        self.doubted_secrets.add(secret_id)
        return False
