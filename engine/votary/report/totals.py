"""Running totals of one domain's outcomes, so that a summary need not keep them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import nan

from votary.messages import Decision, Outcome, WeighedVote
from votary.messages.outcomes import Reason

SCORE_BINS = 100
# The reasons for review that another error target could lift.
TARGET_REASONS = frozenset({"low_confidence", "not_certified"})


@dataclass
class Totals:
    tasks: int = 0
    decided: int = 0
    audited_decisions: int = 0
    reasons: Counter[Reason] = field(default_factory=Counter)
    # Tasks by their confidence, in hundredths.
    scores: list[int] = field(default_factory=lambda: [0] * SCORE_BINS)
    # Votes that the gate did not recognise, by model and by the gate's reason.
    unknown: Counter[tuple[str, str]] = field(default_factory=Counter)
    # Answers that had no say, by the gate's reason, and the first such vote.
    ignored: Counter[str] = field(default_factory=Counter)
    first_ignored: dict[str, WeighedVote] = field(default_factory=dict)
    # Reviews in which each agent of the panel never voted.
    missing: Counter[str] = field(default_factory=Counter)
    # By model: the sum of its weights, and the number of tasks on which it had one.
    weights: defaultdict[str, list[float]] = field(
        default_factory=lambda: defaultdict(lambda: [0.0, 0])
    )

    def add(self, outcome: Outcome) -> None:
        self.tasks += 1
        if isinstance(outcome, Decision):
            self.decided += 1
            self.audited_decisions += outcome.audit.chosen
        else:
            self.reasons.update(outcome.reasons)
            self.missing.update(outcome.missing)
        self.scores[min(SCORE_BINS - 1, int(outcome.confidence.value * SCORE_BINS))] += 1
        weighed = set()
        for vote in outcome.votes:
            totals = self.weights[vote.model]
            if vote.status in ("calibrated", "stale"):
                totals[0] += vote.weight
                weighed.add(vote.model)
            elif vote.status == "unknown":
                self.unknown[vote.model, vote.reason] += 1
            elif vote.status in ("shadow", "abstained") and vote.answer is not None:
                self.ignored[vote.reason] += 1
                self.first_ignored.setdefault(vote.reason, vote)
        for model in weighed:
            self.weights[model][1] += 1

    @property
    def reviews(self) -> int:
        return self.tasks - self.decided

    def mean_weight(self, model: str) -> float:
        """Copies of a model share its weight, so this is for each task, not for each vote."""
        total, tasks = self.weights.get(model, (0.0, 0))
        return total / tasks if tasks else nan
