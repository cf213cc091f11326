"""What the learner holds in its memory, as it is posted for every replica to read."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct

from votary.learning.learner import Learner
from votary.ledger import Ledger, Retention
from votary.ledger.database import Database, upsert
from votary.messages import Budget, Calibrations, Policy, RecalibrationRequest
from votary.messages.control import FIRST_RULES, Rules
from votary.messages.weights import Weights

# Clerks need the policies, so in a new ledger `verdicts` is read first. Then the outcomes fill it,
# and the learner publishes nothing until they have.
Phase = Literal["new", "filling", "current"]

_POST = upsert("bulletin", "name", "edition", "value")
_WHOLE, _VERSION, _STANDING = "whole/", "version/", "standing/"


class _Whole(Struct, frozen=True):
    phase: Phase = "new"
    rules: Rules = FIRST_RULES
    domains: list[str] = []
    requests: list[RecalibrationRequest] = []


class _Version(Struct, frozen=True):
    weights: Weights | None = None
    announced: Calibrations | None = None


class _Standing(Struct, frozen=True):
    """`targets` has each policy version at which `max_error` changed."""

    policy: Policy = Policy()
    budgets: tuple[Budget, ...] = ()
    fair_labels: int = 0
    targets: list[tuple[int, float]] = []


_KINDS: dict[str, type] = {_WHOLE: _Whole, _VERSION: _Version, _STANDING: _Standing}
_NO_VERSION, _NO_STANDING = _Version(), _Standing()


class Poster:
    """The learner's side. Its first post is of everything."""

    def __init__(self, ledger: Ledger, learner: Learner) -> None:
        self._ledger, self._learner = ledger, learner
        self._posted: dict[str, object] = {}

    def post(self, phase: Phase, rules: Rules, taught: set[str]) -> None:
        """`taught` are the domains that have had a lesson since the last post."""
        ledger, learner, posted = self._ledger, self._learner, self._posted
        news: dict[str, object] = {
            _WHOLE: _Whole(phase, rules, ledger.domains(), ledger.requests())
        }
        for domain in {*ledger.domains(), *learner.domains}:
            version = _Version(learner.weights(domain), ledger.calibrations(domain))
            if domain in taught or version != posted.get(_VERSION + domain):
                news[_VERSION + domain] = version
                news[_STANDING + domain] = _Standing(
                    learner.policy(domain),
                    learner.budgets(domain),
                    learner.fair_labels(domain),
                    learner.targets(domain),
                )
        if news := {name: each for name, each in news.items() if each != posted.get(name)}:
            edition = ledger.database.value("SELECT coalesce(max(edition), 0) + 1 FROM bulletin")
            rows = [(name, edition, msgspec.json.encode(each)) for name, each in news.items()]
            ledger.database.executemany(_POST, rows)
            posted |= news


class Bulletin:
    """The readers' side, which answers for the learner."""

    def __init__(self) -> None:
        self.edition = 0
        self._posts: dict[str, Any] = {_WHOLE: _Whole()}

    def refresh(self, database: Database) -> None:
        query = "SELECT edition, name, value FROM bulletin WHERE edition > ?"
        rows = database.execute(query, (self.edition,)).fetchall()
        # Another task may have read a later edition meanwhile.
        for _, name, value in (row for row in rows if row[0] > self.edition):
            self._posts[name] = msgspec.json.decode(value, type=_KINDS[name[: name.index("/") + 1]])
        self.edition = max([self.edition, *(row[0] for row in rows)])

    @property
    def whole(self) -> _Whole:
        whole: _Whole = self._posts[_WHOLE]
        return whole

    def policy(self, domain: str) -> Policy:
        return self._standing(domain).policy

    def weights(self, domain: str) -> Weights | None:
        return self._version(domain).weights

    def announced(self, domain: str) -> Calibrations | None:
        return self._version(domain).announced

    def budgets(self, domain: str) -> tuple[Budget, ...]:
        return self._standing(domain).budgets

    def fair_labels(self, domain: str) -> int:
        return self._standing(domain).fair_labels

    def max_error_at(self, domain: str, policy_version: int) -> float:
        targets = self._standing(domain).targets or [(0, Policy().max_error)]
        return next((rate for v, rate in reversed(targets) if v <= policy_version), targets[0][1])

    def _version(self, domain: str) -> _Version:
        version: _Version = self._posts.get(_VERSION + domain, _NO_VERSION)
        return version

    def _standing(self, domain: str) -> _Standing:
        standing: _Standing = self._posts.get(_STANDING + domain, _NO_STANDING)
        return standing


class PostedLedger(Ledger):
    """For a replica's requests. What a ledger would keep in memory comes from the bulletin."""

    def __init__(self, database: Database, bulletin: Bulletin, retention: Retention) -> None:
        super().__init__(database, retention=retention)
        self._bulletin = bulletin

    def domains(self) -> list[str]:
        return self._bulletin.whole.domains

    def calibrations(self, domain: str) -> Calibrations | None:
        return self._bulletin.announced(domain)

    def requests(self, domain: str | None = None) -> list[RecalibrationRequest]:
        return [each for each in self._bulletin.whole.requests if domain in (None, each.domain)]


class RemoteSteward:
    def __init__(self, database: Database, retention: Retention) -> None:
        self.learner = Bulletin()
        self.ledger = PostedLedger(database, self.learner, retention)

    @property
    def rules(self) -> Rules:
        return self.learner.whole.rules

    def commit(self, positions: Mapping[str, int]) -> None:
        self.ledger.commit(positions)
