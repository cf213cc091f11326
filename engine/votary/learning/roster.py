"""Which agents have a say, and whether the models now answering are those that were fitted."""

from msgspec import Struct

from votary.learning.fit.attendance import GONE_SHARE, REGULAR_SHARE, WINDOW
from votary.messages import Outcome, Policy
from votary.messages.weights import Weights

_MAX_AGENTS = 4096
_COSTS_AVERAGED = 200


class Roster(Struct):
    """`shadows` says if an agent's last vote was a shadow. `gone` were left out of the last fit.

    `costs` has what each agent's votes have lately cost, and `charges` how many that rests on.
    """

    shadows: dict[str, bool] = {}
    gone: tuple[str, ...] = ()
    outcomes: int = 0
    answers: dict[str, int] = {}
    costs: dict[str, float] = {}
    charges: dict[str, int] = {}

    def note(self, outcome: Outcome) -> bool:
        """Returns whether a roll call is due."""
        if len(self.shadows) > _MAX_AGENTS:
            self.shadows, self.costs, self.charges = {}, {}, {}
        shadows, answers = self.shadows, self.answers
        for vote in outcome.votes:
            shadows[vote.agent] = vote.status == "shadow" and not vote.round
            if vote.cost is not None:
                self._note_cost(vote.agent, vote.cost)
            if vote.answer is not None:
                answers[vote.model] = answers.get(vote.model, 0) + 1
        self.outcomes += 1
        return self.outcomes >= WINDOW

    def _note_cost(self, agent: str, cost: float) -> None:
        charges = self.charges[agent] = min(self.charges.get(agent, 0) + 1, _COSTS_AVERAGED)
        usual = self.costs.get(agent, cost)
        self.costs[agent] = usual + (cost - usual) / charges

    def call_roll(self, weights: Weights | None) -> bool:
        """Returns whether a model is back, or so many have left that no fit allows for it."""
        shares = {model: count / self.outcomes for model, count in self.answers.items()}
        self.outcomes, self.answers = 0, {}
        if weights is None or not weights.fits:
            return False
        left = tuple(model for model in weights.regulars if shares.get(model, 0) < GONE_SHARE / 2)
        is_fitted = len(left) == len(weights.regulars) or any(
            fit.absent == left for fit in weights.fits
        )
        return not is_fitted or any(shares.get(model, 0) >= REGULAR_SHARE for model in self.gone)

    def benched(self, agents: frozenset[str], policy: Policy) -> frozenset[str]:
        """Those of `agents` whose votes will get no weight.

        A history may know a panel's models under other agents' names, so being off the panel only
        counts once all of the panel's own agents have been seen.
        """
        knows_panel = bool(policy.panel) and agents.issuperset(policy.panel)
        return frozenset(
            agent
            for agent in agents
            if agent in policy.trial
            or agent in policy.verifiers
            or agent == policy.reviewer
            or (agent not in policy.panel and self.shadows.get(agent, knows_panel))
        )
