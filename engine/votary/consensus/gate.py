"""The gate: what a vote is worth, going by what is registered and not by what the agent says."""

from bisect import bisect_right
from collections.abc import Collection, Iterable
from math import inf, log

from msgspec import Struct

from votary.consensus.case import HeldVote, Stamp
from votary.messages import Calibration, Interval, Policy, Vote
from votary.messages.answers import is_number
from votary.messages.base import NONE, Kind, Whole
from votary.messages.kinds import KeyOf, not_of_kind
from votary.messages.outcomes import Status

# The learner and the log may have different clocks.
CLOCK_SKEW_S = 60.0
_SMALLEST_CHANCE = 1e-6
SET_ASIDE: tuple[Status, ...] = ("unknown", "stale", "drifted")
NO_CONFIDENCE = "it states no confidence, and its model's labelled votes did"

# A vote's status, the reason for it, its share of full weight, its interval and its log-odds.
Ruling = tuple[Status, str, float, Interval | None, float]


def log_odds(chance: float) -> float:
    chance = min(max(chance, _SMALLEST_CHANCE), 1 - _SMALLEST_CHANCE)
    return log(chance / (1 - chance))


def fault_in(key: str, reason: str, options: Collection[str], kind: Kind | None) -> str:
    """Why a normalised answer counts as an abstention; empty if it does not."""
    if not key:
        return reason or "no answer"
    if options and key not in options:
        return "its answer is not one of the options"
    is_no_number = kind == "number" and not is_number(key) and key != NONE
    return "its answer is not a number" if is_no_number else ""


def read_answer(
    answer: Whole | None, reason: str, options: Collection[str], kind: Kind | None, key_of: KeyOf
) -> tuple[str, str]:
    """The answer's key, and why it counts as an abstention if it does."""
    if isinstance(answer, dict):
        return "", "its answer is a record, and the task has no fields"
    key = "" if answer is None else key_of(answer)
    if not key and answer is not None and str(answer).strip():
        return "", f"its answer is {not_of_kind(kind)}"
    return key, fault_in(key, reason, options, kind)


def is_outage(reason: str) -> bool:
    """Whether an abstention says nothing about the question."""
    return reason.lower().startswith(("timeout", "error"))


def _weightless(status: Status, reason: str) -> Ruling:
    return status, reason, 0.0, None, 0.0


class _Registered(Struct, gc=False):
    until: float
    fresh_from: float
    fresh_until: float
    epoch: float
    drifted: bool
    edges: tuple[float, ...]
    rulings: list[Ruling]  # one for each bin, and the last for an unstated confidence


class Gate:
    """The checks of one version of a domain. In `check`, the first that fits wins."""

    def __init__(self, policy: Policy, calibrations: Iterable[Calibration]) -> None:
        self._trial = frozenset(policy.trial)
        self._reviewer = policy.reviewer
        self._verifiers = frozenset(policy.verifiers)
        self._apart = self._trial | self._verifiers | {policy.reviewer}
        self._stale_after_s = policy.stale_after_s
        self._registered: dict[Stamp, _Registered] = {}
        self._current: dict[str, Stamp] = {}
        for each in calibrations:
            # A superseded hash is read on the current curve: the weights were fitted with that.
            rulings: list[Ruling] = [
                ("calibrated", "", 1.0, interval, log_odds(interval.value))
                for interval in (*each.curve.bins, each.curve.unstated)
            ]
            if each.needs_confidence:
                rulings[-1] = _weightless("unknown", NO_CONFIDENCE)
            self._current[each.model] = Stamp(each.model, each.hash, each.epoch, each.profile)
            citable = [(old.hash, old.epoch, old.profile, old.until) for old in each.superseded]
            for digest, epoch, profile, until in (
                *citable,
                (each.hash, each.epoch, each.profile, inf),
            ):
                self._registered[Stamp(each.model, digest, epoch, profile)] = _Registered(
                    until=until,
                    fresh_from=epoch - CLOCK_SKEW_S,
                    fresh_until=-inf if each.drifted else min(until, epoch + policy.stale_after_s),
                    epoch=epoch,
                    drifted=each.drifted,
                    edges=each.curve.edges,
                    rulings=rulings,
                )
        self._by_hash = {stamp.hash: stamp for stamp in self._registered}

    def stamp_of(self, vote: Vote) -> Stamp:
        """The registered instance if the vote cites it exactly, which saves memory and time."""
        cited = None if vote.confidence_interval is None else vote.calibration_curve_hash
        known = self._by_hash.get(cited)
        if (
            known is not None
            and known.model == vote.model
            and known.epoch == vote.calibration_epoch
            and known.profile == vote.model_error_profile_signature
        ):
            return known
        return Stamp(vote.model, cited, vote.calibration_epoch, vote.model_error_profile_signature)

    def recognises(self, stamp: Stamp, now: float) -> bool:
        registered = self._registered.get(stamp)
        return registered is not None and now < registered.until

    def current_stamp(self, model: str) -> Stamp:
        return self._current.get(model) or Stamp(model, None, None, None)

    def check(
        self, agent: str, vote: HeldVote, panel: tuple[str, ...], fault: str, now: float
    ) -> Ruling:
        """Rule on one vote. `fault` says why its answer cannot be used, if it cannot."""
        if fault or agent in self._apart or (agent not in panel and panel):
            return self._without_a_curve(agent, panel, fault)
        registered = self._registered.get(vote.stamp)
        if registered is None:
            return _weightless("unknown", self._why_unknown(vote.stamp))
        stated = vote.confidence
        if stated is None or isinstance(stated, dict):
            ruling = registered.rulings[-1]
        else:
            ruling = registered.rulings[bisect_right(registered.edges, stated)]
        if registered.fresh_from <= now < registered.fresh_until:
            return ruling

        if now >= registered.until:
            return _weightless("unknown", "its curve was superseded too long ago")
        if now < registered.fresh_from:
            return _weightless("unknown", "its calibration epoch is in the future")
        *_, interval, odds = ruling
        if registered.drifted:
            return "drifted", "recent behaviour contradicts its curve", 0.0, interval, 0.0
        if interval is None:
            return ruling
        share = 0.5 ** ((now - registered.epoch) / self._stale_after_s)
        return "stale", "its curve is past the freshness window", share, interval, odds

    def _without_a_curve(self, agent: str, panel: tuple[str, ...], fault: str) -> Ruling:
        if agent in self._trial:
            return _weightless("shadow", "on trial")
        is_outsider = panel and agent not in panel and agent not in self._verifiers
        if is_outsider or agent == self._reviewer:
            return _weightless("shadow", "not on the panel")
        if fault:
            return _weightless("abstained", fault)
        return _weightless("verified", "a verifier's check")

    def _why_unknown(self, stamp: Stamp) -> str:
        if stamp.hash is None:
            return "it has no calibration metadata"
        registered = self._by_hash.get(stamp.hash)
        if registered is None:
            return "its curve hash is not registered"
        if registered.model != stamp.model:
            return "its curve hash is another model's"
        if registered.epoch != stamp.epoch:
            return "its calibration epoch is not that of its curve hash"
        return "its error profile is not that of its curve hash"
