"""When to refit. Each refit waits for a fixed share of new labels, so their cost stays linear."""

from msgspec import Struct

# Not infinity, which the saved state could not hold.
NEVER = 1e300
_LEAST_NEW_LABELS = 5
_GROWTH = 0.15
# With this many labels a fit has settled, and new ones change it less.
_PLENTY = 5000
_LATE_GROWTH = 0.3
_LEAST_GROWTH = 0.05
CORRECTION = 10  # what one is worth, in new labels
# A trickle of labels is taken in after a wait, which is longer where one label matters less.
_LEAST_WAIT_S = 60.0
_WAIT_PER_LABEL_S = 30.0


class Schedule(Struct):
    """`due` is when the next refit is. Until there are `hold` labels, the count brings none."""

    due: float = NEVER
    pending: int = 0
    batch: int = _LEAST_NEW_LABELS
    wait_s: float = _LEAST_WAIT_S
    hold: int = 0

    @property
    def is_waiting(self) -> bool:
        return self.pending > 0 or self.due < NEVER

    def count(self, labels: int, now: float, *, worth: int) -> None:
        self.pending += worth
        if labels >= self.hold:
            self.ask(now if self.pending >= self.batch else now + self.wait_s / worth)

    def ask(self, at: float) -> None:
        self.due = min(self.due, at)

    def restart(self, labels: int, labels_needed: int = 0, hold: int = 0) -> None:
        batch = (_GROWTH if labels < _PLENTY else _LATE_GROWTH) * labels
        if labels_needed:
            batch = min(batch, max(labels_needed, _LEAST_GROWTH * labels))
        self.due, self.pending, self.hold = NEVER, 0, hold
        self.batch = max(round(batch), _LEAST_NEW_LABELS)
        self.wait_s = max(_LEAST_WAIT_S, _WAIT_PER_LABEL_S * labels)
