"""The ids of closed tasks, kept for a while so that no task gets a second outcome."""

from collections.abc import Iterable
from math import ceil, inf

_BUCKET_S = 60


class ClosedIds:
    """Ids expire a minute's worth at a time, which costs far less memory than a time for each."""

    def __init__(self) -> None:
        self.ids: set[str] = set()
        self.next_expiry = inf
        self._buckets: dict[float, list[str]] = {}
        self._taken: dict[float, int] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, task: str, until: float) -> None:
        self.ids.add(task)
        self._bucket(float(ceil(until / _BUCKET_S) * _BUCKET_S)).append(task)

    def expire(self, now: float) -> None:
        for expiry in [expiry for expiry in self._buckets if expiry <= now]:
            self.ids.difference_update(self._buckets.pop(expiry))
            self._taken.pop(expiry, None)
        self.next_expiry = min(self._buckets, default=inf)

    def take_new(self) -> list[tuple[float, list[str]]]:
        """The ids closed since the last call, by expiry, for a driver to store."""
        new = []
        for expiry, ids in self._buckets.items():
            if (taken := self._taken.get(expiry, 0)) < len(ids):
                new.append((expiry, ids[taken:]))
                self._taken[expiry] = len(ids)
        return new

    def load(self, expiry: float, ids: Iterable[str]) -> None:
        """Take back what `take_new` gave, in the same order, before the fold is fed."""
        if expiry > self.next_expiry:
            # An id that expired and was used again must not leave with its first bucket.
            ids = list(ids)
            if reused := self.ids.intersection(ids):
                for earlier, bucket in self._buckets.items():
                    bucket[:] = [task for task in bucket if task not in reused]
                    self._taken[earlier] = len(bucket)
        bucket = self._bucket(expiry)
        start = len(bucket)
        bucket.extend(ids)
        self.ids.update(bucket[start:])
        self._taken[expiry] = len(bucket)

    def _bucket(self, expiry: float) -> list[str]:
        if expiry not in self._buckets:
            self._buckets[expiry] = []
            self.next_expiry = min(self.next_expiry, expiry)
        return self._buckets[expiry]
