"""Plays a script against the in-memory engine, on a virtual clock."""

from collections.abc import Callable

from votary.engine import Engine
from votary.errors import VotaryError
from votary.messages import Outcome, Reject
from votary.messages.log import LogEntry
from votary_agents.simulator.behaviour import Script
from votary_agents.simulator.scoreboard import Scoreboard
from votary_agents.simulator.world import World

# Midnight UTC, so that a scenario's days are the engine's.
START = 1_767_225_600.0


def play_virtually(
    script: Script,
    *,
    write: Callable[[Outcome], object] = lambda outcome: None,
    record: Callable[[LogEntry], None] | None = None,
    batch_size: int = 1000,
) -> Scoreboard:
    """`batch_size` is how many messages of one second go to the engine in one call."""
    start = script.start
    assert start is not None
    scoreboard = Scoreboard(script)
    world = World(script, scoreboard)
    engine = Engine(start=start, seed=script.seed, record=record)
    said = engine.submit(*world.opening())
    for refusal in (each for each in said if isinstance(each, Reject)):
        raise VotaryError(f"the engine refused the scenario's policy or history: {refusal.detail}")
    world.observe(said, 0)

    def turn(now_s: int) -> None:
        sent, at = world.step(now_s), start + now_s
        outputs = engine.submit(*sent[:batch_size], at=at)
        for first in range(batch_size, len(sent), batch_size):
            outputs += engine.submit(*sent[first : first + batch_size], at=at)
        if outputs:
            for outcome in world.observe(outputs, now_s):
                write(outcome)

    now_s = 0
    while not world.has_sent_all:
        now_s = max(now_s, world.next_due_s)
        turn(now_s)
    # The cases that are still open wait for a vote that will not come.
    end_s = now_s + int(max(phase.policy.deadline_s for phase in script.phases)) + 1
    while world.open and now_s < end_s:
        now_s = max(now_s, min(world.next_due_s, end_s))
        turn(now_s)
    if world.open:
        causes = ", ".join(scoreboard.rejects) or "none"
        raise VotaryError(f"{len(world.open):,} tasks got no outcome; rejects: {causes}")
    return scoreboard
