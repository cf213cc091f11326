"""A recorded log as messages for another deployment.

What belongs to the deployment that wrote it stays behind: ticks, rules, outcomes, and the time at
which it asked each task.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from votary.consensus.curves import register
from votary.files.logs import read_log
from votary.messages import Calibration, Calibrations, MessageError, Task, Vote, decode
from votary.messages.codec import Submission, VerdictsRecord
from votary.messages.policy import DAY_S
from votary.messages.weights import Weights


class PublishedLog:
    """Reads the log through first, so that a bad line stops it before anything is sent."""

    def __init__(self, path: Path, *, now: float, renew: bool) -> None:
        self._path, self._now, self._renew = path, now, renew
        self._unreadable = 0
        self._first_weights: dict[str, Weights] = {}
        self._renewed_hashes: dict[tuple[str | None, float | None], str] = {}
        for message in self._inputs():
            self._unreadable += message is None
            if isinstance(message, Weights):
                self._first_weights.setdefault(message.domain, message)

    def warnings(self, live: Mapping[str, Calibrations]) -> Iterator[str]:
        if self._unreadable:
            yield f"{self._unreadable:,} of the log's records are not messages, and are left out."
        for domain, weights in self._first_weights.items():
            if domain in live and live[domain].version >= weights.version:
                yield (
                    f"Domain {domain!r} is at version {live[domain].version} already, so the log's "
                    "weights up to that are ignored. An empty deployment would take them all."
                )
            age_s = self._now - min((c.epoch for c in weights.calibrations), default=self._now)
            if age_s >= weights.policy.stale_after_s and not self._renew:
                yield (
                    f"The log's curves for domain {domain!r} are {age_s / DAY_S:,.0f} days old, so "
                    "its votes are stale. To try a deployment out with them, add --renew."
                )

    def messages(self) -> Iterator[Submission]:
        """If the log has weights, its labels go last: the live learner would displace them."""
        holds_back = bool(self._first_weights)
        for message in self._inputs():
            if message and not (holds_back and isinstance(message, VerdictsRecord)):
                yield self._renewed(message) if self._renew else message
        if holds_back:
            yield from (each for each in self._inputs() if isinstance(each, VerdictsRecord))

    def _inputs(self) -> Iterator[Submission | None]:
        for entry in read_log(self._path):
            try:
                message = None if entry.emitted else decode(entry.value)
            except MessageError:
                yield None
                continue
            if isinstance(message, Task | Vote):
                yield replace(message, asked_at=None)
            elif isinstance(message, Submission):
                yield message

    def _renewed(self, message: Submission) -> Submission:
        if isinstance(message, Weights):
            curves = (self._renewed_curve(message.domain, each) for each in message.calibrations)
            return replace(message, calibrations=tuple(curves))
        if isinstance(message, Vote):
            cited = (message.calibration_curve_hash, message.calibration_epoch)
            if renewed := self._renewed_hashes.get(cited):
                return replace(
                    message, calibration_curve_hash=renewed, calibration_epoch=self._epoch
                )
        return message

    def _renewed_curve(self, domain: str, old: Calibration) -> Calibration:
        new = register(domain, old.model, old.curve, old.profile, self._epoch, old.labels)
        self._renewed_hashes[old.hash, old.epoch] = new.hash
        superseded = tuple(
            replace(each, hash=renewed, epoch=self._epoch, until=self._now + DAY_S)
            for each in old.superseded
            if (renewed := self._renewed_hashes.get((each.hash, each.epoch)))
        )
        return replace(old, hash=new.hash, epoch=new.epoch, superseded=superseded)

    @property
    def _epoch(self) -> float:
        """A minute back, as an epoch ahead of the deployment's clock would be refused."""
        return self._now - 60
