from tests.support.simulation import script_of
from votary.messages import Budget, Calibrations, Policy
from votary_agents.simulator.scoreboard import Scoreboard
from votary_agents.simulator.story import budget_story


def moves_of(*shares_withheld):
    board = Scoreboard(script_of("models.a = {}"))
    for day, withheld in enumerate(shares_withheld):
        state = {0: "holding", 0.9: "stopped"}.get(withheld, "tightened")
        budget = Budget(setting="max_error", answer=None, rate=0.05, state=state, withheld=withheld)
        said = Calibrations(domain="d", version=day, policy=Policy(), models=(), budgets=(budget,))
        board.notice(said, "default", day * 86400)
    return board.budget_moves


def test_only_the_large_moves_of_a_budget_are_told():
    moves = moves_of(0, 0.05, 0, 0.2, 0.05, 0.3, 0.9, 0.9, 0.4, 0.2, 0.01, 0)
    told = [(move.day, move.kind) for move in moves]
    assert told == [(3, "tightened"), (6, "stopped"), (8, "resumed"), (10, "eased")]


def test_a_spell_of_stops_and_starts_takes_two_lines():
    story = dict(budget_story(moves_of(*[0.9, 0.4] * 5, 0)))
    assert list(story) == [0, 9, 10]
    assert "stop 4 more times by day 9.00" in story[0]
