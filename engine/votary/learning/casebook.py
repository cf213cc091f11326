"""The cases that a domain learns from: a window of labelled ones, and one of all recent ones."""

from bisect import bisect_right
from operator import attrgetter

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from votary.learning.kept import UNHEARD, Cohort, KeptCase, Route
from votary.learning.table import CaseTable

RECENT_CASES = 4000
_LEAST_CAPACITY = 10_000
_MOST_CAPACITY = 50_000
# A window may run this much over, so that it is trimmed now and then and not at every case.
_OVERRUN = 1.05
_COHORT_SIZE = 500
_MOST_COHORTS = 128
_since = attrgetter("since")


class Casebook(Struct):
    """Cases that closed up to `void_until` came before a change, and are not taken back in.

    `cohorts` count the outcomes while any of their labels is kept, however late those come.
    """

    labelled: dict[str, KeptCase] = {}
    recent: dict[str, KeptCase] = {}
    sequence: int = 0
    latest_at: float | None = None
    void_until: float | None = None
    cohorts: list[Cohort] = []

    @property
    def fair_labels(self) -> int:
        return sum(case.in_bound for case in self.labelled.values())

    def copy(self) -> "Casebook":
        """Cheap, as a case never changes once it is in the book."""
        return replace(
            self,
            labelled=self.labelled.copy(),
            recent=self.recent.copy(),
            cohorts=[replace(each) for each in self.cohorts],
        )

    def is_history(self, task: str) -> bool:
        return task in self.labelled and self.labelled[task].route == Route.HISTORY

    def next_sequence(self) -> int:
        self.sequence += 1
        return self.sequence

    def add_recent(self, task: str, case: KeptCase) -> None:
        self.recent[task] = case
        if not self.is_history(task):
            is_review = case.route == Route.REVIEW
            self.count(case.at, reviews=is_review, decisions=not is_review)
        if self.latest_at is None or case.at > self.latest_at:
            self.latest_at = case.at
        if len(self.recent) > RECENT_CASES * _OVERRUN:
            self.recent = dict(list(self.recent.items())[-RECENT_CASES:])

    def count(self, at: float, *, reviews: int, decisions: int) -> None:
        cohorts = self.cohorts
        if not cohorts or (cohorts[-1].size >= _COHORT_SIZE and at > (self.latest_at or 0.0)):
            cohorts.append(Cohort(at))
            if len(cohorts) > _MOST_COHORTS:
                place = min(
                    range(1, _MOST_COHORTS), key=lambda n: cohorts[n - 1].size + cohorts[n].size
                )
                cohorts[place - 1].reviews += cohorts[place].reviews
                cohorts[place - 1].decisions += cohorts.pop(place).decisions
        cohort = cohorts[-1] if at >= cohorts[-1].since else cohorts[self._cohort_at(at)]
        cohort.reviews += reviews
        cohort.decisions += decisions

    def _cohort_at(self, at: float) -> int:
        return max(bisect_right(self.cohorts, at, key=_since) - 1, 0)

    def add_labelled(self, task: str, case: KeptCase, max_error: float) -> None:
        self.labelled[task] = case
        self.latest_at = max(case.at, self.latest_at or 0.0)
        # A strict target needs more labels to see enough errors.
        capacity = round(min(max(_LEAST_CAPACITY, 200 / max_error), _MOST_CAPACITY))
        if len(self.labelled) > capacity * _OVERRUN:
            by_age = sorted(self.labelled.items(), key=lambda item: _seniority(item[1]))
            self.labelled = dict(by_age[-capacity:])
            del self.cohorts[: self._cohort_at(by_age[-capacity][1].at)]

    def note_labeller(self, task: str, by_model: bool) -> None:
        case = self.labelled.get(task)
        if case is not None and case.by_model != by_model and case.route != Route.HISTORY:
            self.labelled[task] = replace(case, by_model=by_model)

    def drop_model_labels(self) -> bool:
        """Returns whether there were any."""
        before = len(self.labelled)
        self.labelled = {task: case for task, case in self.labelled.items() if not case.by_model}
        return len(self.labelled) < before

    def is_void(self, task: str, at: float) -> bool:
        return self.void_until is not None and at <= self.void_until and task not in self.recent

    def void(self, until: float | None) -> None:
        if until is not None:
            self.labelled = {task: case for task, case in self.labelled.items() if case.at > until}
            self.recent = {task: case for task, case in self.recent.items() if case.at > until}
            self.void_until = until
            self.cohorts = [each for each in self.cohorts if each.since > until]

    def forget_votes(self, model: str) -> None:
        for cases in (self.labelled, self.recent):
            for task, case in cases.items():
                if model in case.models:
                    votes = zip(case.models, case.slots, strict=True)
                    slots = tuple(UNHEARD if own == model else slot for own, slot in votes)
                    cases[task] = replace(case, slots=slots)

    def table(self) -> CaseTable:
        cases = self.recent | self.labelled
        tasks = sorted(cases, key=lambda task: (cases[task].at, cases[task].sequence))
        recent = np.array([task in self.recent for task in tasks], dtype=bool)
        population = recent
        if len(self.recent) < RECENT_CASES:
            population = recent | [cases[task].route == Route.HISTORY for task in tasks]
        return CaseTable([cases[task] for task in tasks], population, recent, self.cohorts)


def _seniority(case: KeptCase) -> tuple[float, bool, int]:
    """A history may be sorted by anything, so what is kept of it is drawn by lot."""
    is_live = case.route != Route.HISTORY
    return case.at, is_live, case.sequence if is_live else case.lot
