"""Scripts and runs of scenarios, for the simulator's tests."""

import tomllib


def script_of(scenario, seed=0, **changes):
    """`scenario` is a built-in name, or the text of a file."""
    # Every test run loads this module, and most never need the simulator's imports.
    from votary_agents.simulator.behaviour import Script
    from votary_agents.simulator.loading import find_scenario, read_scenario
    from votary_agents.simulator.scenario import Scenario
    from votary_agents.simulator.timeline import phases_of

    if "=" in scenario:
        chosen = Scenario.model_validate(tomllib.loads(scenario))
    else:
        chosen = read_scenario(find_scenario(scenario))
    chosen = chosen.model_copy(update=changes)
    return Script(chosen, phases_of(chosen, "test"), seed, "default", start=1_767_225_600.0)


def simulated(scenario, seed=0, **changes):
    """The scoreboard of a run, and its outcomes."""
    from votary_agents.simulator.virtual import play_virtually

    outcomes = []
    board = play_virtually(script_of(scenario, seed, **changes), write=outcomes.append)
    return board, outcomes


def between(board, start_day=0.0, end_day=float("inf")):
    """A scoreboard's windows that lie wholly within these days."""
    slack = 1e-9
    return [
        window
        for window in board.windows
        if window.start_day >= start_day - slack and window.end_day <= end_day + slack
    ]
