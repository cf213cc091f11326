"""The ids of closed tasks, kept for a while so that no task gets a second outcome."""

from collections.abc import Collection
from heapq import heappop, heappush
from math import ceil

_BUCKET_S = 60


class ClosedIds:
    """Ids expire a minute's worth at a time, which costs far less memory than a time for each."""

    def __init__(self) -> None:
        self.ids: set[str] = set()
        self._buckets: dict[float, list[str]] = {}
        self._expiries: list[float] = []
        self._taken: dict[float, int] = {}
        self._now = 0.0

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, task: str, until: float) -> None:
        self.ids.add(task)
        expiry = ceil(until / _BUCKET_S) * _BUCKET_S
        (self._buckets.get(expiry) or self._bucket(float(expiry))).append(task)

    def expire(self, now: float) -> None:
        self._now = now
        while self._expiries and self._expiries[0] <= now:
            expiry = heappop(self._expiries)
            self.ids.difference_update(self._buckets.pop(expiry))
            self._taken.pop(expiry, None)

    def take_new(self) -> list[tuple[float, list[str]]]:
        """The ids closed since the last call, by expiry, for a driver to store."""
        new = []
        for expiry, ids in self._buckets.items():
            if (taken := self._taken.get(expiry, 0)) < len(ids):
                new.append((expiry, ids[taken:]))
                self._taken[expiry] = len(ids)
        return new

    def load(self, expiry: float, ids: Collection[str]) -> None:
        """Take back what `take_new` gave, after the fold is restored and before it is fed."""
        if expiry > self._now:
            bucket = self._bucket(expiry)
            bucket.extend(ids)
            self.ids.update(ids)
            self._taken[expiry] = len(bucket)

    def _bucket(self, expiry: float) -> list[str]:
        if expiry not in self._buckets:
            self._buckets[expiry] = []
            heappush(self._expiries, expiry)
        return self._buckets[expiry]
